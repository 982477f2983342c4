//! Conversions with `ndarray`.

use ndarray::{
    ArcArray, Array0, Array1, Array2, Array3, ArrayD, ArrayRef2, ArrayView, ArrayViewD, Axis, CowArray,
    ShapeBuilder, Slice, arr0, array,
};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use warpline::ErrorKind;
use warpline::prelude::*;

use crate::{assert_fails, device, device_with};

#[track_caller]
fn check(view: &ArrayViewD<'_, u32>) {
    let (array, what) = (Array::from_ndarray(view, &device()).unwrap(), (view.shape(), view.strides()));
    assert_eq!(array.shape(), view.shape());
    assert_eq!(array.to_vec().unwrap(), view.iter().copied().collect::<Vec<_>>(), "{what:?}");
    assert_eq!(array.to_ndarray::<ArrayD<_>>().unwrap(), view, "{what:?}");
}

#[test]
fn random_views_keep_their_elements() {
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..150 {
        let shape: Vec<usize> = (0..random.random_range(0..5)).map(|_| random.random_range(1..6)).collect();
        let elements = (0..shape.iter().product::<usize>() as u32).collect();
        let whole = ArrayD::from_shape_vec(shape.clone().set_f(random.random()), elements).unwrap();
        let mut view = whole.view();
        for (axis, &len) in shape.iter().enumerate() {
            let end = random.random_range(0..=len);
            let (start, step) = (random.random_range(0..=end / 2), [1, 2, -1, -3][random.random_range(0..4)]);
            match random.random_range(0..4) {
                0 => view.slice_axis_inplace(Axis(axis), Slice::from(start..end).step_by(step)),
                1 => view.invert_axis(Axis(axis)),
                _ => {}
            }
        }
        let view = if random.random() { view.insert_axis(Axis(0)) } else { view };
        let mut wider = view.shape().to_vec();
        wider.iter_mut().filter(|len| **len == 1).for_each(|len| *len = random.random_range(1..4));
        let mut order: Vec<_> = (0..wider.len()).collect();
        order.shuffle(&mut random);
        check(&view.broadcast(wider).unwrap().permuted_axes(order));
    }
}

#[test]
fn views_may_overlap_themselves_or_have_many_axes() {
    let elements: Vec<u32> = (0..256).collect();
    check(&ArrayView::from_shape((5, 3).strides((1, 1)), &elements).unwrap().into_dyn());
    check(&ArrayView::from_shape((4, 1, 3).strides((2, 99, 3)), &elements).unwrap().into_dyn());
    check(&ArrayView::from_shape(vec![2; 8], &elements).unwrap().reversed_axes());
}

#[test]
fn each_kind_of_owner_converts() {
    fn through_reference(reference: &ArrayRef2<f64>) -> Array<f64> {
        Array::from_ndarray(reference, &device()).unwrap()
    }
    let (mut owned, device) = (array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], device());
    let arrays = [
        Array::from_ndarray(&owned, &device).unwrap(),
        Array::from_ndarray(&&owned, &device).unwrap(),
        Array::from_ndarray(&owned.view_mut(), &device).unwrap(),
        Array::from_ndarray(&ArcArray::from(owned.clone()), &device).unwrap(),
        Array::from_ndarray(&CowArray::from(owned.view()), &device).unwrap(),
        through_reference(&owned),
    ];
    let expected = owned.clone();
    owned.fill(0.0);
    for array in arrays {
        assert_eq!(array.to_ndarray::<Array2<_>>().unwrap(), expected);
        assert_eq!(array.t().to_ndarray::<Array2<_>>().unwrap(), expected.t());
    }
}

#[test]
fn any_element_converts_at_any_rank() {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
    struct Body {
        is_fixed: bool,
        mass: f64,
    }
    let device = device();
    let bodies = Array1::from_shape_fn(5, |index| Body { is_fixed: index == 1, mass: index as f64 });
    let backwards = bodies.slice(ndarray::s![..;-2]);
    assert_eq!(
        Array::from_ndarray(&backwards, &device).unwrap().to_ndarray::<Array1<_>>().unwrap(),
        backwards
    );
    let single = arr0(Complex::new(1.0f32, -2.0));
    assert_eq!(Array::from_ndarray(&single, &device).unwrap().to_ndarray::<Array0<_>>().unwrap(), single);
    let empty = Array3::from_elem((2, 0, 3).f(), true);
    assert_eq!(Array::from_ndarray(&empty, &device).unwrap().to_ndarray::<Array3<_>>().unwrap(), empty);
}

#[test]
fn a_kernel_can_write_what_came_from_a_broadcast() {
    #[kernel]
    fn add_index(values: &mut [u32]) {
        if let Some(value) = values.get_mut(grid::index()) {
            *value += grid::index() as u32;
        }
    }
    let mut array = Array::from_ndarray(&array![10, 20].broadcast((2, 2)).unwrap().t(), &device()).unwrap();
    add_index(&mut array).launch(4).unwrap();
    assert_eq!(array.to_vec().unwrap(), [10, 11, 22, 23]);
}

#[test]
fn repeats_and_gaps_take_no_memory() {
    let device = device_with(4 << 20);
    let row = Array1::from_iter(0..3_000_000u32);
    let sparse = row.slice(ndarray::s![..;-1000]);
    let array = Array::from_ndarray(&sparse.broadcast((1 << 30, 3000)).unwrap(), &device).unwrap();
    assert_eq!(array.slice(s![-1]).to_ndarray::<Array1<_>>().unwrap(), sparse);
    assert_fails(Array::from_ndarray(&row, &device), ErrorKind::OutOfMemory, &[]);
    assert_fails(
        Array::from_ndarray(&row.broadcast((1 << 30, 3_000_000)).unwrap(), &device),
        ErrorKind::Shape,
        &["too large"],
    );
}

#[test]
fn a_wrong_rank_and_a_failed_array_are_errors() {
    let zeros = Array::from_slice(&[0; 6], [2, 3], &device()).unwrap();
    assert_fails(zeros.to_ndarray::<Array3<_>>(), ErrorKind::Shape, &["`Array3`", "[2, 3]", "ArrayD"]);
    assert_fails((1i32 / &zeros).to_ndarray::<ArrayD<_>>(), ErrorKind::Panic, &["divide by zero"]);
}

/// This is about what compiles: a dependency's trait implementations can make a literal ambiguous.
#[test]
fn literals_are_still_inferred() {
    let x = Array::ones([], &device()) * 2.0f32;
    assert_eq!(x.shape(), []);
    assert_eq!((1.0 - 0.5 * &x).item().unwrap(), 0.0);
}

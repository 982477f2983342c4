//! Kinds of fault that other array libraries have shipped.

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::devices::{device, vector};

/// On both sides of a warp, a block and a kernel's whole grid.
const LENGTHS: [usize; 5] = [1, 33, 512, 513, 100_000];

#[test]
fn nothing_sums_to_zero_multiplies_to_one_and_has_no_maximum() {
    for shape in [&[0][..], &[0, 3], &[3, 0]] {
        let mut x = Array::<f32>::ones(shape, &device());
        x.assign(2.0);
        assert_eq!([x.sum().item().unwrap(), x.product().item().unwrap()], [0.0, 1.0]);
        assert_eq!(
            [x.max().item().unwrap_err().kind(), x.argmin().item().unwrap_err().kind()],
            [ErrorKind::Shape; 2]
        );
    }
}

#[test]
fn a_nan_is_the_maximum_and_the_minimum_wherever_it_stands() {
    for len in LENGTHS {
        for place in [0, len / 2, len - 1] {
            let mut values: Vec<_> = (0..len).map(|i| i as f32).collect();
            values[place] = f32::NAN;
            assert!(
                [vector(&values).max(), vector(&values).min()].iter().all(|x| x.item().unwrap().is_nan())
            );
            values[len - 1] = f32::NAN;
            let firsts = [vector(&values).argmax(), vector(&values).argmin()];
            assert_eq!(firsts.map(|first| first.item().unwrap()), [place; 2], "of {len}");
        }
    }
}

#[test]
fn the_first_of_equals_wins() {
    assert_eq!(Array::arange(-1f32, -11.0, -1.0, &device()).argmax().item().unwrap(), 0);
    for len in LENGTHS {
        let plateau = vector(&(0..len).map(|i| i.min(len / 3) as f32).collect::<Vec<_>>());
        let (value, index) = plateau.max_with_index();
        assert_eq!((value.item().unwrap(), index.item().unwrap()), ((len / 3) as f32, len / 3));
        assert_eq!(vector(&vec![f32::NEG_INFINITY; len]).argmax().item().unwrap(), 0);
    }
}

#[test]
fn an_initial_value_is_used_once() {
    for len in LENGTHS {
        let (ones, add) = (vector(&vec![1u32; 2 * len]), || device_fn!(|a: u32, b: u32| a + b));
        assert_eq!(ones.slice(s![..len]).reduce(7, add()).item().unwrap(), 7 + len as u32);
        assert_eq!(ones.reshape([len, 2]).reduce_axis(0, 7, add()).to_vec().unwrap(), [7 + len as u32; 2]);
    }
}

#[test]
fn a_matrix_is_multiplied_in_place_by_its_own_diagonal() {
    let side = 70;
    let values: Vec<u32> = (2..).take(side * side).collect();
    let expected: Vec<_> = (0..side * side).map(|at| values[at] * values[at % side * (side + 1)]).collect();
    let [mut whole, mut part] = [(); 2].map(|()| vector(&values).reshape([side, side]).eval().unwrap());
    whole *= whole.diagonal(0);
    let diagonal = part.diagonal(0).eval().unwrap();
    let mut all = part.slice_mut(s![..]);
    all *= &diagonal;
    assert_eq!([whole, part].map(|x| x.to_vec().unwrap() == expected), [true; 2]);
}

#[test]
fn a_write_to_a_broadcast_reaches_one_place() {
    let row = vector(&[1u32, 2]);
    for mut rows in [row.broadcast_to([3, 2]), vector(&[1, 2]).broadcast_to([3, 2]).eval().unwrap()] {
        rows.assign_slice(s![1, 0], 9);
        rows += Array::arange(0, 60, 10, &device()).reshape([3, 2]);
        assert_eq!(rows.to_vec().unwrap(), [1, 12, 29, 32, 41, 52]);
    }
    assert_eq!(row.to_vec().unwrap(), [1, 2]);
}

#[test]
fn half_precision_totals_are_kept_in_more_bits() {
    let ones = vector(&vec![f16::ONE; 100_000]);
    assert_eq!(ones.mean().item().unwrap(), f16::ONE);
    let columns = ones.slice(s![..8192]).reshape([4096, 2]);
    for totals in [columns.sum_axis(0), columns.cumsum(0).slice(s![-1])] {
        assert_eq!(totals.to_vec().unwrap(), [f16::from_f32(4096.0); 2]);
    }
}

#[test]
fn a_softmax_far_from_zero_is_exact() {
    let softmax = |values: &[f32]| {
        let x = vector(values);
        let e = (&x - x.max()).exp();
        (&e / e.sum()).to_vec().unwrap()
    };
    assert_eq!(softmax(&[-1000.0; 512]), [1.0 / 512.0; 512]);
    assert_eq!(softmax(&[0.0, f32::NEG_INFINITY]), [1.0, 0.0]);
}

mod gpu {
    use super::*;

    /// Only a few arrays of this many bytes are alive at once.
    const LEN: usize = (1 << 32) + 5;

    #[test]
    #[ignore = "needs a GPU"]
    fn every_kind_of_kernel_goes_past_32_bits() {
        let device = Device::cuda(0).unwrap();
        let mut x = (Array::<u8>::ones([LEN], &device).eval().unwrap() + 1).eval().unwrap();
        let ends = |x: &Array<u8>| x.slice(s![-3..]).to_vec().unwrap();
        assert_eq!(ends(&x), [2; 3]);
        assert_eq!(x.cast::<u64>().sum().item().unwrap(), 2 * LEN as u64);

        x.assign_slice(s![-2], 7);
        assert_eq!((x.argmax().item().unwrap(), x.count().item().unwrap()), (LEN - 2, LEN));
        assert_eq!(x.equal(7).find_first().unwrap(), Some(LEN - 2));
        assert_eq!(x.take(&Array::full([], LEN - 2, &device)).item().unwrap(), 7);
        // 2^32 twos wrap to zero, and five elements follow.
        assert_eq!(ends(&x.cumsum(0).eval().unwrap()), [6, 13, 15]);
        assert_eq!(ends(&x.roll(-1, 0).eval().unwrap()), [7, 2, 2]);

        let mask = Array::from_fn([LEN], device_fn!(|i: usize| i != 1), &device);
        let selected = x.select(&mask).unwrap();
        assert_eq!((selected.len(), ends(&selected)), (LEN - 1, vec![2, 7, 2]));
        drop(selected);

        for rows in [3, 27 * 47] {
            let turned = x.reshape([rows, INFER]).t().copy().eval().unwrap().flatten();
            assert_eq!(turned.argmax().item().unwrap(), LEN - 1 - rows);
        }
    }
}

//! Products of matrices beside plain loops in `f64`, for each type and each way of being stored.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline::prelude::*;
use warpline::{Activation, Arithmetic, ErrorKind, Field, Stream, Triangle, with_tf32};

use crate::support::{assert_close, batched, device, epsilon, random, variants, wide};

pub const TRIANGLES: [Triangle; 4] =
    [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];

/// The product of two batches of matrices by its definition, on the CPU.
fn expected<T: Scalar>(a: &Array<T>, b: &Array<T>) -> Array<Complex<f64>> {
    let (sizes @ [rows, depth, columns], cpu) = ([a.dim(-2), a.dim(-1), b.dim(-1)], Device::cpu());
    let zeros = |array: &Array<T>| Array::<u8>::zeros(&array.shape()[..array.ndim() - 2], &cpu);
    let batch = (zeros(a) + zeros(b)).shape().to_vec();
    let shape = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
    let (a, b) =
        (wide(&a.broadcast_to(shape([rows, depth]))), wide(&b.broadcast_to(shape([depth, columns]))));
    Array::from_slice(&loops(&a, &b, batch.iter().product(), sizes), shape([rows, columns]), &cpu).unwrap()
}

fn loops(
    a: &[Complex<f64>],
    b: &[Complex<f64>],
    count: usize,
    [rows, depth, columns]: [usize; 3],
) -> Vec<Complex<f64>> {
    let element = |position: usize| {
        let (row, column, member) = (position / columns, position % columns, position / columns / rows);
        (0..depth).map(|step| a[row * depth + step] * b[(member * depth + step) * columns + column]).sum()
    };
    (0..count * rows * columns).map(element).collect()
}

fn check<T: Arithmetic>(label: &str, a: &Array<T>, b: &Array<T>) {
    // 16-bit results are rounded once, and the others at each step.
    let roundings = if size_of::<T>() == 2 { 0.51 } else { 4.0 * (a.dim(-1) as f64).sqrt() };
    let label = format!("{label} {:?} by {:?}", a.shape(), b.shape());
    assert_close(&label, &a.matmul(b), &expected(a, b), roundings * epsilon::<T>());
}

fn each_storage<T: Arithmetic>() {
    for [rows, depth, columns] in [[67, 19, 9], [1, 24, 16], [8, 5, 1]] {
        let (lefts, rights) =
            (variants(&random::<T>([rows, depth], 1)), variants(&random([depth, columns], 2)));
        for (place, (name, a)) in lefts.iter().enumerate() {
            let (other, b) = &rights[(place + rows) % rights.len()];
            check(&format!("{name} and {other}"), a, b);
        }
        check("transposed", &lefts[5].1, &rights[5].1);
        check("repeated", &lefts[0].1.slice(s![..1]).broadcast_to([rows, depth]), &rights[0].1);
    }
}

#[test]
fn real_matrices_however_they_are_stored() {
    each_storage::<f32>();
    each_storage::<bf16>();
}

#[test]
fn each_other_type() {
    fn each_way<T: Arithmetic>() {
        let (a, b) = (random::<T>([2, 21, 35], 3), random::<T>([2, 70, 36], 4));
        check("dense", &a, &b.slice(s![.., .., 1..]).matrix_transpose());
        check("a vector", &a, &b.slice(s![0, ..35, ..1]));
    }
    each_way::<f16>();
    each_way::<f64>();
    each_way::<Complex<f32>>();
    each_way::<Complex<f64>>();
}

#[test]
fn batches_of_any_layout_broadcast() {
    let mut generator = SmallRng::seed_from_u64(1);
    for seed in 0..60 {
        let mut len = |choices: &[usize]| choices[generator.random_range(0..choices.len())];
        let [rows, depth, columns] = [len(&[1, 2, 9]), len(&[1, 3, 8, 8]), len(&[1, 4, 9])];
        let batch = [len(&[1, 2]), len(&[2, 3]), len(&[1, 2, 4])];
        let mut factor = |matrix: [usize; 2]| {
            let own: Vec<_> =
                batch[len(&[0, 0, 1, 2, 3])..].iter().map(|&whole| len(&[1, whole, whole])).collect();
            variants(&random::<f32>([&own[..], &matrix].concat(), seed))
                .swap_remove(len(&[0, 0, 1, 2, 2, 3, 4, 5, 6]))
        };
        let [(name, a), (other, b)] = [factor([rows, depth]), factor([depth, columns])];
        check(&format!("{name} and {other}"), &a, &b);
    }
    check("shared", &batched(&random::<f32>([5, 4], 1), 3), &batched(&random([4, 6], 2), 3));
    for [a, b] in
        [[[0, 2, 3], [1, 3, 4]], [[2, 0, 3], [2, 3, 4]], [[2, 3, 0], [2, 0, 4]], [[2, 3, 4], [2, 4, 0]]]
    {
        check("empty", &random::<f32>(a, 1), &random(b, 2));
    }
}

#[test]
fn integers_wrap() {
    let values: Vec<u8> = (0..70 * 70).map(|position| (position * 37 % 251) as u8).collect();
    let a = Array::from_slice(&values, [70, 70], &device()).unwrap();
    let exact: Vec<_> = wide(&expected(&a, &a.t())).iter().map(|sum| sum.re as u64 as u8).collect();
    assert_eq!(a.matmul(&a.t()).to_vec().unwrap(), exact);
    let large = Array::full([3, 3], (1i64 << 31) + 1, &device());
    assert_eq!(large.matmul(&large).to_vec().unwrap(), [((1i64 << 31) + 1).pow(2).wrapping_mul(3); 9]);
}

#[test]
fn threads_share_a_large_product_and_system() {
    let on_cpu = |array: Array<f32>| array.to_device(&Device::cpu()).unwrap();
    let (a, b) = (on_cpu(random([131, 131], 1)), on_cpu(random([131, 300], 2)));
    check("large", &a, &b);
    let a = a / 131.0 + Array::eye(131, &Device::cpu());
    assert_close("residual", &a.triu(0).matmul(&a.solve_triangular(&b, Triangle::Upper)), &b, 1e-5);
}

#[test]
fn views_are_not_copied() {
    let options = warpline_runtime::backend::Options::from_environment().unwrap();
    let own = if device().is_gpu() { options.cuda(0).unwrap() } else { options.cpu() };
    let whole = Array::<f32>::ones([2, 160, 160], &own).eval().unwrap();
    let product =
        whole.slice(s![.., 8..136, 4..132]).matrix_transpose().matmul(&whole.slice(s![0, 32.., ..16]));
    assert_eq!(product.to_vec().unwrap(), [128.0; 2 * 128 * 16]);
    let peak = own.memory_statistics().unwrap().peak_bytes;
    assert!(peak < 4 * (whole.len() + 2 * 128 * 128), "{peak}");
}

#[test]
fn precision_is_kept_unless_tf32_is_asked_for() {
    let side = if device().is_gpu() { 512 } else { 64 };
    let fine = Array::full([side, side], 1.0 + 2f32.powi(-20), &device());
    let product = || fine.matmul(&Array::eye(side, &device()));
    let rough = with_tf32(product);
    assert_close("by default", &product(), &fine, 0.0);
    assert_close("with TF32", &rough, &fine, 1e-3);

    let ones = Array::<f16>::ones([9, 4096], &device());
    assert_eq!(ones.matmul(&ones.t()).to_vec().unwrap(), [f16::from_f32(4096.0); 81]);
    assert_eq!(ones.slice(s![0]).dot(&ones.slice(s![1])).item().unwrap(), f16::from_f32(4096.0));
}

fn dense_layers<T: Float>(tolerance: f64) {
    let (x, weights, row) = (random::<T>([2, 12, 16], 1), random::<T>([24, 16], 2).t(), random::<T>([25], 3));
    let mut spoiled = x.clone();
    spoiled.slice_mut(s![0, 0, 0]).assign(T::NAN);
    let biases = [None, Some(row.slice(s![..24])), Some(row.slice(s![1..])), Some(random([12, 1], 4))];
    for (bias, activation) in biases.iter().flat_map(|bias| {
        [Activation::Identity, Activation::Relu, Activation::Gelu]
            .map(|activation| (bias.as_ref(), activation))
    }) {
        let offsets =
            bias.map_or(vec![Complex::ZERO; 2 * 12 * 24], |bias| wide(&bias.broadcast_to([2, 12, 24])));
        let activate = |x: f64| match activation {
            Activation::Relu => x.max(0.0),
            Activation::Gelu => {
                x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
            }
            _ => x,
        };
        let sums = wide(&expected(&x, &weights)).into_iter().zip(offsets);
        let values: Vec<_> = sums.map(|(sum, offset)| activate((sum + offset).re)).collect();
        let (label, wanted) =
            (format!("{activation:?}, {bias:?}"), Array::from_slice(&values, [2, 12, 24], &device()));
        assert_close(&label, &x.matmul_fused(&weights, bias, activation), &wanted.unwrap(), tolerance);
        assert!(spoiled.matmul_fused(&weights, bias, activation).to_vec().unwrap()[0].is_nan(), "{label}");
    }
}

#[test]
fn bias_and_activation() {
    dense_layers::<f32>(1e-6);
    dense_layers::<f64>(1e-15);
    dense_layers::<bf16>(epsilon::<bf16>() * 0.51);
}

/// Matrices whose triangles are all well conditioned.
fn dominant<T: Field>(shape: &[usize]) -> Array<T> {
    let side = shape[shape.len() - 1];
    let twice = Array::<Complex<f64>>::eye(side, &device()) * Complex::new(2.0, 1.0);
    (random::<Complex<f64>>(shape, 7) * Complex::from(1.0 / side as f64) + twice).cast().eval().unwrap()
}

fn triangular_systems<T: Field>() {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[37, 37], &[37, 5]],
        [&[6, 6], &[6]],
        [&[3, 1, 5, 5], &[2, 5, 3]],
        [&[2, 4, 4], &[4]],
        [&[1, 1], &[1, 2]],
    ];
    for (number, [a, b]) in shapes.into_iter().enumerate() {
        let (squares, knowns) = (variants(&dominant::<T>(a)), variants(&random::<T>(b, 8)));
        for (place, (name, a)) in squares.iter().enumerate() {
            let (triangle, b) = (TRIANGLES[(place + number) % 4], &knowns[(place + number) % 7].1);
            let (x, label) = (a.solve_triangular(b, triangle), format!("{name} {triangle:?} {a:?}"));
            let [x, b] =
                [&x, b].map(|dense| if b.ndim() == 1 { dense.insert_axis(-1) } else { dense.clone() });
            assert_close(
                &label,
                &a.triangular_matmul(&x, triangle),
                &b.broadcast_to(x.shape()),
                20.0 * epsilon::<T>(),
            );
        }
    }
}

#[test]
fn triangular_systems_leave_no_residual() {
    triangular_systems::<f32>();
    triangular_systems::<Complex<f64>>();
    assert_eq!(
        dominant::<f32>(&[0, 0]).solve_triangular(&random([0, 3], 1), Triangle::Lower).to_vec().unwrap(),
        []
    );
}

#[test]
fn the_other_triangle_is_never_used() {
    let a = Array::from_slice(&[2.0, f32::NAN, 1.0, 4.0], [2, 2], &device()).unwrap();
    let b = Array::from_slice(&[2.0, 9.0], [2], &device()).unwrap();
    assert_eq!(a.solve_triangular(&b, Triangle::Lower).to_vec().unwrap(), [1.0, 2.0]);
    assert_eq!(a.t().triangular_matmul(&b, Triangle::UnitUpper).to_vec().unwrap(), [11.0, 9.0]);
    assert_eq!(a.symmetric_matmul(&b, Triangle::Lower).to_vec().unwrap(), [13.0, 38.0]);
}

#[test]
fn a_singular_system_is_an_error_at_every_read() {
    let a = Array::from_slice(&[2.0f32, 0.0, 1.0, 0.0], [2, 2], &device()).unwrap();
    let x = a.solve_triangular(&a, Triangle::Lower).matmul(&a);
    for error in [x.to_vec().unwrap_err(), x.to_vec().unwrap_err()] {
        let text = error.to_string();
        assert!(
            text.contains("singular matrix: element 1 of its diagonal") && text.contains("products.rs"),
            "{text}"
        );
        assert_eq!(error.kind(), ErrorKind::Numerical);
    }
    assert_eq!(a.solve_triangular(&a, Triangle::UnitLower).to_vec().unwrap(), [2.0, 0.0, -1.0, 0.0]);
}

#[test]
fn a_graph_replays_products_on_new_inputs() {
    let (mut x, weights, bias) = (random::<f32>([3, 16, 16], 1), dominant::<f32>(&[16, 16]), random([16], 3));
    let step = |x: &Array<f32>| {
        let hidden = x.matmul_fused(&weights.t(), Some(&bias), Activation::Relu).matmul(&x.reverse(-1));
        weights.solve_triangular(
            &weights.solve_triangular(&hidden, Triangle::Lower).sum_axis(0),
            Triangle::Upper,
        )
    };
    let mut result = None;
    let graph = device().capture(|| step(&x).eval().map(|array| result = Some(array))).unwrap();
    for seed in 4..7 {
        x.assign(random::<f32>([3, 16, 16], seed));
        Stream::new(&device()).unwrap().scope(|| graph.launch()).unwrap();
        assert_close("a replay", result.as_ref().unwrap(), &step(&x), 1e-5);
    }
}

mod gpu {
    use super::*;

    /// The same value at each of some places, which are read without the rest.
    fn expect_at<T: Scalar>(array: &Array<T>, places: &[usize], value: T) {
        for &place in places {
            assert_eq!(
                array.flatten().slice(s![place]).item().unwrap(),
                value,
                "element {place} of {array:?}"
            );
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn sizes_past_the_librarys_limits() {
        let (one, long) = (f16::ONE, (1 << 31) + 8);
        let wide = Array::full([2, long], one, &device()).eval().unwrap();
        let (square, sums) = (Array::full([2, 2], one, &device()), f16::from_f32(2.0));
        expect_at(&square.matmul(&wide).eval().unwrap(), &[0, long - 1, 2 * long - 1], sums);
        expect_at(&wide.reshape([long, 2]).matmul(&square).eval().unwrap(), &[0, long, 2 * long - 1], sums);
        let tiny = Array::full([long], f16::from_f32(2f32.powi(-21)), &device());
        expect_at(&wide.matmul(&tiny), &[0, 1], f16::from_f32(1024.0));

        let many = random::<f32>([66_000, 9, 2], 1);
        let sums = (many.insert_axis(-2) * many.insert_axis(-3)).sum_axis(-1);
        assert!(many.gram().allclose(&sums, 0.0, 1e-6).unwrap());
        let few = dominant::<f32>(&[3, 600, 600]);
        assert!(
            few.triu(0)
                .matmul(&few.solve_triangular(&few, Triangle::Upper))
                .allclose(&few, 0.0, 1e-5)
                .unwrap()
        );
        let squares = dominant::<f32>(&[66_000, 2, 2]);
        let x = squares.solve_triangular(&squares, Triangle::Lower);
        assert!(squares.tril(0).matmul(&x).allclose(&squares, 0.0, 1e-5).unwrap());
    }

    fn large_structured_products<T: Field>() {
        let normal = |shape: [usize; 2]| Generator::new(1, &device()).normal::<f64>(shape);
        let complex =
            |shape| Array::from_parts(&normal(shape), normal(shape).reverse(0)).cast::<T>().eval().unwrap();
        let (square, dense) = (complex([2050, 2050]), complex([2050, 2100]));
        let agree = |ours: Array<T>, general: Array<T>| {
            let error = (ours - &general).abs().max() / general.abs().max();
            assert!(error.item().unwrap().to_f64() < 100.0 * epsilon::<T>(), "{error}");
        };
        for a in [square.clone(), square.t(), square.reverse(0)] {
            agree(a.gram(), a.matmul(&a.adjoint()));
            agree(a.triangular_matmul(&dense, Triangle::Upper), a.triu(0).matmul(&dense));
            agree(a.triangular_matmul(&dense, Triangle::UnitLower), a.tril(-1).matmul(&dense) + &dense);
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn the_librarys_special_routines_agree_with_its_general_one() {
        large_structured_products::<f32>();
        large_structured_products::<Complex<f64>>();
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn dropping_a_graph_leaves_other_threads_captures_whole() {
        let a = dominant::<f32>(&[16, 16]);
        let capture = || device().capture(|| a.solve_triangular(&a, Triangle::Lower).eval().map(drop));
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..20).try_for_each(|_| capture()?.launch()).unwrap());
            }
        });
        device().synchronize().unwrap();
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn thin_and_tiny_matrices_in_bulk() {
        check("tiny", &random::<f32>([2048, 8, 8], 1), &random([2048, 8, 8], 2));
        check("points", &random::<f32>([3, 120_000], 1).t(), &random([3, 3], 2));
        check("a vector", &random::<bf16>([1024, 1024], 1), &random([1024, 1], 2));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn attention_heads_take_a_call_for_each_member_of_a_small_batch() {
        let tokens = Generator::new(1, &device()).normal::<f32>([2, 2048, 8, 128]).eval().unwrap();
        let (queries, keys) =
            (tokens.permute([0, 2, 1, 3]), tokens.slice(s![.., ..16]).permute([0, 2, 3, 1]));
        assert!(queries.matmul(&keys).allclose(queries.copy().matmul(&keys.copy()), 0.0, 1e-3).unwrap());
    }
}

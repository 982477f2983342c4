//! Dual numbers against closed forms, finite differences and `jvp`, on the host, in kernels and in arrays.

use warpline::Activation;
use warpline::derivative::jvp;
use warpline::prelude::*;
use warpline_array::derivative::with_rule;

use crate::devices::{device, vector};

type Doubles = Array<f64>;
type Pair = Dual<f64, 2>;

/// Distinct numbers from 0.2 to 0.9.
fn numbers(shape: &[usize], seed: usize) -> Doubles {
    let number = |at: usize| 0.2 + 0.7 * ((at + 31 * seed + 1) as f64 * 0.618_033_988_7).fract();
    vector(&(0..shape.iter().product()).map(number).collect::<Vec<_>>()).reshape(shape)
}

/// What `==` does not compare.
fn members<T: Float, const N: usize>(dual: Dual<T, N>) -> (T, [T; N]) {
    (dual.value, dual.partials)
}

fn elements<T: Float, const N: usize>(duals: &Array<Dual<T, N>>) -> Vec<(T, [T; N])> {
    duals.to_vec().unwrap().into_iter().map(members).collect()
}

#[track_caller]
fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
            "{what}, {at}: {actual} for {expected}"
        );
    }
}

/// A branch, a loop whose length depends on the data, and constants.
#[device]
fn newton<T: Float>(x: T) -> T {
    let mut root = x.max(T::ONE);
    while root * root - x > T::from_f32(1e-3) {
        root = (root + x / root) * T::from_f32(0.5);
    }
    if x < T::from_f32(0.5) { root.sin() } else { root + x.powi(3) }
}

/// Every operator and function, for arguments from 0.2 to 0.9.
#[device]
#[rustfmt::skip]
fn everything<T: Float>(x: T, y: T) -> [T; 52] {
    let (sine, cosine) = (x * y).sin_cos();
    [
        x + y, x - y, x * y, x / y, x % y, -x, x.recip(), x.sqrt(), x.cbrt(), math::rsqrt(x),
        x.exp(), x.exp2(), math::exp10(x), x.exp_m1(), x.ln(), x.log2(), x.log10(), x.ln_1p(), x.log(y),
        x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.atan2(y), sine - cosine,
        x.sinh(), x.cosh(), x.tanh(), x.asinh(), (x + T::ONE).acosh(), x.atanh(),
        math::erf(x), math::erfc(x), math::erfinv(x), math::gamma(x), math::ln_gamma(x),
        x.powf(y), x.powi(-3), x.hypot(y), (x - y).abs(), x.max(y), x.min(y), x.copysign(x - y), x.mul_add(y, x),
        x.to_degrees(), (x / y).fract() + x.round() + y.signum(), x.next_down(), (-x).rem_euclid(y),
        [x, y, x].iter().sum::<T>() * [x, y].into_iter().product::<T>(), newton(x),
    ]
}

const POINTS: [[f64; 2]; 3] = [[0.31, 0.83], [0.77, 0.23], [0.59, 0.41]];

#[test]
fn every_function_agrees_with_finite_differences_to_the_second_order() {
    const STEP: f64 = 1e-6;
    let of_duals = |point: [f64; 2]| {
        let [x, y] = Dual::variables(point);
        everything(x, y)
    };
    for point in POINTS {
        let first = of_duals(point);
        assert_eq!(first.map(|dual| dual.value), everything(point[0], point[1]));
        let [x, y] = Dual::variables(Dual::variables(point));
        let second = everything(x, y);
        for by in 0..2 {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = point;
                moved[by] += step;
                of_duals(moved)
            });
            let differences = |member: &dyn Fn(Pair) -> f64| -> Vec<f64> {
                above
                    .iter()
                    .zip(below)
                    .map(|(&above, below)| (member(above) - member(below)) / (2.0 * STEP))
                    .collect()
            };
            assert_close(
                "first",
                &first.map(|dual| dual.partials[by]),
                &differences(&|dual| dual.value),
                1e-7,
            );
            for inner in 0..2 {
                let slopes = second.map(|dual| dual.partials[by].partials[inner]);
                assert_close("second", &slopes, &differences(&|dual| dual.partials[inner]), 1e-7);
            }
        }
    }
}

#[kernel]
fn tabulate<T: Float>(points: &[[T; 2]], results: &mut [[T; 52]]) {
    let at = grid::index();
    if at < results.len() {
        results[at] = everything(points[at][0], points[at][1]);
    }
}

#[test]
fn a_kernel_gives_the_bits_of_the_host() {
    let points = POINTS.map(|point| Dual::variables(point.map(|number| number as f32)));
    let mut results = Array::full([points.len()], [Dual::default(); 52], &device());
    tabulate(&vector(&points), &mut results).launch(points.len()).unwrap();
    let bits = |dual: Dual<f32, 2>| (dual.value.to_bits(), dual.partials.map(f32::to_bits));
    for ([x, y], row) in points.into_iter().zip(results.to_vec().unwrap()) {
        assert_eq!(row.map(bits), everything(x, y).map(bits));
    }
}

#[device]
fn with_plain_numbers(x: Dual<f32>) -> Dual<f32> {
    let mut y = (2.0 * x + 1.0) * 3.0 - 8.0 / x + (5.0 - x) / 2.0 + (1.0 + x) % 2.5 + 5.0 % x;
    if x > 1.0 && x != 3.0 {
        y -= 1.0;
        y *= x + Dual::from(2.0);
    }
    y
}

#[test]
fn plain_numbers_mix_in_and_the_helpers_seed_on_both_sides() {
    assert_eq!(members(with_plain_numbers(Dual::variable(2.0))), (52.0, [39.0]));
    assert_eq!(Dual::gradient([3.0, 4.0], |[x, y]| x * x * y), [24.0, 9.0]);
    assert_eq!(Dual::derivative(2.0, |x| Dual::derivative(x, |x| x.powi(4))), 48.0);
    let slopes = vector(&[2.0f32]).map(device_fn!(|x: f32| {
        let [by_a, by_b] = Dual::gradient([x, 4.0], |[a, b]| a * a * b);
        let second = Dual::derivative(x, |x| Dual::derivative(x, |x| x.powi(4)));
        [Dual::derivative(x, self::with_plain_numbers), by_a, by_b, second]
    }));
    assert_eq!(slopes.to_vec().unwrap(), [[39.0, 16.0, 4.0, 48.0]]);
}

#[test]
fn constants_and_corners_give_no_nan() {
    let ([zero, two], constant) = (Dual::variables([0.0, 2.0]), Pair::constant);
    assert_eq!(members(zero.powi(0)), (1.0, [0.0; 2]));
    assert_eq!(members(zero.powf(constant(0.0))), (1.0, [0.0; 2]));
    assert_eq!(members(zero.powf(two)), (0.0, [0.0; 2]));
    assert_eq!(members((-two).powf(constant(2.0))), (4.0, [0.0, 4.0]));
    assert_eq!(members(zero.sqrt() + two), (2.0, [f64::INFINITY, 1.0]));
    assert_eq!(members(constant(0.0).sqrt() + two), (2.0, [0.0, 1.0]));
    assert_eq!(members((two + f64::INFINITY) * constant(3.0)), (f64::INFINITY, [0.0, 3.0]));
    assert_eq!(members(zero.abs() + zero.hypot(zero) + zero.sqrt().floor()), (0.0, [0.0; 2]));
    assert_eq!(members(two.max(constant(2.0))), (2.0, [0.0, 1.0]));
    assert_eq!(members(Pair::NAN.min(two)), (2.0, [0.0, 1.0]));
    // The inner slope is zero here, and its own slope is not.
    assert_eq!(Dual::derivative(0.0, |x| Dual::derivative(x, |x| (x * x).sin())), 2.0);

    let x = vector(&[0.0f32, 2.0]).with_partials([1.0]);
    assert_eq!(elements(&(x.abs() + x.sign())), [(0.0, [0.0]), (3.0, [1.0])]);
    assert_eq!(elements(&x.mod_floor(Dual::ONE)), [(0.0, [1.0]); 2]);
}

/// Array code that knows nothing of dual numbers, as one row of results.
fn array_code<T: Float>(x: &Array<T>) -> Array<T> {
    let exponentials = (x - x.max_axis(Keep(1))).exp();
    let results = [
        &exponentials / exponentials.sum_axis(Keep(1)),
        x.map(device_fn!(|x: T| newton(x))).cumsum(1) * x.mean(),
        x.product_axis(0) + x.var_axis(0, 1) + x.norm(),
        x.matmul_fused(&x.t(), Some(&x.min_axis(1)), Activation::Gelu),
    ];
    Array::concatenate(results.map(|result| result.flatten()), 0)
}

#[test]
fn generic_array_code_agrees_with_jvp() {
    let [x, first, second] = [0, 1, 2].map(|seed| numbers(&[5, 7], seed).eval().unwrap());
    let duals = array_code(&x.with_partials([&first, &second])).to_vec().unwrap();
    for (by, tangent) in [first, second].iter().enumerate() {
        let (values, slopes) = jvp(&x, tangent, array_code);
        let actual: (Vec<_>, Vec<_>) = duals.iter().map(|dual| (dual.value, dual.partials[by])).unzip();
        assert_close("values", &actual.0, &values.to_vec().unwrap(), 1e-12);
        assert_close("slopes", &actual.1, &slopes.to_vec().unwrap(), 1e-12);
    }
}

#[test]
fn long_reductions_and_scans_keep_wide_partials() {
    const LEN: usize = 20_000;
    let ramp = Array::arange(0.0, LEN as f64, 1.0, &device());
    let x = ramp.with_partials([&ramp * 2.0, ramp.ones_like(), -&ramp, ramp.zeros_like()]).eval().unwrap();
    let up_to = |len: usize| {
        let sum = (len * (len - 1) / 2) as f64;
        (sum, [2.0 * sum, len as f64, -sum, 0.0])
    };
    assert_eq!(elements(&x.sum()), [up_to(LEN)]);
    assert!(elements(&x.cumsum(0)).into_iter().eq((1..=LEN).map(up_to)));
    let (variance, [scaled, shifted, ..]) = elements(&x.var(0))[0];
    let expected = (LEN * LEN - 1) as f64 / 12.0;
    assert_close("var", &[variance, scaled, shifted], &[expected, 4.0 * expected, 0.0], 1e-9);
}

#[test]
fn products_of_nested_duals_are_those_of_the_host() {
    let matrix = |rows: usize, columns: usize, seed: usize| {
        let number = |at: usize| ((at * at + seed) % 7) as f32;
        let inner = |at: usize| Dual::new(number(at), [number(at + 1)]);
        let all = (0..rows * columns).map(|at| Dual::new(inner(at), [inner(at + 2), inner(3 * at)]));
        all.collect::<Vec<_>>()
    };
    let (left, right) = (matrix(6, 9, 1), matrix(9, 4, 2));
    let product = vector(&left).reshape([2, 3, 9]).matmul(&vector(&right).reshape([9, 4]));
    assert_eq!(product.shape(), [2, 3, 4]);
    let expected: Vec<Dual<Dual<f32>, 2>> = (0..24)
        .map(|at| (0..9).map(|step| left[at / 4 * 9 + step] * right[step * 4 + at % 4]).sum())
        .collect();
    assert_eq!(format!("{:?}", product.to_vec().unwrap()), format!("{expected:?}"));
}

#[test]
fn reverse_mode_goes_through_duals() {
    // The slope of `x · x` along `v` is `2 x · v`, whose gradients are `2 v` and `2 x`.
    let (x, v) = (vector(&[1.0, 2.0, 3.0]), vector(&[0.0, 5.0, -1.0]));
    let (by_x, by_v): (Doubles, Doubles) = grad(&(x, v), |(x, v)| {
        let duals = x.with_partials([v]);
        let [slope] = (duals.matmul(&duals) + duals.square().sum()).partials();
        slope / 2.0
    });
    assert_eq!([by_x.to_vec().unwrap(), by_v.to_vec().unwrap()], [[0.0, 10.0, -2.0], [2.0, 4.0, 6.0]]);
}

#[test]
fn a_rule_for_plain_numbers_refuses_duals() {
    let gradient = grad(&vector(&[1.0, 2.0]), |x| {
        let duals = x.with_partials([1.0]);
        let squares = with_rule("a square", &duals, &duals.square(), |x, _, of_y| Ok((x + x) * of_y));
        squares.sum().values()
    });
    let message = gradient.to_vec().unwrap_err().to_string();
    assert!(message.contains("a square of dual numbers"), "{message}");
}

#[test]
#[should_panic(expected = "take its `values`, or one of its `partials`")]
fn a_gradient_needs_a_plain_result() {
    let _ = grad(&vector(&[1.0, 2.0]), |x| x.with_partials([1.0]).sum());
}

#[test]
fn orders_go_by_value_and_move_the_partials_along() {
    let x = vector(&[3.0f32, -1.0, 3.0, -2.0]).with_partials([vector(&[9.0, 1.0, 2.0, 7.0])]);
    assert_eq!(elements(&x.sort(0)), [(-2.0, [7.0]), (-1.0, [1.0]), (3.0, [9.0]), (3.0, [2.0])]);
    assert_eq!(elements(&x.bottom_k(1, 0).0), [(-2.0, [7.0])]);
    assert_eq!(elements(&x.unique().unwrap()), [(-2.0, [7.0]), (-1.0, [1.0]), (3.0, [9.0])]);
    assert_eq!(vector(&[0u32, 1, 2, 3]).sort_by_key(&x, 0).to_vec().unwrap(), [3, 1, 0, 2]);
    assert_eq!(x.argmin().item().unwrap(), 3);
    assert_eq!(x.equal(Dual::from(3.0)).to_vec().unwrap(), [true, false, true, false]);
    assert_eq!(x.histogram(2, -2.0..=3.0).unwrap().to_vec().unwrap(), [2, 2]);
}

#[test]
fn casts_keep_the_partials_that_fit() {
    let host = [Dual::new(1.5f32, [2.0, 3.0]), Dual::new(0.0, [4.0, 5.0])];
    let x = vector(&host);
    assert_eq!(elements(&x.cast::<Dual<f64, 3>>()), [(1.5, [2.0, 3.0, 0.0]), (0.0, [4.0, 5.0, 0.0])]);
    assert_eq!(members(host[0].cast::<Dual<f64, 3>>()), (1.5, [2.0, 3.0, 0.0]));
    let narrow = x.map(device_fn!(|x: Dual<f32, 2>| x.cast::<Dual<bf16>>()));
    assert_eq!(elements(&narrow), host.map(|dual| members(dual.cast::<Dual<bf16>>())));
    assert_eq!(x.cast::<bool>().to_vec().unwrap(), [true, false]);
    assert_eq!(x.cast::<Complex<f32>>().to_vec().unwrap(), [Complex::new(1.5, 0.0), Complex::ZERO]);
    assert_eq!(elements(&x.values().cast::<Dual<f32>>()), [(1.5, [0.0]), (0.0, [0.0])]);
    assert_eq!(x.partials().map(|slopes| slopes.to_vec().unwrap()), [[2.0, 4.0], [3.0, 5.0]]);
    assert_eq!(elements(&(host[0] - &x)), [(0.0, [0.0, 0.0]), (1.5, [-2.0, -2.0])]);
}

#[test]
fn made_arrays_have_the_plain_values_and_their_parameters_partials() {
    let [start, stop] = Dual::variables([1.0f32, 3.0]);
    let spaced = Array::linspace(start, stop, 3, &device());
    assert_eq!(elements(&spaced), [(1.0, [1.0, 0.0]), (2.0, [0.5, 0.5]), (3.0, [0.0, 1.0])]);
    let plain = Generator::new(7, &device()).uniform::<f32>([5]).to_vec().unwrap();
    let duals = Generator::new(7, &device()).uniform::<Dual<f32>>([5]);
    assert!(elements(&duals).into_iter().eq(plain.into_iter().map(|value| (value, [0.0]))));
}

#[test]
fn duals_print_and_files_refuse_them() {
    let x = vector(&[Dual::new(1.5f32, [1.0, 0.0]), Dual::new(2.0, [0.5, 3.0])]);
    assert_eq!(x.to_string(), "[Dual(1.5, [1.0, 0.0]) Dual(2.0, [0.5, 3.0])]");
    assert_eq!(format!("{:.2}", Dual::variable(0.5)), "Dual(0.50, [1.00])");
    let folder = tempfile::tempdir().unwrap();
    let message = x.save_npy(folder.path().join("duals.npy")).unwrap_err().to_string();
    assert!(message.contains("`Dual<f32, 2>`") && message.contains("`partials`"), "{message}");
}

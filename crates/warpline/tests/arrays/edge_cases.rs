//! Each operation at its edges, beside the NumPy expression that it is a port of.

use warpline::Selector;
use warpline::prelude::*;

use crate::devices::{device, vector};
use crate::oracle::{NumPy, input};

/// A few units in the last place, of which NumPy's functions and ours are each allowed some.
const F16: f64 = 2e-3;
const F32: f64 = 5e-7;
const F64: f64 = 1e-14;

fn integers<const N: usize>(names: [&str; N]) -> [Array<i32>; N] {
    names.map(input)
}

/// Complex numbers in all four quadrants, and the expression for them.
fn complex() -> (Array<Complex<f64>>, &'static str) {
    let plain = input::<f64>("plain");
    (Array::from_parts(&plain, plain.reverse(1) * 0.5), "(plain + .5j * plain[:, ::-1])")
}

fn changed(array: &Array<i32>, change: &dyn Fn(&mut Array<i32>)) -> Array<i32> {
    let mut copy = array.copy().eval().unwrap();
    change(&mut copy);
    copy
}

#[test]
fn creation() {
    let (np, device) = (NumPy::default(), &device());
    np.same("zeros((2, 0), 'i4')", Array::<i32>::zeros([2, 0], device));
    np.same("ones((), bool)", Array::<bool>::ones([], device));
    np.same("full((1,) * 8, -0.)", Array::full([1; 8], -0.0f32, device));
    let [m, empty] = integers(["m", "empty"]);
    np.same("zeros_like(m.T)", m.t().zeros_like());
    np.same("ones_like(empty)", empty.ones_like());
    np.same("full_like(m, 4)", m.full_like(4));
    for len in [0, 1, 3] {
        np.same(&format!("eye({len}, dtype='i4')"), Array::<i32>::eye(len, device));
        np.same(&format!("linspace(1, -2, {len})"), Array::linspace(1.0, -2.0, len, device));
    }
    np.same("linspace(.1, .7, 7)", Array::linspace(0.1, 0.7, 7, device));
    np.same("linspace(0, 1, 7, dtype='f4')", Array::linspace(0f32, 1.0, 7, device));
    let table = Array::from_fn([2, 1, 3], device_fn!(|i: usize, j: usize, k: usize| 9 * i + j + k), device);
    np.same("fromfunction(lambda i, j, k: 9 * i + j + k, (2, 1, 3), dtype=int)", table);
    for [start, stop, step] in [[0, 0, 1], [5, 0, 1], [0, 5, -1], [-128, 127, 100], [127, -128, -128]] {
        np.same(&format!("arange({start}, {stop}, {step})"), Array::<i8>::arange(start, stop, step, device));
    }
    np.same("arange(2**127 - 3, 2**127 - 1)", Array::arange(i128::MAX - 2, i128::MAX, 1, device));
    for [start, stop, step] in [[0.0, 0.3, 0.1], [0.0, 1.0, 0.1], [1.0, 1.3, 0.1], [2.0, -1.0, -0.625]] {
        np.close(
            &format!("arange({start:?}, {stop}, {step})"),
            Array::arange(start, stop, step, device),
            F64,
        );
        let narrow = Array::arange(start as f32, stop as f32, step as f32, device);
        np.close(&format!("arange(*float32([{start}, {stop}, {step}]), dtype='f4')"), narrow, F32);
    }
    np.refuses("arange(0, 1, 0)", || Array::<i8>::arange(0, 1, 0, device));
    np.refuses("arange(0, inf)", || Array::arange(0.0, f64::INFINITY, 1.0, device));
    np.refuses("arange(0, nan)", || Array::arange(0.0, f64::NAN, 1.0, device));
}

#[test]
fn slices() {
    let (np, [v, t, deep, single, empty]) =
        (NumPy::default(), integers(["v", "t", "deep", "single", "empty"]));
    let bounds = [isize::MIN, -6, -2, 0, 4, isize::MAX];
    for step in [isize::MIN, -2, -1, 1, 3, isize::MAX] {
        for (number, bound) in bounds.into_iter().enumerate() {
            np.same(&format!("v[{bound}::{step}]"), v.slice(s![bound..;step]));
            np.same(&format!("v[:{bound}:{step}]"), v.slice(s![..bound;step]));
            let end = bounds[(5 * number + 5) % 6];
            np.same(&format!("v[{bound}:{end}:{step}]"), v.slice(s![bound..end;step]));
        }
    }
    np.same("v[1:]", v.slice(s![1..=-1]));
    np.same("v[3::-1]", v.slice(s![3..=0;-1]));
    np.same("v[:2**64:2]", v.slice(s![..=usize::MAX;v.len() / 2]));
    np.same("t[-1, ::-2, None, 1:3]", t.slice(s![-1, ..;-2, NewAxis, 1..3]));
    np.same("t[..., -4]", t.slice(s![Ellipsis, -4]));
    np.same("t[1, ..., 2, 3]", t.slice(s![1, Ellipsis, 2, 3]));
    np.same("t[:, 3:][::-1]", t.slice(s![.., 3..]).slice(s![..;-1]));
    np.same("t[:, :, ::-1][:, 1]", t.slice_axis(Selector::from(..).step(-1), -1).slice_axis(1, 1));
    np.same("deep[::-1, 0, 1:, ..., -1]", deep.slice(s![..;-1, 0, 1.., Ellipsis, -1]));
    np.same("single[None, ...]", single.slice(s![NewAxis, Ellipsis]));
    np.same("single[()]", single.slice(s![]));
    np.same("empty[1, ::-1, 2]", empty.slice(s![1, ..;-1, 2]));
    np.refuses("v[5]", || v.slice(s![5]));
    np.refuses("v[-6]", || v.slice(s![-6]));
    np.refuses("v[::0]", || v.slice(s![..;0]));
    np.refuses("v[0, 0]", || v.slice(s![0, 0]));
    np.refuses("empty[:, 0]", || empty.slice(s![.., 0]));
    np.refuses("t[..., 0, ...]", || t.slice(s![Ellipsis, 0, Ellipsis]));
}

#[test]
fn views() {
    let np = NumPy::default();
    for name in ["m", "t", "deep", "empty"] {
        let x = input::<i32>(name);
        np.same(&format!("{name}.T.reshape(-1, 2)"), x.t().reshape([INFER, 2]));
        np.same(&format!("{name}.swapaxes(0, -1).ravel()"), x.swap_axes(0, -1).flatten());
        np.same(&format!("moveaxis({name}, -1, 0)"), x.move_axis(-1, 0));
        np.same(&format!("flip({name}, (-1, 0))"), x.reverse([-1, 0]));
        np.same(&format!("expand_dims({name}, -2)"), x.insert_axis(-2));
        np.same(&format!("{name}.squeeze()"), x.squeeze());
        np.same(&format!("{name}.reshape(len({name}), -1)"), x.flatten_from(1));
        np.same(&format!("lib.stride_tricks.sliding_window_view({name}, 2, -1)"), x.windows(2, -1));
        for offset in [-9, -1, 0, 2] {
            np.same(&format!("{name}.diagonal({offset}, -2, -1)"), x.diagonal(offset));
            np.same(
                &format!("triu({name}, {offset}) - 2 * tril({name}, {offset})"),
                x.triu(offset) - 2 * x.tril(offset),
            );
        }
    }
    let [v, t, deep, single, empty] = integers(["v", "t", "deep", "single", "empty"]);
    np.same("t.transpose(1, -1, 0)", t.permute([1, -1, 0]));
    np.same("deep.squeeze((1, -2))", deep.squeeze_axis([1, -2]));
    np.same("single.T.ravel()", single.t().flatten());
    np.same("broadcast_to(single, (2, 0))", single.broadcast_to([2, 0]));
    np.same("broadcast_to(v[:, None], (2, 5, 2))", v.insert_axis(1).broadcast_to([2, 5, 2]));
    np.same("lib.stride_tricks.sliding_window_view(v, 0)", v.windows(0, 0));
    np.refuses("lib.stride_tricks.sliding_window_view(v, 6)", || v.windows(6, 0));
    np.refuses("empty.reshape(0, -1)", || empty.reshape([0, INFER]));
    np.refuses("broadcast_to(empty, (2, 1, 3))", || empty.broadcast_to([2, 1, 3]));
    np.refuses("t.transpose(0, 1, -2)", || t.permute([0, 1, -2]));
    np.refuses("t.squeeze(0)", || t.squeeze_axis(0));
    np.refuses("v.diagonal()", || v.diagonal(0));
}

#[test]
fn joining_and_cutting() {
    let (np, [v, m, single, empty]) = (NumPy::default(), integers(["v", "m", "single", "empty"]));
    let none = m.slice(s![.., ..0]);
    np.same(
        "concatenate([m[:, :0], m, m[:, :0], -m[:, :1]], -1)",
        Array::concatenate([&none, &m, &none, &-m.slice(s![.., ..1])], -1),
    );
    np.same("concatenate([empty, empty])", Array::concatenate([&empty, &empty], 0));
    np.same("stack([single, -single], -1)", Array::stack([&single, &-&single], -1));
    np.same("stack([empty] * 2, 2)", Array::stack([&empty; 2], 2));
    for (count, axis) in [(1, 0), (5, 1), (17, 1), (70, 0)] {
        let parts = (0..count).map(|term| v.slice(s![..2]) + term);
        np.same(&format!("stack([v[:2] + i for i in range({count})], {axis})"), Array::stack(parts, axis));
    }
    for (number, part) in v.split(3, 0).into_iter().chain(m.split(5, -1)).enumerate() {
        np.same(&format!("(array_split(v, 3) + array_split(m, 5, -1))[{number}]"), part);
    }
    for (number, part) in v.split_at([3, 1, 9], 0).into_iter().enumerate() {
        np.same(&format!("split(v, [3, 1, 9])[{number}]"), part);
    }
    for times in [0, 1, 3] {
        np.same(&format!("m.repeat({times}, 0)"), m.repeat(times, 0));
        np.same(&format!("tile(v, (2, {times}))"), v.tile([2, times]));
        np.same(&format!("resize(m, ({times}, 5))"), m.resize([times, 5]));
    }
    for counts in [&[2u8, 0, 3][..], &[0, 0, 0], &[2]] {
        np.same(&format!("m.repeat({counts:?}, 0)"), m.repeat_by(&vector(counts), 0).unwrap());
    }
    np.same("empty.repeat(int32([]), 1)", empty.repeat_by(&vector::<i32>(&[]), 1).unwrap());
    np.same("tile(m, 2)", m.tile([2]));
    np.same("tile(single, 2)", single.tile([2]));
    np.same("empty.repeat(2, 1)", empty.repeat(2, 1));
    np.same("resize(empty, 2)", empty.resize([2]));
    for shift in [isize::MIN, -5, -1, 0, 4, 6, isize::MAX] {
        np.same(&format!("roll(roll(m, {shift}, 0), {shift}, -1)"), m.roll(shift, 0).roll(shift, -1));
    }
    np.same("roll(empty, 1, 1)", empty.roll(1, 1));
    np.refuses("concatenate([m, v])", || Array::concatenate([&m, &v], 0));
    np.refuses("concatenate([single])", || Array::concatenate([&single], 0));
    np.refuses("stack([m, m.T])", || Array::stack([&m, &m.t()], 0));
    np.refuses("stack([])", || Array::stack(Vec::<Array<i32>>::new(), 0));
}

#[test]
fn padding() {
    let (np, [v, m, single, empty]) = (NumPy::default(), integers(["v", "m", "single", "empty"]));
    let modes = [
        ("constant_values=9", Padding::Constant(9)),
        ("'edge'", Padding::Edge),
        ("'wrap'", Padding::Wrap),
        ("'reflect'", Padding::Reflect),
        ("'symmetric'", Padding::Symmetric),
    ];
    for (mode, padding) in modes {
        for len in [1, 2, 3] {
            np.same(&format!("pad(v[:{len}], (8, 7), {mode})"), v.slice(s![..len]).pad([[8, 7]], padding));
        }
        np.same(&format!("pad(m, ((0, 1), (2, 0)), {mode})"), m.pad([[0, 1], [2, 0]], padding));
        np.same(&format!("pad(m[:2, :2], 1, {mode})"), m.slice(s![..2, ..2]).pad([[1, 1]], padding));
        np.same(
            &format!("pad(empty, ((1, 0), (0, 0), (0, 1)), {mode})"),
            empty.pad([[1, 0], [0, 0], [0, 1]], padding),
        );
    }
    np.same("pad(single, 1)", single.pad([[1, 1]], Padding::Constant(0)));
    np.same("pad(empty, (0, 1))", empty.pad([[0, 1]], Padding::Constant(0)));
    np.refuses("pad(empty, 1, 'edge')", || empty.pad([[1, 1]], Padding::Edge));
}

#[test]
fn functions_of_special_floats() {
    let (np, x) = (NumPy::default(), input::<f32>("special"));
    type Function = fn(&Array<f32>) -> Array<f32>;
    let exact: [(&str, Function); 10] = [
        ("abs", Array::abs),
        ("negative", |x| -x),
        ("sign", Array::sign),
        ("square", Array::square),
        ("sqrt", Array::sqrt),
        ("reciprocal", Array::recip),
        ("floor", Array::floor),
        ("ceil", Array::ceil),
        ("trunc", Array::trunc),
        ("round", Array::round_ties_even),
    ];
    for (name, function) in exact {
        np.same(&format!("{name}(special)"), function(&x));
    }
    let rounded: [(&str, Function); 22] = [
        ("cbrt", Array::cbrt),
        ("exp", Array::exp),
        ("exp2", Array::exp2),
        ("expm1", Array::exp_m1),
        ("log", Array::ln),
        ("log2", Array::log2),
        ("log10", Array::log10),
        ("log1p", Array::ln_1p),
        ("sin", Array::sin),
        ("cos", Array::cos),
        ("tan", Array::tan),
        ("asin", Array::asin),
        ("acos", Array::acos),
        ("atan", Array::atan),
        ("sinh", Array::sinh),
        ("cosh", Array::cosh),
        ("tanh", Array::tanh),
        ("asinh", Array::asinh),
        ("acosh", Array::acosh),
        ("atanh", Array::atanh),
        ("degrees", Array::to_degrees),
        ("radians", Array::to_radians),
    ];
    // A subnormal has too few digits for a relative tolerance.
    let normal = Array::concatenate([x.slice(s![..7]), x.slice(s![8..])], 0).eval().unwrap();
    for (name, function) in rounded {
        np.close(&format!("{name}(delete(special, 7))"), function(&normal), F32);
    }
    np.close("10 ** delete(special, 7)", normal.exp10(), F32);
    np.close("1 / sqrt(special)", x.rsqrt(), F32);
    np.close("special ** -3", x.powi(-3), F32);
    np.close("log(special) / log(float32(3))", x.log(3.0), F32);
    // NumPy lacks these, and Python's `math` has them only for ordinary arguments.
    let plain = input::<f64>("plain");
    np.close("vectorize(math.erf)(plain)", plain.erf(), F64);
    np.close("vectorize(math.erfc)(plain)", plain.erfc(), F64);
    np.close("vectorize(math.gamma)(plain)", plain.gamma(), F64);
    np.close("vectorize(math.lgamma)(plain)", plain.ln_gamma(), F64);
    np.close("plain / 4", (&plain / 4.0).erf().erfinv(), F64);
    np.same("special - trunc(special)", x.fract());
    np.same("copysign(floor(abs(special) + .5), special)", x.round());
    np.same("special[1:].view('u4')", x.slice(s![1..]).to_bits());
    let tests = [x.is_nan(), x.is_infinite(), x.is_finite(), x.is_sign_negative(), x.cast()];
    np.same("[f(special) for f in (isnan, isinf, isfinite, signbit, bool_)]", Array::stack(tests, 0));
    np.same("special.clip(-1, .75)", x.clamp(-1.0, 0.75));
    np.same("special.clip(2, 1)", x.clamp(2.0, 1.0));
    np.same("special.clip(nan, 1)", x.clamp(f32::NAN, 1.0));
    np.same("where(special > 0, 1, special)", x.greater(0.0).if_else(1.0, &x));
}

#[test]
fn pairs_of_special_floats() {
    let (np, right) = (NumPy::default(), input::<f32>("few"));
    let left = right.insert_axis(1);
    let of = |name: &str| format!("{name}(few[:, None], few)");
    np.same(&of("subtract"), &left - &right);
    np.same(&of("divide"), &left / &right);
    np.same(&of("fmod"), &left % &right);
    np.same(&of("mod"), left.mod_floor(&right));
    np.same(&of("floor_divide"), left.div_floor(&right));
    np.same(&of("copysign"), left.copysign(&right));
    // Which of two zeros NumPy gives depends on the processor.
    np.same(&(of("maximum") + " + 0"), left.maximum(&right) + 0.0);
    np.same(&(of("minimum") + " + 0"), left.minimum(&right) + 0.0);
    np.close(&of("power"), left.powf(&right), F32);
    np.close(&of("hypot"), left.hypot(&right), F32);
    np.close(&of("atan2"), left.atan2(&right), F32);
    np.same("float32(float64(few) * few + -4)", right.mul_add(&right, -4.0));
    np.same(&of("equal"), left.equal(&right));
    np.same(&of("not_equal"), left.not_equal(&right));
    np.same(&of("less"), left.less(&right));
    np.same(&of("less_equal"), left.less_equal(&right));
    np.same(&of("greater"), left.greater(&right));
    np.same(&of("greater_equal"), left.greater_equal(&right));
    np.same("isclose(few[:, None], few, 1, .01)", left.is_close(&right, 1.0, 0.01));
    let verdicts =
        [0, 1].map(|start| right.slice(s![start..]).allclose(right.slice(s![start..]), 0.0, 0.0).unwrap());
    np.same("[allclose(few[i:], few[i:], 0, 0) for i in (0, 1)]", vector(&verdicts));
}

#[test]
fn integers_and_truth() {
    let (np, x) = (NumPy::default(), input::<i8>("ends"));
    let divisors = vector(&[-128i8, -2, 3, 127]).insert_axis(1);
    np.same("ends // int8([[-128], [-2], [3], [127]])", x.div_floor(&divisors));
    np.same("ends % int8([[-128], [-2], [3], [127]])", x.mod_floor(&divisors));
    np.same(
        "uint8(ends) // 7 + uint8(ends) % 200",
        x.cast::<u8>().div_floor(7) + x.cast::<u8>().mod_floor(200),
    );
    np.same(
        "[abs(ends), sign(ends), -ends, ~ends, ends ** 3]",
        Array::stack([x.abs(), x.sign(), -&x, !&x, x.pow(3)], 0),
    );
    np.same("(ends << 2 | 1) ^ (ends >> 1 & 100 - ends)", (&x << 2 | 1) ^ (&x >> 1 & (100 - &x)));
    np.same("bitwise_count(uint8(ends))", x.count_ones());
    np.same("[8 - int(i).bit_length() for i in uint8(ends)]", x.leading_zeros());
    np.same("bitwise_count(uint8(~ends & ends - 1))", x.trailing_zeros());
    np.same("ends.sum(dtype='i1')", x.sum());
    np.same("ends.astype('u8')", x.cast::<u64>());
    let (positive, odd) = (x.greater(0), (&x & 1).cast::<bool>());
    np.same("(ends > 0) ^ ~(ends & 1 > 0) | False", &positive ^ !&odd | false);
    np.same("float32((ends > 0) < (ends & 1 > 0))", positive.less(&odd).cast::<f32>());
    np.same("plain.astype('i4')", input::<f64>("plain").cast::<i32>());

    let wide = input::<i128>("wide");
    np.same("wide // -(2**70 + 1)", wide.div_floor(-((1 << 70) + 1)));
    np.same("wide % (2**70 + 1)", wide.mod_floor((1 << 70) + 1));
    np.same("wide[::-1].cumsum()", wide.reverse(0).cumsum(0));
    np.same(
        "[wide[1:].sum(), wide.min(), wide[:1].max()]",
        Array::stack([wide.slice(s![1..]).sum(), wide.min(), wide.slice(s![..1]).max()], 0),
    );
    np.same("wide.argmax()", wide.argmax());
    np.same("wide.astype('f8')", wide.cast::<f64>());
}

#[test]
fn half_precision() {
    let (np, x) = (NumPy::default(), input::<f16>("half"));
    let divisor = f16::from_f32(0.7);
    np.same("half * half + half", &x * &x + &x);
    np.same("half // .7", x.div_floor(divisor));
    np.same("half % -.7", x.mod_floor(-divisor));
    np.close("log(half)", x.ln(), F16);
    np.same("half.argmin()", x.argmin());
    np.same("half.repeat(3).mean()", x.repeat(3, 0).mean());
    np.close("float16(float64(half).std())", x.std(0), F16);
    np.close("float16(linalg.norm(float64(half)))", x.norm(), F16);
    np.same("float16(float32(half).cumsum())", x.cumsum(0));
    np.same("float16(special)", input::<f32>("special").cast::<f16>());
    np.same("float16([1 + 2**-11 + 2**-40])", vector(&[1.0 + 2f64.powi(-11) + 2f64.powi(-40)]).cast::<f16>());
    np.same("linspace(0, 1, 4, dtype='f2')", Array::linspace(f16::ZERO, f16::ONE, 4, &device()));
    let brain = x.cast::<bf16>();
    np.same("bf16(half)", brain.clone());
    np.same("bf16(bf16(bf16(half) ** 2) - bf16(half))", brain.square() - &brain);
    np.same("bf16(bf16(half).mean())", brain.mean());
    np.same("bf16(half).max()", brain.max());
}

#[test]
fn complex_numbers() {
    let (np, (z, text)) = (NumPy::default(), complex());
    let of = |expression: &str| expression.replace('z', text);
    np.same(&of("z.conj()"), z.conj());
    np.same(&of("z.real - z.imag"), z.re() - z.im());
    np.same(&of("complex64(z * z)"), z.square().cast::<Complex<f32>>());
    np.same(&of("z.sum(0)"), z.sum_axis(0));
    np.same(&of("z.prod(1)"), z.product_axis(1));
    np.same(&of("z.cumsum(1)"), z.cumsum(1));
    np.same(&of("z == .75 - .0625j"), z.equal(Complex::new(0.75, -0.0625)));
    np.same(&of("isclose(z, 3, .1, 0)"), z.is_close(Complex::from(3.0), 0.1, 0.0));
    np.close(&of("abs(z)"), z.abs(), F64);
    np.close(&of("angle(z)"), z.arg(), F64);
    np.close(&of("1 / z"), z.recip(), F64);
    np.close(&of("sqrt(z)"), z.sqrt(), F64);
    np.close(&of("exp(z)"), z.exp(), F64);
    np.close(&of("log(z)"), z.ln(), F64);
    np.close(&of("z ** 3"), z.powi(3), F64);
    np.close(&of("z.mean()"), z.mean(), F64);
    np.close(&of("z.var(1, ddof=1)"), z.var_axis(1, 1), F64);
    np.close(&of("linalg.norm(z)"), z.norm(), F64);
    np.close(&of("z ** z.conj()"), z.powf(z.conj()), F64);
    np.close(&of("sin(z) / tanh(z)"), z.sin() / z.tanh(), F64);
    np.close(&of("acos(z) * atanh(z)"), z.acos() * z.atanh(), 10.0 * F64);
    let odd = Array::from_parts(
        &vector(&[0.0, -4.0, -4.0, 1e300, 0.0]),
        vector(&[0.0, 0.0, -0.0, 1e300, f64::NAN]),
    );
    let odd_text = "array([0, -4, complex(-4, -0.), 1e300 + 1e300j, complex(0, nan)])";
    np.close(&format!("abs({odd_text})"), odd.abs(), F64);
    np.close(&format!("sqrt({odd_text})"), odd.sqrt(), F64);
    np.same(&format!("isnan({odd_text})"), odd.is_nan());
    np.same(&format!("bool_({odd_text})"), odd.cast::<bool>());
}

#[test]
fn complex_functions_overflow_only_where_their_results_do() {
    let (np, re) = (NumPy::default(), vector(&[1e30f32, -1e4, 100.0, 0.25, 1e-25, -2.0]));
    let z = Array::from_parts(&re, vector(&[-3e30f32, 2.0, 0.5, -120.0, 3e-25, 0.0]));
    let of = |expression: &str| {
        expression
            .replace('z', "complex64([1e30 - 3e30j, -1e4 + 2j, 100 + .5j, .25 - 120j, 1e-25 + 3e-25j, -2])")
    };
    np.close(&of("z / (z.imag + 2j * z.real)"), &z / Array::from_parts(&z.im(), &re * 2.0), 4.0 * F32);
    np.close(&of("z[:2] / 0"), z.slice(s![..2]) / Complex::from(0.0), 0.0);
    np.close(&of("z[:5] ** -1"), z.slice(s![..5]).powi(-1), 4.0 * F32);
    np.close(&of("tanh(z)"), z.tanh(), 4.0 * F32);
    np.close(&of("tan(z)"), z.tan(), 4.0 * F32);
    np.close(&of("asin(z)"), z.asin(), 4.0 * F32);
    np.close(&of("acos(z)"), z.acos(), 4.0 * F32);
    np.close(&of("asinh(z)"), z.asinh(), 4.0 * F32);
    np.close(&of("acosh(z)"), z.acosh(), 4.0 * F32);
}

#[test]
fn weights_and_batches_in_searches() {
    let (np, [m], special) = (NumPy::default(), integers(["m"]), input::<f32>("special"));
    let weights = Array::arange(1.0, 14.0, 1.0, &device());
    let weighted = special.weighted_histogram::<f64>(4, -1.0..=1.0, &weights).unwrap();
    np.same("histogram(special, 4, (-1, 1), weights=arange(1., 14))[0]", weighted);
    np.same(
        "histogram(m, [-1, 2, 7], weights=m)[0]",
        m.weighted_histogram_with_edges(&vector(&[-1, 2, 7]), &m),
    );
    np.same("[searchsorted(sort(row), row) for row in m]", m.sort(1).searchsorted(&m));
    let found = m.sort(1).searchsorted_right(&m.slice(s![..1]));
    np.same("[searchsorted(sort(row), m[0], 'right') for row in m]", found);
}

#[test]
fn reductions_over_any_axes() {
    let np = NumPy::default();
    let cases: [(&str, &[isize]); 9] = [
        ("m", &[0]),
        ("m", &[-1]),
        ("m", &[]),
        ("t", &[2, 0]),
        ("deep", &[0, 3, -3]),
        ("single", &[]),
        ("empty", &[1]),
        ("empty", &[0]),
        ("empty", &[0, 1, 2]),
    ];
    for (name, axes) in cases {
        let (x, of) = (input::<i32>(name), |function: &str| format!("{function}({name}, tuple({axes:?}))"));
        np.same(&of("sum"), x.sum_axis(axes));
        np.same(&of("prod"), x.product_axis(axes));
        np.same(&of("max"), x.max_axis(axes));
        np.same(&of("any"), x.any_axis(axes));
        np.same(&of("all"), x.all_axis(axes));
        np.same(&of("count_nonzero"), x.count_axis(axes));
        np.close(&of("mean"), x.cast::<f64>().mean_axis(axes), F64);
        np.close(&of("var"), x.cast::<f64>().var_axis(axes, 0), F64);
        np.same(&format!("{name}.min(tuple({axes:?}), keepdims=True)"), x.min_axis(Keep(axes)));
        let added = x.reduce_axis(axes, 100, device_fn!(|a: i32, b: i32| a + b));
        np.same(&format!("add.reduce({name}, tuple({axes:?}), initial=100)"), added);
        if let &[axis] = axes {
            np.same(&format!("{name}.argmax({axis})"), x.argmax_axis(axis));
            np.same(&format!("{name}.argmin({axis}, keepdims=True)"), x.argmin_axis(Keep(axis)));
            np.same(&format!("{name}.cumsum({axis})"), x.cumsum(axis));
            np.same(&format!("{name}.cumprod({axis})"), x.cumprod(axis));
            np.same(&format!("diff({name}, axis={axis})"), x.diff(axis));
            np.same(
                &format!("bitwise_xor.accumulate({name}, {axis})"),
                x.scan(axis, device_fn!(|a: i32, b: i32| a ^ b)),
            );
        }
    }
    let [m, single] = integers(["m", "single"]);
    np.same("m.T.argmin()", m.t().argmin());
    np.same("single.argmax()", single.argmax());
    np.refuses("m.sum(2)", || m.sum_axis(2));
    np.refuses("m.sum((0, -2))", || m.sum_axis([0, -2]));
}

#[test]
fn reductions_of_special_floats() {
    let (np, x) = (NumPy::default(), input::<f32>("holes"));
    for axis in [0, 1] {
        let of = |function: &str| format!("{function}(holes, {axis})");
        let ((greatest, argmax), (least, argmin)) =
            (x.max_with_index_axis(axis), x.min_with_index_axis(axis));
        np.same(&of("max"), greatest);
        np.same(&of("argmax"), argmax);
        np.same(&of("min"), least);
        np.same(&of("argmin"), argmin);
        np.same(&of("sum"), x.sum_axis(axis));
        np.same(&of("mean"), x.mean_axis(axis));
        np.close(&of("std"), x.std_axis(axis, 0), F32);
        np.close(&format!("linalg.norm(holes, axis={axis})"), x.norm_axis(axis), F32);
        np.same(&of("maximum.accumulate"), x.cummax(axis));
        np.same(&of("minimum.accumulate"), x.cummin(axis));
    }
    let zeros = vector(&[-0.0f32; 3]);
    np.same("full(3, -0.).sum()", zeros.sum());
    np.same("full(3, -0.).cumsum()", zeros.cumsum(0));
    np.same("full(3, -0.).any()", zeros.any());
    np.same("holes.all()", x.all());
    np.same("holes[3].var(ddof=4)", x.slice(s![3]).var(4));
    np.same("holes[3, :1].var(ddof=1)", x.slice(s![3, ..1]).var(1));
    np.same("linalg.norm(holes[:0])", x.slice(s![..0]).norm());
    let far = input::<f32>("far");
    np.close("float64(far).var()", far.var(0), 4.0 * F32);
    np.close("float64(far).var()", far.tile([1000]).var(0), 4.0 * F32);
    np.close("float64(far).reshape(20, 3).var(0)", far.reshape([20, 3]).var_axis(0, 0), 4.0 * F32);
}

#[test]
fn indexing_by_arrays() {
    let (np, [v, m, t, single, empty]) = (NumPy::default(), integers(["v", "m", "t", "single", "empty"]));
    let (none, pair) = (vector::<i32>(&[]), vector(&[-1, 0]));
    let column = pair.insert_axis(1);
    np.same("m.T.take([[-1], [0]])", m.t().take(&column));
    np.same("m.take(single)", m.take(&single));
    np.same("single.take([-1, 0])", single.take(&pair));
    np.same("m.take(int32([]), 1)", m.take_axis(&none, 1));
    np.same("t.take([[-1], [0]], 1)", t.take_axis(&column, 1));
    np.same("empty.take([-1, 0], 2)", empty.take_axis(&pair, 2));
    np.same("empty.take([-1, 0], 1)", empty.take_axis(&pair, 1));
    np.same("empty.take([-1, 0])", empty.take(&pair));
    for index in [-6, -5, 4, 5, i32::MIN] {
        np.same(&format!("v[[{index}]]"), v.take(&vector(&[index])));
    }
    np.same("t[[[-1], [0]], [-1, 0]]", t.gather([&column, &pair]));
    np.same("m[[0], [4]]", m.gather([&vector(&[0]), &vector(&[4])]));
    np.same("take_along_axis(m, m % 3, 0)", m.take_along_axis(&m.mod_floor(3), 0));
    np.same("take_along_axis(m, array([[-1, 0]]), 1)", m.take_along_axis(&column.t(), 1));
    np.same("take_along_axis(m[:1], m % 4, 1)", m.slice(s![..1]).take_along_axis(&m.mod_floor(4), 1));
    np.refuses("take_along_axis(m, v, 1)", || m.take_along_axis(&v, 1));
    np.refuses("m[v, [-1, 0]]", || m.gather([&v, &pair]));

    np.same("changed(m, 'a[[-1, 0]] = v[:4]')", m.scatter([&pair], v.slice(s![..4])));
    np.same("changed(m, 'a[[[-1], [0]], [-1, 0]] = 9')", m.scatter([&column, &pair], 9));
    np.same("changed(m, 'a[[]] = 9')", m.scatter([&none], 9));
    np.same("changed(m, 'a[v] = 9')", m.scatter([&v], 9));
    np.same("changed(v[:0], 'a[v] = 9')", v.slice(s![..0]).scatter([&v], 9));
    np.same("changed(v, 'add.at(a, v % 3 - 1, v)')", v.scatter_add([&(v.mod_floor(3) - 1)], &v));
    let greatest = m.argmax_axis(Keep(1));
    np.same(
        "changed(m, 'put_along_axis(a, m.argmax(1, keepdims=True), 0, 1)')",
        m.scatter_along_axis(&greatest, 0, 1),
    );
    let added = m.scatter_add_along_axis(&m.mod_floor(2), &m, 0);
    np.same("changed(m, 'add.at(a, (m % 2, arange(4)), m)')", added);

    for name in ["t", "single", "empty"] {
        let x = input::<i32>(name);
        np.same(&format!("{name}[{name} > 3]"), x.select(&x.greater(3)).unwrap());
        np.same(&format!("flatnonzero({name} > 3)"), x.greater(3).flat_nonzero().unwrap());
    }
    np.same("t[t[..., 0] > 0]", t.select(&t.slice(s![Ellipsis, 0]).greater(0)).unwrap());
    np.same("t[t[:, 0, 0] > 99]", t.select(&t.slice(s![.., 0, 0]).greater(99)).unwrap());
    np.same("nonzero(t > 4)", Array::stack(t.greater(4).nonzero().unwrap(), 0));
    np.same("nonzero(empty)", Array::stack(empty.nonzero().unwrap(), 0));
    let firsts = [7, 99].map(|least| m.greater(least).find_first().unwrap());
    np.same(
        "concatenate([flatnonzero(m > i)[:1] for i in (7, 99)])",
        vector(&firsts.into_iter().flatten().collect::<Vec<_>>()),
    );
}

#[test]
fn assignments() {
    let (np, [v, m, t, single, empty]) = (NumPy::default(), integers(["v", "m", "t", "single", "empty"]));
    let check = |name: &str, statement: &str, change: &dyn Fn(&mut Array<i32>)| {
        let (expression, array) = (format!("changed({name}, '{statement}')"), input(name));
        np.same(&expression, changed(&array, change));
        // An array that is pending or shared is assigned to in other ways.
        for mut other in [&array + 0, array.clone(), array.t().copy().eval().unwrap().t().eval().unwrap()] {
            change(&mut other);
            np.same(&expression, other);
        }
        np.same(name, array);
    };
    check("v", "a[1:] = a[:-1]", &|a| a.assign_slice(s![1..], a.slice(s![..-1])));
    check("v", "a[:-1] = a[1:]", &|a| a.assign_slice(s![..-1], a.slice(s![1..])));
    check("v", "a[::-1] = a", &|a| a.assign_slice(s![..;-1], a.clone()));
    check("v", "a[3:1] = 9", &|a| a.assign_slice(s![3..1], 9));
    check("v", "a[:] = v[None, None] * 2", &|a| a.assign(v.reshape([1, 1, 5]) * 2));
    check("m", "a[1:, 1:] = a[:-1, :-1]", &|a| a.assign_slice(s![1.., 1..], a.slice(s![..-1, ..-1])));
    check("m", "a[:, :3] = a[:, :3].T", &|a| a.assign_slice(s![.., ..3], a.slice(s![.., ..3]).t()));
    check("m", "a[-1, ::2] = single", &|a| a.assign_slice(s![-1, ..;2], &single));
    check("m", "a -= a[0]", &|a| *a -= a.slice(s![0]));
    check("m", "fill_diagonal(a[:, 1:], v[:3])", &|a| a.diagonal_mut(1).assign(v.slice(s![..3])));
    check("t", "a[1][None, ::-2, 1] = 9", &|a| a.slice_mut(s![1]).slice_mut(s![NewAxis, ..;-2, 1]).assign(9));
    check("v", "a[1:] += a[:-1]", &|a| {
        let earlier = a.slice(s![..-1]);
        let mut later = a.slice_mut(s![1..]);
        later += earlier;
    });
    check("m", "a[a < 0] = 0", &|a| a.assign_where(a.less(0), 0));
    check("m", "copyto(a, v[:4], where=m[:, :1] > 0)", &|a| {
        a.assign_where(m.slice(s![.., ..1]).greater(0), v.slice(s![..4]))
    });
    check("m", "a[a < 0] = v[:4]", &|a| a.assign_selected(&a.less(0), &v.slice(s![..4])).unwrap());
    check("m", "a[a[:, 0] > 0] = t[0, :2]", &|a| {
        a.assign_selected(&a.slice(s![.., 0]).greater(0), &t.slice(s![0, ..2])).unwrap()
    });
    check("m", "a[a > 99] = v[:0]", &|a| a.assign_selected(&a.greater(99), &v.slice(s![..0])).unwrap());
    check("single", "a[...] = 9", &|a| a.assign_slice(s![Ellipsis], 9));
    check("empty", "a[1] = v[:3]", &|a| a.assign_slice(s![1], v.slice(s![..3])));
    np.refuses("changed(m, 'a[0] = v')", || m.clone().assign_slice(s![0], &v));
    np.refuses("changed(v, 'a[:3] = empty')", || v.clone().assign_slice(s![..3], &empty));
    np.refuses("changed(m, 'a[a < 0] = v')", || m.clone().assign_selected(&m.less(0), &v).unwrap());
}

#[derive(Clone, Copy, Debug, DeviceType)]
struct Entry {
    key: i8,
    weight: f32,
}

#[test]
fn structs() {
    let (np, m) = (NumPy::default(), input::<i32>("m"));
    let x =
        (&m, &m.reverse(0)).map(device_fn!(|a: i32, b: i32| Entry { key: a as i8, weight: b as f32 / 2.0 }));
    let x = x.eval().unwrap();
    let of = |expression: &str| expression.replace('X', "rec.fromarrays([int8(m), float32(m[::-1] / 2)])");
    np.same(&of("X.T[::-2]"), x.t().slice(s![..;-2]));
    np.same(&of("concatenate([X, roll(X, 1, 1)])"), Array::concatenate([&x, &x.roll(1, 1)], 0));
    np.same(&of("X[m > 2]"), x.select(&m.greater(2)).unwrap());
    np.same(&of("X[[2, 0]]"), x.take_axis(&vector(&[2, 0]), 0));
    let least = Entry { key: i8::MIN, weight: 0.0 };
    let best = x.reduce_axis(1, least, device_fn!(|a: Entry, b: Entry| if b.key > a.key { b } else { a }));
    np.same(&of("X[arange(3), m.argmax(1)]"), best);
}

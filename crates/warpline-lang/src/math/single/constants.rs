//! The constants and polynomials for `f32`. `scripts/coefficients.py` writes this file.
//!
//! `X_LOW` is what rounding took from `X`. Coefficients run from the lowest degree up, and a
//! polynomial's error is its share of the result's, in units of 2^-24.

#![allow(clippy::approx_constant)]

/// ln 2.
pub const LN_2: f32 = 0.6931472;
pub const LN_2_LOW: f32 = -1.9046542e-09;
/// ln 10.
pub const LN_10: f32 = 2.3025851;
pub const LN_10_LOW: f32 = -3.1975436e-08;
/// 1 / ln 2.
pub const LOG2_E: f32 = 1.442695;
pub const LOG2_E_LOW: f32 = 1.925963e-08;
/// 1 / ln 10.
pub const LOG10_E: f32 = 0.4342945;
pub const LOG10_E_LOW: f32 = -1.010305e-08;
/// ln 2 / ln 10.
pub const LOG10_2: f32 = 0.30103;
pub const LOG10_2_LOW: f32 = -1.4320989e-08;
/// 2 / 3.
pub const TWO_THIRDS: f32 = 0.6666667;
pub const TWO_THIRDS_LOW: f32 = -1.9868216e-08;
/// pi / 2.
pub const HALF_PI: f32 = 1.5707964;
pub const HALF_PI_LOW: f32 = -4.371139e-08;
pub const HALF_PI_LOWER: f32 = -1.7151245e-15;
/// 2 / pi.
pub const TWO_OVER_PI: f32 = 0.63661975;
/// sqrt(1 / 2).
pub const SQRT_HALF: f32 = 0.70710677;
/// The slope of ln gamma at 2.
pub const LN_GAMMA_SLOPE: f32 = 0.42278433;
pub const LN_GAMMA_SLOPE_LOW: f32 = 6.637774e-09;
/// (ln(2 pi) - 1) / 2.
pub const STIRLING_OFFSET: f32 = 0.41893855;
pub const STIRLING_OFFSET_LOW: f32 = -1.4168145e-08;
/// From this magnitude on, exp is zero or infinite.
pub const EXP_LIMIT: f32 = 105.0;
/// From here on, erf is 1.
pub const ERF_LIMIT: f32 = 4.004132;
/// From here on, erfc is 0.
pub const ERFC_LIMIT: f32 = 10.246951;
/// The first estimate of 1 / x at x = 1.
pub const RECIPROCAL_SEED: f32 = 0.9494898;
/// The first estimate of x^(-1/3) at x = 1.
pub const INVERSE_CBRT_SEED: f32 = 0.967;
/// pi / 4, as a fraction of one word.
pub const QUARTER_PI_WORD: u32 = 0xc90fdaa2;

/// 2 / pi: its integer part, then as much of its fraction as the greatest angle needs.
#[rustfmt::skip]
pub const TWO_OVER_PI_WORDS: [u32; 8] = [
    0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1,
    0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
];

/// `e^r = 1 + r P(r)`; error 0.074.
#[rustfmt::skip]
pub const EXP: [f32; 6] = [
    1.0, 0.49999982, 0.16666517, 0.041671008,
    0.008369089, 0.0013672063,
];

/// `2^r = 1 + r P(r)`; error 0.066.
#[rustfmt::skip]
pub const EXP2: [f32; 6] = [
    0.6931472, 0.24022643, 0.05550359, 0.009619001,
    0.0013391305, 0.00015197098,
];

/// `e^r = 1 + r + r^2 P(r)`; error 0.008.
#[rustfmt::skip]
pub const EXP_TAIL: [f32; 6] = [
    0.5, 0.16666666, 0.041666478, 0.008333565,
    0.0013933694, 0.00019745034,
];

/// `e^r = 1 + r + r^2 P(r)`; error 0.23.
#[rustfmt::skip]
pub const TANH_EXP: [f32; 5] = [
    0.49999997, 0.16666543, 0.041667502, 0.008366537,
    0.0013864543,
];

/// `sinh r = r + r^3 P(r^2)`; error 0.00089.
#[rustfmt::skip]
pub const SINH: [f32; 3] = [
    0.16666667, 0.008333191, 0.00019959318,
];

/// `cosh r = 1 + r^2 P(r^2)`; error 0.0017.
#[rustfmt::skip]
pub const COSH: [f32; 3] = [
    0.5, 0.041666456, 0.0013935764,
];

/// `ln(1 + f) = f + f^2 P(f)`; error 0.07.
#[rustfmt::skip]
pub const LN: [f32; 9] = [
    -0.49999988, 0.33333325, -0.250016, 0.20001999,
    -0.16608761, 0.14181262, -0.13244754, 0.12908195,
    -0.076222815,
];

/// `2 atanh s = 2 s + 2/3 s^3 + s^5 P(s^2)`; error 0.00014.
#[rustfmt::skip]
pub const LN_PAIR: [f32; 3] = [
    0.40000153, 0.285471, 0.23419277,
];

/// `sin r = r + r^3 P(r^2)`; error 0.07.
#[rustfmt::skip]
pub const SIN: [f32; 3] = [
    -0.16666654, 0.008332111, -0.0001950884,
];

/// `cos r = 1 + r^2 P(r^2)`; error 0.0018.
#[rustfmt::skip]
pub const COS: [f32; 4] = [
    -0.5, 0.041666646, -0.0013887305, 2.4431349e-05,
];

/// `tan r = r + r^3 P(r^2)`; error 0.025.
#[rustfmt::skip]
pub const TAN: [f32; 7] = [
    0.33333352, 0.13332579, 0.05406964, 0.02123125,
    0.010969914, -8.313946e-05, 0.004462763,
];

/// `asin r = r + r^3 P(r^2)`; error 0.081.
#[rustfmt::skip]
pub const ASIN: [f32; 5] = [
    0.16666752, 0.0749531, 0.04546902, 0.024185503,
    0.042157013,
];

/// `atan r = r + r^3 P(r^2)`; error 0.31.
#[rustfmt::skip]
pub const ATAN: [f32; 9] = [
    -0.333333, 0.19998534, -0.14264102, 0.109515056,
    -0.08401576, 0.057927046, -0.031148667, 0.010899502,
    -0.001790336,
];

/// `sin(pi r) / pi = r + r^3 P(r^2)`; error 0.11.
#[rustfmt::skip]
pub const SIN_PI_OVER_PI: [f32; 4] = [
    -1.6449333, 0.81171596, -0.19044459, 0.02471962,
];

/// `erf a = a + a P(a^2)`; error 0.025.
#[rustfmt::skip]
pub const ERF_NEAR: [f32; 7] = [
    0.12837917, -0.37612626, 0.11283583, -0.026853692,
    0.005188074, -0.0008007878, 7.846108e-05,
];

/// `ln erfc a = P(a - 1)`; error 0.13.
#[rustfmt::skip]
pub const ERF_FAR: [f32; 7] = [
    -1.8496056, -2.6389654, -0.84313035, -0.04146168,
    0.009833795, -0.0017886033, 0.00017661443,
];

/// `(1 + 2 a) e^(a^2) erfc a = 1 + u P(u - 1/2), with u = a / (a + 3)`; error 0.13.
#[rustfmt::skip]
pub const ERFC: [f32; 10] = [
    0.50601614, -1.5545168, 2.7285318, -3.3827252,
    2.9488819, -1.5266263, 0.0056697438, 0.64179313,
    -0.2528951, -0.2636463,
];

/// `erfinv a = a + a P(w - 5/2), with w = -ln(1 - a^2)`; error 0.1.
#[rustfmt::skip]
pub const ERFINV_NEAR: [f32; 10] = [
    0.50140935, 0.24664028, -0.0041773715, -0.0012527314,
    0.00021833596, -4.9687055e-06, -3.4609523e-06, 4.6724105e-07,
    2.3111294e-08, -8.864131e-09,
];

/// `erfinv a = s + P(s - 7/2), with s = sqrt(-ln(1 - a^2))`; error 0.019.
#[rustfmt::skip]
pub const ERFINV_FAR: [f32; 9] = [
    -0.16452226, 0.00742229, 0.00310604, -0.0017200887,
    0.0006083244, -0.00016789154, 3.7025336e-05, -1.1923966e-05,
    -1.7184762e-05,
];

/// `ln gamma(2 + f) = (1 - euler) f + f^2 P(f)`; error 0.065.
#[rustfmt::skip]
pub const LN_GAMMA_NEAR: [f32; 8] = [
    0.32246703, -0.06735222, 0.020581352, -0.0073876493,
    0.002880786, -0.0011757856, 0.0005662157, -0.0002746251,
];

/// `ln gamma a = (a - 1/2) ln a - a + ln(2 pi) / 2 + P(1 / a^2) / a`; error 0.0012.
#[rustfmt::skip]
pub const STIRLING: [f32; 3] = [
    0.083333336, -0.0027782135, 0.00080336124,
];

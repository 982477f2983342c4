//! Every element-wise operation at every type, both for arrays and for plain values.

use std::any::Any;

use warpline::prelude::*;

use crate::operands::{Kind, Operand, Sampled};

/// An `Array` of some type.
pub trait Column: Any {
    fn read(&self) -> warpline::Result<(Vec<usize>, Vec<u128>)>;
}

impl<T: Operand> Column for Array<T> {
    fn read(&self) -> warpline::Result<(Vec<usize>, Vec<u128>)> {
        Ok((self.shape().to_vec(), self.to_vec()?.into_iter().map(T::pack).collect()))
    }
}

pub enum Argument {
    Array(Box<dyn Column>),
    Scalar(u128),
}

fn array<T: Operand>(argument: &Argument) -> &Array<T> {
    let Argument::Array(column) = argument else { panic!("a scalar in an array's place") };
    (&**column as &dyn Any).downcast_ref().expect("an array of the parameter's type")
}

fn scalar<T: Operand>(argument: &Argument) -> T {
    let Argument::Scalar(bits) = argument else { panic!("an array in a scalar's place") };
    T::unpack(*bits)
}

fn upload<T: Operand>(elements: &[u128], shape: &[usize], device: &Device) -> Box<dyn Column> {
    let elements: Vec<_> = elements.iter().map(|&bits| T::unpack(bits)).collect();
    Box::new(Array::from_slice(&elements, shape, device).unwrap())
}

pub type Upload = fn(&[u128], &[usize], &Device) -> Box<dyn Column>;

pub struct Parameter {
    pub kind: Kind,
    /// `None` for a scalar.
    pub upload: Option<Upload>,
}

pub struct Operation {
    pub text: &'static str,
    pub parameters: &'static [Parameter],
    pub result: Kind,
    pub host: fn(&[u128]) -> u128,
    pub device: fn(&[&Argument]) -> Box<dyn Column>,
}

/// `operation!(Result, |name: array T, name: scalar T| expression)`, and then the host's if that differs.
macro_rules! operation {
    ($result:ty, |$($name:ident: $form:ident $ty:ty),*| $both:expr) => {
        operation!($result, |$($name: $form $ty),*| $both, $both)
    };
    ($result:ty, |$($name:ident: $form:ident $ty:ty),*| $device:expr, $host:expr) => {
        Operation {
            text: stringify!($device),
            parameters: &[$(Parameter { kind: <$ty>::KIND, upload: operation!(@$form $ty) }),*],
            result: <$result>::KIND,
            host: |arguments| {
                let &[$($name),*] = arguments else { unreachable!() };
                $(let $name = <$ty>::unpack($name);)*
                <$result>::pack($host)
            },
            device: |arguments| {
                let &[$($name),*] = arguments else { unreachable!() };
                $(let $name = $form::<$ty>($name);)*
                Box::<Array<$result>>::new($device)
            },
        }
    };
    (@array $ty:ty) => { Some(upload::<$ty>) };
    (@scalar $ty:ty) => { None };
}

macro_rules! operators {
    ($T:ty: $($operator:tt)*) => {&[$(
        operation!($T, |a: array $T, b: array $T| a $operator b),
        operation!($T, |a: array $T, b: scalar $T| a $operator b),
    )*]};
}

/// The methods whose results are those of `warpline::math`.
macro_rules! math_methods {
    ($T:ty: $($unary:ident)*; $($binary:ident)*) => {&[
        $(operation!($T, |a: array $T| a.$unary(), math::$unary(a)),)*
        $(operation!($T, |a: array $T, b: array $T| a.$binary(b), math::$binary(a, b)),)*
    ]};
}

macro_rules! integer {
    ($T:ty) => {&[
        operators!($T: + - * & | ^ << >>),
        math_methods!($T: ; maximum minimum),
        &[
            operation!($T, |a: array $T| !a),
            operation!($T, |a: array $T| a.abs()),
            operation!($T, |a: scalar $T, b: array $T| a - b),
            // These divisors are neither 0 nor -1.
            operation!($T, |a: array $T, b: array $T| a / ((b | 2) & !1)),
            operation!($T, |a: array $T, b: scalar $T| a % ((b | 2) & !1)),
        ],
    ]};
}

macro_rules! float {
    ($T:ty) => {&[
        operators!($T: + - * / %),
        math_methods!($T:
            exp exp2 exp10 exp_m1 ln log2 log10 ln_1p cbrt rsqrt sin cos tan asin acos atan sinh cosh tanh
            asinh acosh atanh erf erfc erfinv gamma ln_gamma; powf hypot atan2 maximum minimum
        ),
        &[
            operation!($T, |a: array $T| -a),
            operation!($T, |a: array $T| a.abs()),
            operation!($T, |a: array $T| a.sqrt()),
            operation!($T, |a: array $T| a.recip()),
            operation!($T, |a: array $T| a.floor()),
            operation!($T, |a: array $T| a.ceil()),
            operation!($T, |a: array $T| a.trunc()),
            operation!($T, |a: array $T| a.round()),
            operation!($T, |a: array $T| a.round_ties_even()),
            operation!($T, |a: scalar $T, b: array $T| a / b),
            operation!($T, |a: array $T, b: array $T, c: array $T| a * b + c),
            operation!($T, |a: array $T, b: array $T, c: array $T| a.mul_add(b, c)),
            operation!($T, |a: array $T, b: scalar $T, c: scalar $T| a.mul_add(b, c)),
            operation!($T, |a: array $T, n: scalar i32| a.powi(n), math::powi(a, n)),
            // The sign of a NaN is unspecified.
            operation!($T, |a: array $T, b: array i32| a.copysign(b.cast::<$T>())),
        ],
    ]};
}

macro_rules! casts {
    ($how:ident [$($from:ty)*] $to:tt) => { &[$(casts!(@ $how $from, $to)),*] };
    (@ $how:ident $from:ty, [$($to:ty)*]) => {
        &[$(operation!($to, |a: array $from| a.cast::<$to>(), casts!(@host $how a $to))),*]
    };
    (@host primitive $value:ident $to:ty) => { $value as $to };
    // Stable Rust has no `as` for these. The tests of the 16-bit floats check `cast`.
    (@host half $value:ident $to:ty) => { $value.cast::<$to>() };
}

macro_rules! groups {
    ($($integer:ident)*) => {&[
        $(integer!($integer),)*
        float!(f16), float!(bf16), float!(f32), float!(f64),
        casts!(primitive [$($integer)* f32 f64] [$($integer)* f32 f64]),
        casts!(half [$($integer)* f32 f64] [f16 bf16]),
        casts!(half [f16 bf16] [$($integer)* f16 bf16 f32 f64]),
        &[operators!(bool: & | ^), &[operation!(bool, |a: array bool| !a), operation!(i32, |a: array i32| -a)]],
    ]};
}

pub fn all() -> impl Iterator<Item = &'static Operation> {
    const GROUPS: &[&[&[Operation]]] = groups!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
    GROUPS.iter().copied().flatten().copied().flatten()
}

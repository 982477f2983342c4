//! Tries every `f16` and `bf16` on the functions that NVIDIA documents as correctly rounded for them.

use warpline::DeviceFn;
use warpline::prelude::*;
use warpline_differential::table::FUNCTIONS;

use crate::host::check_each;
use crate::operands::Operand;

/// A name, and the function for the host and for a device.
type Function<T> = (&'static str, fn(T) -> T, fn() -> DeviceFn<(T,), T>);

fn check<T: Float<Bits = u16> + Operand>(functions: &[Function<T>]) {
    let arguments: Vec<T> = (0..=u16::MAX).map(T::from_bits).collect();
    let inputs = Array::from_slice(&arguments, [arguments.len()], &Device::auto().unwrap()).unwrap();
    check_each(functions, |&(name, host, device)| {
        let oracle = FUNCTIONS.iter().find(|function| function.name == name).expect("a row").oracle;
        let fault = |(&x, found): (&T, T)| {
            let expected = oracle(x.to_f64(), 0.0).cast::<T>();
            let is_right = [found, host(x)].map(T::pack) == [expected.pack(); 2];
            (!is_right).then(|| {
                format!("{name}: ({:#06x}, {:#06x}), but {x} gave {found}", x.to_bits(), expected.to_bits())
            })
        };
        arguments.iter().zip(inputs.map(device()).to_vec().unwrap()).filter_map(fault).take(20).collect()
    });
}

macro_rules! functions {
    ($T:ty) => { functions!($T: exp exp2 exp10 ln log2 log10 rsqrt sin cos tanh) };
    ($T:ty: $($name:ident)*) => {
        [$((stringify!($name), math::$name, || device_fn!(|x: $T| math::$name(x)))),*]
    };
}

#[test]
fn f16_is_correctly_rounded() {
    check::<f16>(&functions!(f16));
}

#[test]
fn bf16_is_correctly_rounded() {
    check::<bf16>(&functions!(bf16));
}

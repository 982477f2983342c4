//! Each warning comes once, and the macros' output adds none.
#![warn(missing_docs, missing_debug_implementations, unreachable_pub, unused_qualifications, unused_results)]
#![deny(trivial_casts, trivial_numeric_casts, unused_lifetimes, elided_lifetimes_in_paths, unsafe_code)]

use warpline::prelude::*;

/// Warns.
#[kernel]
pub fn untidy(
    out: &mut [f32],
    spare: f32, //~ warning: unused variable: `spare`
) {
    let mut i = grid::index(); //~ warning: variable does not need to be mutable
    if (i < out.len()) { //~ warning: unnecessary parentheses
        out[i] = Pair(1.0, 2.0).largest();
    }
}

#[device]
fn never_called() {} //~ warning: function `never_called` is never used

/// Two values.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
pub struct Pair<T>(pub T, pub T);

#[device]
impl<T: Float> Pair<T> {
    /// The greater one.
    pub fn largest(&self) -> T {
        if let [a, b] = [self.0, self.1].map(|x| x * T::ONE).as_slice()
            && a > b
        {
            return *a;
        }
        self.1
    }
}

/// Warns.
pub fn forgetful(out: &mut Array<f32>, scale: f32) -> Array<f32> {
    untidy(&mut *out, 1.0); //~ warning | does nothing until `.launch(..)` is called
    out.map(device_fn!(|x: f32| x * scale))
}

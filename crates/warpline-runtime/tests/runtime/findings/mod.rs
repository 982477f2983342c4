//! What the sanitizer says about faulty kernels, in Rust and in PTX.

mod ptx;
mod rust;

use warpline_runtime::Device;

use crate::Options;

/// A sanitizer that gives up on a kernel within about a tenth of a second.
fn sanitizer() -> Device {
    Options { sanitizer_budget: 5_000_000, ..Options::default() }.sanitizer()
}

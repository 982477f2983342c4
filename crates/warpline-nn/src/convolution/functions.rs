//! Convolutions as the user sees them: channels first, with a bias, in a pass's precision.

use warpline_array::Array;
use warpline_array::extension::allows_tf32;
use warpline_lang::{Float, bf16};
use warpline_nn_host::convolution::Operand;

use super::borders;
use super::options::ConvOptions;
use super::primitive::Primitive;
use super::shapes::Request;
use crate::pass::Pass;

macro_rules! functions {
    ($($name:ident, $layer:literal, $rank:literal, $is_transposed:literal;)*) => {$(
        #[doc = concat!("What a [`", $layer, "`](crate::nn::", $layer, ") with these parameters gives, in the pass's precision.")]
        ///
        /// # Panics
        ///
        /// If the shapes and the options do not fit.
        #[must_use]
        #[track_caller]
        pub fn $name<T: Float>(
            input: &Array<T>,
            weight: &Array<T>,
            bias: Option<&Array<T>>,
            options: ConvOptions<$rank>,
            pass: &Pass,
        ) -> Array<T> {
            convolve([input, weight], bias, &options, $is_transposed, pass)
        }
    )*};
}

functions! {
    conv1d, "Conv1d", 1, false;
    conv2d, "Conv2d", 2, false;
    conv3d, "Conv3d", 3, false;
    conv_transpose1d, "ConvTranspose1d", 1, true;
    conv_transpose2d, "ConvTranspose2d", 2, true;
    conv_transpose3d, "ConvTranspose3d", 3, true;
}

/// Takes the input and the weight.
#[track_caller]
pub(crate) fn convolve<const N: usize, T: Float>(
    factors: [&Array<T>; 2],
    bias: Option<&Array<T>>,
    options: &ConvOptions<N>,
    is_transposed: bool,
    pass: &Pass,
) -> Array<T> {
    of_any_rank(factors, bias, &Request::new(options, is_transposed), pass)
}

#[track_caller]
fn of_any_rank<T: Float>(
    [input, weight]: [&Array<T>; 2],
    bias: Option<&Array<T>>,
    request: &Request<'_>,
    pass: &Pass,
) -> Array<T> {
    let (geometry, widths) = request.geometry(input.shape(), weight.shape(), bias.map(Array::shape));
    let is_batch = input.ndim() == request.rank() + 2;
    let mut input = if is_batch { input.move_axis(1, -1) } else { input.insert_axis(0).move_axis(1, -1) };
    if let Some(widths) = widths {
        input = borders::pad(&input, widths, request.padding_mode);
    }
    let mut weight = weight.move_axis(1, -1);
    if request.flips_kernel {
        weight = (1..=request.rank() as isize).fold(weight, |weight, axis| weight.reverse(axis));
    }

    let (wanted, [first, second]) = if request.is_transposed() {
        (Operand::Input, [weight, input])
    } else {
        (Operand::Output, [input, weight])
    };
    let primitive = Primitive { geometry, wanted, allows_tf32: pass.precision().allow(allows_tf32) };
    // The constant keeps other types from compiling what only `f32` runs.
    let output = if const { size_of::<T>() == 4 } && pass.precision().narrows::<T>() {
        primitive.apply::<bf16>(&first.cast(), &second.cast()).cast()
    } else {
        primitive.apply(&first, &second)
    };
    let output = match bias {
        Some(bias) => (output + bias).move_axis(-1, 1),
        None => output.move_axis(-1, 1),
    };
    if is_batch { output } else { output.squeeze_axis(0) }
}

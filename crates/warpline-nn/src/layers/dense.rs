//! The fully connected layer.

use warpline_array::derivative::with_rule;
use warpline_array::extension::{allows_tf32, expect_one_device};
use warpline_array::{Activation, Array, Generator, with_tf32};
use warpline_lang::{Float, bf16};
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::{Module, Param};
use crate::pass::Pass;

/// `y = x Wᵀ + b`, on the last axis of an input of shape `[.., inputs]`.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let layer = Dense::new(784, 10, &mut random);
/// assert_eq!(layer.forward(&random.normal::<f32>([32, 784]), &Pass::test()).shape(), [32, 10]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias = "Linear")]
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct Dense<T: Float = f32> {
    /// `[outputs, inputs]`
    pub weight: Param<T>,
    /// `[outputs]`
    pub bias: Option<Param<T>>,
}

impl<T: Float> Dense<T> {
    /// A layer on the generator's device, with values that are uniform within `±1/√inputs`, as PyTorch's are.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, random: &mut Generator) -> Self {
        let _line = at_caller();
        let mut draw = |shape: &[usize]| Param::drawn(shape, inputs as f64, random);
        Self { weight: draw(&[outputs, inputs]), bias: Some(draw(&[outputs])) }
    }

    /// A layer with these parameters.
    pub fn from_parameters(weight: Param<T>, bias: Option<Param<T>>) -> Self {
        Self { weight, bias }
    }

    /// The same with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<Array<T>> for Dense<T> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
        let _line = at_caller();
        linear(input, &self.weight, self.bias.as_deref(), pass)
    }
}

/// What a [`Dense`] layer with these parameters gives, in the pass's precision.
///
/// # Panics
///
/// If the shapes do not fit.
#[must_use]
#[track_caller]
pub fn linear<T: Float>(
    input: &Array<T>,
    weight: &Array<T>,
    bias: Option<&Array<T>>,
    pass: &Pass,
) -> Array<T> {
    let (rows, shape) = shapes(input.shape(), weight.shape(), bias.map(Array::shape));
    for parameter in [weight].into_iter().chain(bias) {
        expect_one_device("Dense", input.device(), parameter.device());
    }
    let (input, weight, bias) = (input.reshape(rows), weight.clone(), bias.cloned());
    let output = if pass.precision().narrows::<T>() {
        affine::<bf16>(&(input.cast(), weight.cast(), bias.map(|bias| bias.cast()))).cast()
    } else {
        pass.precision().allow(|| affine(&(input, weight, bias)))
    };
    output.reshape(shape)
}

/// The input's shape as a matrix, and the output's shape.
#[track_caller]
fn shapes(input: &[usize], weight: &[usize], bias: Option<&[usize]>) -> ([usize; 2], Vec<usize>) {
    let &[outputs, inputs] = weight else {
        panic!("a dense layer's weight is a matrix, not of shape {weight:?}")
    };
    if input.last() != Some(&inputs) {
        let help = match input.iter().skip(1).product::<usize>() == inputs {
            true => "to give it all of each sample, put `Flatten` before it",
            false => "make it with as many inputs as the layer before it has outputs",
        };
        panic!(
            "a dense layer with a weight of shape {weight:?} takes {inputs} values on the last axis, and got the shape \
             {input:?}\n  help: {help}"
        );
    }
    if let Some(bias) = bias {
        assert!(
            bias == [outputs],
            "a dense layer with a weight of shape {weight:?} cannot have a bias of shape {bias:?}"
        );
    }
    let batch = &input[..input.len() - 1];
    ([batch.iter().product(), inputs], [batch, &[outputs]].concat())
}

type Operands<T> = (Array<T>, Array<T>, Option<Array<T>>);

/// Its rule gives the weight's gradient in the weight's own layout, which that of a product with a transpose would not.
#[track_caller]
fn affine<T: Float>(operands: &Operands<T>) -> Array<T> {
    let ((input, weight, bias), allows_tf32) = (operands, allows_tf32());
    let bias = bias.as_ref().map(Array::stop_gradient);
    let output =
        input.stop_gradient().matmul_fused(&weight.stop_gradient().t(), bias.as_ref(), Activation::Identity);
    with_rule("Dense", operands, &output, move |(input, weight, bias), _, of_output| {
        let of_bias = bias.as_ref().map(|_| of_output.sum_axis(0));
        let all = || (of_output.matmul(weight), of_output.t().matmul(input), of_bias);
        Ok(if allows_tf32 { with_tf32(all) } else { all() })
    })
}

//! The convolution layers, and their transposes.

use warpline_array::{Array, Generator};
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use crate::convolution::{ConvOptions, PaddingMode, PerAxis, PerSide, convolve};
use crate::layer::Layer;
use crate::module::{Module, Param};
use crate::pass::Pass;

/// `y[n, o, p] = b[o] + Σ W[o, i, k] · x[n, i, p · stride + k · dilation - padding]`, over `N` spatial axes.
///
/// It takes `[batch, inputs, size..]`, or one image with no batch axis, and gives `[batch, outputs, size..]`. Each size
/// becomes `(size + padding before and after - dilation · (kernel - 1) - 1) / stride + 1`. The result has its channels
/// last in memory, and an input that does is not copied.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let layers = (
///     Conv2d::new(1, 32, 3, &mut random).padding(1),
///     Conv2d::new(32, 32, [3, 5], &mut random).groups(32).stride(2).same_padding(),
///     ConvTranspose2d::new(32, 3, 2, &mut random).stride([2, 1]),
/// );
/// assert_eq!(layers.forward(&random.normal::<f32>([8, 1, 28, 28]), &Pass::test()).shape(), [8, 3, 28, 15]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias("CrossCor", "DepthwiseConv"))]
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct Conv<const N: usize, T: Float = f32> {
    /// `[outputs, inputs / groups, kernel..]`
    pub weight: Param<T>,
    /// `[outputs]`
    pub bias: Option<Param<T>>,
    #[module(skip)]
    options: ConvOptions<N>,
    /// Whether its values are random ones from `new`, and not the program's.
    is_drawn: bool,
}

/// The adjoint of a [`Conv`], plus a bias: each of the input's pixels adds a copy of the kernel to the output.
///
/// It takes `[batch, inputs, size..]`, or one image with no batch axis, and gives `[batch, outputs, size..]`. Each size
/// becomes `(size - 1) · stride + dilation · (kernel - 1) + 1 + output padding - padding before and after`.
#[doc(alias = "deconvolution")]
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct ConvTranspose<const N: usize, T: Float = f32> {
    /// `[inputs, outputs / groups, kernel..]`
    pub weight: Param<T>,
    /// `[outputs]`
    pub bias: Option<Param<T>>,
    #[module(skip)]
    options: ConvOptions<N>,
    /// Whether its values are random ones from `new`, and not the program's.
    is_drawn: bool,
}

/// A [`Conv`] of `[batch, channels, length]`.
pub type Conv1d<T = f32> = Conv<1, T>;
/// A [`Conv`] of `[batch, channels, height, width]`.
pub type Conv2d<T = f32> = Conv<2, T>;
/// A [`Conv`] of `[batch, channels, depth, height, width]`.
pub type Conv3d<T = f32> = Conv<3, T>;
/// A [`ConvTranspose`] of `[batch, channels, length]`.
pub type ConvTranspose1d<T = f32> = ConvTranspose<1, T>;
/// A [`ConvTranspose`] of `[batch, channels, height, width]`.
pub type ConvTranspose2d<T = f32> = ConvTranspose<2, T>;
/// A [`ConvTranspose`] of `[batch, channels, depth, height, width]`.
pub type ConvTranspose3d<T = f32> = ConvTranspose<3, T>;

type Parameters<T> = (Param<T>, Option<Param<T>>);

/// A weight with these first two axes, and a bias.
#[track_caller]
fn draw<T: Float>(
    channels: [usize; 2],
    kernel: &[usize],
    outputs: usize,
    random: &mut Generator,
) -> Parameters<T> {
    assert!(!kernel.contains(&0), "a convolution's kernel must be at least 1, not {kernel:?}");
    let fan = kernel.iter().fold(channels[1].max(1) as f64, |count, &len| count * len as f64);
    let [weight, bias] =
        [&[&channels, kernel].concat(), &[outputs][..]].map(|shape| Param::drawn(shape, fan, random));
    (weight, Some(bias))
}

/// The first values for more groups: some of those that were drawn, scaled to the bound for so many.
#[track_caller]
fn regroup<T: Float>(
    (weight, bias): Parameters<T>,
    [from, to]: [usize; 2],
    is_transposed: bool,
) -> Parameters<T> {
    if from == to {
        return (weight, bias);
    }
    let (first, second) = (weight.dim(0), weight.dim(1) * from);
    let [inputs, outputs] = if is_transposed { [first, second] } else { [second, first] };
    assert!(
        inputs.is_multiple_of(to) && outputs.is_multiple_of(to),
        "a convolution from {inputs} channels to {outputs} cannot have {to} groups\n  help: the groups must divide both"
    );
    assert!(
        from == 1,
        "a convolution that has {from} groups cannot be given {to}\n  help: call `groups` once, on a new layer"
    );
    let scale = T::from_f64((to as f64).sqrt());
    (Param::new(weight.slice_axis(..second / to, 1) * scale), bias.map(|bias| Param::new(&*bias * scale)))
}

/// Methods that set one of the options.
macro_rules! setters {
    ($($name:ident($($value:ident: $ty:ty)?);)*) => {$(
        #[doc = concat!("The same with [`ConvOptions::", stringify!($name), "`].")]
        #[must_use]
        #[track_caller]
        pub fn $name(self $(, $value: $ty)?) -> Self {
            Self { options: self.options.$name($($value)?), ..self }
        }
    )*};
}

macro_rules! layer {
    ($layer:ident, $is_transposed:literal, $($own:tt)*) => {
        impl<const N: usize, T: Float> $layer<N, T> {
            /// A layer on the generator's device, with values that are uniform within `±1/√n`, as PyTorch's are. `n` is the
            /// number of weights for each index of the first axis.
            ///
            /// # Panics
            ///
            /// If the kernel has a size of 0.
            #[track_caller]
            pub fn new(inputs: usize, outputs: usize, kernel: impl PerAxis<N>, random: &mut Generator) -> Self {
                let _line = at_caller();
                let channels = if $is_transposed { [inputs, outputs] } else { [outputs, inputs] };
                let (weight, bias) = draw(channels, &kernel.per_axis(), outputs, random);
                Self { weight, bias, options: ConvOptions::new(), is_drawn: true }
            }

            /// A layer with these parameters, whose weight has the shape for the options' groups.
            pub fn from_parameters(weight: Param<T>, bias: Option<Param<T>>, options: ConvOptions<N>) -> Self {
                Self { weight, bias, options, is_drawn: false }
            }

            /// Its settings.
            pub fn options(&self) -> ConvOptions<N> {
                self.options
            }

            /// The same with no bias.
            #[must_use]
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }

            /// A new layer with [`ConvOptions::groups`]. One for each input makes it depthwise.
            ///
            /// The weight shrinks, and both parameters get the first values for that size. Those of
            /// [`from_parameters`](Self::from_parameters) stay as they are, and must have the shape for the groups.
            ///
            /// # Panics
            ///
            /// Unless the groups divide both the inputs and the outputs, or if it has groups already.
            #[must_use]
            #[track_caller]
            pub fn groups(self, groups: usize) -> Self {
                let options = self.options.groups(groups);
                if !self.is_drawn {
                    return Self { options, ..self };
                }
                let (weight, bias) = regroup((self.weight, self.bias), [self.options.groups, groups], $is_transposed);
                Self { weight, bias, options, ..self }
            }

            setters! {
                stride(stride: impl PerAxis<N>);
                dilation(dilation: impl PerAxis<N>);
                padding(padding: impl PerSide<N>);
                same_padding();
                flip_kernel();
                $($own)*;
            }
        }

        impl<const N: usize, T: Float> Layer<Array<T>> for $layer<N, T> {
            type Output = Array<T>;

            #[track_caller]
            fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
                let _line = at_caller();
                convolve([input, &self.weight], self.bias.as_deref(), &self.options, $is_transposed, pass)
            }
        }
    };
}

layer!(Conv, false, padding_mode(mode: PaddingMode));
layer!(ConvTranspose, true, output_padding(padding: impl PerAxis<N>));

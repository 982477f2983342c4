//! The norms that work on each sample's last axes alone.

use warpline_array::derivative::with_rule;
use warpline_array::extension::expect_one_device;
use warpline_array::{Array, Keep};
use warpline_lang::Float;
use warpline_runtime::Device;
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::{Module, Param};
use crate::pass::Pass;

/// `y = (x - mean) / √(variance + ε) · weight + bias`, with the statistics of the last axes.
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct LayerNorm<T: Float = f32> {
    /// It has the shape of those axes.
    pub weight: Option<Param<T>>,
    /// Likewise.
    pub bias: Option<Param<T>>,
    #[module(skip)]
    rows: Rows,
}

/// `y = x / √(mean(x²) + ε) · weight`, with the mean of the last axes.
#[doc(alias = "RMSNorm")]
#[derive(Clone, Debug, Module)]
#[non_exhaustive]
pub struct RmsNorm<T: Float = f32> {
    /// It has the shape of those axes.
    pub weight: Option<Param<T>>,
    #[module(skip)]
    rows: Rows,
}

/// What is normalised, and how.
#[derive(Clone, Debug)]
struct Rows {
    shape: Vec<usize>,
    is_centered: bool,
    /// If there is none, it is the precision of the type that sums are made in.
    epsilon: Option<f64>,
}

impl<T: Float> LayerNorm<T> {
    /// A layer for a last axis of this length, with weights of 1, biases of 0 and an ε of 10⁻⁵.
    pub fn new(width: usize, device: &Device) -> Self {
        Self::over([width], device)
    }

    /// [`new`](Self::new) for last axes of this shape.
    #[doc(alias = "normalized_shape")]
    pub fn over(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        let shape = shape.as_ref();
        Self {
            weight: Some(Array::ones(shape, device).into()),
            bias: Some(Array::zeros(shape, device).into()),
            rows: Rows { shape: shape.to_vec(), is_centered: true, epsilon: Some(1e-5) },
        }
    }

    /// The same with another ε.
    ///
    /// # Panics
    ///
    /// If it is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { rows: self.rows.with_epsilon(epsilon), ..self }
    }

    /// The same with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// The same with no weight and no bias.
    #[must_use]
    pub fn without_affine(self) -> Self {
        Self { weight: None, bias: None, ..self }
    }
}

impl<T: Float> RmsNorm<T> {
    /// A layer for a last axis of this length, with weights of 1. Its ε is `f64::EPSILON` for `f64`, and else `f32::EPSILON`.
    pub fn new(width: usize, device: &Device) -> Self {
        Self::over([width], device)
    }

    /// [`new`](Self::new) for last axes of this shape.
    #[doc(alias = "normalized_shape")]
    pub fn over(shape: impl AsRef<[usize]>, device: &Device) -> Self {
        let rows = Rows { shape: shape.as_ref().to_vec(), is_centered: false, epsilon: None };
        Self { weight: Some(Array::ones(shape, device).into()), rows }
    }

    /// As [`LayerNorm::with_epsilon`].
    #[must_use]
    #[track_caller]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { rows: self.rows.with_epsilon(epsilon), ..self }
    }

    /// The same with no weight.
    #[must_use]
    pub fn without_affine(self) -> Self {
        Self { weight: None, ..self }
    }
}

impl<T: Float> Layer<Array<T>> for LayerNorm<T> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, _: &Pass) -> Array<T> {
        let _line = at_caller();
        self.rows.normalize(input, [self.weight.as_deref(), self.bias.as_deref()])
    }
}

impl<T: Float> Layer<Array<T>> for RmsNorm<T> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, _: &Pass) -> Array<T> {
        let _line = at_caller();
        self.rows.normalize(input, [self.weight.as_deref(), None])
    }
}

/// A matrix, and the weight and the bias for each of its rows.
type Operands<R> = (Array<R>, [Option<Array<R>>; 2]);

impl Rows {
    fn name(&self) -> &'static str {
        if self.is_centered { "LayerNorm" } else { "RmsNorm" }
    }

    #[track_caller]
    fn with_epsilon(self, epsilon: f64) -> Self {
        let name = self.name();
        assert!((0.0..f64::INFINITY).contains(&epsilon), "`{name}` needs an ε of 0 or more, not {epsilon}");
        Self { epsilon: Some(epsilon), ..self }
    }

    /// An input's shape as a matrix.
    #[track_caller]
    fn matrix(&self, input: &[usize], parameters: [Option<&[usize]>; 2]) -> [usize; 2] {
        let (name, shape) = (self.name(), &self.shape[..]);
        let Some(batch) = input.strip_suffix(shape) else {
            panic!(
                "`{name}` takes inputs whose shape ends in {shape:?}, and got the shape {input:?}\n  \
                 help: move the features last with `move_axis`; for the channels of images, there is `GroupNorm`"
            )
        };
        for own in parameters.into_iter().flatten() {
            assert!(
                own == shape,
                "`{name}` over the shape {shape:?} cannot have a parameter of shape {own:?}"
            );
        }
        [batch.iter().product(), shape.iter().product()]
    }

    #[track_caller]
    fn normalize<T: Float>(&self, input: &Array<T>, parameters: [Option<&Array<T>>; 2]) -> Array<T> {
        let matrix = self.matrix(input.shape(), parameters.map(|own| own.map(Array::shape)));
        for parameter in parameters.into_iter().flatten() {
            expect_one_device(self.name(), input.device(), parameter.device());
        }
        let parameters = parameters.map(|own| own.map(|own| own.flatten().cast()));
        self.of_matrix::<T::__Real>(&(input.reshape(matrix).cast(), parameters)).cast().reshape(input.shape())
    }

    /// The rule finds each row's statistics again, from elements that it has to read anyway.
    fn of_matrix<R: Float>(&self, operands: &Operands<R>) -> Array<R> {
        let (is_centered, epsilon) = (self.is_centered, self.epsilon.map_or(R::EPSILON, R::from_f64));
        let (input, [weight, bias]) = operands;
        let input = input.stop_gradient();
        let mut output = Statistics::of(&input, is_centered, epsilon).standardize(&input);
        if let Some(weight) = weight {
            output *= weight.stop_gradient();
        }
        if let Some(bias) = bias {
            output += bias.stop_gradient();
        }
        with_rule(self.name(), operands, &output, move |(input, [weight, bias]), _, of_output| {
            let statistics = Statistics::of(input, is_centered, epsilon);
            let standard = statistics.standardize(input);
            let of_standard = weight.as_ref().map_or_else(|| of_output.clone(), |weight| of_output * weight);
            let mut across = &of_standard - &standard * (&of_standard * &standard).mean_axis(Keep(1));
            if is_centered {
                across -= of_standard.mean_axis(Keep(1));
            }
            // The sums down the columns are another pass, which would have `standard` stored if it shared it.
            let of_weight = weight.as_ref().map(|_| (of_output * statistics.standardize(input)).sum_axis(0));
            Ok((across * &statistics.scale, [of_weight, bias.as_ref().map(|_| of_output.sum_axis(0))]))
        })
    }
}

/// Those of each row of a matrix, as columns.
struct Statistics<R: Float> {
    mean: Option<Array<R>>,
    scale: Array<R>,
}

impl<R: Float> Statistics<R> {
    fn of(matrix: &Array<R>, is_centered: bool, epsilon: R) -> Self {
        let mean = is_centered.then(|| matrix.mean_axis(Keep(1)));
        let variance = centered(matrix, mean.as_ref()).square().mean_axis(Keep(1));
        Self { mean, scale: (variance + epsilon).sqrt().recip() }
    }

    fn standardize(&self, matrix: &Array<R>) -> Array<R> {
        centered(matrix, self.mean.as_ref()) * &self.scale
    }
}

fn centered<R: Float>(matrix: &Array<R>, mean: Option<&Array<R>>) -> Array<R> {
    mean.map_or_else(|| matrix.clone(), |mean| matrix - mean)
}

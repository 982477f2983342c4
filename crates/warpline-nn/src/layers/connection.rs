//! Layers that connect others: functions, skip connections and parallel branches.

use std::fmt;

use warpline_array::Array;
use warpline_lang::Float;

use crate::layer::Layer;
use crate::module::Module;
use crate::pass::Pass;

/// Gives its input.
#[derive(Clone, Copy, Debug, Default, Module)]
pub struct Identity;

impl<X: Clone> Layer<X> for Identity {
    type Output = X;

    fn forward(&self, input: &X, _: &Pass) -> X {
        input.clone()
    }
}

/// A function or a closure as a layer, as in `Lambda::new(|x: &Array<f32>| x.mean_axis(1))`.
///
/// Arrays that it captures are constants: they are not trained, moved or saved with the model.
#[derive(Clone, Copy, Module)]
pub struct Lambda<F> {
    #[module(skip)]
    function: F,
}

impl<F> Lambda<F> {
    /// From a function of a reference to the input.
    pub fn new<X, Y>(function: F) -> Self
    where
        F: Fn(&X) -> Y + Clone,
    {
        Self { function }
    }
}

impl<X, Y, F: Fn(&X) -> Y + Clone> Layer<X> for Lambda<F> {
    type Output = Y;

    fn forward(&self, input: &X, _: &Pass) -> Y {
        (self.function)(input)
    }
}

impl<F> fmt::Debug for Lambda<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lambda").finish_non_exhaustive()
    }
}

/// How a [`Skip`] or a [`Parallel`] puts arrays together, unless it has a function for that: by a sum, or along an axis.
#[derive(Clone, Copy, Debug)]
pub struct Join {
    axis: Option<isize>,
}

impl Join {
    #[track_caller]
    fn of<T: Float>(self, layer: &str, parts: Vec<Array<T>>) -> Array<T> {
        assert!(!parts.is_empty(), "`{layer}` has no branches");
        if let Some(axis) = self.axis {
            return Array::concatenate(parts, axis);
        }
        let mut sum = parts[0].clone();
        for part in &parts[1..] {
            assert!(
                part.shape() == sum.shape(),
                "`{layer}` cannot add the shapes {:?} and {:?}\n  \
                 help: give each way the same shape, as with a projection in `Parallel::sum((block, projection))`",
                sum.shape(),
                part.shape()
            );
            sum += part;
        }
        sum
    }
}

/// Combines a layer's output with its input. The layer's parameters keep their names.
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::prelude::*;
///
/// let mut random = Generator::new(7, &Device::auto()?);
/// let residual = Skip::sum((Dense::new(8, 8, &mut random), Dropout::new(0.1)));
/// let branches = Parallel::concatenate((Identity, Dense::new(8, 3, &mut random)), -1);
/// let y = (residual, branches).forward(&random.normal::<f32>([5, 8]), &Pass::test());
/// assert_eq!(y.shape(), [5, 11]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[doc(alias("SkipConnection", "Residual"))]
#[derive(Clone, Module)]
pub struct Skip<L, C = Join> {
    /// What the connection goes round.
    #[module(flatten)]
    pub layer: L,
    #[module(skip)]
    combiner: C,
}

impl<L> Skip<L> {
    /// `layer(x) + x`, which must have one shape.
    pub fn sum(layer: L) -> Self {
        Self { layer, combiner: Join { axis: None } }
    }

    /// `layer(x)` and then `x`, along an axis.
    pub fn concatenate(layer: L, axis: isize) -> Self {
        Self { layer, combiner: Join { axis: Some(axis) } }
    }
}

impl<L, C> Skip<L, C> {
    /// `combine(&layer(x), &x)`
    pub fn with<X, Y>(layer: L, combine: C) -> Self
    where
        L: Layer<X>,
        C: Fn(&L::Output, &X) -> Y + Clone,
    {
        Self { layer, combiner: combine }
    }
}

impl<T: Float, L: Layer<Array<T>, Output = Array<T>>> Layer<Array<T>> for Skip<L> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
        self.combiner.of("Skip", vec![self.layer.forward(input, pass), input.clone()])
    }
}

impl<X, Y, L: Layer<X>, C: Fn(&L::Output, &X) -> Y + Clone> Layer<X> for Skip<L, C> {
    type Output = Y;

    #[track_caller]
    fn forward(&self, input: &X, pass: &Pass) -> Y {
        (self.combiner)(&self.layer.forward(input, pass), input)
    }
}

impl<L: fmt::Debug, C> fmt::Debug for Skip<L, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skip").field("layer", &self.layer).finish_non_exhaustive()
    }
}

/// Gives one input to several layers, and combines their outputs. Their parameters have their positions for names.
#[derive(Clone, Module)]
pub struct Parallel<B, C = Join> {
    /// A tuple of up to eight layers, or an array or a `Vec` of any number.
    #[module(flatten)]
    pub branches: B,
    #[module(skip)]
    combiner: C,
}

impl<B> Parallel<B> {
    /// The sum of the outputs, which must have one shape.
    pub fn sum(branches: B) -> Self {
        Self { branches, combiner: Join { axis: None } }
    }

    /// The outputs in turn along an axis.
    pub fn concatenate(branches: B, axis: isize) -> Self {
        Self { branches, combiner: Join { axis: Some(axis) } }
    }
}

impl<B, C> Parallel<B, C> {
    /// What a function makes of the slice of outputs.
    pub fn with<O, Y>(branches: B, combine: C) -> Self
    where
        C: Fn(&[O]) -> Y + Clone,
    {
        Self { branches, combiner: combine }
    }
}

impl<X, T: Float, B: Branches<X, Output = Array<T>>> Layer<X> for Parallel<B> {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &X, pass: &Pass) -> Array<T> {
        self.combiner.of("Parallel", self.branches.outputs(input, pass))
    }
}

impl<X, Y, B: Branches<X>, C: Fn(&[B::Output]) -> Y + Clone> Layer<X> for Parallel<B, C> {
    type Output = Y;

    #[track_caller]
    fn forward(&self, input: &X, pass: &Pass) -> Y {
        (self.combiner)(&self.branches.outputs(input, pass))
    }
}

impl<B: fmt::Debug, C> fmt::Debug for Parallel<B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parallel").field("branches", &self.branches).finish_non_exhaustive()
    }
}

/// Layers side by side. Nothing outside the crate can name it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of branches that take `{X}`",
    note = "use a tuple of up to eight layers, or an array or a `Vec` of layers, all with one type of output"
)]
pub trait Branches<X>: Module {
    type Output;

    fn outputs(&self, input: &X, pass: &Pass) -> Vec<Self::Output>;
}

macro_rules! lists {
    ($([$($more:tt)*] $ty:ty,)*) => {$(
        impl<X, L: Layer<X>, $($more)*> Branches<X> for $ty {
            type Output = L::Output;

            #[track_caller]
            fn outputs(&self, input: &X, pass: &Pass) -> Vec<L::Output> {
                // A closure would take the blame for a panic from the caller.
                let mut outputs = Vec::with_capacity(self.len());
                for layer in self {
                    outputs.push(layer.forward(input, pass));
                }
                outputs
            }
        }
    )*};
}
lists!([] Vec<L>, [const N: usize] [L; N],);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<X, $first: Layer<X>, $($rest: Layer<X, Output = $first::Output>),*> Branches<X> for ($first, $($rest),*) {
            type Output = $first::Output;

            #[allow(non_snake_case)]
            #[track_caller]
            fn outputs(&self, input: &X, pass: &Pass) -> Vec<Self::Output> {
                let ($first, $($rest),*) = self;
                vec![$first.forward(input, pass), $($rest.forward(input, pass)),*]
            }
        }

        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H);

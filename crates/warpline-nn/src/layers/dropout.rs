//! Dropout.

use warpline_array::Array;
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::Module;
use crate::pass::Pass;

/// In a training pass, multiplies each value by zero with the probability `p`, and the others by `1 / (1 - p)`. In a
/// test pass it is the identity.
///
/// The mask comes from the pass's generator, so it is the same on every device.
#[doc(alias("Dropout1d", "Dropout2d", "Dropout3d"))]
#[derive(Clone, Copy, Debug, Module)]
pub struct Dropout {
    probability: f64,
    is_per_channel: bool,
}

impl Dropout {
    /// From the probability that a value is dropped.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[track_caller]
    pub fn new(probability: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&probability),
            "the probability of `Dropout` must be from 0 to 1, not {probability}"
        );
        Self { probability, is_per_channel: false }
    }

    /// The same, dropping whole channels of each sample in `[batch, channels, ..]`.
    #[must_use]
    pub fn per_channel(self) -> Self {
        Self { is_per_channel: true, ..self }
    }

    /// The probability that a value is dropped.
    pub fn probability(&self) -> f64 {
        self.probability
    }

    /// Which values are kept, unless all are.
    #[track_caller]
    fn mask(&self, shape: &[usize], pass: &Pass) -> Option<Array<bool>> {
        let mut shape = shape.to_vec();
        if self.is_per_channel {
            assert!(
                shape.len() >= 2,
                "`Dropout` per channel takes `[batch, channels, ..]`, and got the shape {shape:?}"
            );
            shape[2..].fill(1);
        }
        if self.probability == 0.0 {
            return None;
        }
        pass.draw(|random| random.bernoulli(shape, 1.0 - self.probability))
    }
}

impl<T: Float> Layer<Array<T>> for Dropout {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, pass: &Pass) -> Array<T> {
        let _line = at_caller();
        let Some(is_kept) = self.mask(input.shape(), pass) else { return input.clone() };
        let (here, there) = (input.device(), is_kept.device());
        assert!(
            here == there,
            "`Dropout` got an input on {here} and a pass that draws on {there}\n  \
             help: give `Pass::train` a generator on the input's device"
        );
        // A factor that was rounded to 16 bits would bias every value the same way.
        let factors = is_kept.if_else::<T::__Real>(
            T::__Real::from_f64((1.0 - self.probability).recip().min(f32::MAX.into())),
            T::__Real::from_f64(0.0),
        );
        (input.cast::<T::__Real>() * factors).cast()
    }
}

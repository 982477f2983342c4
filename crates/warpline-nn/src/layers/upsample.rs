//! Upsampling, by the nearest value or by linear interpolation.

use warpline_array::Array;
use warpline_lang::Float;
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::Module;
use crate::pass::Pass;
use crate::spatial::{Resampling, over_space, resample};

/// Changes the lengths of the one to three spatial axes of `[batch, channels, ..]`, as PyTorch's `interpolate` does.
///
/// Each output is the nearest input at or before its place, unless the layer is [`linear`](Self::linear). It can shrink an
/// axis too, and does not smooth first.
#[doc(alias("interpolate", "resize"))]
#[derive(Clone, Debug, Module)]
pub struct Upsample {
    #[module(skip)]
    target: Target,
    #[module(skip)]
    mode: Mode,
}

#[derive(Clone, Debug)]
enum Target {
    /// One for all the axes, or one for each.
    Factors(Vec<f64>),
    Size(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Nearest,
    Linear,
    AlignedCorners,
}

impl Upsample {
    /// A layer that multiplies each length by a factor, and rounds it down.
    ///
    /// # Panics
    ///
    /// Unless the factor is positive and finite.
    #[track_caller]
    pub fn by(factor: f64) -> Self {
        Self::by_each([factor])
    }

    /// Like [`by`](Self::by), with a factor for each spatial axis.
    #[track_caller]
    pub fn by_each(factors: impl AsRef<[f64]>) -> Self {
        let factors = factors.as_ref().to_vec();
        assert!(
            factors.iter().all(|factor| *factor > 0.0 && factor.is_finite()),
            "the factors of `Upsample` must be positive and finite, not {factors:?}"
        );
        Self { target: Target::Factors(factors), mode: Mode::Nearest }
    }

    /// A layer that gives the spatial axes these lengths.
    pub fn to(size: impl AsRef<[usize]>) -> Self {
        Self { target: Target::Size(size.as_ref().to_vec()), mode: Mode::Nearest }
    }

    /// The same with linear interpolation on each axis, between the centres of pixels whose outer edges are aligned.
    #[doc(alias("bilinear", "trilinear"))]
    #[must_use]
    pub fn linear(self) -> Self {
        Self { mode: if self.mode == Mode::Nearest { Mode::Linear } else { self.mode }, ..self }
    }

    /// The same with linear interpolation that aligns the centres of the corner pixels, which so keep their values.
    #[must_use]
    pub fn align_corners(self) -> Self {
        Self { mode: Mode::AlignedCorners, ..self }
    }

    /// The output's spatial lengths, and the map for each.
    #[track_caller]
    fn plan(&self, shape: &[usize]) -> (Vec<usize>, Vec<Resampling>) {
        let sides = shape.get(2..).unwrap_or_default();
        let (size, factors): (Vec<_>, Vec<_>) = match &self.target {
            Target::Size(size) if size.len() == sides.len() => size.iter().map(|&len| (len, None)).unzip(),
            Target::Factors(factors) if factors.len() == 1 || factors.len() == sides.len() => {
                let each = sides.iter().zip(factors.iter().cycle());
                each.map(|(&len, &factor)| ((len as f64 * factor) as usize, Some(factor))).unzip()
            }
            _ => Default::default(),
        };
        assert!(
            (1..=3).contains(&size.len()),
            "`Upsample` takes `[batch, channels, ..]` with one to three spatial axes to match its {:?}, and got the \
             shape {shape:?}",
            self.target
        );
        assert!(
            !sides.contains(&0) && !size.contains(&0),
            "`Upsample` cannot take the shape {shape:?} to the size {size:?}, since no spatial axis may be empty"
        );
        let maps =
            (0..size.len()).map(|axis| self.mode.map(sides[axis], size[axis], factors[axis])).collect();
        (size, maps)
    }
}

impl Mode {
    fn map(self, inputs: usize, outputs: usize, factor: Option<f64>) -> Resampling {
        // A factor decides the places, and not the length that it was rounded to. PyTorch has these exceptions.
        let is_whole = outputs == inputs || (self == Self::Nearest && outputs == 2 * inputs);
        let step = factor.filter(|_| !is_whole).map_or(inputs as f64 / outputs as f64, f64::recip);
        match self {
            Self::Nearest => Resampling::Nearest { inputs, outputs, step },
            Self::Linear => Resampling::Linear { inputs, outputs, start: (step - 1.0) / 2.0, step },
            Self::AlignedCorners => {
                let step = (inputs - 1) as f64 / (outputs - 1).max(1) as f64;
                Resampling::Linear { inputs, outputs, start: 0.0, step }
            }
        }
    }
}

impl<T: Float> Layer<Array<T>> for Upsample {
    type Output = Array<T>;

    #[track_caller]
    fn forward(&self, input: &Array<T>, _: &Pass) -> Array<T> {
        let _line = at_caller();
        let (size, maps) = self.plan(input.shape());
        over_space(input, &size, &|input| resample(input, &maps))
    }
}

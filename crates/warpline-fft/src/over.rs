//! What a transform goes over: its axes, their lengths and the normalisation.

use std::ops::RangeFull;

use warpline_array::extension::resolve_axes;
use warpline_rustfft::Kind;

/// Which of a transform and its inverse is divided by the number of points, `n`. It is NumPy's `norm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse is.
    #[default]
    Backward,
    /// Each is divided by `sqrt(n)`, which keeps the sum of squares.
    Ortho,
    /// The forward transform is.
    Forward,
}

/// The axes of a transform, with optional lengths and a normalisation.
///
/// Wherever one is wanted, its axes alone will do: `-1`, `[0, 2]`, a slice of axes, or `..` for all.
///
/// ```
/// use warpline::fft::{self, Norm, Over};
/// use warpline::prelude::*;
///
/// let x = Array::<f32>::ones([3, 5], &Device::cpu());
/// // fftn(x, s=(4, 8), norm="ortho")
/// assert_eq!(fft::fft(&x, Over::axes(..).lengths([4, 8]).norm(Norm::Ortho)).shape(), [4, 8]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Over {
    axes: AxisList,
    lengths: Option<Vec<usize>>,
    norm: Norm,
}

/// An axis such as `-1`, an array or a slice of axes, or `..` for all that an array has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisList(Option<Vec<isize>>);

impl From<isize> for AxisList {
    fn from(axis: isize) -> Self {
        Self(Some(vec![axis]))
    }
}

impl<const N: usize> From<[isize; N]> for AxisList {
    fn from(axes: [isize; N]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<&[isize]> for AxisList {
    fn from(axes: &[isize]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<RangeFull> for AxisList {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

impl AxisList {
    /// Distinct axes, in the order given.
    #[track_caller]
    pub(crate) fn resolve(&self, name: &str, shape: &[usize]) -> Vec<usize> {
        match &self.0 {
            Some(axes) => resolve_axes(name, axes, shape),
            None => (0..shape.len()).collect(),
        }
    }
}

impl<A: Into<AxisList>> From<A> for Over {
    fn from(axes: A) -> Self {
        Self::axes(axes)
    }
}

impl Over {
    /// These axes at their own lengths, with [`Norm::Backward`].
    pub fn axes(axes: impl Into<AxisList>) -> Self {
        Self { axes: axes.into(), lengths: None, norm: Norm::Backward }
    }

    /// The signal's length along each of the axes, in their order: NumPy's `n` or `s`. The input is cut short,
    /// or padded with zeros, at the end of each.
    pub fn lengths(self, lengths: impl AsRef<[usize]>) -> Self {
        Self { lengths: Some(lengths.as_ref().into()), ..self }
    }

    /// Chooses the normalisation.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// What this means for a transform of an array of some shape.
    #[track_caller]
    pub(crate) fn resolve(&self, name: &'static str, kind: Kind, shape: &[usize]) -> Request {
        let (axes, mut signal) = (self.axes.resolve(name, shape), shape.to_vec());
        let halved = match (kind, axes.last()) {
            (Kind::Forward | Kind::Inverse, _) => None,
            (_, Some(&axis)) => Some(axis),
            (_, None) => panic!("`{name}` needs an axis to transform, and has none of the shape {shape:?}"),
        };
        match (&self.lengths, halved) {
            (Some(lengths), _) => {
                assert!(
                    lengths.len() == axes.len(),
                    "`{name}` was given the lengths {lengths:?} for the axes {axes:?} of the shape {shape:?}\n  \
                     help: give one length for each axis that is transformed"
                );
                axes.iter().zip(lengths).for_each(|(&axis, &len)| signal[axis] = len);
            }
            (None, Some(axis)) if kind == Kind::RealInverse => {
                signal[axis] = 2 * shape[axis].saturating_sub(1)
            }
            (None, _) => {}
        }
        if let Some(axis) = axes.iter().find(|&&axis| signal[axis] == 0) {
            panic!(
                "`{name}` would have no points along axis {axis} of the shape {shape:?}\n  \
                 help: give a length of at least 1 with `Over::axes(..).lengths(..)`"
            );
        }
        let points: f64 = axes.iter().map(|&axis| signal[axis] as f64).product();
        let scale = match (self.norm, kind) {
            (Norm::Ortho, _) => points.sqrt().recip(),
            (Norm::Backward, Kind::Inverse | Kind::RealInverse)
            | (Norm::Forward, Kind::Forward | Kind::RealForward) => points.recip(),
            _ => 1.0,
        };
        let mut input = signal.clone();
        if let (Kind::RealInverse, Some(axis)) = (kind, halved) {
            input[axis] = signal[axis] / 2 + 1;
        }
        let axes = axes.into_iter().filter(|&axis| signal[axis] > 1 && Some(axis) != halved).collect();
        Request { name, input, signal, axes, halved, scale }
    }

    /// The same axes and lengths, with the normalisation of the other direction.
    pub(crate) fn reversed(self) -> Self {
        let norm = match self.norm {
            Norm::Backward => Norm::Forward,
            Norm::Ortho => Norm::Ortho,
            Norm::Forward => Norm::Backward,
        };
        self.norm(norm)
    }
}

/// A transform that has been checked against its input.
#[derive(Clone)]
pub(crate) struct Request {
    pub name: &'static str,
    /// The shape that the input is cut or padded to.
    pub input: Vec<usize>,
    /// The shape of the whole signal, of which a real transform's spectrum has half.
    pub signal: Vec<usize>,
    /// The axes of complex transforms. Those of length 1 change nothing, and are left out.
    pub axes: Vec<usize>,
    /// The axis of the real transform.
    pub halved: Option<usize>,
    pub scale: f64,
}

impl Request {
    /// Whether a real transform's axis has one point, so that its spectrum is whole.
    pub fn halves_nothing(&self) -> bool {
        self.halved.is_none_or(|axis| self.signal[axis] == 1)
    }
}

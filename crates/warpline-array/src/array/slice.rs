//! Slices, with the meaning that they have between NumPy's square brackets.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use warpline_lang::Element;
use warpline_runtime::Result;

use super::axes::resolve_index;
use super::shape::{or_panic, shape_error};
use super::{Array, resolve_axis};
use crate::layout::{Layout, Lengths, Strides};

/// What to take of each axis, for [`Array::slice`] and its kin.
///
/// | NumPy | Warpline |
/// |---|---|
/// | `x[2, -1]` | `s![2, -1]` |
/// | `x[1:-1, :3]` | `s![1..-1, ..3]` |
/// | `x[::2, 5:0:-1]` | `s![..;2, 5..0;-1]` |
/// | `x[..., None]` | `s![Ellipsis, NewAxis]` |
///
/// A negative index counts from the end, a range is cut to fit, and axes that are left out are taken whole.
#[macro_export]
macro_rules! s {
    ($($selector:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let selectors = [$($crate::Selector::from($selector) $(.step($step))?),*];
        selectors
    }};
}

/// In [`s!`], a new axis of length 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// In [`s!`], all the axes that the other entries leave over.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// One entry of [`s!`]. It converts from an index, a range, [`NewAxis`] and [`Ellipsis`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Selector(Kind);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Index(isize),
    Range { start: Option<isize>, end: Option<isize>, includes_end: bool, step: isize },
    NewAxis,
    Ellipsis,
}

impl Selector {
    fn range(start: Option<isize>, end: Option<isize>, includes_end: bool) -> Self {
        Self(Kind::Range { start, end, includes_end, step: 1 })
    }

    /// The range in steps of this size. A negative one goes from the start down to the end.
    ///
    /// # Panics
    ///
    /// If this is no range.
    #[must_use]
    #[track_caller]
    pub fn step(mut self, by: impl TryInto<isize>) -> Self {
        let Kind::Range { step, .. } = &mut self.0 else {
            panic!("only a range has a step, and `{self:?}` is none")
        };
        *step = signed(by);
        self
    }
}

macro_rules! conversions {
    ($($index:ty)*) => {$(
        conversions! {
            $index => |index| Selector(Kind::Index(signed(index)));
            Range<$index> => |range| Selector::range(Some(signed(range.start)), Some(signed(range.end)), false);
            RangeFrom<$index> => |range| Selector::range(Some(signed(range.start)), None, false);
            RangeTo<$index> => |range| Selector::range(None, Some(signed(range.end)), false);
            RangeInclusive<$index> => |range| Selector::range(Some(signed(*range.start())), Some(signed(*range.end())), true);
            RangeToInclusive<$index> => |range| Selector::range(None, Some(signed(range.end)), true);
        }
    )*};
    ($($from:ty => |$value:pat_param| $selector:expr;)*) => {$(
        impl From<$from> for Selector {
            #[inline]
            fn from($value: $from) -> Self {
                $selector
            }
        }
    )*};
}

#[inline]
fn signed(index: impl TryInto<isize>) -> isize {
    index.try_into().unwrap_or(isize::MAX)
}

conversions!(i32 isize usize);
conversions! {
    RangeFull => |_| Selector::range(None, None, false);
    NewAxis => |_| Selector(Kind::NewAxis);
    Ellipsis => |_| Selector(Kind::Ellipsis);
}

/// As it is written in [`s!`].
impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bound: Option<isize>| bound.map_or_else(String::new, |bound| bound.to_string());
        match self.0 {
            Kind::Index(index) => write!(f, "{index}"),
            Kind::Range { start, end, includes_end, step } => {
                write!(f, "{}..{}{}", show(start), if includes_end { "=" } else { "" }, show(end))?;
                if step == 1 { Ok(()) } else { write!(f, ";{step}") }
            }
            Kind::NewAxis => f.write_str("NewAxis"),
            Kind::Ellipsis => f.write_str("Ellipsis"),
        }
    }
}

/// The first index of a range on an axis of this length, and how many it has.
fn span(
    start: Option<isize>,
    end: Option<isize>,
    includes_end: bool,
    step: isize,
    len: usize,
) -> (usize, usize) {
    let len = len as isize;
    let from_start = |bound: isize| if bound < 0 { bound + len } else { bound };
    let (least, greatest) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let (first, past) = if step > 0 { (least, greatest) } else { (greatest, least) };
    let start = start.map_or(first, from_start).clamp(least, greatest);
    let end =
        end.map_or(past, |end| from_start(end).saturating_add(step.signum() * isize::from(includes_end)));
    let distance = (end.clamp(least, greatest) - start) * step.signum();
    (start.max(0) as usize, (distance.max(0) as usize).div_ceil(step.unsigned_abs()))
}

/// The part of a layout that some selectors pick.
pub(super) fn select(mut whole: Layout, selectors: &[Selector]) -> Result<Layout> {
    let shape = whole.shape.clone();
    let refuse =
        |why: &str| Err(shape_error(format!("cannot take s!{selectors:?} of the shape {shape:?}"), why));
    let named =
        selectors.iter().filter(|selector| matches!(selector.0, Kind::Index(_) | Kind::Range { .. })).count();
    let ellipses = selectors.iter().filter(|selector| selector.0 == Kind::Ellipsis).count();
    if named > shape.len() || ellipses > 1 {
        return refuse(if ellipses > 1 {
            "there can be only one `Ellipsis`"
        } else {
            "there are more indices and ranges than axes"
        });
    }
    let (mut lengths, mut strides, mut axis) = (Lengths::new(), Strides::new(), 0);
    for selector in selectors.iter().chain((ellipses == 0).then_some(&Selector(Kind::Ellipsis))) {
        let kept = match selector.0 {
            Kind::Index(index) => {
                let Some(index) = resolve_index(index, shape[axis]) else {
                    return refuse(&format!(
                        "index {index} is out of bounds for axis {axis}, whose length is {}",
                        shape[axis]
                    ));
                };
                whole = whole.narrowed(axis, index, 1, 1);
                axis += 1;
                0
            }
            Kind::Range { step: 0, .. } => return refuse("a step cannot be zero"),
            Kind::Range { start, end, includes_end, step } => {
                let (start, len) = span(start, end, includes_end, step, shape[axis]);
                whole = whole.narrowed(axis, start, len, step);
                1
            }
            Kind::NewAxis => {
                lengths.push(1);
                strides.push(0);
                0
            }
            Kind::Ellipsis => shape.len() - named,
        };
        lengths.extend_from_slice(&whole.shape[axis..axis + kept]);
        strides.extend_from_slice(&whole.strides[axis..axis + kept]);
        axis += kept;
    }
    Ok(Layout { offset: if lengths.contains(&0) { 0 } else { whole.offset }, shape: lengths, strides })
}

impl<T: Element> Array<T> {
    /// A part of the array, with nothing copied. See [`s!`](crate::s).
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::arange(0, 12, 1, &Device::auto()?).reshape([3, 4]);
    /// assert_eq!(x.slice(s![1.., ..;-2]).to_vec()?, [7, 5, 11, 9]);
    /// assert_eq!(x.slice(s![-1, 0]).item()?, 8);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If an index is out of bounds, a step is zero, or there are more entries than axes.
    #[must_use]
    #[track_caller]
    pub fn slice(&self, selectors: impl AsRef<[Selector]>) -> Self {
        or_panic(self.try_slice(selectors))
    }

    /// [`slice`](Self::slice), for indices that come from data.
    ///
    /// # Errors
    ///
    /// Where `slice` panics.
    #[track_caller]
    pub fn try_slice(&self, selectors: impl AsRef<[Selector]>) -> Result<Self> {
        Ok(self.view("slice", select(self.layout(), selectors.as_ref())?))
    }

    /// [`slice`](Self::slice) with one index or range, on any axis.
    #[doc(alias("index_axis", "narrow"))]
    #[must_use]
    #[track_caller]
    pub fn slice_axis(&self, selector: impl Into<Selector>, axis: isize) -> Self {
        let mut selectors = vec![Selector::from(..); resolve_axis("slice_axis", axis, self.shape())];
        selectors.push(selector.into());
        self.slice(selectors)
    }
}

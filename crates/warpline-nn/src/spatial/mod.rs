//! The work beneath the layers that norm, pool and upsample `[batch, channels, ..]`.
//!
//! It is done on the axes in the `order` of memory, so no layer transposes. Norms `standardize`. A pool has a `window` for
//! each axis, and takes its `maximum`, which fuses if windows are `tiles`. Means and upsampling are linear, and `resample`
//! one axis after another. Gradients are gathers, so they have the same bits from run to run. The CPU has `native` loops
//! for what it would interpret slowly.

mod maximum;
mod native;
mod order;
mod resample;
mod standardize;
mod tiles;
mod turns;
mod window;

pub(crate) use self::maximum::maxima;
pub(crate) use self::order::{Order, over_space};
pub(crate) use self::resample::{Resampling, resample};
pub(crate) use self::standardize::{Statistics, standardize};
pub(crate) use self::window::Window;

//! Training: the step, and the loop around it.

mod checkpoint;
mod fit;
mod history;
mod meter;
mod progress;
mod trainer;

pub use self::fit::{Fit, Status};
pub use self::history::Epoch;
pub use self::trainer::Trainer;

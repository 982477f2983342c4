//! Training: the step, and the loop around it.

mod trainer;

pub use self::trainer::Trainer;

//! Data-parallel training: each rank has the whole model and a share of each batch.
//!
//! All ranks `start` from rank 0's values. A `step` averages their gradients in `buckets`, and each rank then makes the same
//! update, so their weights keep the same bits. `fit` has them take its decisions together, as a `team`, and `modules` has
//! the same parts for a loop of the user's own.

mod buckets;
mod fit;
mod modules;
mod start;
mod step;
mod team;

pub use self::modules::{average_gradients, broadcast_module};
pub(super) use self::step::Exchange;
pub(super) use self::team::Team;

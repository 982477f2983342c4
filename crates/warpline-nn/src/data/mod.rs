//! Data for training: a `loader` cuts it into batches, in an `order`, and a thread may `prefetch` them. `idx` reads the
//! files of MNIST and its kin.

mod idx;
mod loader;
mod order;
mod prefetch;

pub use self::idx::load_idx;
pub use self::loader::{Batches, Loader, Samples};

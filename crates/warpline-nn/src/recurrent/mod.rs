//! Recurrent layers.
//!
//! The public `layers` and `cells` hold `weights`. A `stack` puts them in layers and directions, each of which is one
//! `sweep` over the sequences, with a rule of its own. That multiplies all the steps' inputs at once, and leaves the
//! recurrence to the `path` that suits its sizes: `stepwise`, with a product and a kernel for each step, or `persistent`,
//! with one kernel whose `tiling` keeps the weights on the chip. Both compute a `unit` in the same way. Where cuDNN is faster,
//! the `library` does all of a sweep. Higher derivatives go through the `unrolled` array expressions.

mod cells;
mod layers;
mod library;
mod path;
mod persistent;
mod stack;
mod stepwise;
mod sweep;
mod tiling;
mod unit;
mod unrolled;
mod weights;

pub use self::cells::{GruCell, LstmCell, RnnCell};
pub use self::layers::{Gru, Lstm, Rnn};
pub use self::path::{RecurrentPath, with_recurrent_path};
pub use self::weights::RecurrentWeights;

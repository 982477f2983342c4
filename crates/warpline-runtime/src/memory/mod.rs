//! Memory. The pool hands out *blocks*, each of which remembers how it was last used. A [`Buffer`] is
//! an array's hold on a block.

mod block;
mod buffer;
mod classes;
mod pinned;
mod pool;
mod transfer;

pub(crate) use block::{Access, Block, Lease, Use};
pub use buffer::Buffer;
pub use pinned::Pinned;
pub use pool::MemoryStatistics;
pub(crate) use pool::Pool;

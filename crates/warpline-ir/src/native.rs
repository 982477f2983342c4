//! Instructions whose meaning is a function of the host, for what is too rare to be an [`Op`](crate::Op).

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::WARP_SIZE;

/// One value in each lane of a warp.
pub type WarpValues = [u64; WARP_SIZE as usize];

type Body<T> = Box<dyn Fn(&[T], &mut [T]) + Send + Sync>;

/// A function from arguments to results. Arguments are zero-extended, and results are cut to their
/// types. It does not access the kernel's memory.
pub enum NativeBody {
    /// A function of one thread's arguments alone, so threads that agree may share one call.
    Pure(Body<u64>),
    /// Called once for each thread, on any of the host's threads.
    Effect(Body<u64>),
    /// Called once for each warp, when all its live lanes have come. The other lanes hold zeros.
    Warp(Body<WarpValues>),
}

/// A named [`NativeBody`]. It equals only its own clones.
#[derive(Clone)]
pub struct Native(Arc<(String, NativeBody)>);

impl Native {
    /// The name is for people who read the IR.
    pub fn new(name: impl Into<String>, body: NativeBody) -> Self {
        Self(Arc::new((name.into(), body)))
    }

    /// The function.
    pub fn body(&self) -> &NativeBody {
        &self.0.1
    }
}

impl std::fmt::Debug for Native {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.0.fmt(f)
    }
}

impl PartialEq for Native {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Native {}

impl Hash for Native {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

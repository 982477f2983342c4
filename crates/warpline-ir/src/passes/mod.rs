//! The optimiser.

mod chains;
mod edit;
mod inline;
mod unused;

use crate::Verified;

/// Makes a module faster without changing what it does.
pub fn optimize(module: Verified) -> Verified {
    prepare(module)
}

/// Does only what running a module needs: drops what is unreachable or unused, and inlines calls
/// so that each location has its whole chain of callers.
pub fn prepare(module: Verified) -> Verified {
    let mut module = module.into_inner();
    inline::bottom_up(&mut module, |function, _| edit::compact_values(function));
    Verified(module)
}

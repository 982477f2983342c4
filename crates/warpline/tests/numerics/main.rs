//! The numerical libraries through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod calls;
mod contractions;
mod products;
mod support;

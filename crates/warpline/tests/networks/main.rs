//! Neural networks through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod modules;
mod recording;

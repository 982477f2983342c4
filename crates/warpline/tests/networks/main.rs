//! Neural networks through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod cases;
mod dense;
mod modules;
mod recording;

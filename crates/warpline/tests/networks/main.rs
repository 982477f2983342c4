//! Neural networks through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod cases;
mod convolution;
mod dense;
mod modules;
mod recording;

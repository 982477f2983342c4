//! Neural networks through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod cases;
mod connections;
mod convolution;
mod cudnn;
mod dense;
mod files;
mod loading;
mod fitting;
mod modules;
mod recording;
mod recurrent;
mod spatial;

//! Part of Warpline.

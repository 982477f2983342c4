//! Loads and wraps NVIDIA's cuDNN 9.

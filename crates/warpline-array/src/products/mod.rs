//! Products of matrices and contractions of tensors.
//!
//! All of them come down to [`matmul`], which is one lazy node. When that is needed, its inputs become a
//! [`job`], which goes to cuBLASLt in [`library`], to the CPU's routines in [`host`], or to our own kernels in
//! [`tiled`]. A product of dual numbers is several of those, in [`duals`].

mod contraction;
mod duals;
mod einsum;
mod host;
mod job;
mod library;
mod matmul;
mod rules;
mod structured;
mod substitution;
mod tiled;

pub use self::einsum::{einsum, einsum_in_order, einsum_order, try_einsum};
pub(crate) use self::matmul::without_tf32;
pub use self::matmul::{Activation, allows_tf32, with_tf32};
pub use self::structured::Triangle;

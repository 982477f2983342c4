//! What lifted code leaves to functions of the host.

pub mod float;
pub mod heap;
pub mod printf;
pub mod tensor;
pub mod texts;

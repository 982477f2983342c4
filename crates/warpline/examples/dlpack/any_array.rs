//! An array whose element type is known only at run time, as a Python tensor's is.

use warpline::dlpack::{DataType, Tensor};
use warpline::prelude::*;
use warpline::{ErrorKind, Result, Stream};

macro_rules! any_array {
    ($($variant:ident($type:ty) = $constant:ident,)*) => {
        #[derive(Clone)]
        pub enum AnyArray {
            $($variant(Array<$type>),)*
        }

        impl AnyArray {
            /// Shares a tensor's memory, which is ready on this stream.
            pub fn import(tensor: Tensor, stream: &Stream) -> Result<Self> {
                Ok(match tensor.data_type() {
                    $(DataType::$constant => Self::$variant(tensor.into_array_on(stream)?),)*
                    // This fails, and says why.
                    _ => Self::F32(tensor.into_array_on(stream)?),
                })
            }

            /// Shares the array's memory with a consumer on this stream, which may write it if the array can.
            pub fn export(&mut self, stream: &Stream) -> Result<Tensor> {
                match self {
                    $(Self::$variant(array) => match Tensor::export(&mut *array, stream) {
                        // It came read-only or broadcast.
                        Err(error) if error.kind() == ErrorKind::InvalidArgument => Tensor::export(&*array, stream),
                        exported => exported,
                    },)*
                }
            }

            /// Starts computing these rows.
            pub fn take(&self, rows: &Array<i64>) -> Result<Self> {
                match self {
                    $(Self::$variant(array) => array.take_axis(rows, 0).eval().map(Self::$variant),)*
                }
            }
        }
    };
}

any_array! {
    Bool(bool) = BOOL,
    U8(u8) = U8,
    I32(i32) = I32,
    I64(i64) = I64,
    F16(f16) = F16,
    BF16(bf16) = BF16,
    F32(f32) = F32,
    F64(f64) = F64,
    Complex64(Complex<f32>) = COMPLEX_F32,
    Complex128(Complex<f64>) = COMPLEX_F64,
}

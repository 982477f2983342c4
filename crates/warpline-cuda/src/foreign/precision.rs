//! The four types of number that the numerical libraries compute with.

use std::ffi::c_void;

use super::types::{CUDA_C_32F, CUDA_C_64F, CUDA_R_32F, CUDA_R_64F, cudaDataType};

/// In BLAS's order: S, D, C and Z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `Complex<f32>`.
    C32,
    /// `Complex<f64>`.
    C64,
}

/// A number that a library takes by pointer, such as BLAS's `alpha`.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub union HostScalar {
    single: [f32; 2],
    double: [f64; 2],
}

impl HostScalar {
    /// Where it is, for as long as it is not moved.
    pub fn pointer(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }
}

impl Precision {
    /// The bytes of one number.
    pub fn size(self) -> usize {
        [4, 8, 8, 16][self as usize]
    }

    /// Whether numbers have an imaginary part.
    pub fn is_complex(self) -> bool {
        self != self.real()
    }

    /// The type of a number's real part.
    pub fn real(self) -> Self {
        if matches!(self, Self::F32 | Self::C32) { Self::F32 } else { Self::F64 }
    }

    /// The complex type with the same real part.
    pub fn complex(self) -> Self {
        if self.real() == Self::F32 { Self::C32 } else { Self::C64 }
    }

    /// Its name in the libraries' generic interfaces.
    pub fn data_type(self) -> cudaDataType {
        [CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F][self as usize]
    }

    /// A number of this type. A real one has no use for `im`.
    pub fn scalar(self, re: f64, im: f64) -> HostScalar {
        match self.real() {
            Self::F32 => HostScalar { single: [re as f32, im as f32] },
            _ => HostScalar { double: [re, im] },
        }
    }
}

//! NVIDIA's libraries: their file names, how each tells its version, and which CUDA a version is of.

use std::ffi::{c_int, c_uint};
use std::fmt;

use crate::loading::library::Library as Opened;
use crate::platform::Platform;

/// One of NVIDIA's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum LibraryKind {
    Cublas,
    CublasLt,
    Cudnn,
    Cufft,
    Cusparse,
    Cusolver,
    Curand,
    Nccl,
    NvJitLink,
}

/// A library's own version, which is not that of its toolkit: major, minor and patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LibraryVersion(pub [u32; 3]);

pub(super) struct Entry {
    pub name: &'static str,
    /// `cublas` in `libcublas.so.12` and `cublas64_12.dll`.
    stem: &'static str,
    /// The major versions that can be used, newest first.
    majors: &'static [u32],
    /// The function that tells the version.
    pub landmark: &'static str,
    /// The first version that came with each major version of CUDA, newest first.
    toolkits: &'static [([u32; 3], u32)],
    /// What follows `nvidia-` in the name of its wheel.
    pub wheel: &'static str,
}

const IN_STEP: &[([u32; 3], u32)] = &[([13, 0, 0], 13), ([12, 0, 0], 12), ([11, 0, 0], 11), ([10, 0, 0], 10)];

/// In the order of [`LibraryKind`].
#[rustfmt::skip]
static ENTRIES: [Entry; 9] = [
    Entry { name: "cuBLAS", stem: "cublas", majors: &[13, 12, 11, 10], landmark: "cublasGetProperty", toolkits: IN_STEP, wheel: "cublas" },
    Entry {
        name: "cuBLASLt", stem: "cublasLt", majors: &[13, 12, 11, 10], landmark: "cublasLtGetProperty", toolkits: IN_STEP, wheel: "cublas",
    },
    Entry { name: "cuDNN", stem: "cudnn", majors: &[9, 8], landmark: "cudnnGetProperty", toolkits: &[], wheel: "cudnn" },
    Entry {
        name: "cuFFT", stem: "cufft", majors: &[12, 11, 10], landmark: "cufftGetProperty",
        toolkits: &[([12, 0, 0], 13), ([11, 0, 0], 12), ([10, 1, 3], 11), ([10, 0, 0], 10)], wheel: "cufft",
    },
    Entry {
        name: "cuSPARSE", stem: "cusparse", majors: &[12, 11, 10], landmark: "cusparseGetProperty",
        toolkits: &[([12, 6, 0], 13), ([12, 0, 0], 12), ([11, 0, 0], 11), ([10, 0, 0], 10)], wheel: "cusparse",
    },
    Entry {
        name: "cuSOLVER", stem: "cusolver", majors: &[12, 11, 10], landmark: "cusolverGetProperty",
        toolkits: &[([12, 0, 0], 13), ([11, 4, 2], 12), ([10, 4, 0], 11), ([10, 0, 0], 10)], wheel: "cusolver",
    },
    Entry {
        name: "cuRAND", stem: "curand", majors: &[10], landmark: "curandGetProperty",
        toolkits: &[([10, 4, 0], 13), ([10, 3, 1], 12), ([10, 2, 0], 11), ([10, 0, 0], 10)], wheel: "curand",
    },
    Entry { name: "NCCL", stem: "nccl", majors: &[2], landmark: "ncclGetVersion", toolkits: &[], wheel: "nccl" },
    Entry { name: "nvJitLink", stem: "nvJitLink", majors: &[13, 12], landmark: "nvJitLinkVersion", toolkits: IN_STEP, wheel: "nvjitlink" },
];

impl LibraryKind {
    /// Every library, with cuBLAS first: the others are chosen to fit it.
    pub const ALL: [Self; 9] = [
        Self::Cublas,
        Self::CublasLt,
        Self::Cudnn,
        Self::Cufft,
        Self::Cusparse,
        Self::Cusolver,
        Self::Curand,
        Self::Nccl,
        Self::NvJitLink,
    ];

    /// Its name as NVIDIA spells it.
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    pub(super) fn entry(self) -> &'static Entry {
        &ENTRIES[self as usize]
    }

    fn file_name(self, major: u32) -> String {
        Platform::HOST.library_name(self.entry().stem, major)
    }

    /// The names that it is looked for under. One without a version is left out: only toolkits have
    /// that, as a link to one of these, or as a stub.
    pub(super) fn file_names(self) -> Vec<String> {
        self.entry().majors.iter().map(|&major| self.file_name(major)).collect()
    }

    /// The library and the major version that a file's name starts with.
    pub(super) fn of_file(name: &str) -> Option<(Self, u32)> {
        let mut all = Self::ALL
            .into_iter()
            .flat_map(|kind| kind.entry().majors.iter().map(move |&major| (kind, major)));
        all.find(|&(kind, major)| name.starts_with(&kind.file_name(major)))
    }

    /// The major version of the toolkit that a version came with, for the libraries that are part of one.
    pub(super) fn toolkit_of(self, version: [u32; 3]) -> Option<u32> {
        self.entry().toolkits.iter().find(|(first, _)| version >= *first).map(|&(_, toolkit)| toolkit)
    }

    /// Asks for the version: `None` if the function is missing, and an error if it fails, as a stub's does.
    ///
    /// # Safety
    /// `library` must be this library, or be linked to it.
    pub(super) unsafe fn version(self, library: &Opened) -> Option<Result<LibraryVersion, c_int>> {
        let symbol = &[self.entry().landmark];
        let mut parts = [0; 3];
        // SAFETY: these are the signatures in NVIDIA's headers, the outputs are valid, and none needs a GPU.
        let status = unsafe {
            match self {
                Self::Nccl => {
                    let status = library
                        .function::<unsafe extern "system" fn(*mut c_uint) -> c_int>(symbol)?(
                        &mut parts[2]
                    );
                    let (code, scale) = (parts[2], if parts[2] < 10_000 { 1000 } else { 10_000 });
                    parts = [code / scale, code % scale / 100, code % 100];
                    status
                }
                Self::NvJitLink => {
                    let [major, minor, _] = &mut parts;
                    library
                        .function::<unsafe extern "system" fn(*mut c_uint, *mut c_uint) -> c_int>(symbol)?(
                        major, minor,
                    )
                }
                _ => {
                    let property = library
                        .function::<unsafe extern "system" fn(c_uint, *mut c_uint) -> c_int>(symbol)?;
                    (0..)
                        .zip(&mut parts)
                        .map(|(which, part)| property(which, part))
                        .find(|&status| status != 0)
                        .unwrap_or(0)
                }
            }
        };
        Some(if status == 0 && parts[0] != 0 { Ok(LibraryVersion(parts)) } else { Err(status) })
    }

    /// The major version of CUDA that a loaded library was built for.
    ///
    /// # Safety
    /// `library` must be this library.
    pub(super) unsafe fn toolkit(self, library: &Opened, version: LibraryVersion) -> Option<u32> {
        if self != Self::Cudnn {
            return self.toolkit_of(version.0);
        }
        // SAFETY: this is the signature in cuDNN's header.
        let number = unsafe {
            library.function::<unsafe extern "system" fn() -> usize>(&["cudnnGetCudartVersion"])?()
        };
        crate::Version::decode(number.try_into().ok()?).map(|version| version.major)
    }
}

impl fmt::Display for LibraryVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

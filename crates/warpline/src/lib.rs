//! GPU kernels, fused arrays and neural networks in stable Rust. They are compiled to PTX on first use and need only
//! the NVIDIA driver; where there is no GPU, the same program runs on the CPU.
//!
//! ```
//! use warpline::prelude::*;
//!
//! #[kernel]
//! fn axpy<T: Float>(a: T, x: &[T], y: &mut [T]) {
//!     let i = grid::index();
//!     if i < y.len() {
//!         y[i] += a * x[i];
//!     }
//! }
//!
//! let device = Device::auto()?;
//! let x = Array::from_slice(&[1.0f32, 2.0, 3.0], [3], &device)?;
//! let mut y = Array::<f32>::ones([3], &device);
//! axpy(2.0, &x, &mut y).launch(3)?;
//! assert_eq!((&y * &y).sum().item()?, 83.0);
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! Start with [`macro@kernel`], [`Array`] and [`Device`].

pub use warpline_array::{
    Activation, Triangle, einsum, einsum_in_order, einsum_order, try_einsum, with_tf32,
};
pub use warpline_array::{
    Array, ArrayMut, Axes, Coordinates, Ellipsis, Explanation, Field, INFER, Keep, NewAxis, Operand, Padding,
    Selector, Together, Zip, s, without_fusion,
};
pub use warpline_array::{Colormap, Picture};
pub use warpline_array::{Dual, NpzReader, NpzWriter, Recorded, Stepper};
/// A short vector, for wide loads and stores.
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel]
/// fn double(x: &mut [f32]) {
///     if let Some(four) = Vector::<f32, 4>::slice_mut(x).get_mut(grid::index()) {
///         *four *= Vector::splat(2.0);
///     }
/// }
///
/// let mut x = Array::ones([8], &Device::auto()?);
/// double(&mut x).launch(2)?;
/// assert_eq!(x.to_vec()?, [2.0; 8]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_lang::Vector;
/// Shared memory, barriers and reductions within a block.
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel]
/// fn reverse(x: &mut [u32]) {
///     let (mut tile, i) = (block::shared::<u32, 64>(), block::thread_index());
///     tile[63 - i] = x[i];
///     block::sync();
///     x[i] = tile[i];
/// }
///
/// let mut x = Array::arange(0, 64, 1, &Device::auto()?);
/// reverse(&mut x).launch(Grid::new(1, 64))?;
/// assert_eq!(x.to_vec()?[..2], [63, 62]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_lang::block;
/// Shuffles, votes and reductions within a warp.
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel]
/// fn total(x: &[u32], sum: &mut [u32]) {
///     let of_warp = warp::reduce_add(x.get(grid::index()).copied().unwrap_or(0));
///     if warp::lane() == 0 {
///         atomic::add(&mut sum[0], of_warp);
///     }
/// }
///
/// let device = Device::auto()?;
/// let mut sum = Array::zeros([1], &device);
/// total(&Array::arange(0, 100, 1, &device), &mut sum).launch(100)?;
/// assert_eq!(sum.item()?, 4950);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_lang::warp;
pub use warpline_lang::{
    Arithmetic, Complex, Data, DeviceType, Element, Float, Inexact, Integer, Number, Real, Scalar,
    VectorElement, View, ViewMut, atomic, bf16, f16, grid, math, tensor, thread,
};
/// Lets device code use a struct or an enum.
///
/// It implements [`DeviceType`](trait@DeviceType), and [`Data`] and [`Element`] where the fields allow.
///
/// ```
/// use warpline::prelude::*;
///
/// #[derive(Clone, Copy, Debug, PartialEq, DeviceType)]
/// struct Particle {
///     position: [f32; 3],
///     mass: f64,
/// }
///
/// let particles = Array::full([2], Particle { position: [0.0; 3], mass: 1.5 }, &Device::auto()?);
/// assert_eq!(particles.map(device_fn!(|p: Particle| p.mass)).sum().item()?, 3.0);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// If `warpline` has another name in your crate, add `#[warpline(crate = that_name)]`.
pub use warpline_macros::DeviceType;
/// Lets kernels call a function, or the functions of an `impl` block or a trait. The host can still
/// call them too.
///
/// ```
/// use warpline::prelude::*;
///
/// #[device]
/// fn softplus(x: f32) -> f32 {
///     if x > 20.0 { x } else { x.exp().ln_1p() }
/// }
///
/// let y = Array::full([4], 30.0f32, &Device::auto()?).map(device_fn!(|x: f32| softplus(x)));
/// assert_eq!(y.to_vec()?, [softplus(30.0); 4]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// - A `#[device]` trait needs `#[device]` on each of its implementations.
/// - Above a type's `#[derive(..)]`, it lets device code use the derived `PartialEq`, `PartialOrd` and `Ord`.
/// - `#[host_only]` on a method leaves it out.
/// - `#[track_caller]` and `#[inline(never)]` mean what they do on the host.
/// - `#[unroll]` or `#[unroll(n)]` on a loop unrolls it completely, or `n` iterations at a time.
/// - A type parameter must be a [`DeviceType`](trait@DeviceType), unless it is a closure or an iterator.
/// - `#[device(crate = name)]` is for when `warpline` has another name in your crate.
pub use warpline_macros::device;
/// A closure that runs on a device, for [`Array::map`] or a kernel's `impl Fn` parameter.
///
/// It captures numbers and other [`Data`] by value, and an [`Array`] as a read-only slice. Captures
/// are arguments of the kernel, so new values compile nothing.
///
/// ```
/// use warpline::prelude::*;
///
/// let device = Device::auto()?;
/// let (table, scale) = (Array::from_slice(&[10.0f32, 20.0], [2], &device)?, 0.5);
/// let indices = Array::from_slice(&[1u8, 0, 1], [3], &device)?;
/// let looked_up = indices.map(device_fn!(|i: u8| table[i as usize] * scale));
/// assert_eq!(looked_up.to_vec()?, [10.0, 5.0, 10.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// A bare lower-case name that is not called is taken for a captured variable, so pass a function as a
/// value by a path, such as `self::softplus`. If `warpline` has another name in your crate, start with
/// `crate = that_name,`.
#[warpline_macros::instead(pub use warpline_macros::device_fn;)]
// evcxr finds a variable's type without expanding procedural macros, and so sees this, which gives the same type.
#[macro_export]
macro_rules! device_fn {
    ($closure:expr) => {
        $crate::device_fn_like($closure)
    };
}
#[warpline_macros::instead]
pub fn device_fn_like<A, R>(closure: impl __private::Callable<A, Output = R>) -> DeviceFn<A, R>;
/// Makes a function a kernel: the code that each thread of a launch runs.
///
/// The function's name then takes the host's arguments and gives a [`Launch`].
///
/// | Parameter | Argument |
/// |---|---|
/// | `&[T]`, `&mut [T]` | `&Array<T>`, `&mut Array<T>`, of any shape, in row-major order |
/// | [`View<T, N>`](View), [`ViewMut<T, N>`](ViewMut) | `&Array<T>`, `&mut Array<T>`, of rank `N` |
/// | any [`Data`] | the value; with `#[specialize]` on the parameter, each value gets code of its own |
/// | `impl Fn(A) -> R` | a [`device_fn!`] |
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel(max_threads = 256)]
/// fn transpose(from: View<f32, 2>, mut to: ViewMut<f32, 2>) {
///     let [i, j] = grid::index_2d();
///     if i < to.dim(0) && j < to.dim(1) {
///         to[[i, j]] = from[[j, i]];
///     }
/// }
///
/// let device = Device::auto()?;
/// let from = Array::from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3], &device)?;
/// let mut to = Array::zeros([3, 2], &device);
/// transpose(&from, &mut to).launch([3, 2])?;
/// assert_eq!(to.to_vec()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// The body is Rust with the meaning of a release build, and may call what [`macro@device`] marks. A
/// panic comes back as an [`Error`]. Threads that race get unspecified values, and nothing worse.
///
/// | Setting | Meaning |
/// |---|---|
/// | `max_threads = n` | No block is larger, so each thread may use more registers. |
/// | `min_blocks = n` | Registers are rationed to fit so many blocks on a multiprocessor. It needs `max_threads`. |
/// | `max_registers = n` | No thread uses more, though the driver may keep to a least number, such as 24. |
/// | `child` | Kernels can launch it too, as `name::as_child(..).launch(..)`: see [`ChildLaunch`]. |
/// | `max_recursion = n` | Recursion, or a nest of child launches, deeper than this fails. The default is 64. |
/// | `crate = name` | For when `warpline` has another name in your crate. |
pub use warpline_macros::kernel;
/// A launch that a kernel makes.
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel(child)]
/// fn fill(row: &mut [u32], value: u32) {
///     if let Some(element) = row.get_mut(grid::index()) {
///         *element = value;
///     }
/// }
///
/// #[kernel]
/// fn fill_rows(starts: &[usize], values: &mut [u32]) {
///     let i = grid::index();
///     if i + 1 < starts.len() {
///         let len = starts[i + 1] - starts[i];
///         fill::as_child(&mut values[starts[i]..][..len], i as u32).launch(len);
///     }
/// }
///
/// let device = Device::auto()?;
/// let mut values = Array::zeros([5], &device);
/// fill_rows(&Array::from_slice(&[0, 1, 1, 5], [4], &device)?, &mut values).launch(3)?;
/// assert_eq!(values.to_vec()?, [0, 2, 2, 2, 2]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_runtime::ChildLaunch;
/// Work to replay, from [`Device::capture`].
///
/// ```
/// use warpline::prelude::*;
///
/// let device = Device::auto()?;
/// let mut x = Array::<f32>::ones([4], &device).eval()?;
/// let graph = device.capture(|| {
///     x *= 2.0;
///     x.eval().map(drop)
/// })?;
/// (0..3).try_for_each(|_| graph.launch())?;
/// assert_eq!(x.to_vec()?, [8.0; 4]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_runtime::Graph;
/// A panic on a device, from [`Error::panic`].
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel]
/// fn check(x: &[i32]) {
///     assert!(x[grid::index()] > 0, "found {}", x[grid::index()]);
/// }
///
/// let device = Device::auto()?;
/// let x = Array::from_slice(&[1, -2], [2], &device)?;
/// let error = check(&x).launch(Grid::new(1, 2)).and_then(|()| device.synchronize()).unwrap_err();
/// let panic = error.panic().unwrap();
/// assert_eq!((panic.message(), panic.thread()), ("found -2", &[1][..]));
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_runtime::Panic;
/// Host memory for fast copies.
///
/// ```
/// use warpline::{Pinned, prelude::*};
///
/// let device = Device::auto()?;
/// let mut host = Pinned::full(3, 1.5f32, &device)?;
/// let doubled = Array::from_pinned(&host, [3], &device)? * 2.0;
/// doubled.copy_to_pinned(&mut host)?;
/// assert_eq!(host.as_slice()?, [3.0; 3]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub use warpline_runtime::Pinned;
pub use warpline_runtime::{
    Attribute, CachePreference, Code, Device, DeviceFn, Error, ErrorKind, Event, Extent, Grid, KernelInfo,
    Launch, LaunchSize, Limit, MemoryStatistics, Result, SharedBankSize, SourceLocation, Stream, Target,
    VERSION, doctor,
};

/// Code from other compilers: checks, loads and launches PTX, cubins and fatbins, on any device.
///
/// It needs the cargo feature `ptx`.
///
/// ```
/// use warpline::prelude::*;
/// use warpline::ptx;
///
/// let text = "
///     .version 6.0
///     .target sm_50
///     .address_size 64
///     .visible .entry fill(.param .u64 out, .param .f32 value) {
///         .reg .b32 %index, %value;
///         .reg .b64 %address;
///         ld.param.u64 %address, [out];
///         ld.param.f32 %value, [value];
///         mov.u32 %index, %tid.x;
///         mad.wide.u32 %address, %index, 4, %address;
///         st.f32 [%address], %value;
///     }";
/// assert!(ptx::check("fill.ptx", text, None)?.is_empty());
///
/// let device = Device::auto()?;
/// let fill = ptx::Module::from_bytes("fill.ptx", text, &device)?.kernel("fill")?;
/// let mut out = Array::<f32>::zeros([4], &device);
/// // SAFETY: each of the four threads writes one element.
/// unsafe { fill.call().arg(&mut out).arg(1.5f32).launch(Grid::new(1, 4))? };
/// assert_eq!(out.to_vec()?, [1.5; 4]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[cfg(feature = "ptx")]
pub mod ptx {
    pub use warpline_runtime::ptx::{
        Argument, Finding, Format, Global, Image, Kernel, Launch, Module, Parameter, Part, Signature, Struct,
        check, check_file,
    };
}

/// Fourier transforms of any length over any axes, with NumPy's meaning: by cuFFT on a GPU, and `rustfft` on the CPU.
///
/// It needs the cargo feature `fft`. Start with [`fft`](fft::fft) and [`rfft`](fft::rfft).
#[cfg(feature = "fft")]
pub mod fft {
    pub use warpline_fft::{
        AxisList, Norm, Over, bartlett, blackman, clear_plans, fft, fftfreq, fftshift, hamming, hanning,
        hfft, ifft, ifftshift, ihfft, irfft, next_fast_len, rfft, rfftfreq,
    };
}

/// NVIDIA's random number generators, Sobol's sequence among them, for programs that need their numbers.
///
/// It needs the cargo feature `curand`, and the cuRAND library.
#[cfg(feature = "curand")]
pub mod curand {
    pub use warpline_curand::{Algorithm, Generator, Ordering, Sobol};
}

/// Factorisations of dense matrices, and the equations that they solve: by cuSOLVER on a GPU, and by faer on the CPU.
///
/// It needs the cargo feature `linalg`. Each function takes a matrix, or a batch of them on the last two axes, of any
/// [`Field`]. It runs at once, and a matrix that it cannot take is an [`ErrorKind::Numerical`] that names the matrix.
///
/// ```
/// use warpline::{linalg, prelude::*};
///
/// let batch = Array::from_slice(&[2.0, 0.0, 0.0, 4.0, 1.0, 2.0, 2.0, 4.0], [2, 2, 2], &Device::auto()?)?;
/// assert_eq!(linalg::det(&batch)?.to_vec()?, [8.0, 0.0]);
/// let error = linalg::inv(&batch).unwrap_err();
/// assert!(error.to_string().starts_with("`inv`: matrix 1 of the batch is singular"));
/// # Ok::<(), warpline::Error>(())
/// ```
#[cfg(feature = "linalg")]
pub mod linalg {
    pub use warpline_linalg::{
        Eig, Eigh, LeastSquares, LogDeterminant, Lu, Qr, Svd, cholesky, cholesky_solve, cond, det, eig, eigh,
        eigvals, eigvalsh, inv, lstsq, lu, matrix_power, matrix_rank, pinv, qr, qr_complete, slogdet, solve,
        svd, svd_full, svdvals,
    };
}

/// The types of other crates that an [`Array`] converts to and from, with the cargo features `ndarray` and `image`.
///
/// These traits need no import. The conversions are `Array`'s `from_ndarray`, `to_ndarray`, `from_image` and `to_image`.
#[cfg(any(feature = "image", feature = "ndarray"))]
pub mod convert {
    #[cfg(feature = "image")]
    pub use warpline_array::convert::{ImageSource, ImageTarget};
    #[cfg(feature = "ndarray")]
    pub use warpline_array::convert::{NdarraySource, NdarrayTarget};
}

/// DLPack: tensors that go to and from PyTorch, CuPy, JAX, NumPy and others with no copy.
///
/// Start with [`Tensor`](dlpack::Tensor). [`Stream::from_dlpack`] and [`Stream::to_dlpack`] speak the array API's
/// protocol for streams.
///
/// ```
/// use warpline::{Stream, dlpack::Tensor, prelude::*};
///
/// let device = Device::auto()?;
/// let exported = Tensor::export(Array::<f32>::ones([3], &device), &Stream::current(&device)?)?.into_raw();
/// // SAFETY: it is a valid tensor, which nothing else owns. Another library would take it in the same way.
/// let imported = unsafe { Tensor::from_raw(exported) }?.into_array::<f32>()?;
/// assert_eq!(imported.sum().item()?, 3.0);
/// # Ok::<(), warpline::Error>(())
/// ```
pub mod dlpack {
    pub use warpline_array::interop::{DataType, Refused, Tensor, ffi};
}

/// Pointers for other CUDA code in the process, and arrays over its memory.
///
/// Start with [`lend`](raw::lend) and [`Foreign`](raw::Foreign). Streams and the context are shared by
/// [`Stream::as_raw`], [`Stream::from_raw`] and [`Device::with_context`].
///
/// ```
/// use warpline::{Stream, prelude::*, raw};
///
/// let device = Device::cpu();
/// let mut x = Array::<f32>::zeros([2], &device);
/// let loan = raw::lend(&mut x, &Stream::current(&device)?)?;
/// // SAFETY: that is the first element, and the CPU's memory is the host's.
/// unsafe { loan.as_mut_ptr().write(9.0) };
/// drop(loan);
/// assert_eq!(x.to_vec()?, [9.0, 0.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub mod raw {
    pub use warpline_array::interop::{Foreign, Lend, Loan, finish_releases, lend};
}

/// Derivatives of functions of arrays: reverse and forward mode, which nest, and rules for your own kernels.
///
/// Start with [`grad`](derivative::grad).
///
/// ```
/// use warpline::derivative::{check_gradient, jacobian, vjp};
/// use warpline::prelude::*;
///
/// let x = Array::from_slice(&[1.0f64, 2.0], [2], &Device::auto()?)?;
/// let cubes = |x: &Array<f64>| x * x * x;
/// let (y, pullback) = vjp(&x, cubes);
/// assert_eq!(pullback.apply(&y.ones_like()).to_vec()?, [3.0, 12.0]);
/// let hessian = jacobian(&x, |x| grad(x, |x| cubes(x).sum()));
/// assert_eq!(hessian.to_vec()?, [6.0, 0.0, 0.0, 12.0]);
/// check_gradient(&x, |x| cubes(x).sum())?;
/// # Ok::<(), warpline::Error>(())
/// ```
pub mod derivative {
    pub use warpline_array::derivative::{
        Arrays, Operation, Pullback, check_gradient, grad, jacobian, jvp, recompute, value_and_grad, vjp,
    };
}

/// Several GPUs and machines: collectives on arrays, by NCCL between GPUs and MPI between CPUs.
///
/// It needs the cargo feature `distributed`, and `mpi` for ranks on CPUs. Start with [`Group`](distributed::Group).
#[cfg(feature = "distributed")]
pub mod distributed {
    #[cfg(feature = "mpi")]
    pub use warpline_distributed::mpi;
    pub use warpline_distributed::{Backend, Group, NcclId, Options, Reduce};
}

#[cfg(feature = "nn")]
pub use warpline_nn::nn;

/// A profiler that needs no privileges: a table of what ran and from which line, and a timeline for Perfetto.
///
/// Start with [`record`](profile::record).
///
/// ```
/// use warpline::{prelude::*, profile};
///
/// let x = Array::<f32>::ones([1000], &Device::auto()?).eval()?;
/// let (_, profile) = profile::record(|| (&x * 2.0).eval())?;
/// println!("{profile}");
/// assert!(profile.totals().iter().any(|total| total.kind == profile::Kind::Kernel));
/// # Ok::<(), warpline::Error>(())
/// ```
pub mod profile {
    pub use warpline_runtime::profile::{
        Activity, Kind, Profile, Profiler, Range, Total, range, record, start,
    };
}

/// Random numbers: whole arrays from a [`Generator`](random::Generator), and single ones inside kernels.
pub mod random {
    pub use warpline_array::{Generator, Sampler, Samplers};
}

/// Sparse matrices: products, direct and iterative solvers, preconditioners and Matrix Market files.
///
/// It needs the cargo feature `sparse`. Start with [`SparseMatrix`](sparse::SparseMatrix).
#[cfg(feature = "sparse")]
pub mod sparse {
    pub use warpline_sparse::{
        Factorization, Format, IncompleteFactors, Iterative, Jacobi, Operator, Solution, SparseMatrix,
        Triangular, Unsolved,
    };

    /// Matrix Market files, sparse and dense.
    ///
    /// ```
    /// use warpline::prelude::*;
    /// use warpline::sparse::{SparseMatrix, matrix_market};
    ///
    /// # let path = std::env::temp_dir().join(format!("warpline-{}.mtx", std::process::id()));
    /// let device = Device::auto()?;
    /// matrix_market::save(&path, &SparseMatrix::from_triplets([(0, 1, 2.5f64)], [2, 2], &device)?)?;
    /// assert_eq!(matrix_market::read_header(&path)?.entries, 1);
    /// assert_eq!(matrix_market::load_dense::<f64>(&path, &device)?.to_vec()?, [0.0, 2.5, 0.0, 0.0]);
    /// # std::fs::remove_file(path).unwrap();
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub mod matrix_market {
        pub use warpline_sparse::matrix_market::{
            Header, Symmetry, Values, Writer, load, load_dense, read_header, save, save_dense,
        };
    }
}

/// What most programs need. It has no name that `std`'s prelude or `rand`'s has.
pub mod prelude {
    pub use crate::derivative::{grad, value_and_grad};
    pub use crate::random::Generator;
    pub use crate::{
        Array, Complex, Device, DeviceType, Dual, Element, Ellipsis, Float, Grid, INFER, Integer, Keep,
        NewAxis, Number, Padding, Real, Scalar, Together, Vector, View, ViewMut, Zip, atomic, bf16, block,
        device, device_fn, f16, grid, kernel, math, s, warp,
    };
}

/// PTX text in device code, which is `unsafe`: `inline_ptx!("text", inputs.. => Output)`.
///
/// In the text, `{n}` is a register: first those of the output, which may be a tuple, then those of
/// the inputs. `{{` and `}}` are braces. A pointer is a generic address. The CPU cannot run it.
///
/// ```
/// use warpline::prelude::*;
///
/// #[kernel]
/// fn multiprocessor(out: &mut [u32]) {
///     // SAFETY: it only reads a special register.
///     out[block::index()] = unsafe { warpline::inline_ptx!("mov.u32 {0}, %smid;" => u32) };
/// }
///
/// let mut out = Array::zeros([1], &Device::cpu());
/// assert!(multiprocessor(&mut out).code()?.ptx("sm_90".parse()?)?.contains("%smid"));
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Safety
///
/// The text must keep Rust's rules for the memory that it touches, and give a valid `Output`.
#[macro_export]
macro_rules! inline_ptx {
    ($text:literal $(, $input:expr)* $(,)? $(=> $output:ty)?) => {
        $crate::__private::inline_ptx::<_, ($($output)?)>(($($input,)*))
    };
}

#[doc(hidden)]
pub use warpline_runtime::__private;

#[cfg(doctest)]
mod manual;

//! Hands a job to cuBLASLt, in as few calls as its strides and the library's limits allow.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_cuda::cublas::{CublasLt, Epilogue, Format, Operand, Plan, Problem, Storage};
use warpline_cuda::{self as cuda, LibraryKind};
use warpline_process::Shared;
use warpline_runtime::{Device, Result};

use super::job::{Job, batch_offset, matrix};
use crate::extension::{Call, Memory, Place, Precision};

/// Some of the library's kernels take the batch, and tiles of 32 or more, from a grid's axes of 16 bits.
const MOST_PRODUCTS: usize = 65_520;
const LONGEST_SIDE: usize = 32 * MOST_PRODUCTS;

/// A call takes about as long as copying this much.
const CALL_BYTES: usize = 4 << 20;

/// The most that broadcast factors are written out to, for the sake of fewer calls.
const MOST_EXPANDED_BYTES: usize = 256 << 20;

/// The most plans that are kept, of a few hundred bytes each. Past that, they are all forgotten.
const MOST_PLANS: usize = 4096;

/// What is asked for beside the product.
pub(super) struct Extras {
    pub allows_tf32: bool,
    /// It broadcasts to the result.
    pub bias: Option<Memory>,
    pub epilogue: Epilogue,
    /// Whether the result of 16-bit factors is to be `f32`.
    pub is_unrounded: bool,
}

impl Extras {
    pub fn plain(allows_tf32: bool) -> Self {
        Self { allows_tf32, bias: None, epilogue: Epilogue::Identity, is_unrounded: false }
    }
}

/// Whether this is a GPU, and there is a cuBLAS for it.
pub(super) fn is_available(device: &Device) -> bool {
    static IS_USABLE: Shared<OnceLock<bool>> = Shared::new(OnceLock::new);
    let load = || match LibraryKind::CublasLt.load() {
        Ok(library) => library.toolkit().is_some_and(|toolkit| toolkit >= 12),
        Err(error) => {
            if error.kind() == cuda::ErrorKind::Library {
                eprintln!("warning: matrix products use Warpline's own, slower kernel: {error}");
            }
            false
        }
    };
    device.is_gpu() && *IS_USABLE.get_or_init(load)
}

/// How BLAS can take an operand's matrices, if it can.
pub(super) fn storage(operand: &Memory) -> Option<Storage> {
    let (shape, strides) = matrix(operand);
    let batch_strides = &operand.strides[..operand.strides.len() - 2];
    Storage::of(shape, strides).filter(|_| batch_strides.iter().all(|&stride| stride >= 0))
}

fn plan(device: &Device, problem: &Problem) -> Result<Option<Arc<Plan>>> {
    type Plans = FxHashMap<(Device, Problem), Option<Arc<Plan>>>;
    static PLANS: Shared<Mutex<Plans>> = Shared::new(Mutex::default);
    let (key, plans) = ((device.clone(), *problem), || PLANS.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(plan) = plans().get(&key) {
        return Ok(plan.clone());
    }
    let plan = Call::ask(device, |library: &mut CublasLt, _| library.plan(problem))?.map(Arc::new);
    let mut plans = plans();
    if plans.len() >= MOST_PLANS {
        plans.clear();
    }
    plans.insert(key, plan.clone());
    Ok(plan)
}

/// The alignment of addresses that start at a place and are so many bytes apart. No kernel asks for more than
/// 16 bytes and less than 256.
fn alignment(place: Place, step: usize) -> u32 {
    let bits = place.pointer::<u8>().addr() | step;
    if bits.is_multiple_of(256) { 256 } else { 1 << (bits | 16).trailing_zeros() }
}

/// The result of a job, unless it is not for the library or that has no kernel for it.
pub(super) fn multiply(job: &mut Job, extras: &Extras) -> Result<Option<Memory>> {
    let Some(format) = job.format.filter(|_| !job.is_reduction() && is_available(job.device())) else {
        return Ok(None);
    };
    // The library's GELU is off by up to 5e-6, which only a rounding to 11 bits or fewer hides.
    let is_exact =
        matches!(format, Format::Full(precision) if precision != Precision::F32 || !extras.allows_tf32);
    let is_too_rough = is_exact && extras.epilogue == Epilogue::Gelu;
    if is_too_rough || job.sizes()[2] > i32::MAX as usize {
        return Ok(None);
    }
    if is_worth_flattening(job) {
        job.flatten()?;
    }
    // Compacting one factor can exchange the two.
    for _ in 0..2 {
        if let Some(factor) = job.factors.iter().position(|factor| storage(factor).is_none()) {
            job.compact(factor)?;
        }
    }
    let columns = job.sizes()[1];
    let is_row =
        |bias: &Memory| bias.shape.last() == Some(&columns) && bias.len() == columns && bias.is_contiguous();
    if !extras.bias.as_ref().is_none_or(is_row) {
        return Ok(None);
    }
    let size = if extras.is_unrounded { format.working().size() } else { job.element.size };
    // SAFETY: it is returned only once the pieces, which cover it, have been queued.
    let result = unsafe { Memory::uninitialized(job.result_shape(), size, job.device()) }?;
    let Some(pieces) = pieces(job, format, extras, &result)? else { return Ok(None) };
    queue(job, extras, &result, pieces).map(|()| Some(result))
}

/// Whether copying is faster than a call for each index of all the batch axes but one.
fn is_worth_flattening(job: &Job) -> bool {
    let Some(longest) = job.batch().iter().max().filter(|_| job.batch().len() > 1) else { return false };
    let copied = (0..2).filter(|&factor| !job.is_flat(factor)).map(|factor| &job.factors[factor]);
    let (bytes, is_expanded) = copied.fold((0usize, false), |(bytes, is_expanded), factor| {
        let own = factor.shape.iter().fold(factor.element_size(), |bytes, &len| bytes.saturating_mul(len));
        (bytes.saturating_add(own), is_expanded || own > factor.as_ref().bytes())
    });
    bytes / CALL_BYTES < job.count() / longest && !(is_expanded && bytes > MOST_EXPANDED_BYTES)
}

/// One call of the library.
struct Piece {
    plan: Arc<Plan>,
    places: [Place; 3],
    bias: Option<Place>,
}

type Pieces = SmallVec<[Piece; 1]>;

/// The starts and lengths of the parts of an axis.
fn parts(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(most).map(move |start| (start, most.min(len - start)))
}

fn pieces(job: &Job, format: Format, extras: &Extras, result: &Memory) -> Result<Option<Pieces>> {
    let operands = [&job.factors[0], &job.factors[1], result];
    let [Some(left), Some(right), Some(own)] = operands.map(storage) else { return Ok(None) };
    let ([rows, columns, depth], sizes) = (job.sizes(), operands.map(Memory::element_size));
    // The library goes through the longest batch axis, and we through the others.
    let longest = (0..job.batch().len()).max_by_key(|&axis| job.batch()[axis]);
    let count = longest.map_or(1, |axis| job.batch()[axis]);
    let inner: usize = longest.map_or(1, |axis| job.batch()[axis + 1..].iter().product());
    let batch_strides = operands.map(|operand| longest.map_or(0, |axis| operand.strides[axis] as usize));

    let piece = |(first, batch), (top, height), (start, width)| -> Result<Option<Piece>> {
        let corners = [[top, 0], [0, start], [top, start]];
        let places: [Place; 3] = std::array::from_fn(|which| {
            let ([row, column], [down, across]) = (corners[which], matrix(operands[which]).1);
            let Memory { shape, strides, .. } = operands[which];
            let offset = batch_offset(shape, strides, first) + row as isize * down + column as isize * across;
            operands[which].place().plus(offset as usize * sizes[which])
        });
        let bias = extras.bias.as_ref().map(|bias| bias.place().plus(start * bias.element_size()));
        let problem = Problem {
            format,
            allows_tf32: extras.allows_tf32,
            sizes: [height, width, depth],
            batch,
            operands: std::array::from_fn(|which| Operand {
                storage: [left, right, own][which],
                batch_stride: batch_strides[which],
                alignment: alignment(places[which], batch_strides[which] * sizes[which]),
            }),
            bias_alignment: bias.map(|place| alignment(place, 0)),
            epilogue: extras.epilogue,
            is_unrounded: extras.is_unrounded,
        };
        Ok(plan(job.device(), &problem)?.map(|plan| Piece { plan, places, bias }))
    };
    let mut pieces = Pieces::new();
    for other in 0..job.count() / count {
        for (index, batch) in parts(count, MOST_PRODUCTS) {
            let first = (other / inner * count + index) * inner + other % inner;
            for vertical in parts(rows, LONGEST_SIDE) {
                for horizontal in parts(columns, LONGEST_SIDE) {
                    let Some(piece) = piece((first, batch), vertical, horizontal)? else { return Ok(None) };
                    pieces.push(piece);
                }
            }
        }
    }
    Ok(Some(pieces))
}

fn queue(job: &Job, extras: &Extras, result: &Memory, pieces: Pieces) -> Result<()> {
    let bytes = pieces.iter().map(|piece| piece.plan.workspace_bytes()).max().filter(|&bytes| bytes > 0);
    let workspace = bytes.map(|bytes| Memory::workspace(bytes, job.device())).transpose()?;
    let call = job.factors.iter().chain(&extras.bias).fold(Call::new("matmul", job.device()), Call::reads);
    let (call, workspace) =
        (workspace.iter().fold(call.writes(result), Call::writes), workspace.as_ref().map(Memory::place));
    // SAFETY: each piece is within the operands, as its plan describes it, and the result is new.
    unsafe {
        call.queue(move |library: &mut CublasLt, stream| {
            pieces.iter().try_for_each(|Piece { plan, places, bias }| {
                let workspace = workspace.map_or(null_mut(), Place::pointer);
                library.multiply(
                    plan,
                    places.map(Place::pointer),
                    bias.map(Place::pointer),
                    workspace,
                    stream,
                )
            })
        })
    }
}

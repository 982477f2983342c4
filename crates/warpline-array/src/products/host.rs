//! Products on the CPU: `matrixmultiply`'s kernels, on as many threads as the work is worth.

use warpline_runtime::Result;

use super::job::{Job, batch_offset, matrix};
use crate::extension::{Call, Memory, Precision, for_each_index};

/// The fewest multiplications that are worth waking a thread for.
const TASK_WORK: usize = 1 << 20;

/// A thread's block starts at a multiple of this, so that no tile of a kernel is cut.
const GRAIN: usize = 32;

/// Where a matrix's elements are. It does not keep them.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    address: usize,
    /// In bytes.
    strides: [isize; 2],
}

impl Matrix {
    /// The address of an element.
    pub fn at<T>(self, [row, column]: [usize; 2]) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.starting_at([row, column]).address)
    }

    pub fn starting_at(self, [row, column]: [usize; 2]) -> Self {
        self.shifted(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    /// The matrix with the order of so many indices reversed on one axis.
    pub fn reversed(mut self, axis: usize, len: usize) -> Self {
        self = self.shifted((len as isize - 1) * self.strides[axis]);
        self.strides[axis] = -self.strides[axis];
        self
    }

    fn shifted(self, bytes: isize) -> Self {
        Self { address: self.address.wrapping_add_signed(bytes), ..self }
    }
}

/// The matrices of an operand, in the batch's order.
pub(super) fn matrices(operand: &Memory) -> impl Fn(usize) -> Matrix + Send + Sync + use<> {
    let size = operand.element_size() as isize;
    let strides = matrix(operand).1.map(|stride| stride * size);
    let first = Matrix { address: operand.place().pointer::<u8>().addr(), strides };
    let (shape, strides) = (operand.shape.clone(), operand.strides.clone());
    move |number| first.shifted(size * batch_offset(&shape, &strides, number))
}

/// A product of two matrices, which replaces a third or is subtracted from it.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub precision: Precision,
    /// The result's rows and columns, and the length of the shared axis.
    pub sizes: [usize; 3],
    pub operands: [Matrix; 3],
    pub subtracts: bool,
}

impl Product {
    fn work(&self) -> usize {
        self.sizes.iter().fold(self.precision.size() / 4, |work, &len| work.saturating_mul(len))
    }

    /// Does it on up to so many threads. Each element's sum has the same order, however many there are.
    ///
    /// # Safety
    ///
    /// The matrices must have these sizes, and nothing else may use the result's elements or write the factors'.
    pub unsafe fn run(&self, threads: usize) {
        let tasks = threads.min(self.work() / TASK_WORK).max(1);
        let [rows, columns, depth] = self.sizes;
        // Each block packs its part of both factors, so the nearer to square, the better.
        let packed = |down: &usize| rows / down + columns / (tasks / down);
        let down = (1..=tasks).filter(|&down| tasks.is_multiple_of(down)).min_by_key(packed).unwrap_or(1);
        let [height, width] =
            [rows.div_ceil(down), columns.div_ceil(tasks / down)].map(|len| len.next_multiple_of(GRAIN));
        let ([left, right, result], across) = (self.operands, columns.div_ceil(width));
        for_each_index(rows.div_ceil(height) * across, &|task| {
            let [top, start] = [task / across * height, task % across * width];
            let sizes = [height.min(rows - top), width.min(columns - start), depth];
            let operands =
                [left.starting_at([top, 0]), right.starting_at([0, start]), result.starting_at([top, start])];
            // SAFETY: the blocks are within the result and do not overlap.
            unsafe { Self { sizes, operands, ..*self }.run_here() };
        });
    }

    /// The contract is that of [`run`](Self::run).
    unsafe fn run_here(&self) {
        let [sign, kept] = if self.subtracts { [-1.0, 1.0] } else { [1.0, 0.0] };
        // Which part of each operand, the sign, and what counts of the result so far. The parts of complex
        // matrices are real ones with wider strides.
        let terms = [
            ([0, 0, 0], sign, kept),
            ([1, 1, 0], -sign, 1.0),
            ([0, 1, 1], sign, kept),
            ([1, 0, 1], sign, 1.0),
        ];
        let real = self.precision.real();
        for &(parts, alpha, beta) in &terms[..if self.precision.is_complex() { 4 } else { 1 }] {
            let operands =
                [0, 1, 2].map(|which| self.operands[which].shifted(parts[which] * real.size() as isize));
            // SAFETY: the contract is the caller's.
            unsafe {
                match real {
                    Precision::F32 => {
                        gemm(matrixmultiply::sgemm, self.sizes, [alpha as f32, beta as f32], operands)
                    }
                    _ => gemm(matrixmultiply::dgemm, self.sizes, [alpha, beta], operands),
                }
            }
        }
    }
}

type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

/// Sets `c` to `alpha · a · b + beta · c`, and does not read it if `beta` is zero. The contract is that of
/// [`Product::run`].
unsafe fn gemm<T>(routine: Gemm<T>, [m, n, k]: [usize; 3], [alpha, beta]: [T; 2], operands: [Matrix; 3]) {
    let [a, b, c] = operands.map(|operand| operand.at::<T>([0, 0]));
    let [[a0, a1], [b0, b1], [c0, c1]] =
        operands.map(|operand| operand.strides.map(|bytes| bytes / size_of::<T>() as isize));
    // SAFETY: the contract is the caller's.
    unsafe { routine(m, k, n, alpha, a, a0, a1, b, b0, b1, beta, c, c0, c1) }
}

/// Calls `task` with the number of each of a batch's members, and the threads that it may use. `work` is the
/// multiplications of one.
pub(super) fn for_each_member(
    count: usize,
    work: usize,
    threads: usize,
    task: &(dyn Fn(usize, usize) + Sync),
) {
    let (each, threads) = (TASK_WORK.div_ceil(work.max(1)), threads.div_ceil(count));
    for_each_index(count.div_ceil(each), &|run| {
        (run * each..count.min((run + 1) * each)).for_each(|member| task(member, threads))
    });
}

/// The result of a job of this type.
pub(super) fn multiply(job: &Job, precision: Precision) -> Result<Memory> {
    let (device, [left, right], sizes, count) = (job.device(), &job.factors, job.sizes(), job.count());
    // SAFETY: it is returned only once all of it has been written.
    let result = unsafe { Memory::uninitialized(job.result_shape(), precision.size(), device) }?;
    let (operands, threads) =
        ([left, right, &result].map(matrices), device.shape_hints().multiprocessors as usize);
    let product = move |member| Product {
        precision,
        sizes,
        operands: operands.each_ref().map(|of| of(member)),
        subtracts: false,
    };
    // SAFETY: each product reads the factors, and writes a matrix of its own in the result, which is new.
    unsafe {
        Call::new("matmul", device).reads(left).reads(right).writes(&result).host(move || {
            for_each_member(count, product(0).work(), threads, &|member, threads| {
                product(member).run(threads)
            });
            Ok(())
        })?;
    }
    Ok(result)
}

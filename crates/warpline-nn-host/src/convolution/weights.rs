//! The weight from the input and the output. A tile's rows are taps and channels, and its steps are pixels.

use super::Convolution;
use super::buffers::{Aligned, Divided, collect, copy};
use super::kernel::{Factors, Kernel, Real};
use super::sweep::{Sweep, pitch, unravel};

/// About how many rows and output channels a task's block of the weight has, so that it stays in the second cache.
const BLOCK: [usize; 2] = [576, 64];

/// A weight of fewer blocks than this is added up in parts. It is not the number of threads, which must not change a bit.
const TASKS: usize = 32;

/// For no more rows than this, a panel is read too few times to be worth packing.
const FEW_ROWS: usize = 32;

pub(super) fn compute<T: Real>(
    job: &Convolution,
    kernel: Kernel<T>,
    input: &[T],
    output: &[T],
    result: &mut [T],
) {
    let ([groups, inputs, outputs], taps, width) = (job.channels(), job.geometry.taps(), kernel.width);
    let (sweep, result) = (Sweep::forward(&job.geometry), Divided::new(result));
    let each = inputs.div_ceil(inputs.div_ceil((BLOCK[0] / taps).clamp(1, 240)));
    let counts = [groups, inputs.div_ceil(each), outputs.div_ceil(BLOCK[1])];
    let (blocks, boxes) = (counts.iter().product::<usize>(), sweep.boxes());
    let parts = TASKS.div_ceil(blocks).min(boxes.div_ceil(2));
    let pitch = pitch(if job.is_depthwise() { outputs.next_multiple_of(width).min(BLOCK[1]) } else { each });
    let rows = sweep.tap_offsets(each, pitch);
    let channels = |block: usize| {
        let [group, down, across] = unravel(block, counts);
        let of_input = down * each..inputs.min((down + 1) * each);
        (group, of_input, across * BLOCK[1]..outputs.min((across + 1) * BLOCK[1]))
    };

    // A block's sums are `[panel][tap][input channel][lane]`.
    let add_up = |block: usize, part: usize| {
        let (group, of_input, of_output) = channels(block);
        let mut sums = Aligned::zeros(of_output.len().div_ceil(width) * rows.len() * width);
        let mut staged = Aligned::zeros(sweep.copied_pixels() * pitch);
        for number in part * boxes / parts..(part + 1) * boxes / parts {
            let (windows, first) = (sweep.windows(number), group * inputs);
            let copied = if job.is_depthwise() {
                of_output.clone()
            } else {
                first + of_input.start..first + of_input.end
            };
            staged.fill(T::default());
            sweep.stage(&windows, (input, job.geometry.inputs), copied, (&mut staged, pitch));
            let steps = sweep.window_offsets(&windows, pitch);
            let first = sweep.first_window(&windows) * groups * outputs + group * outputs;
            for (panel, sums) in sums.chunks_exact_mut(rows.len() * width).enumerate() {
                let source = &staged[if job.is_depthwise() { panel * width } else { 0 }..];
                let start = of_output.start + panel * width;
                let (lanes, panel) = (width.min(of_output.end - start), &output[first + start..]);
                let factors =
                    Factors { source, rows: &rows, steps: &steps, panel, panel_pitch: groups * outputs };
                if rows.len() <= FEW_ROWS && lanes == width {
                    kernel.add_products(factors, sums);
                    continue;
                }
                let mut packed = Aligned::zeros(steps.len() * width);
                for (row, pixel) in packed.chunks_exact_mut(width).zip(panel.chunks(groups * outputs)) {
                    copy(&mut row[..lanes], pixel);
                }
                kernel.add_products(Factors { panel: &packed, panel_pitch: width, ..factors }, sums);
            }
        }
        sums
    };
    let partial = (parts > 1)
        .then(|| collect(job.for_each, blocks * parts, &|task| add_up(task / parts, task % parts)));

    (job.for_each)(blocks, &|block| {
        let sums = match &partial {
            Some(partial) => total(&partial[block * parts..][..parts]),
            None => add_up(block, 0),
        };
        let (group, of_input, of_output) = channels(block);
        for (place, channel) in of_output.enumerate() {
            let sums = &sums[place / width * rows.len() * width + place % width..];
            let start = ((group * outputs + channel) * inputs + of_input.start) * taps;
            // SAFETY: only this block has these input channels of this output channel.
            let weights = unsafe { result.part(start, of_input.len() * taps) };
            for (input, weights) in weights.chunks_exact_mut(taps).enumerate() {
                for (tap, weight) in weights.iter_mut().enumerate() {
                    *weight = sums[(tap * each + input) * width];
                }
            }
        }
    });
}

fn total<T: Real>(parts: &[Aligned<T>]) -> Aligned<T> {
    let mut sums = Aligned::zeros(parts[0].len());
    for part in parts {
        sums.iter_mut().zip(part.iter()).for_each(|(sum, &term)| *sum += term);
    }
    sums
}

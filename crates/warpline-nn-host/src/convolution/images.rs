//! The output from the input, or the input from the output. A tile's rows are pixels, and its steps are taps and channels.

use super::buffers::{Aligned, Divided, collect, copy};
use super::kernel::{Factors, Kernel, Real};
use super::sweep::{Sweep, pitch, unravel};
use super::{Convolution, Operand};

/// So many steps of a panel stay in the first cache while all of a box goes by.
const STEPS: usize = 192;

/// The most panels of a depthwise task, which copies only their channels.
const DEPTHWISE_PANELS: usize = 4;

pub(super) fn compute<T: Real>(
    job: &Convolution,
    kernel: Kernel<T>,
    source: &[T],
    weight: &[T],
    result: &mut [T],
) {
    let (result, geometry) = (Divided::new(result), &job.geometry);
    let sweeps = if job.wanted == Operand::Output {
        vec![Sweep::forward(geometry)]
    } else {
        Sweep::backward(geometry)
    };
    for sweep in &sweeps {
        run(job, kernel, sweep, [source, weight], &result);
    }
}

fn run<T: Real>(
    job: &Convolution,
    kernel: Kernel<T>,
    sweep: &Sweep,
    [source, weight]: [&[T]; 2],
    result: &Divided<'_, T>,
) {
    let ([groups, inputs, outputs], taps, width) = (job.channels(), job.geometry.taps(), kernel.width);
    // A group's channels on each side, and how far apart the weights of neighbouring ones are.
    let sides = [(inputs, taps), (outputs, inputs * taps)];
    let [(sources, source_step), (targets, target_step)] =
        if job.wanted == Operand::Output { sides } else { [sides[1], sides[0]] };

    let of_tap = |tap| (0..sources).map(move |channel| tap + channel * source_step);
    let weight_offsets: Vec<_> = sweep.taps().into_iter().flat_map(of_tap).collect();
    let (panels, boxes) = (targets.div_ceil(width), sweep.boxes());
    let lanes = |panel: usize| width.min(targets - panel * width);
    let pack = |number: usize| {
        let [group, panel] = unravel(number, [groups, panels]);
        let weight = &weight[group * inputs * outputs * taps + panel * width * target_step..];
        let mut packed = Aligned::zeros(weight_offsets.len() * width);
        for (row, offset) in packed.chunks_exact_mut(width).zip(&weight_offsets) {
            for (lane, element) in row[..lanes(panel)].iter_mut().enumerate() {
                *element = weight[offset + lane * target_step];
            }
        }
        packed
    };
    // A panel that is used once is packed just before, while it can stay in the cache.
    let packed = (boxes > 1).then(|| collect(job.for_each, groups * panels, &pack));

    let shares = if job.threads == 1 { 1 } else { (4 * job.threads).div_ceil(boxes * groups) };
    let each = panels.div_ceil(shares).min(if job.is_depthwise() { DEPTHWISE_PANELS } else { panels });
    let pitch = pitch(if job.is_depthwise() { each * width } else { sources });
    let (steps, tasks) = (sweep.tap_offsets(sources, pitch), [boxes, groups, panels.div_ceil(each)]);
    (job.for_each)(tasks.iter().product(), &|task| {
        let [number, group, share] = unravel(task, tasks);
        let (windows, own) = (sweep.windows(number), share * each..panels.min((share + 1) * each));
        let (total, channels) = if job.is_depthwise() {
            (targets, own.start * width..targets.min(own.end * width))
        } else {
            (groups * sources, group * sources..(group + 1) * sources)
        };
        let mut staged = Aligned::zeros(sweep.copied_pixels() * pitch);
        sweep.stage(&windows, (source, total), channels, (&mut staged, pitch));

        let (rows, pixels) =
            (sweep.window_offsets(&windows, pitch), sweep.targets(&windows, groups * targets));
        for panel in own.clone() {
            let weights = match &packed {
                Some(packed) => &packed[group * panels + panel],
                None => &pack(group * panels + panel),
            };
            let source = &staged[if job.is_depthwise() { (panel - own.start) * width } else { 0 }..];
            let factors = Factors { source, rows: &rows, steps: &steps, panel: weights, panel_pitch: width };
            let place = |row: usize| pixels[row] + group * targets + panel * width;
            if steps.len() <= STEPS && lanes(panel) == width {
                // SAFETY: only this task has these channels of this box's pixels.
                unsafe { kernel.set_products(factors, result, place) };
                continue;
            }
            let mut sums = Aligned::zeros(rows.len() * width);
            for (steps, panel) in steps.chunks(STEPS).zip(weights.chunks(STEPS * width)) {
                kernel.add_products(Factors { steps, panel, ..factors }, &mut sums);
            }
            for (row, sums) in sums.chunks_exact(width).enumerate() {
                // SAFETY: as above.
                copy(unsafe { result.part(place(row), lanes(panel)) }, sums);
            }
        }
    });
}

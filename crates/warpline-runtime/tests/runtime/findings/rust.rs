//! Rust kernels, whose safe code can race or hang, and whose `unsafe` code can do all the rest.

use warpline_lang::{ViewMut, atomic, block, grid};
use warpline_macros::kernel;
use warpline_runtime::{Device, ErrorKind, Grid, Result};

use super::sanitizer;
use crate::kernels::add;
use crate::tensor::Tensor;
use crate::{Options, fails};

#[kernel]
fn reverse(values: &mut [u32]) {
    let (mut tile, t) = (block::shared::<u32, 64>(), block::thread_index());
    tile[t] = values[t];
    values[t] = tile[63 - t];
}

#[kernel]
fn row_sums(mut sums: ViewMut<u32, 2>) {
    let [row, column] = grid::index_2d();
    sums[[row, 0]] += column as u32;
}

#[kernel]
fn partly_filled(out: &mut [u32]) {
    let (mut tile, t) = (block::shared::<u32, 64>(), block::thread_index());
    if t < 50 {
        tile[t] = 1;
    }
    block::sync();
    out[t] = tile[63 - t];
}

#[kernel]
fn uneven(out: &mut [u32]) {
    if block::thread_index() < 32 {
        block::sync();
    }
    out[grid::index()] = 1;
    block::sync();
}

#[kernel]
fn wait_for_flag(flag: &mut [u32]) {
    while atomic::load(&flag[0]) == 0 {}
}

#[kernel]
unsafe fn poke(values: &[u32], offset: usize, is_write: bool, out: &mut [u32]) {
    // SAFETY: none; the sanitizer is to stop this.
    unsafe {
        let place = values.as_ptr().add(offset).cast_mut();
        if is_write { *place = 1 } else { out[0] = *place }
    }
}

fn reports(device: &Device) -> Vec<String> {
    let (zeros, block) = (|| Tensor::<u32>::zeros(64, device), Grid::new(1, 64));
    // SAFETY: the sanitizer checks each access.
    let poke = |values: &Tensor<u32>, offset, is_write| unsafe {
        poke(values, offset, is_write, &mut zeros()).launch(Grid::new(1, 1))
    };
    let results: [Result<()>; 9] = [
        reverse(&mut zeros()).launch(block),
        row_sums(&mut zeros().strided(&[8, 8], &[8, 1])).launch(Grid::new([8, 2], [1, 1])),
        partly_filled(&mut zeros()).launch(block),
        add(&mut Tensor::unwritten(64, device), 1).launch(64),
        uneven(&mut zeros()).launch(block),
        wait_for_flag(&mut zeros()).launch(block),
        poke(&zeros(), 1 << 30, false),
        poke(&zeros().strided(&[10], &[1]), 10, false),
        poke(&zeros(), 3, true),
    ];
    results.into_iter().map(|result| fails(result, ErrorKind::Fault, &["help: "]).to_string()).collect()
}

#[test]
fn reports_speak_of_the_rust_source() {
    insta::assert_snapshot!(reports(&sanitizer()).join("\n\n"));
}

#[test]
fn the_same_faults_are_found_in_the_emitted_ptx() {
    let through_ptx = reports(&Options { sanitizer_ptx: true, ..Options::default() }.sanitizer());
    for (report, direct) in through_ptx.iter().zip(reports(&sanitizer())) {
        assert_eq!(report.split(" kernel ").next(), direct.split(" kernel ").next());
        assert!(report.contains(".ptx:") && report.contains(".rs:"), "{report}");
    }
}

#[test]
fn a_graph_is_checked_at_each_launch() {
    let device = sanitizer();
    let mut values = Tensor::<u32>::zeros(64, &device);
    let graph = device.capture(|| reverse(&mut values).launch(Grid::new(1, 64))).unwrap();
    drop(values);
    (0..2).for_each(|_| _ = fails(graph.launch(), ErrorKind::Fault, &["race within a block"]));
}

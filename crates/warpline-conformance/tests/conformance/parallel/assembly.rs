//! Inline PTX, which runs on a GPU and is refused on the CPU.

use warpline::prelude::*;
use warpline::{ErrorKind, inline_ptx};

use super::{assert_each, noise, place_of};
use crate::oracle::{device, download, fails, ok};

#[kernel]
fn in_assembly(out: &mut [[u64; 4]]) {
    let (bits, own) = (noise(grid::index()), &mut out[grid::index()]);
    // SAFETY: the instructions touch only their operands, and the last element of `own`.
    unsafe {
        let (low, high) = inline_ptx!("mov.b64 {{{0}, {1}}}, {2};", bits => (u32, u32));
        let swapped = inline_ptx!("prmt.b32 {0}, {1}, {2}, 0x0123;", low, high => u32);
        let is_less = inline_ptx!("setp.lt.f32 {0}, {1}, {2};", low as f32, 2e9f32 => bool);
        let lane =
            inline_ptx!("{{ .reg .u32 own; mov.u32 own, %laneid; add.u32 {0}, own, {1}; }}", 100u32 => u32);
        *own = [swapped.into(), is_less.into(), lane.into(), 0];
        inline_ptx!("st.u64 [{0} + 24], {1};", own.as_mut_ptr(), u64::from(high));
    }
    own[3] += 1;
}

#[test]
fn operands_and_results_of_each_kind() {
    let at = place_of("mov.b64", include_str!("assembly.rs"));
    let mut out = Array::full([64], [0; 4], &device());
    let launched = in_assembly(&mut out).launch(Grid::new(1, 64));
    let reads_ptx = device().is_sanitizer() && std::env::var("WARPLINE_SANITIZER_PTX").as_deref() == Ok("1");
    if !device().is_gpu() && !reads_ptx {
        fails(launched, ErrorKind::Unsupported, &["`in_assembly`", "CPU", "inline PTX", &at, "on a GPU"]);
        return;
    }
    ok(launched);
    assert_each(&download(&out), |n| {
        let (low, high) = (noise(n) as u32, noise(n) >> 32);
        [low.swap_bytes().into(), ((low as f32) < 2e9).into(), n as u64 % 32 + 100, high + 1]
    });
}

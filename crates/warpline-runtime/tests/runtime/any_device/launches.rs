//! Arguments, sizes and limits.

use warpline_lang::{View, block, grid};
use warpline_macros::{device_fn, kernel};
use warpline_runtime::ErrorKind::{InvalidArgument, LaunchLimit, Shape};
use warpline_runtime::backend::Options;
use warpline_runtime::{Device, Grid};

use crate::fails;
use crate::kernels::{add, coordinates, fibonaccis, reverse_through_shared, rotate, shifted_copy};
use crate::tensor::Tensor;

pub fn every_form_of_size_covers_its_threads(device: &Device) {
    for len in [1, 31, 256, 257, 3000] {
        let mut values = Tensor::<u32>::zeros(len, device);
        add(&mut values, 1).launch(len).unwrap();
        add(&mut values, 2).launch(Grid::new(len.div_ceil(48), 48)).unwrap();
        add(&mut values, 4).launch([3, len]).unwrap();
        add(&mut values, 8).launch([2, len, 3]).unwrap();
        assert_eq!(values.to_vec().unwrap(), vec![15; len]);
    }
    let mut table = Tensor::<u32>::zeros(35, device).strided(&[5, 7], &[7, 1]);
    coordinates(&mut table).launch(7).unwrap();
    assert_eq!(
        table.to_vec().unwrap()[..9],
        [0, 1, 2, 3, 4, 5, 6, 0, 0],
        "a launch of lower rank is one row"
    );
    coordinates(&mut table).launch(Grid::new([3, 2], [2, 4])).unwrap();
    assert_eq!(table.to_vec().unwrap(), (0..35).map(|at| at / 7 * 100 + at % 7).collect::<Vec<_>>());
}

pub fn an_empty_launch_does_nothing(device: &Device) {
    let (from, mut to) = (Tensor::<u32>::zeros(0, device), Tensor::new(&[5], device));
    shifted_copy(&from, &mut to, 0).launch(0).unwrap();
    shifted_copy(&from, &mut to, 0).launch([0, 3]).unwrap();
    shifted_copy(&from, &mut to, 0).launch(Grid::new(3, [0, 2])).unwrap();
    assert_eq!((from.to_vec().unwrap(), to.to_vec().unwrap()), (vec![], vec![5]));
}

pub fn views_follow_their_strides(device: &Device) {
    #[kernel]
    fn flatten(from: View<u32, 2>, to: &mut [u32]) {
        let i = grid::index();
        if i < to.len() {
            to[i] = from[[i / from.dim(1), i % from.dim(1)]];
        }
    }
    let (base, mut to) = (Tensor::new(&[0, 1, 2, 3, 4, 5], device), Tensor::<u32>::zeros(6, device));
    for (offset, strides, expected) in
        [(0, [3, 1], [0, 1, 2, 3, 4, 5]), (0, [1, 2], [0, 2, 4, 1, 3, 5]), (20, [0, -1], [5, 4, 3, 5, 4, 3])]
    {
        let mut view = base.clone().strided(&[2, 3], &strides);
        view.region.offset = offset;
        flatten(&view, &mut to).launch(6).unwrap();
        assert_eq!(to.to_vec().unwrap(), expected);
    }
    fails(flatten(&base, &mut to).launch(6), Shape, &["`flatten`", "`from`", "rank 2", "[6]"]);
    let endless = base.strided(&[usize::MAX, 1], &[0, 0]);
    fails(flatten(&endless, &mut to).launch(6), Shape, &["`from`", "no length may be over"]);
}

pub fn closures_and_constants_reach_the_kernel(device: &Device) {
    #[kernel]
    fn apply(values: &mut [u32], function: impl Fn(u32) -> u32, #[specialize] offset: u32) {
        let i = grid::index();
        if i < values.len() {
            values[i] = function(values[i]) + offset;
        }
    }
    let table = Tensor::new(&[10_u32, 20, 30], device);
    for (scale, offset) in [(2_u32, 0), (3, 0), (3, 1)] {
        let mut values = Tensor::new(&[2, 0, 1], device);
        apply(&mut values, device_fn!(|at: u32| table[at as usize] * scale), offset).launch(3).unwrap();
        assert_eq!(values.to_vec().unwrap(), [30, 10, 20].map(|value| value * scale + offset));
    }
    let mut elsewhere = Tensor::<u32>::zeros(3, &Options::default().cpu());
    let launched = apply(&mut elsewhere, device_fn!(|at: u32| table[at as usize]), 0).launch(3);
    fails(
        launched,
        InvalidArgument,
        &["`apply`", &format!("`function` is on {device}, but `values` is on cpu")],
    );
    fails(
        add(&mut elsewhere, 1).on(device).launch(3),
        InvalidArgument,
        &["`values` is on cpu, but the launch"],
    );
}

pub fn a_buffer_can_be_read_and_written_in_one_launch(device: &Device) {
    #[kernel]
    fn write_then_read(from: &[u32], to: &mut [u32]) {
        to[0] = from[0] + 1;
        to[1] = from[0];
    }
    let mut values = Tensor::new(&[1, 0], device);
    write_then_read(&values.clone(), &mut values).launch(Grid::new(1, 1)).unwrap();
    assert_eq!(values.to_vec().unwrap(), [2, 2]);
}

pub fn limits_are_checked_first(device: &Device) {
    #[kernel(max_threads = 96)]
    fn narrow(sizes: &mut [u32]) {
        sizes[0] = block::threads() as u32;
    }
    #[kernel]
    fn large_shared(out: &mut [u32]) {
        let mut tile = block::shared::<u32, 16_384>();
        tile[out[0] as usize] = 1;
        block::sync();
        out[0] = tile[out[1] as usize];
    }
    #[kernel]
    fn large_parameter(out: &mut [u64], table: [u64; 600]) {
        out[0] = table[7];
    }
    #[kernel]
    fn large_frame(out: &mut [u32]) {
        let mut scratch = [0_u32; 200_000];
        scratch[out[0] as usize] = 1;
        out[0] = scratch[out[1] as usize];
    }
    #[kernel(max_threads = 0)]
    fn impossible() {}

    let mut values = Tensor::<u32>::zeros(2, device);
    for (grid, part) in [
        (Grid::new(1, 1025), "1024 threads in all"),
        (Grid::new(1, [usize::MAX; 3]), "1024 threads in all"),
        (Grid::new(1, [65, 1, 1]), "[64, 1024, 1024] threads"),
        (Grid::new([65_536, 1], 1), "[65535, 2147483647] blocks"),
        (Grid::new(1 << 32, 1), "2147483647 blocks"),
    ] {
        fails(add(&mut values, 1).launch(grid), LaunchLimit, &["`add`", part]);
    }
    fails(add(&mut values, 1).launch(usize::MAX), LaunchLimit, &["2147483647 blocks"]);
    for bytes in [1 << 20, usize::MAX] {
        fails(
            add(&mut values, 1).shared_bytes(bytes).launch(1),
            LaunchLimit,
            &["dynamic shared", &bytes.to_string()],
        );
    }
    fails(large_shared(&mut values).launch(1), LaunchLimit, &["65536", "49152", "`Launch::shared_bytes`"]);
    fails(large_frame(&mut values).launch(1), LaunchLimit, &["local variables", "524288"]);
    fails(large_parameter(&mut Tensor::zeros(1, device), [0; 600]).launch(1), LaunchLimit, &["4816", "4080"]);
    fails(impossible().on(device).launch(1), InvalidArgument, &["`max_threads` is 0"]);
    fails(
        narrow(&mut values).launch(Grid::new(1, 97)),
        LaunchLimit,
        &["96 threads in all, from its `max_threads`"],
    );
    narrow(&mut values).launch(1000).unwrap();
    assert_eq!(values.to_vec().unwrap(), [64, 0]);
}

pub fn dynamic_shared_memory_goes_to_the_limit(device: &Device) {
    let mut out = Tensor::<u32>::zeros(64, device);
    let most = reverse_through_shared(&mut out).info().unwrap().max_dynamic_shared_bytes();
    assert!(most >= 48 << 10);
    for bytes in [256, most] {
        out.buffer().fill(0).unwrap();
        reverse_through_shared(&mut out).shared_bytes(bytes).launch(64).unwrap();
        assert_eq!(out.to_vec().unwrap(), (0..64).rev().collect::<Vec<_>>());
    }
    let info = reverse_through_shared(&mut out).shared_bytes(most).info().unwrap();
    assert!(info.occupancy(64).unwrap() > 0.0 && info.occupancy(64).unwrap() < 0.1);
    assert_eq!((info.resident_blocks(0).unwrap(), info.resident_blocks(usize::MAX).unwrap()), (0, 0));
    assert_eq!(info.registers().is_some(), device.is_gpu());
}

pub fn a_grid_barrier_makes_a_launch_cooperative(device: &Device) {
    let start: Vec<u32> = (0..512).collect();
    let mut values = Tensor::new(&start, device);
    rotate(&mut values, 1).launch(Grid::new(8, 64)).unwrap();
    let graph = device.capture(|| rotate(&mut values, 1).launch(Grid::new(8, 64))).unwrap();
    graph.launch().and_then(|()| graph.launch()).unwrap();
    assert_eq!(values.to_vec().unwrap(), start.iter().map(|at| (at + 192) % 512 + 3).collect::<Vec<_>>());
    let most = rotate(&mut values, 1).info().unwrap().resident_blocks(64).unwrap();
    fails(
        rotate(&mut values, 1).launch(Grid::new(most + 1, 64)),
        LaunchLimit,
        &[&format!("{most} blocks of 64")],
    );
}

pub fn recursion_has_its_stack(device: &Device) {
    let mut values = Tensor::new(&[0, 1, 10, 17], device);
    fibonaccis(&mut values).launch(4).unwrap();
    assert_eq!(values.to_vec().unwrap(), [0, 1, 55, 1597]);
    let deep = fibonaccis(&mut Tensor::new(&[18], device)).launch(1).and_then(|()| device.synchronize());
    assert!(deep.unwrap_err().panic().unwrap().message().contains("over 16 calls deep"));
}

pub fn a_kernel_tells_its_local_memory_and_occupancy(device: &Device) {
    #[kernel]
    fn count_first(values: &mut [u32]) {
        let mut counts = [0_u32; 512];
        for i in 0..values.len() {
            counts[values[i] as usize] += 1;
        }
        values[0] = counts[values[0] as usize];
    }
    let mut values = Tensor::<u32>::zeros(8, device);
    assert!(count_first(&mut values).info().unwrap().local_bytes() >= 2048);
    let plain = crate::kernels::add(&mut values, 1).info().unwrap();
    assert_eq!((plain.local_bytes(), plain.registers().is_some()), (0, device.is_gpu()));
    let crowded = crate::kernels::add(&mut values, 1).shared_bytes(40 << 10).info().unwrap();
    assert_eq!((plain.occupancy(256).unwrap(), plain.occupancy(2048).unwrap()), (1.0, 0.0));
    assert!((0.1..1.0).contains(&crowded.occupancy(256).unwrap()));
}

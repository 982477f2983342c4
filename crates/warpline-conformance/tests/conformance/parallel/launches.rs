//! The shapes of launches, each thread's place in them, and their limits.

use warpline::prelude::*;
use warpline::{ErrorKind, thread};

use super::assert_each;
use crate::oracle::{device, download, fails, ok, upload};

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceType)]
struct Place {
    in_grid: [usize; 3],
    in_block: [usize; 3],
    block: [usize; 3],
    sizes: [[usize; 3]; 3],
    flat: [usize; 7],
}

#[kernel]
fn locate(out: &mut [Place]) {
    out[grid::index()] = Place {
        in_grid: grid::index_3d(),
        in_block: block::thread_index_3d(),
        block: block::index_3d(),
        sizes: [grid::threads_3d(), grid::blocks_3d(), block::threads_3d()],
        flat: [
            grid::threads(),
            grid::blocks(),
            block::threads(),
            block::index(),
            block::thread_index(),
            warp::index(),
            warp::lane(),
        ],
    };
}

#[test]
fn each_thread_knows_its_place() {
    let unflatten = |index: usize, [_, height, width]: [usize; 3]| {
        [index / width / height, index / width % height, index % width]
    };
    for (grid, blocks, threads) in [
        (Grid::new(5, 37), [1, 1, 5], [1, 1, 37]),
        (Grid::new([3, 2], [7, 9]), [1, 3, 2], [1, 7, 9]),
        (Grid::new([2, 3, 4], [3, 5, 7]), [2, 3, 4], [3, 5, 7]),
        (Grid::new(3, [64, 2, 1]), [1, 1, 3], [64, 2, 1]),
    ] {
        let [count, size] = [blocks, threads].map(|axes| axes.iter().product::<usize>());
        let mut out = Array::full([count * size], Place::default(), &device());
        ok(locate(&mut out).launch(grid));
        assert_each(&download(&out), |index| {
            let own = index % size;
            let (block, in_block) = (unflatten(index / size, blocks), unflatten(own, threads));
            Place {
                in_grid: [0, 1, 2].map(|axis| block[axis] * threads[axis] + in_block[axis]),
                in_block,
                block,
                sizes: [[0, 1, 2].map(|axis| blocks[axis] * threads[axis]), blocks, threads],
                flat: [count * size, count, size, index / size, own, own / 32, own % 32],
            }
        });
    }
}

#[kernel]
fn visit_plane(mut visits: ViewMut<u32, 2>) {
    if let Some(count) = visits.get_mut(grid::index_2d()) {
        atomic::add(count, 1);
    }
}

#[kernel]
fn visit_volume(mut visits: ViewMut<u32, 3>) {
    if let Some(count) = visits.get_mut(grid::index_3d()) {
        atomic::add(count, 1);
    }
}

#[test]
fn a_count_of_threads_covers_each_index_once() {
    for shape in [[1, 1], [3, 1000], [1000, 3], [70_000, 1], [33, 65]] {
        let mut visits = Array::zeros(shape, &device());
        ok(visit_plane(&mut visits).launch(shape));
        assert_each(&download(&visits), |_| 1);
    }
    for shape in [[1, 1, 1], [300, 2, 3], [5, 67, 33]] {
        let mut visits = Array::zeros(shape, &device());
        ok(visit_volume(&mut visits).launch(shape));
        assert_each(&download(&visits), |_| 1);
    }
}

#[kernel(max_threads = 128, min_blocks = 2, max_registers = 32)]
fn stride(out: &mut [usize]) {
    for i in (grid::index()..out.len()).step_by(grid::threads()) {
        out[i] += i;
    }
}

#[test]
fn a_strided_loop_covers_its_array_whatever_the_launch() {
    let mut out = Array::zeros([5003], &device());
    for grid in [Grid::new(1, 1), Grid::new(7, 128), Grid::new([2, 3], [5, 5]), Grid::new(0, 32)] {
        ok(stride(&mut out).launch(grid));
    }
    assert_each(&download(&out), |i| 3 * i);
}

#[test]
fn a_kernel_keeps_to_its_bounds() {
    let mut out = Array::zeros([1], &device());
    let info = ok(stride(&mut out).info());
    assert_eq!(info.max_threads(), 128);
    assert!(info.registers().is_none_or(|count| count <= 32), "{info:?}");
    let launched = stride(&mut out).launch(Grid::new(1, 129));
    fails(launched, ErrorKind::LaunchLimit, &["`stride`", "129", "128 threads", "max_threads"]);
    fails(stride(&mut out).launch(Grid::new([65_536, 1], 1)), ErrorKind::LaunchLimit, &["65536", "65535"]);
}

#[kernel]
fn nap(ticks: &mut [u64]) {
    let start = thread::clock();
    for _ in 0..4 {
        thread::sleep(20_000);
    }
    ticks[grid::index()] = thread::clock().wrapping_sub(start);
}

#[test]
fn the_clock_advances_over_a_sleep() {
    let mut ticks = Array::zeros([64], &device());
    ok(nap(&mut ticks).launch(Grid::new(2, 32)));
    assert!(download(&ticks).iter().all(|ticks| (1..1 << 40).contains(ticks)), "{:?}", download(&ticks));
}

#[test]
fn bounds_that_cannot_hold_are_refused() {
    #[kernel(min_blocks = 2)]
    fn sizeless(_: &mut [u32]) {}
    #[kernel(max_threads = 1024, min_blocks = 4)]
    fn crowded(_: &mut [u32]) {}
    #[kernel(max_threads = 1024, max_registers = 200)]
    fn greedy(_: &mut [u32]) {}
    let values = &mut upload(&[0]);
    fails(sizeless(&mut *values).launch(1), ErrorKind::InvalidArgument, &["needs `max_threads`"]);
    fails(crowded(&mut *values).launch(1), ErrorKind::InvalidArgument, &["4096 threads"]);
    fails(greedy(values).launch(1), ErrorKind::InvalidArgument, &["only 64 each"]);
}

//! Ordering with the driver's own calls, behind slow kernels.

use std::time::Duration;

use warpline_cuda as cuda;

use super::*;
use crate::devices::{add_in_place, counting};

fn open() -> (Device, cuda::Context) {
    (Device::cuda(0).unwrap(), cuda::Context::new(cuda::Driver::get().unwrap().device(0).unwrap()).unwrap())
}

#[kernel]
fn set_slowly(values: &mut [u32], value: u32, rounds: u32) {
    let mut state = values[0];
    for _ in 0..rounds {
        state = (state ^ (state >> 3)).wrapping_mul(5) | 1;
    }
    values[grid::index()] = if state == 0 { 0 } else { value };
}

fn set_later(array: &mut Array<u32>, value: u32) {
    let size = Grid::new(1, array.len());
    set_slowly(array, value, 5_000_000).launch(size).unwrap();
}

pub fn check_false_pointers(device: &Device, context: &cuda::Context) {
    let (memory, mut pageable) = (cuda::DeviceMemory::new(context, 4 << 20).unwrap(), [0u32; 4]);
    let start = std::ptr::without_provenance_mut::<u32>(memory.address() as usize);
    // SAFETY: the one that is accepted is dropped unused.
    let import =
        |pointer, len: usize| unsafe { Foreign::new(pointer, [len]).into_array(&stream(device)) }.map(drop);
    import(start, 1 << 20).unwrap();
    assert_says(import(start.wrapping_add(1), 1 << 20).unwrap_err(), "their allocation ends after 4194300");
    assert_says(import(pageable.as_mut_ptr(), 4).unwrap_err(), "not pinned");
}

pub fn check_capture_of_our_stream(device: &Device, context: &cuda::Context) {
    let (ours, mut x) = (Stream::new(device).unwrap(), counting(2, device));
    let handle = std::ptr::NonNull::new(ours.as_raw().unwrap()).unwrap();
    ours.scope(|| add_in_place(&mut x, 0));
    // SAFETY: `ours` outlives it.
    let theirs = unsafe { cuda::Stream::borrowed(context, handle) };
    let capture = theirs.begin_capture(cuda::CaptureMode::Relaxed).unwrap();
    let attempts = [
        ours.scope(|| set_slice(&mut x, 9).launch(Grid::new(1, 2))),
        raw::lend(&x, &ours).map(drop),
        ours.record().map(drop),
        ours.synchronize(),
        x.to_vec().map(drop),
    ];
    attempts.into_iter().for_each(|attempt| assert_says(attempt.unwrap_err(), "other code is capturing"));
    capture.finish().map(drop).unwrap();
    assert_eq!(x.to_vec().unwrap(), [0, 1]);
}

#[test]
#[ignore = "needs a GPU"]
fn our_stream_is_refused_while_other_code_captures_it() {
    // Other tests wait for the whole GPU, which spoils any capture.
    if !warpline_mock::is_child() {
        return drop(warpline_mock::rerun_test(|command| command));
    }
    let (device, context) = open();
    check_capture_of_our_stream(&device, &context);
}

#[test]
#[ignore = "needs a GPU"]
fn false_pointers_are_refused() {
    let (device, context) = open();
    check_false_pointers(&device, &context);
}

#[test]
#[ignore = "needs a GPU"]
fn a_loan_orders_another_stream_both_ways() {
    let (device, context) = open();
    let theirs = cuda::Stream::new(&context).unwrap();
    let (mut x, mut y, mut idle) = (counting(64, &device), counting(64, &device), counting(64, &device));
    // SAFETY: the stream outlives its handle, and the copy is within both loans.
    unsafe {
        let borrowed = Stream::from_raw(&device, theirs.raw()).unwrap();
        set_later(&mut x, 7);
        let (from, to) = (raw::lend(&x, &borrowed).unwrap(), raw::lend(&mut y, &borrowed).unwrap());
        borrowed.scope(|| set_later(&mut idle, 0));
        theirs.copy_on_device(to.as_mut_ptr().addr() as u64, from.as_ptr().addr() as u64, 256).unwrap();
    }
    drop(theirs);
    add_in_place(&mut x, 1);
    assert_eq!([y, x].map(|array| array.to_vec().unwrap()), [[7; 64], [8; 64]]);
}

#[test]
#[ignore = "needs a GPU"]
fn our_raw_stream_has_every_launch_of_a_burst() {
    let (device, context) = open();
    let (ours, mut x) = (Stream::new(&device).unwrap(), Array::<u32>::zeros([1], &device));
    let seen = cuda::PinnedMemory::new(&context, 4).unwrap();
    let address = raw::lend(&mut x, &ours).unwrap().as_ptr().addr() as u64;
    let mut handle = None;
    for round in 1..=3 {
        ours.scope(|| (0..2000).for_each(|_| add_in_place(&mut x, 1)));
        let handle = *handle.get_or_insert_with(|| std::ptr::NonNull::new(ours.as_raw().unwrap()).unwrap());
        // SAFETY: the stream and both ranges are alive, and the host reads after the wait.
        unsafe {
            cuda::Stream::borrowed(&context, handle).copy_to_host(seen.as_ptr(), address, 4).unwrap();
            ours.synchronize().unwrap();
            assert_eq!(*seen.as_ptr().cast::<u32>(), 2000 * round);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_default_streams_run_kernels_and_products_from_any_thread() {
    let (device, _) = open();
    for number in [None, Some(1), Some(2)] {
        // SAFETY: those streams always exist.
        let default = unsafe { Stream::from_dlpack(&device, number) }.unwrap();
        assert_eq!(default.to_dlpack().unwrap(), number.or(Some(1)));
        let mut x = counting(64, &device);
        add_in_place(&mut x, 0);
        default.scope(|| set_later(&mut x, 1));
        std::thread::scope(|scope| drop(scope.spawn(|| default.scope(|| add_in_place(&mut x, 1)))));
        let square = x.cast::<f32>().reshape([8, 8]);
        assert_eq!(default.scope(|| square.matmul(&square).eval()).unwrap().to_vec().unwrap(), [32.0; 64]);
        default.scope(|| set_slice(&mut x, 0).launch(Grid::new(1, 65))).unwrap();
        assert!(default.synchronize().unwrap_err().panic().is_some());
    }
    // SAFETY: it is no handle.
    assert_says(unsafe { Stream::from_dlpack(&device, Some(0)) }.unwrap_err(), "no stream 0");
}

#[test]
#[ignore = "needs a GPU"]
fn overlapping_imports_are_ordered_across_streams_and_released_after_their_work() {
    let ((device, _), releases) = (open(), Releases::default());
    let outside = Outside::new(&[0u32; 65], &device);
    let (other, reader) = (Stream::new(&device).unwrap(), outside.array(1, &[64], &[1]));
    let (done, count) = (Arc::new(std::sync::OnceLock::<warpline::Event>::new()), releases.callback());
    let end = done.clone();
    let release = move || end.wait().is_reached().unwrap().then(count).unwrap();
    let mut writer = outside.import(outside.foreign(1, &[64]).on_release(release)).unwrap();
    other.scope(|| set_later(&mut writer, 7));
    done.set(other.record().unwrap()).unwrap();
    raw::lend(&writer, &other).map(drop).unwrap();
    drop(writer);
    assert_eq!(reader.to_vec().unwrap(), [7; 64]);
    let waits = (0..10_000).take_while(|_| releases.so_far() == 0);
    waits.for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    assert_eq!(releases.so_far(), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_panic_that_nobody_asks_for_is_written_out() {
    if !warpline_mock::is_child() {
        return assert_says(warpline_mock::rerun_test(|command| command), "index out of bounds");
    }
    let device = open().0;
    let mut x = counting(2, &device);
    set_slice(&mut x, 1).launch(Grid::new(1, 3)).unwrap();
    Tensor::export(x, &stream(&device)).unwrap();
}

//! When memory is shared, reused, copied and given back.

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::devices::{add_in_place, counting, device, own_device};

const LEN: usize = 1 << 16;
const BYTES: usize = 4 * LEN;

/// The most that was ever live, in whole arrays of `LEN`.
fn peak_arrays(device: &Device) -> usize {
    device.memory_statistics().unwrap().peak_bytes / BYTES
}

#[test]
fn memory_goes_back_to_the_pool_on_drop() {
    let device = own_device(|_| {});
    let x = counting(LEN, &device);
    for _ in 0..10 {
        (&x + 1).eval().unwrap();
    }
    let pending = x.reshape([2, INFER]).map(device_fn!(|value: u32| value + x[0]));
    drop(x);
    assert_eq!(device.memory_statistics().unwrap().live_bytes, BYTES);
    drop(pending);
    assert_eq!((device.memory_statistics().unwrap().live_bytes, peak_arrays(&device)), (0, 2));
}

#[test]
fn a_buffer_with_one_owner_is_reused() {
    let device = own_device(|_| {});
    let mut x = counting(LEN, &device);
    for _ in 0..5 {
        x += 1;
        x = (x * 1 - 1).eval().unwrap();
        add_in_place(&mut x, 1);
    }
    assert_eq!((x.to_vec().unwrap()[7], peak_arrays(&device)), (12, 1));
}

#[test]
fn writing_an_array_changes_no_other() {
    let original = counting(6, &device());
    let mut x = original.copy().eval().unwrap();
    let others = [x.clone(), x.reshape([2, 3]).eval().unwrap(), x.reshape([3, 2]), &x + 0];
    add_in_place(&mut x, 10);
    assert_eq!(x.to_vec().unwrap(), [10, 11, 12, 13, 14, 15]);
    for other in others {
        assert_eq!(other.to_vec().unwrap(), original.to_vec().unwrap());
    }
}

#[test]
fn writing_through_a_broadcast_copies_it() {
    let mut rows = counting(2, &device()).broadcast_to([3, 2]);
    add_in_place(&mut rows, 1);
    assert_eq!(rows.to_vec().unwrap(), [1, 2, 1, 2, 1, 2]);
}

#[test]
fn a_write_runs_pending_readers_and_copies_nothing() {
    let device = own_device(|_| {});
    let mut x = counting(LEN, &device);
    let odd = (&x & 1).sum() + 1;
    add_in_place(&mut x, 1);
    assert_eq!((odd.item().unwrap(), peak_arrays(&device)), (LEN as u32 / 2 + 1, 1));
}

#[test]
fn a_write_copies_if_its_readers_are_far_larger() {
    let device = own_device(|_| {});
    let mut x = counting(LEN, &device);
    let tiled = x.broadcast_to([8, LEN]) & 1;
    add_in_place(&mut x, 1);
    assert_eq!((tiled.sum().item().unwrap(), peak_arrays(&device)), (4 * LEN as u32, 2));
}

#[test]
fn a_running_total_lets_go_of_its_terms() {
    let (device, len) = (own_device(|_| {}), 8 << 20);
    let mut total = Array::<u64>::zeros([], &device);
    for _ in 0..16 {
        total += Array::<u64>::ones([len], &device).eval().unwrap().sum();
    }
    assert_eq!(total.item().unwrap(), 16 * len as u64);
    assert!(device.memory_statistics().unwrap().peak_bytes < 7 * 8 * len);
}

#[test]
fn an_array_survives_a_shortage() {
    let device = own_device(|_| {});
    device.set_memory_limit(Some(4 << 20)).unwrap();
    let large = Array::<u8>::ones([8 << 20], &device);
    let error = large.eval().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    device.set_memory_limit(None).unwrap();
    assert_eq!(large.to_vec().unwrap(), vec![1; 8 << 20]);
}

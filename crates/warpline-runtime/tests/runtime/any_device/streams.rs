//! Threads, streams and events.

use std::thread;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline_runtime::{Device, Stream};

use crate::kernels::{add, shifted_copy, slow_add};
use crate::tensor::Tensor;

pub fn another_thread_or_stream_sees_finished_work(device: &Device) {
    let (zeros, mut values) = (Tensor::<u32>::zeros(64, device), Tensor::<u32>::zeros(64, device));
    slow_add(&zeros, &mut values, 7).launch(64).unwrap();
    assert_eq!(thread::scope(|scope| scope.spawn(|| values.to_vec()).join()).unwrap().unwrap(), [7; 64]);
    slow_add(&zeros, &mut values, 8).launch(64).unwrap();
    assert_eq!(Stream::new(device).unwrap().scope(|| values.to_vec()).unwrap(), [8; 64]);
}

pub fn freed_memory_is_not_overwritten_under_a_reader(device: &Device) {
    let (old, mut copy) = (Tensor::new(&[5; 64], device), Tensor::<u32>::zeros(64, device));
    let (address, stream) = (old.host_address(), Stream::new(device).unwrap());
    // With no room to grow, the pool has to hand out the block that is being read.
    device.set_memory_limit(Some(0)).unwrap();
    let mut others = Vec::new();
    while let Ok(other) = crate::tensor::buffer(device, 256) {
        others.push(other);
    }
    stream.scope(|| slow_add(&old, &mut copy, 0).launch(64)).unwrap();
    drop(old);
    let new = Tensor::new(&[9_u32; 64], device);
    assert_eq!(new.host_address(), address);
    assert_eq!((copy.to_vec().unwrap(), new.to_vec().unwrap()), (vec![5; 64], vec![9; 64]));
}

pub fn arrays_move_between_threads(device: &Device) {
    let opened = device.clone();
    let mut values = thread::spawn(move || Tensor::new(&[1, 2], &opened)).join().unwrap();
    let read = thread::spawn(move || add(&mut values, 1).launch(2).and_then(|()| values.to_vec()));
    assert_eq!(read.join().unwrap().unwrap(), [2, 3]);
    assert_eq!(device.memory_statistics().unwrap().live_bytes, 0);
}

pub fn threads_that_share_streams_and_inputs_agree_with_the_host(device: &Device) {
    let streams = [-1, 0, 0].map(|priority| Stream::with_priority(device, priority).unwrap());
    let shared = Tensor::new(&[100; 40], device);
    let work = |seed| {
        let mut random = SmallRng::seed_from_u64(seed);
        let (mut values, mut expected) = (Tensor::<u32>::zeros(40, device), 0);
        for _ in 0..500 {
            streams[random.random_range(0..3)].scope(|| match random.random_range(0..10) {
                0 => assert_eq!(values.to_vec().unwrap(), [expected; 40]),
                1 => (expected, _) = (100, shifted_copy(&shared, &mut values, 0).launch(40).unwrap()),
                2..6 => (expected, _) = (expected + 3, add(&mut values, 3).launch(40).unwrap()),
                _ => {
                    let mut copy = Tensor::unwritten(40, device);
                    shifted_copy(&values, &mut copy, 0).launch(40).unwrap();
                    values = copy;
                }
            });
        }
        assert_eq!(values.to_vec().unwrap(), [expected; 40]);
    };
    thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
    device.synchronize().unwrap();
}

pub fn scopes_nest_and_unwind(device: &Device) {
    let [outer, inner] =
        [i32::MIN, i32::MAX].map(|priority| Stream::with_priority(device, priority).unwrap());
    assert_eq!(outer.priority()..=inner.priority(), Stream::priorities(device).unwrap());
    let current = || Stream::current(device).unwrap();
    outer.scope(|| {
        assert_eq!(inner.scope(current), inner);
        let unwind = std::panic::AssertUnwindSafe(|| inner.scope(|| std::panic::resume_unwind(Box::new(()))));
        assert!(std::panic::catch_unwind(unwind).is_err());
        assert_eq!(current(), outer);
    });
    assert!(current() == current() && current() != outer && current() != inner);
    assert_ne!(thread::scope(|scope| scope.spawn(current).join()).unwrap(), current());
}

pub fn events_time_and_order_work(device: &Device) {
    let (zeros, mut values) = (Tensor::<u32>::zeros(32, device), Tensor::<u32>::zeros(32, device));
    let (stream, other) = (Stream::current(device).unwrap(), Stream::new(device).unwrap());
    let start = stream.record().unwrap();
    slow_add(&zeros, &mut values, 1).launch(32).unwrap();
    let end = stream.record().unwrap();
    other.wait(&end).and_then(|()| other.synchronize()).unwrap();
    assert!(end.is_reached().unwrap());
    assert!(end.elapsed_since(&start).unwrap() > Duration::from_millis(1));
    assert_eq!(start.elapsed_since(&end).unwrap(), Duration::ZERO);
}

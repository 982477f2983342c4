//! Arrays that several threads and streams use with no waiting.

use std::sync::Barrier;
use std::thread;

use warpline::Stream;
use warpline::prelude::*;

use crate::devices::{add_in_place, counting, device, own_device};

#[test]
fn threads_read_extend_and_write_one_pending_graph() {
    const THREADS: u32 = 6;
    let device = own_device(|_| {});
    for round in 0..30 {
        let base = counting(3000, &device) + round;
        let shared = &base * 2 + base.sum();
        let total: u32 = (round..3000 + round).sum();
        let start = Barrier::new(THREADS as usize);
        thread::scope(|scope| {
            for number in 0..THREADS {
                let (mut own, start) = (if number % 2 == 0 { shared.clone() } else { &shared + 0 }, &start);
                scope.spawn(move || {
                    start.wait();
                    add_in_place(&mut own, number);
                    let expected: Vec<_> = (round..3000 + round).map(|i| 2 * i + total + number).collect();
                    assert_eq!(own.to_vec().unwrap(), expected);
                });
            }
            drop((base, shared));
        });
    }
    assert_eq!(device.memory_statistics().unwrap().live_bytes, 0);
}

#[test]
fn a_read_on_another_stream_or_thread_sees_the_whole_write() {
    let mut x = Array::<u32>::zeros([1 << 18], &device());
    Stream::new(&device()).unwrap().scope(|| (0..7).for_each(|_| add_in_place(&mut x, 1)));
    let on_stream = Stream::new(&device()).unwrap().scope(|| x.sum().eval().unwrap());
    let on_thread = thread::spawn(move || x.sum().item().unwrap()).join().unwrap();
    assert_eq!([on_stream.item().unwrap(), on_thread], [7 << 18; 2]);
}

#[test]
fn bursts_of_small_kernels_keep_their_order() {
    let burst = |seed: u32| {
        let (mut x, mut expected) = (counting(3, &device()), 2u32);
        for step in 0..3000 {
            x = (x * 3 + seed).eval().unwrap();
            add_in_place(&mut x, step);
            expected = expected.wrapping_mul(3).wrapping_add(seed + step);
            if step % 700 == 0 {
                assert_eq!(Stream::new(&device()).unwrap().scope(|| x.to_vec()).unwrap()[2], expected);
            }
        }
        assert_eq!(x.to_vec().unwrap()[2], expected);
    };
    thread::scope(|scope| (1..3).for_each(|seed| _ = scope.spawn(move || burst(seed))));
}

//! Elements on their way between the host and devices.

use warpline::Pinned;
use warpline::prelude::*;

use crate::devices::{add_in_place, counting, device, own_device};

#[test]
fn an_upload_takes_the_slice_as_it_was() {
    for len in [10, 1 << 20] {
        let mut host = vec![1u32; len];
        let x = Array::from_slice(&host, [len], &device()).unwrap();
        host.fill(2);
        assert_eq!(x.sum().item().unwrap(), len as u32);
    }
}

#[test]
fn pinned_memory_goes_both_ways() {
    let mut host = Pinned::from_slice(&[1u32, 2, 3, 4], &device()).unwrap();
    let x = Array::from_pinned(&host, [2, 2], &device()).unwrap();
    (x * 2).copy_to_pinned(&mut host).unwrap();
    assert_eq!(host.as_slice().unwrap(), [2, 4, 6, 8]);
    assert!(counting(3, &device()).copy_to_pinned(&mut host).is_err());
}

#[test]
fn the_host_and_kernels_take_turns_in_unified_memory() {
    let mut x = counting(3, &device()).to_unified().unwrap();
    let before = x.clone();
    x.as_mut_slice().unwrap()[0] = 9;
    add_in_place(&mut x, 1);
    assert_eq!((x.as_slice().unwrap(), before.as_slice().unwrap()), (&[10, 2, 3][..], &[0, 1, 2][..]));
}

#[test]
fn a_view_moves_between_devices() {
    let rows = (counting(2, &device()) + 1).broadcast_to([2, 2]);
    for other in [Device::cpu(), own_device(|_| {})] {
        let moved = rows.to_device(&other).unwrap();
        assert_eq!((moved.device(), moved.shape()), (&other, &[2, 2][..]));
        assert_eq!((moved * 2).to_device(&device()).unwrap().to_vec().unwrap(), [2, 4, 2, 4]);
    }
}

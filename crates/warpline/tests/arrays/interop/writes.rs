//! Writes to imported arrays reach their memory, and no other write does.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use warpline::{ErrorKind, Stepper};

use super::*;
use crate::devices::{device, vector};

/// The offset, shape and strides of a matrix that is a part of so many elements.
fn random_matrix(random: &mut SmallRng) -> (usize, [usize; 2], [isize; 2], usize) {
    let shape = [(); 2].map(|()| [1, 4, 7, 16][random.random_range(0..4)]);
    let (mut strides, mut offset, mut step, mut axes) = ([0; 2], random.random_range(0..5), 1, [0, 1]);
    axes.shuffle(random);
    for axis in axes {
        step *= if random.random_bool(0.25) { 2 } else { 1 };
        strides[axis] = if random.random_bool(0.25) { -(step as isize) } else { step as isize };
        offset += if strides[axis] < 0 { step * (shape[axis] - 1) } else { 0 };
        step = step * shape[axis] + usize::from(random.random_bool(0.25));
    }
    (offset, shape, strides, step + 8)
}

#[test]
fn matrices_with_any_strides_are_read_and_written_in_place() {
    let mut random = SmallRng::seed_from_u64(8);
    for _ in 0..24 {
        let (offset, shape @ [rows, columns], strides, len) = random_matrix(&mut random);
        let mut expected: Vec<u32> = (0..len).map(|_| random.random_range(0..1000)).collect();
        let outside = Outside::new(&expected, &device());
        let mut x = outside.array(offset, &shape, &strides);
        let place = |at: usize| (at / columns) as isize * strides[0] + (at % columns) as isize * strides[1];
        let places: Vec<_> = (0..rows * columns).map(|at| offset.wrapping_add_signed(place(at))).collect();
        let old: Vec<_> = places.iter().map(|&place| expected[place]).collect();
        assert_eq!(x.sum().item().unwrap(), old.iter().sum::<u32>());
        let (clone, pending) = (x.clone(), &x + 1);

        add_matrices(&mut x, &clone).launch(shape).unwrap();
        x += 3;
        x.assign(x.reverse([0, 1]));
        x.assign_slice(s![-1, ..;-2], 5);
        for (at, &place) in places.iter().enumerate() {
            let is_assigned = at / columns == rows - 1 && (columns - 1 - at % columns).is_multiple_of(2);
            expected[place] = if is_assigned { 5 } else { 2 * old[old.len() - 1 - at] + 3 };
        }
        assert_eq!(outside.contents(), expected, "{offset} {shape:?} {strides:?}");
        assert_eq!(x.to_vec().unwrap(), Vec::from_iter(places.iter().map(|&place| expected[place])));
        assert_eq!((clone.to_vec().unwrap(), (pending - 1).to_vec().unwrap()), (old.clone(), old));
    }
}

#[test]
fn parts_are_written_through_the_strides() {
    let outside = Outside::new(&[0u32; 10], &device());
    let mut x = outside.array(1, &[3, 3], &[1, 3]);
    x.diagonal_mut(1).assign(vector(&[1, 2]));
    set_slice(&mut x.slice_mut(s![.., 0]), 7).launch(Grid::new(1, 3)).unwrap();
    x.assign_where(x.equal(0), 9);
    assert_eq!(outside.contents(), [0, 7, 7, 7, 1, 9, 9, 9, 2, 9]);
    assert_says(set_slice(&mut x, 0).launch(Grid::new(1, 9)).unwrap_err(), "ViewMut");
}

#[test]
fn a_whole_array_is_updated_with_no_other_memory() {
    let device = crate::devices::own_device(|_| {});
    let outside = Outside::new(&[1u32; 4096], &device);
    let (mut x, peak) =
        (outside.array(0, &[64, 64], &[64, 1]), device.memory_statistics().unwrap().peak_bytes);
    x *= &x + 2;
    x.assign_slice(s![1.., ..;2], 3);
    assert_eq!(device.memory_statistics().unwrap().peak_bytes, peak);
    assert_eq!(outside.contents(), [3; 4096]);
}

#[test]
fn only_the_imported_array_writes_the_memory() {
    let outside = Outside::new(&[1u32, 2, 3, 4], &device());
    let import = || outside.array(0, &[4], &[1]);
    let only_clone = || import().clone();
    assert_eq!((import() * 2).to_vec().unwrap(), [2, 4, 6, 8]);
    let mut written = [only_clone(), only_clone(), import().eval().unwrap(), import().reshape([4])];
    written[0] += 1;
    written[1].assign_slice(s![..1], 0);
    written[2..].iter_mut().for_each(|array| set_slice(array, 0).launch(Grid::new(1, 2)).unwrap());
    let expected = [[2, 3, 4, 5], [0, 2, 3, 4], [0, 0, 3, 4], [0, 0, 3, 4]];
    assert_eq!(written.map(|array| array.to_vec().unwrap()), expected);
    let mut stepper = Stepper::new(import(), |state: &Array<u32>, step: &Array<u32>| Ok((state + step, ())));
    (0..3).for_each(|_| stepper.step(&vector(&[1])).unwrap());
    assert_eq!(stepper.state().to_vec().unwrap(), [4, 5, 6, 7]);
    assert_eq!(outside.contents(), [1, 2, 3, 4]);
    assert_says(import().as_slice().unwrap_err(), "another library");
}

#[test]
fn views_and_closures_keep_their_values() {
    let outside = Outside::new(&[1u32, 2, 3, 4], &device());
    let mut x = outside.array(0, &[4], &[1]);
    let (stored, pending, table) = (x.slice(s![..;-2]).eval().unwrap(), x.slice(s![1..3]), x.clone());
    let looked_up = vector(&[3u32, 0]).map(device_fn!(|at: u32| table[at as usize]));
    x.assign(vector(&[3u32, 2, 1, 0]).map(device_fn!(|at: u32| table[at as usize])));
    assert_eq!([stored, pending, looked_up].map(|array| array.to_vec().unwrap()), [[4, 2], [2, 3], [4, 1]]);
    assert_eq!(outside.contents(), [4, 3, 2, 1]);
}

#[test]
fn imports_that_overlap_see_each_other_and_do_not_race() {
    let values = Vec::from_iter(0..4096u32);
    let outside = Outside::new(&values, &device());
    let (mut x, turned) = (outside.array(0, &[64, 64], &[64, 1]), outside.array(0, &[64, 64], &[1, 64]));
    let before = turned.slice(s![0]) + 0;
    add_matrices(&mut x, &turned).launch([64, 64]).unwrap();
    x.assign_slice(s![0], 0);
    x += &turned;
    let first = |i: u32, j: u32| if i == 0 { 0 } else { 65 * (i + j) };
    let expected = Vec::from_iter(values.iter().map(|at| first(at / 64, at % 64) + first(at % 64, at / 64)));
    assert_eq!(Stream::new(&device()).unwrap().scope(|| turned.to_vec()).unwrap(), expected);
    assert_eq!(before.to_vec().unwrap(), Vec::from_iter((0..64).map(|row| 64 * row)));
}

#[test]
fn threads_write_one_memory_by_way_of_several_imports() {
    let (device, releases) = (crate::devices::own_device(|_| {}), Releases::default());
    let outside = Outside::new(&[0u32; 16], &device);
    let column = |at| outside.foreign(at, &[4]).strides([4]).on_release(releases.callback());
    let count = |mut x: Array<u32>| {
        for round in 0..25 {
            let mut theirs = Tensor::export(&mut x, &stream(&device))
                .unwrap()
                .into_array_on::<u32>(&stream(&device))
                .unwrap();
            let before = x.clone();
            theirs += 1u32;
            assert_eq!(
                [before, x.clone()].map(|array| array.to_vec().unwrap()),
                [[round; 4], [round + 1; 4]]
            );
        }
    };
    let columns = [0, 1, 2, 3].map(|at| outside.import(column(at)).unwrap());
    std::thread::scope(|scope| columns.into_iter().for_each(|x| drop(scope.spawn(|| count(x)))));
    assert_eq!((outside.contents(), releases.in_the_end(&device)), (vec![25; 16], 4));
}

#[test]
fn read_only_and_broadcast_tensors_refuse_writes() {
    let outside = Outside::new(&[1u32, 2], &device());
    let read_only = produce(&outside, &[1, 2], &Releases::default(), |it| it.flags = 1).unwrap();
    let read_only = read_only.into_array_on::<u32>(&stream(&device())).unwrap();
    for (mut x, words) in [(read_only, "read-only"), (outside.array(0, &[3, 2], &[0, 1]), "at one address")] {
        let (ones, sum) = (x.ones_like(), x.sum().item().unwrap());
        assert_says(add_matrices(&mut x, &ones).launch([1, 2]).unwrap_err(), words);
        let panic = catch_unwind(AssertUnwindSafe(|| x += 1)).unwrap_err();
        assert_says(panic.downcast::<String>().unwrap(), words);
        let mut clone = x.clone();
        add_matrices(&mut clone, &ones).launch([3, 2]).unwrap();
        assert_eq!([x.sum().item().unwrap(), (clone - 1).sum().item().unwrap()], [sum; 2]);
    }
    assert_eq!(outside.contents(), [1, 2]);
}

#[test]
fn a_failed_write_stays_with_the_memory() {
    for stride in [1, 2] {
        let outside = Outside::new(&[1u32; 4], &device());
        let mut x = outside.array(0, &[2], &[stride]);
        x /= vector(&[1, 0]);
        assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::Panic);
        assert_eq!(raw::lend(&x, &stream(&device())).unwrap_err().kind(), ErrorKind::Panic);
    }
}

#[test]
fn a_graph_works_on_imports_and_keeps_them() {
    let (device, releases) = (device(), Releases::default());
    let outside = Outside::new(&[1u32, 2, 3, 4], &device);
    let mut all = outside.import(outside.foreign(0, &[4]).on_release(releases.callback())).unwrap();
    let mut even = outside.array(0, &[2], &[2]);
    let graph = device.capture(|| {
        all += 1;
        even *= 10;
        assert_eq!(outside.import(outside.foreign(0, &[4])).unwrap_err().kind(), ErrorKind::Capture);
        assert_eq!(raw::lend(&all, &stream(&device)).unwrap_err().kind(), ErrorKind::Capture);
        Ok(())
    });
    let graph = graph.unwrap();
    drop((all, even));
    (0..2).for_each(|_| graph.launch().unwrap());
    assert_eq!((outside.contents(), releases.in_the_end(&device)), (vec![210, 4, 410, 6], 0));
    drop(graph);
    assert_eq!(releases.in_the_end(&device), 1);
}

#[test]
fn views_move_to_one_copy() {
    let device = crate::devices::own_device(|_| {});
    let outside = Outside::new(&Vec::from_iter(0..=4096u32), &device);
    let (mut x, live) =
        (outside.array(1, &[64, 64], &[64, 1]), device.memory_statistics().unwrap().live_bytes);
    let mut rows = Vec::from_iter((0..64).map(|row| x.slice(s![row]).eval().unwrap()));
    let (clone, _empty) = (x.clone(), x.slice(s![..0]).eval().unwrap());
    x += 1;
    assert!(device.memory_statistics().unwrap().live_bytes - live < 2 * 4 * 4096);
    set_slice(&mut rows[0], 0).launch(Grid::new(1, 64)).unwrap();
    assert_eq!(
        Vec::from_iter(rows[1..].iter().flat_map(|row| row.to_vec().unwrap())),
        Vec::from_iter(65..=4096)
    );
    assert_eq!(clone.to_vec().unwrap(), Vec::from_iter(1..=4096));
}

#[test]
fn a_write_with_no_room_for_the_clones_fails_only_its_array() {
    let device = crate::devices::own_device(|_| {});
    let values = vec![1u32; 1 << 19];
    let outside = Outside::new(&values, &device);
    for has_reader in [false, true] {
        let mut x = outside.array(0, &[values.len()], &[1]);
        let (clone, pending) = (x.clone(), has_reader.then(|| &x * 1));
        device.set_memory_limit(Some(0)).unwrap();
        x += 1;
        device.set_memory_limit(None).unwrap();
        assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::OutOfMemory);
        x.assign_slice(s![1..], 2);
        x.assign(3);
        assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert!(pending.into_iter().chain([clone]).all(|array| array.to_vec().unwrap() == values));
    }
    assert!(outside.contents() == values);
}

#[test]
fn a_broadcast_import_is_lent_only_for_reading() {
    let (outside, stream) = (Outside::new(&[1u32, 2], &device()), stream(&device()));
    let mut x = outside.array(0, &[3, 2], &[0, 1]);
    assert_says(raw::lend(&mut x, &stream).unwrap_err(), "at one address");
    assert_says(Tensor::export(&mut x.slice_mut(s![.., 0]), &stream).unwrap_err(), "at one address");
    assert_eq!(raw::lend(&mut x.slice_mut(s![1]), &stream).unwrap().as_mut_ptr(), outside.start);
    let tensor = Tensor::export(x, &stream).unwrap();
    assert_eq!((tensor.is_read_only(), tensor.data()), (true, outside.start.cast()));
}

//! The loader, and IDX files.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use flate2::write::GzEncoder;
use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::files::assert_says;

type Batch = (Array<f32>, Array<u32>);

/// Each row has its number and the negative of that.
fn numbered(indices: &[usize], device: &Device) -> Result<Batch> {
    let rows: Vec<_> = indices.iter().flat_map(|&index| [index as f32, -(index as f32)]).collect();
    let numbers: Vec<_> = indices.iter().map(|&index| index as u32).collect();
    Ok((
        Array::from_slice(&rows, [indices.len(), 2], device)?,
        Array::from_slice(&numbers, [indices.len()], device)?,
    ))
}

fn numbers(batches: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<u32>> {
    let check = |batch: Result<Batch>| {
        let (rows, numbers) = batch.unwrap();
        assert_eq!(*rows.device(), Device::auto().unwrap());
        let numbers = numbers.to_vec().unwrap();
        assert_eq!(
            rows.to_vec().unwrap(),
            numbers.iter().flat_map(|&n| [n as f32, -(n as f32)]).collect::<Vec<_>>()
        );
        numbers
    };
    batches.map(check).collect()
}

#[test]
fn every_source_gives_the_same_batches() -> Result<()> {
    let device = Device::auto()?;
    for (count, size) in [(0, 3), (1, 1), (2, usize::MAX), (9, 3), (11, 4)] {
        let all: Vec<_> = (0..count).collect();
        let own = Loader::new(numbered(&all, &device)?, size);
        let plain: Vec<Vec<_>> =
            all.chunks(size).map(|chunk| chunk.iter().map(|&n| n as u32).collect()).collect();
        let mixed = numbers(own.clone().shuffled(5).epoch(2));
        let mut sorted = mixed.concat();
        sorted.sort_unstable();
        assert_eq!(sorted, plain.concat());
        let host = Loader::new(numbered(&all, &Device::cpu())?, size).on_device(&device);
        let made = Loader::from_fn(count, size, |indices, _| Ok(numbered(indices, &Device::cpu())?))
            .on_device(&device);
        for loader in [own, host, made.clone(), made.prefetch(0)] {
            assert_eq!(
                (loader.len(), loader.epoch(0).len(), loader.samples()),
                (plain.len(), plain.len(), count)
            );
            assert_eq!(numbers(loader.epoch(1)), plain);
            let loader = loader.shuffled(5);
            assert_eq!(numbers(loader.epoch(2)), mixed);
            assert_eq!(
                numbers(loader.epoch(2).step_by(2)),
                mixed.iter().step_by(2).cloned().collect::<Vec<_>>()
            );
            assert_eq!(numbers(loader.drop_last().epoch(2)), mixed[..count / size]);
        }
    }
    Ok(())
}

fn order(count: usize, seed: u64, epoch: usize) -> Vec<u32> {
    let loader = Loader::from_fn(count, count, |indices, _| Ok(numbered(indices, &Device::cpu())?));
    loader.prefetch(0).shuffled(seed).epoch(epoch).next().unwrap().unwrap().1.to_vec().unwrap()
}

#[test]
fn orders_are_uniform_and_never_change() {
    // Saved runs rely on this one, which comes from the algorithm in Python.
    assert_eq!(order(8, 7, 1), [2, 5, 7, 3, 1, 6, 0, 4]);
    assert_ne!(order(20, 0, 1), order(20, 1, 0));
    let mut counts = std::collections::BTreeMap::new();
    (0..600).for_each(|epoch| *counts.entry(order(3, 0, epoch)).or_insert(0) += 1);
    assert!(counts.len() == 6 && counts.values().all(|count| (70..130).contains(count)), "{counts:?}");
}

#[test]
fn a_function_runs_ahead_on_a_thread_and_its_failures_arrive_in_turn() {
    let (calls, own) = (Arc::new(AtomicUsize::new(0)), thread::current().id());
    let counted = Arc::clone(&calls);
    let loader = Loader::from_fn(100, 1, move |indices, _| {
        counted.fetch_add(1, Ordering::SeqCst);
        assert_ne!(thread::current().id(), own);
        assert!(indices != [93], "no such picture");
        if indices == [91] {
            Err(fs::read("absent").unwrap_err().into())
        } else {
            Ok(numbered(indices, &Device::cpu())?)
        }
    });
    assert!(loader.epoch(0).nth(50).unwrap().is_ok());
    assert!(calls.load(Ordering::SeqCst) <= 3);
    let mut batches = loader.epoch(0).skip(90);
    assert!(batches.next().unwrap().is_ok());
    assert_eq!(assert_says(batches.next().unwrap(), &["samples [91]", "No such file"]), ErrorKind::File);
    assert!(batches.next().unwrap().is_ok());
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(batches.next())));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"no such picture"));
}

#[test]
fn a_functions_own_error_can_be_had_back() {
    let loader = Loader::<Array<f32>>::from_fn(2, 1, |indices, _| match indices {
        [0] => Err(std::fmt::Error.into()),
        _ => Err(warpline::Error::other(std::fmt::Error).into()),
    });
    let causes = loader.epoch(0).map(|batch| batch.unwrap_err().downcast_ref().copied());
    assert_eq!(causes.collect::<Vec<_>>(), [Some(std::fmt::Error); 2]);
}

#[test]
#[should_panic = "the shapes [[4, 2], [5]]"]
fn arrays_must_have_the_same_samples() {
    let zeros = |shape: &[usize]| Array::<f32>::zeros(shape, &Device::cpu());
    let _ = Loader::new((zeros(&[4, 2]), zeros(&[5])), 2);
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn idx<T: Number>(bytes: &[u8]) -> Result<Array<T>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data.gz"), bytes).unwrap();
    load_idx(folder.path().join("data.gz"), &Device::auto()?)
}

#[test]
fn idx_files_of_every_type_are_read_packed_or_not() -> Result<()> {
    let file = |code: u8, data: &[u8]| [&[0, 0, code, 1, 0, 0, 0, 1], data].concat();
    assert_eq!(idx::<i8>(&file(0x09, &[0xfe]))?.to_vec()?, [-2]);
    assert_eq!(idx::<i16>(&file(0x0b, &[0xfe, 0]))?.to_vec()?, [-512]);
    assert_eq!(idx::<i32>(&file(0x0c, &[0, 1, 0, 2]))?.to_vec()?, [65538]);
    assert_eq!(idx::<f32>(&file(0x0d, &[0x3f, 0xc0, 0, 0]))?.to_vec()?, [1.5]);
    assert_eq!(idx::<f64>(&file(0x0e, &[0xc0, 4, 0, 0, 0, 0, 0, 0]))?.to_vec()?, [-2.5]);
    assert_eq!(idx::<u8>(&[0, 0, 8, 0, 9])?.item()?, 9);
    assert_eq!(idx::<f64>(&[0, 0, 0x0e, 1, 0, 0, 0, 0])?.shape(), [0]);
    let plain = [0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6];
    let parts = [packed(&plain[..7]), packed(&plain[7..])].concat();
    for bytes in [plain.to_vec(), packed(&plain), packed(&packed(&plain)), parts] {
        let array = idx::<u8>(&bytes)?;
        assert_eq!((array.shape(), array.to_vec()?), (&[2, 3][..], vec![1, 2, 3, 4, 5, 6]));
    }
    for whole in [plain.to_vec(), packed(&plain)] {
        (0..whole.len()).for_each(|length| _ = assert_says(idx::<u8>(&whole[..length]), &["data.gz is"]));
    }
    let mut flipped = packed(&plain);
    *flipped.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_says(idx::<u8>(&flipped), &["damaged gzip"]);
    assert_says(idx::<f32>(&plain), &["`Array<u8>`"]);
    assert_says(idx::<u8>(&[&plain[..], &[7]].concat()), &["more than the 6 bytes"]);
    assert_says(idx::<u8>(&[&[0, 0, 8, 4], &[0xff; 16][..]].concat()), &["cut short"]);
    assert_says(idx::<u8>(b"<html>"), &["no IDX file: it is a web page"]);
    Ok(())
}

#[test]
fn a_function_is_told_the_epoch() -> Result<()> {
    let loader = Loader::from_fn(1, 1, |_, epoch| Ok(Array::full([1], epoch, &Device::cpu())));
    assert_eq!(loader.epoch(5).next().unwrap()?.item()?, 5);
    Ok(())
}

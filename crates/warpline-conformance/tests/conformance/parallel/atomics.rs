//! Atomic updates, of every type and in every memory space.

use std::fmt::Debug;

use warpline::ErrorKind;
use warpline::prelude::*;

use super::{assert_each, noise, place_of};
use crate::oracle::{device, download, fails, ok, upload};

/// An update, and what it leaves in the element as plain Rust.
type Rule<T> = (&'static str, fn(T, T) -> T);

type Kernel<T> = for<'a> fn(&'a Array<[T; 2]>, &'a mut Array<[T; 6]>) -> warpline::Launch<'a>;

/// A kernel in which thread `(pair, rule)` makes one update in global, shared and local memory, and
/// records the old and the new value of each.
macro_rules! updates {
    ($kernel:ident<$bound:ident>: $($number:literal $name:ident)*) => {
        #[kernel]
        fn $kernel<T: atomic::$bound>(pairs: &[[T; 2]], out: &mut [[T; 6]]) {
            #[device]
            fn update<T: atomic::$bound>(element: &mut T, value: T) -> T {
                match block::index() {
                    $($number => atomic::$name(element, value),)*
                    _ => unreachable!(),
                }
            }
            let ([mut local, value], own) = (pairs[block::thread_index()], &mut out[grid::index()]);
            let mut shared = block::shared::<T, 256>();
            (own[1], shared[block::thread_index()]) = (local, local);
            own[0] = update(&mut own[1], value);
            (own[2], own[3]) = (update(&mut shared[block::thread_index()], value), shared[block::thread_index()]);
            (own[4], own[5]) = (update(&mut local, value), local);
        }
    };
}

updates!(on_addends<Addend>: 0 add 1 sub);
updates!(on_words<Word>: 0 min 1 max 2 swap);
updates!(on_integers<IntegerWord>: 0 and 1 or 2 xor);
updates!(on_unsigned<UnsignedWord>: 0 increment 1 decrement);

/// Tries each rule on every pair of the values. They are compared as text, which tells zeros apart and NaNs not.
#[track_caller]
fn check<T: Element + Debug>(kernel: Kernel<T>, values: &[T], rules: &[Rule<T>]) {
    let pairs: Vec<_> =
        values.iter().flat_map(|&old| values.iter().map(move |&value| [old, value])).collect();
    let mut out = Array::full([rules.len() * pairs.len()], [values[0]; 6], &device());
    ok(kernel(&upload(&pairs), &mut out).launch(Grid::new(rules.len(), pairs.len())));
    for (index, found) in download(&out).into_iter().enumerate() {
        let ((name, rule), [old, value]) = (rules[index / pairs.len()], pairs[index % pairs.len()]);
        let expected = [[old, rule(old, value)]; 3].concat();
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{name} of {value:?} on {old:?}");
    }
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        #[test]
        fn $ty() {
            let values = [0, 1, 2, 77, $ty::MAX, $ty::MAX - 1, $ty::MIN, $ty::MAX / 2 + 1, !5, noise(1) as $ty];
            check(|a, b| on_addends(a, b), &values, &[("add", $ty::wrapping_add), ("sub", $ty::wrapping_sub)]);
            check(|a, b| on_words(a, b), &values, &[("min", Ord::min), ("max", Ord::max), ("swap", |_, new| new)]);
            check(|a, b| on_integers(a, b), &values, &[("and", |a, b| a & b), ("or", |a, b| a | b), ("xor", |a, b| a ^ b)]);
        }
    )*};
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        #[test]
        fn $ty() {
            let values = [0.0, -0.0, 1.5, -2.25, 1e-20, -1e30, $ty::MAX, $ty::INFINITY, $ty::NEG_INFINITY, $ty::NAN, -$ty::NAN];
            check(|a, b| on_addends(a, b), &values, &[("add", |a, b| a + b), ("sub", |a, b| a - b)]);
            let min = |a: $ty, b: $ty| if a.is_nan() || (!b.is_nan() && b.total_cmp(&a).is_lt()) { b } else { a };
            let max = |a: $ty, b: $ty| if a.is_nan() || (!b.is_nan() && b.total_cmp(&a).is_gt()) { b } else { a };
            check(|a, b| on_words(a, b), &values, &[("min", min), ("max", max), ("swap", |_, new| new)]);
        }
    )*};
}

mod each_update_of {
    use super::*;

    integers!(u32 i32 u64 i64);
    floats!(f32 f64);

    #[test]
    fn zeros_and_nans_on_the_host() {
        for (old, value, least, greatest) in [
            (0.0, -0.0, -0.0, 0.0),
            (-0.0, 0.0, -0.0, 0.0),
            (f32::NAN, 1.0, 1.0, 1.0),
            (1.0, f32::NAN, 1.0, 1.0),
            (1.0, -2.0, -2.0, 1.0),
        ] {
            let mut elements = [old; 2];
            atomic::min(&mut elements[0], value);
            atomic::max(&mut elements[1], value);
            assert_eq!(elements.map(f32::to_bits), [least, greatest].map(f32::to_bits));
        }
    }

    #[test]
    fn halves() {
        let values = [0.0, -0.0, 1.5, -2.25, 1e-6, 2049.0, 60_000.0, f32::INFINITY, f32::NAN];
        check(
            |a, b| on_addends(a, b),
            &values.map(f16::from_f32),
            &[("add", |a, b| a + b), ("sub", |a, b| a - b)],
        );
        check(
            |a, b| on_addends(a, b),
            &values.map(bf16::from_f32),
            &[("add", |a, b| a + b), ("sub", |a, b| a - b)],
        );
    }

    #[test]
    fn counters() {
        fn rules<T: Integer + From<u8>>() -> [Rule<T>; 2] {
            [
                ("increment", |old, limit| if old < limit { old + 1.into() } else { 0.into() }),
                (
                    "decrement",
                    |old, limit| if old > 0.into() && old <= limit { old - 1.into() } else { limit },
                ),
            ]
        }
        check(|a, b| on_unsigned(a, b), &[0, 1, 2, 9, 1 << 31, u32::MAX], &rules());
        check(|a, b| on_unsigned(a, b), &[0, 1, 2, 9, u32::MAX.into(), 1 << 32, 1 << 63, u64::MAX], &rules());
    }
}

/// Counts in shared memory, and then adds the block's counts to the launch's.
#[kernel]
fn histogram<T: atomic::Addend>(bins: &mut [T]) {
    let mut own = block::shared::<T, 37>();
    if block::thread_index() < 37 {
        own[block::thread_index()] = T::ZERO;
    }
    block::sync();
    atomic::add(&mut own[noise(grid::index()) as usize % 37], T::ONE);
    block::sync();
    if block::thread_index() < 37 {
        atomic::add(&mut bins[block::thread_index()], own[block::thread_index()]);
    }
}

#[test]
fn no_addition_is_lost() {
    fn check<T: atomic::Addend + From<u8>>() {
        let mut bins = Array::<T>::zeros([37], &device());
        ok(histogram(&mut bins).launch(Grid::new(30, 200)));
        let count = |bin| (0..6000).filter(|&n| noise(n) as usize % 37 == bin).count();
        assert_each(&download(&bins), |bin| u8::try_from(count(bin)).unwrap().into());
    }
    check::<u32>();
    check::<i64>();
    check::<f32>();
    check::<f64>();
    check::<f16>();
    check::<bf16>();
}

#[kernel]
fn contend(words: &mut [u64], extremes: &mut [f64], tickets: &mut [u64], swapped: &mut [u64]) {
    let (own, bits) = (grid::index(), noise(grid::index()));
    tickets[own] = atomic::increment(&mut words[0], u64::MAX);
    swapped[own] = atomic::swap(&mut words[1], own as u64 + 1);
    atomic::xor(&mut words[2], bits);
    atomic::max(&mut words[3], bits);
    atomic::min(&mut extremes[0], bits as i64 as f64);
    let mut seen = atomic::load(&words[4]);
    loop {
        let found = atomic::compare_swap(&mut words[4], seen, seen.wrapping_mul(bits | 1));
        if found == seen {
            break;
        }
        seen = found;
    }
}

#[test]
fn contended_updates_happen_one_at_a_time() {
    let (mut words, mut extremes) = (upload(&[0, 0, 0, 0, 1]), upload(&[f64::NAN]));
    let [mut tickets, mut swapped] = [(); 2].map(|()| Array::zeros([1500], &device()));
    ok(contend(&mut words, &mut extremes, &mut tickets, &mut swapped).launch(Grid::new(15, 100)));
    let (words, all) = (download(&words), || (0..1500).map(noise));
    let product = all().fold(1, |product: u64, bits| product.wrapping_mul(bits | 1));
    assert_eq!(words[2..], [all().fold(0, |a, b| a ^ b), all().max().unwrap(), product]);
    assert_eq!(download(&extremes), [all().map(|bits| bits as i64).min().unwrap() as f64]);
    for (olds, last) in [(tickets, words[0]), (swapped, words[1])] {
        let mut seen = [download(&olds), vec![last]].concat();
        seen.sort_unstable();
        assert_each(&seen, |n| n as u64);
    }
}

#[kernel]
fn try_swap<T: atomic::Word>(cases: &mut [[T; 3]]) {
    let [element, expected, new] = &mut cases[grid::index()];
    *expected = atomic::compare_swap(element, *expected, *new);
}

#[test]
fn compare_swap_compares_bits() {
    let mut cases = upload(&[[1.0, 1.0, 7.0], [1.0, 2.0, 7.0], [0.0, -0.0, 7.0], [f32::NAN, f32::NAN, 7.0]]);
    ok(try_swap(&mut cases).launch(Grid::new(1, 4)));
    let expected = "[[7.0, 1.0, 7.0], [1.0, 1.0, 7.0], [0.0, 0.0, 7.0], [7.0, NaN, 7.0]]";
    assert_eq!(format!("{:?}", download(&cases)), expected);

    let mut cases = upload(&[[-1i64, -1, 7], [1 << 32, 0, 7]]);
    ok(try_swap(&mut cases).launch(Grid::new(1, 2)));
    assert_eq!(download(&cases), [[7, -1, 7], [1 << 32, 1 << 32, 7]]);
}

/// A reference that may point to any space, which only the running kernel knows.
#[device]
fn anywhere(global: &mut u32) -> u32 {
    let (mut shared, mut local) = (block::shared::<u32, 96>(), 10);
    shared[block::thread_index()] = 20;
    let element = match grid::index() % 3 {
        0 => global,
        1 => &mut shared[block::thread_index()],
        _ => &mut local,
    };
    atomic::add(element, 1) + 100 * *element
}

#[kernel]
fn update_anywhere(values: &mut [u32]) {
    values[grid::index()] = anywhere(&mut values[grid::index()]);
}

#[test]
fn the_space_can_be_chosen_at_run_time() {
    let mut values = upload(&[30; 96]);
    ok(update_anywhere(&mut values).launch(Grid::new(1, 96)));
    assert_each(&download(&values), |n| [3130, 2120, 1110][n % 3]);
}

#[kernel]
fn count_for_everyone(total: &mut [u64]) {
    atomic::system::add(&mut total[0], grid::index() as u64);
}

#[test]
fn system_scope_needs_compute_capability_6() {
    let at = place_of("atomic::system::add", include_str!("atomics.rs"));
    let refusal = |found| [&at, "system scope", "needs compute capability 6.0", found];
    let mut total = upload(&[0]);
    let code = ok(count_for_everyone(&mut total).code());
    fails(
        code.ptx(warpline::Target::sm(52)).map(drop),
        ErrorKind::Unsupported,
        &refusal("found: compute capability 5.2"),
    );

    let launched = count_for_everyone(&mut total).launch(Grid::new(10, 100));
    if device().target().is_some_and(|target| target.capability() < (6, 0)) {
        fails(launched, ErrorKind::Unsupported, &refusal("found: compute capability"));
    } else {
        ok(launched);
        assert_eq!(download(&total), [499_500]);
    }
}

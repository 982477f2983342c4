//! Panics inside array expressions.

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::devices::{add_in_place, counting, device, own_device, vector};

#[test]
fn a_division_by_zero_names_the_line_that_asked_for_it() {
    let (quotient, line) = (vector(&[6, 7]) / vector(&[3, 0]), line!());
    let error = (&quotient + 1).to_vec().unwrap_err();
    let panic = error.panic().unwrap();
    assert_eq!(panic.message(), "attempt to divide by zero");
    assert_eq!(panic.location().map(|place| (place.file(), place.line())), Some((file!(), line)));
    let x = vector(&[7, -7]);
    assert_eq!([&x / 2, &x % 2].map(|result| result.to_vec().unwrap()), [[3, -3], [1, -1]]);
}

#[test]
fn forgotten_shared_memory_is_pointed_out() {
    #[kernel]
    fn stage(values: &mut [u32]) {
        block::dynamic_shared::<u32>()[0] = values[0];
    }
    let failure = |len: usize, bytes: usize| {
        let mut x = counting(len, &device());
        stage(&mut x).shared_bytes(bytes).launch(1).and_then(|()| x.to_vec()).unwrap_err().to_string()
    };
    assert!(failure(1, 0).contains("`shared_bytes`") && !failure(0, 4).contains("`shared_bytes`"));
}

#[test]
fn a_closure_has_no_thread_of_its_own() {
    #[device]
    fn count_down(steps: u32) -> u32 {
        if steps == 0 { warp::lane() as u32 } else { count_down(steps - 1) }
    }
    let x = counting(5000, &device());
    let after_barrier = device_fn!(|a: u32, b: u32| {
        block::sync();
        a + b
    });
    for (result, line) in [
        (x.map(device_fn!(|a: u32| a + grid::index() as u32)), line!()),
        (x.map(device_fn!(|a: u32| a + grid::index() as u32)).max(), line!()),
        (x.map(device_fn!(|a: u32| count_down(a % 3))), line!()),
        (x.map(device_fn!(|a: u32| warp::shuffle(a, 0))).cumsum(0), line!()),
        (x.map(device_fn!(|a: u32| a + block::shared::<u32, 1>()[0])), line!()),
        (x.reduce(0, after_barrier), line!() - 9),
    ] {
        let error = result.to_vec().unwrap_err().to_string();
        assert!(
            error.contains("`Array::from_fn`") && error.contains(&format!("{}:{line}:", file!())),
            "{error}"
        );
    }
}

#[test]
fn nothing_that_was_computed_from_a_panic_can_be_read() {
    let table = vector(&[1u32, 2]);
    let looked_up = vector(&[0u32, 5]).map(device_fn!(|i: u32| table[i as usize]));
    let error = looked_up.to_vec().unwrap_err();
    assert_eq!(error.panic().unwrap().message(), "index out of bounds: the len is 2 but the index is 5");
    for array in [looked_up.clone(), looked_up.sum(), &looked_up + &table, looked_up.reshape([1, 2])] {
        assert_eq!(array.to_vec().unwrap_err().kind(), ErrorKind::Panic);
    }
    assert_eq!(table.sum().item().unwrap(), 3);
}

#[test]
fn an_operation_with_kernels_of_its_own_fails_at_each_read() {
    let failed = || vector(&[6, 7]) / vector(&[3, 0]);
    for result in [failed().sort(0), failed().argsort(0).cast()] {
        for _ in 0..2 {
            assert_eq!(result.to_vec().unwrap_err().kind(), ErrorKind::Panic);
        }
    }
}

#[test]
fn a_write_is_not_blamed_for_the_reader_that_it_has_to_run_first() {
    let mut x = vector(&[1u32, 0]);
    let reader = 6 / &x;
    add_in_place(&mut x, 1);
    assert_eq!(x.to_vec().unwrap(), [2, 1]);
    assert_eq!(reader.to_vec().unwrap_err().kind(), ErrorKind::Panic);
}

#[test]
fn a_replay_is_not_blamed_for_its_last_input() {
    let mut recorded = warpline::Recorded::new(|x: &Array<u32>| Ok(x + 1));
    for _ in 0..3 {
        assert_eq!(recorded.call(&vector(&[4, 5])).unwrap().to_vec().unwrap(), [5, 6]);
        let failed = recorded.call(&(6 / vector(&[3u32, 0])));
        assert_eq!(failed.and_then(|output| output.to_vec()).unwrap_err().kind(), ErrorKind::Panic);
    }
}

#[test]
fn a_replay_is_not_blamed_for_what_was_made_of_its_last_output() {
    let mut recorded = warpline::Recorded::new(|x: &Array<u32>| Ok(x + 1));
    // The first two calls record.
    let [_, output] = [(); 2].map(|()| recorded.call(&vector(&[0, 1])).unwrap());
    let (absurd, failed) = (output.broadcast_to([1 << 46, 2]) * 3, 6 / (&output - 1));
    drop(output);
    assert_eq!(recorded.call(&vector(&[4, 5])).unwrap().to_vec().unwrap(), [5, 6]);
    assert_eq!(absurd.slice(s![7]).to_vec().unwrap(), [3, 6]);
    assert_eq!(failed.to_vec().unwrap_err().kind(), ErrorKind::Panic);
}

#[test]
fn a_sum_does_not_wait_for_a_block_that_panicked() {
    let x = counting(100_000, &device()).eval().unwrap();
    for failing in [0, 50_001, 99_999] {
        let error = (&x / (&x ^ failing)).sum().item().unwrap_err();
        assert_eq!(error.panic().unwrap().message(), "attempt to divide by zero");
    }
}

#[test]
fn a_panic_deep_in_a_chain_that_was_never_read_is_not_lost() {
    let mut x = vector(&[i32::MIN]) / -1;
    for _ in 0..200 {
        x += 1;
    }
    assert_eq!(x.item().unwrap_err().panic().unwrap().message(), "attempt to divide with overflow");
}

#[test]
fn a_moved_copy_of_a_failed_array_has_no_value() {
    for by_moving in [false, true] {
        let quotient = vector(&[6, 7]) / vector(&[3, 0]);
        // The CPU fails at once, and a GPU at the first read.
        let copy = if by_moving { quotient.to_device(&own_device(|_| {})) } else { quotient.to_unified() };
        for _ in 0..2 {
            assert_eq!(copy.clone().and_then(|copy| copy.to_vec()).unwrap_err().kind(), ErrorKind::Panic);
        }
    }
}

#[test]
fn a_chain_of_closures_that_cannot_run_stays_short() {
    let run = || {
        let device = own_device(|_| {});
        device.set_memory_limit(Some(0)).unwrap();
        let zero = Array::<u32>::zeros([1], &device);
        let mut x = zero.clone();
        for _ in 0..5000 {
            x = zero.map(device_fn!(|i: u32| x[i as usize] + 1));
        }
        x.item().unwrap_err().kind()
    };
    let kind = std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(kind, ErrorKind::OutOfMemory);
}

#[kernel(child)]
fn idle() {}

#[test]
fn an_input_that_a_failed_kernel_overwrote_is_not_used_again() {
    // The first round asks for a block that no device has, and a second round would not.
    let stepped = counting(1, &own_device(|_| {})).map(device_fn!(|value: u32| {
        idle::as_child().launch(Grid::new(1, if value == 0 { 4096 } else { 1 }));
        value + 1
    }));
    for _ in 0..2 {
        assert_eq!(stepped.item().unwrap_err().kind(), ErrorKind::LaunchLimit);
    }
}

#[test]
fn a_failed_check_in_an_earlier_kernel_leads_to_no_wild_access() {
    let device = own_device(|options| options.fusion = false);
    let (x, bad) = (counting(1000, &device), counting(1000, &device) + 500);
    // The positions get this memory from the pool, and those that fail their check leave it as it is.
    let spoil = || drop([(); 4].map(|()| Array::full([1000], usize::MAX / 16, &device).eval().unwrap()));
    for result in [x.take(&bad), x.scatter([&bad], 7), x.scatter_add([&bad], 7)] {
        spoil();
        assert_eq!(result.to_vec().unwrap_err().kind(), ErrorKind::Panic);
    }
    assert_eq!(x.sum().item().unwrap(), 499_500);
}

#[test]
fn a_panic_inside_a_selection_leads_to_no_wild_store() {
    let x = counting(50_000, &own_device(|_| {}));
    for zero in [0, 5, 1024, 49_999] {
        let mask = (u32::MAX / (&x ^ zero)).greater(0);
        assert_eq!(x.select(&mask).unwrap_err().kind(), ErrorKind::Panic);
    }
    assert_eq!(x.select(&x.less(3)).unwrap().to_vec().unwrap(), [0, 1, 2]);
}

#[test]
fn a_scan_gives_its_closure_no_element_twice() {
    for (len, columns) in [(2, 1), (101, 1), (101, 3)] {
        let last = device_fn!(|i: usize, _j: usize| if i == len - 1 { 2_000_000_000 } else { 1 });
        let x = Array::<i32>::from_fn([len, columns], last, &device());
        let sums = x.scan(0, device_fn!(|a: i32, b: i32| a.checked_add(b).unwrap()));
        assert_eq!(sums.slice(s![-1, 0]).item().unwrap(), 1_999_999_999 + len as i32);
    }
}

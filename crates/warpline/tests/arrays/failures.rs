//! Panics inside array expressions.

use warpline::ErrorKind;

use crate::devices::vector;

#[test]
fn a_division_by_zero_names_the_line_that_asked_for_it() {
    let (quotient, line) = (vector(&[6, 7]) / vector(&[3, 0]), line!());
    let error = (&quotient + 1).to_vec().unwrap_err();
    let panic = error.panic().unwrap();
    assert_eq!(panic.message(), "attempt to divide by zero");
    assert_eq!(panic.location().map(|(file, line, _)| (file, line)), Some((file!(), line)));
    assert_eq!((vector(&[6, 7]) / 2).to_vec().unwrap(), [3, 3]);
}

#[test]
fn nothing_that_was_computed_from_a_panic_can_be_read() {
    let table = vector(&[1u32, 2]);
    let looked_up = vector(&[0u32, 5]).map(warpline::device_fn!(|i: u32| table[i as usize]));
    let error = looked_up.to_vec().unwrap_err();
    assert_eq!(error.panic().unwrap().message(), "index out of bounds: the len is 2 but the index is 5");
    for array in [looked_up.clone(), looked_up.sum(), &looked_up + &table, looked_up.reshape([1, 2])] {
        assert_eq!(array.to_vec().unwrap_err().kind(), ErrorKind::Panic);
    }
    assert_eq!(table.sum().item().unwrap(), 3);
}

#[test]
fn a_panic_deep_in_a_chain_that_was_never_read_is_not_lost() {
    let mut x = vector(&[i32::MIN]) / -1;
    for _ in 0..200 {
        x += 1;
    }
    assert_eq!(x.item().unwrap_err().panic().unwrap().message(), "attempt to divide with overflow");
}

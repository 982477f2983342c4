//! What each mistake says, where it points, and that the arrays survive it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use insta::assert_snapshot;
use warpline::prelude::*;

use crate::devices::{counting, device, vector};

/// The message of a panic that must blame this file.
fn refusal(work: &mut dyn FnMut()) -> String {
    thread_local!(static BLAMED: RefCell<String> = const { RefCell::new(String::new()) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            BLAMED.set(panic.location().unwrap().file().to_owned());
            usual(panic);
        }));
    });
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(work)) else { return "NO PANIC".into() };
    let message = payload
        .downcast::<String>()
        .map_or_else(|text| text.downcast::<&str>().unwrap().to_string(), |text| *text);
    let blamed = BLAMED.take();
    if blamed == file!() { message } else { format!("WRONGLY AT {blamed}: {message}") }
}

macro_rules! refusals {
    ($($work:expr),* $(,)?) => { [$(refusal(&mut || _ = $work)),*].join("\n") };
}

fn matrix() -> Array<u32> {
    counting(6, &device()).reshape([2, 3])
}

#[test]
fn a_bad_axis_is_named_with_the_shape() {
    let x = matrix();
    let messages = refusals![
        x.dim(2),
        x.sum_axis(-3),
        x.argmax_axis(Keep([1, -1])),
        x.cumsum(2),
        x.insert_axis(3),
        x.squeeze_axis(0),
        x.squeeze_axis(Keep(0)),
        x.permute([0]),
        x.move_axis(0, 2),
        x.reverse(2),
        x.roll(1, 2),
        x.split(2, 2),
        x.take_axis(&x, 2),
        Array::concatenate([&x], 2),
        Array::stack([&x], -4),
        x.dims::<3>(),
    ];
    assert_snapshot!(messages, @r"
    `dim` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `sum` was given axis -3, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `argmax` was given axis 1 of the shape [2, 3] twice, in [1, -1]
    `cumsum` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `insert_axis` cannot add an axis 3 to the shape [2, 3]
      help: give one from -3 to 2
    `squeeze_axis` cannot remove axis 0 of the shape [2, 3], since its length is not 1
    `squeeze_axis` is no reduction, so `Keep` means nothing to it
      help: give the axes alone
    `permute` needs each axis of the shape [2, 3] once, and got [0]
    `move_axis` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `reverse` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `roll` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `split` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `take_axis` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `concatenate` was given axis 2, which the shape [2, 3] does not have
      help: give one from -2 to 1
    `stack` cannot add an axis -4 to the shape [2, 3]
      help: give one from -3 to 2
    `dims` was asked for 3 axes, and the array has the shape [2, 3]
    ");
}

#[test]
fn shapes_that_do_not_fit_are_named_and_nothing_is_lost() {
    let (mut x, four) = (matrix(), counting(4, &device()));
    let messages = refusals![
        x.slice(s![.., 3]),
        x.slice(s![1..;0]),
        x.slice(s![0, 0, 0]),
        x.slice(s![0;2]),
        x.slice_mut(s![-3]),
        x.less(&four),
        x.less(1).if_else(&four, 0),
        (&x, &four).map(device_fn!(|a: u32, b: u32| a + b)),
        x.assign(&four),
        x.assign_slice(s![0], &four),
        x.assign_where(four.less(1).insert_axis(0), 0),
        x.assign_where(four.slice(s![..3]).less(1), 0),
        {
            let mut row = x.slice_mut(s![0]);
            row += matrix();
        },
        x.select(&four.less(1)),
        x.gather([&four; 3]),
        x.gather([&four, &x]),
        x.take_along_axis(&four, 1),
        x.scatter([&four], &four),
        Array::concatenate([&x, &x.t()], 0),
        Array::stack([&x, &four], 0),
        x.pad([[1, 1]; 3], Padding::Edge),
        x.slice(s![..0]).pad([[1, 1]], Padding::Wrap),
        x.pad([[usize::MAX, 1]], Padding::Edge),
        x.tile([1 << 60]),
        x.split(0, 0),
        x.windows(4, 1),
        four.triu(0),
        four.diagonal(0),
        Array::from_fn([2], device_fn!(|i: usize, j: usize| i + j), &device()),
        Array::<u32>::arange(0, 5, 0, &device()),
        Array::<u32>::zeros([INFER], &device()),
    ];
    let errors = [x.assign_selected(&x.less(2), &four).err(), x.slice(s![..0]).max_axis(0).to_vec().err()];
    let messages = errors.into_iter().fold(messages, |text, error| format!("{text}\n{}", error.unwrap()));
    assert_snapshot!(messages, @r"
    cannot take s![.., 3] of the shape [2, 3]
      help: index 3 is out of bounds for axis 1, whose length is 3
    cannot take s![1..;0] of the shape [2, 3]
      help: a step cannot be zero
    cannot take s![0, 0, 0] of the shape [2, 3]
      help: there are more indices and ranges than axes
    only a range has a step, and `0` is none
    cannot take s![-3] of the shape [2, 3]
      help: index -3 is out of bounds for axis 0, whose length is 2
    `less` cannot broadcast the shapes [2, 3] and [4] together
      help: counting from the last, each pair of lengths must be equal or have a 1
    `if_else` cannot broadcast the shapes [2, 3] and [4] together
      help: counting from the last, each pair of lengths must be equal or have a 1
    `map` cannot broadcast the shapes [2, 3] and [4] together
      help: counting from the last, each pair of lengths must be equal or have a 1
    `assign` cannot broadcast the shape [4] to [2, 3]
    `assign` cannot broadcast the shape [4] to [3]
    `assign_where` cannot broadcast the shape [1, 4] to [2, 3]
    `assign_where` has a mask of shape [3] for an array of shape [2, 3]
      help: say which axes it lies along, with `insert_axis`
    `+=` cannot broadcast the shape [2, 3] to [3]
    `select` has a mask of shape [4] for the shape [2, 3]
      help: a mask has the lengths of the array's first axes
    `gather` has 3 arrays of indices for the shape [2, 3]
    `gather` cannot broadcast the shapes [4] and [2, 3] together
      help: counting from the last, each pair of lengths must be equal or have a 1
    `take_along_axis` along axis 1 has indices of shape [4] for the shape [2, 3]
      help: the other axes must have the same length, or length 1
    `scatter` cannot broadcast the shape [4] to [4, 3]
    `concatenate` along axis 0 has the shape [2, 3] in array 0, and [3, 2] in array 1
      help: the lengths of all the other axes must be the same
    `stack` has the shape [2, 3] in array 0, and [4] in array 1
      help: all must have the same shape; `concatenate` joins along an axis that they have
    `pad` has 3 pairs of widths for the shape [2, 3]
    `pad` cannot extend the empty axis 0 of the shape [0, 3]
    the shape [18446744073709551615, 18446744073709551615] is too large
      help: a length has overflowed, or is `INFER`, which only `reshape` takes
    the shape [2, 3458764513820540928] is too large
      help: an array has at most 2^48 elements
    `split` cannot make no parts
    `windows` of 4 do not fit on axis 1 of the shape [2, 3]
    `triu` needs two axes or more, and the array has the shape [4]
    `diagonal` needs two axes or more, and the array has the shape [4]
    `from_fn` has a closure of 2 indices for the shape [2]
    `arange` cannot go from 0 to 5 in steps of 0
    the shape [18446744073709551615] is too large
      help: a length has overflowed, or is `INFER`, which only `reshape` takes
    `assign_selected` has values of shape [4] for a selection of shape [2]
      help: give a value for each true element of the mask, or use `assign_where`
    `max` over the axes [0] of the shape [0, 3] has no elements to choose from
      help: check `is_empty` first, or use `reduce`, which has an initial value
    ");
    assert_eq!(x.to_vec().unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_bad_index_is_an_error_with_its_value_and_the_line() {
    let (x, bad) = (matrix(), vector(&[0i64, -7]));
    let results = [
        (x.take(&bad), line!(), 6),
        (x.take_axis(&bad, 1).sum(), line!(), 3),
        (x.take_along_axis(&bad.insert_axis(1), 1), line!(), 3),
        (x.gather([&bad]), line!(), 2),
        (x.scatter([&bad], 9), line!(), 2),
        (x.scatter_add([&bad], 9), line!(), 2),
    ];
    for (result, line, len) in results {
        let error = result.to_vec().unwrap_err();
        let panic = error.panic().unwrap();
        assert_eq!(panic.message(), format!("index -7 is out of bounds for an axis of length {len}"));
        assert_eq!(panic.location().map(|place| (place.file(), place.line())), Some((file!(), line)));
    }
    assert!(x.take(&vector(&[u64::MAX])).item().is_err() && x.take(&vector(&[1i128 << 64])).item().is_err());
    assert_eq!(x.to_vec().unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_floored_division_by_zero_names_the_line() {
    let x = matrix();
    for (result, line) in [(x.div_floor(0), line!()), (x.mod_floor(0), line!())] {
        let error = result.to_vec().unwrap_err();
        assert_eq!(
            error.panic().unwrap().location().map(|place| (place.file(), place.line())),
            Some((file!(), line))
        );
    }
}

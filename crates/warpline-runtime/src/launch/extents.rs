//! The bytes that each array argument of a `#[kernel]` covers.

use std::ops::Range;

use warpline_cpu::Argument;
use warpline_lang::program::Input;

/// The addresses that an input with these words reaches, if it is an array that takes any room.
pub(super) fn of_array(input: &Input, words: &[u64]) -> Option<Range<i128>> {
    let (element, shape, strides) = match *input {
        Input::Slice { element, .. } => (element, &words[1..], &[1][..]),
        Input::View { element, rank, .. } => (element, &words[1..=rank], &words[1 + rank..]),
        _ => return None,
    };
    let (size, first) = (element.ty().layout().size as i128, i128::from(words[0]));
    let mut bytes = first..first + size;
    for (&len, &stride) in shape.iter().zip(strides) {
        let reach = (i128::from(len.checked_sub(1)?) * i128::from(stride as i64)).saturating_mul(size);
        bytes = bytes.start.saturating_add(reach.min(0))..bytes.end.saturating_add(reach.max(0));
    }
    (size > 0).then_some(bytes)
}

/// The arrays among these named inputs, for the sanitizer to hold a launch with these words to.
#[cold]
pub(super) fn of<'a>(inputs: impl Iterator<Item = (&'a str, &'a Input)>, mut words: &[u64]) -> Vec<Argument> {
    let mut arrays = Vec::new();
    inputs.for_each(|(name, input)| add(&mut arrays, format!("argument `{name}`"), input, &mut words));
    arrays
}

fn add(arrays: &mut Vec<Argument>, name: String, input: &Input, words: &mut &[u64]) {
    let (count, read_only) = match *input {
        Input::Value(ty) => (ty.ty().part_count(), None),
        Input::Constant(..) => (0, None),
        Input::Slice { read_only, .. } => (2, Some(read_only)),
        Input::View { rank, read_only, .. } => (1 + 2 * rank, Some(read_only)),
        Input::Function(_, ref captures) => {
            return captures
                .iter()
                .for_each(|input| add(arrays, format!("an array that {name} captured"), input, words));
        }
    };
    let own = words.split_off(..count).expect("each input has its words");
    if let Some(read_only) = read_only {
        let (address, bytes) = of_array(input, own)
            .map_or((own[0], 0), |bytes| (bytes.start as u64, (bytes.end - bytes.start) as u64));
        arrays.push(Argument { name, address, bytes, writable: !read_only, gaps: None });
    }
}

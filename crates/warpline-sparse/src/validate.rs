//! Checks of what users pass. Indices are checked on their device, in the copy that the matrix goes on to use.

use warpline_array::extension::Field;
use warpline_array::{Array, s};
use warpline_lang::{Complex, Element, Integer, Number};
use warpline_macros::device_fn;
use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

/// The most rows, columns or entries. cuSPARSE's indices are `i32`, and it rounds counts up to whole tiles.
pub(crate) const LIMIT: usize = 2_000_000_000;
const OUT_OF_RANGE: u32 = u32::MAX;

/// The position of a number that cannot be used, and its text.
type Culprit = (usize, String);

pub(crate) fn expect_within_limit(shape: [usize; 2], entries: usize) -> Result<()> {
    let headline = match () {
        () if shape.iter().any(|&len| len > LIMIT) => {
            format!("a sparse matrix cannot have the shape {shape:?}")
        }
        () if entries > LIMIT => format!("a sparse matrix cannot have {entries} entries"),
        () => return Ok(()),
    };
    let why = format!("its indices have 32 bits, so it has at most {LIMIT} rows, columns and entries");
    Err(error(ErrorKind::Shape, headline, &[("why", &why), ("help", "split the matrix into blocks")]))
}

#[track_caller]
pub(crate) fn expect_square(name: &str, shape: [usize; 2]) {
    assert!(shape[0] == shape[1], "`{name}` needs a square matrix, and this has the shape {shape:?}");
}

/// Checks that a matrix's lists have one axis and one length.
pub(crate) fn expect_lists(lists: &[(&str, &[usize])]) -> Result<()> {
    if lists.iter().all(|(_, shape)| shape.len() == 1 && *shape == lists[0].1) {
        return Ok(());
    }
    let shapes: Vec<_> = lists.iter().map(|(name, shape)| format!("{name} of shape {shape:?}")).collect();
    let headline = format!("a sparse matrix cannot be made of {}", shapes.join(" and "));
    Err(error(ErrorKind::Shape, headline, &[("help", "give each one axis, with an element for each entry")]))
}

fn malformed(headline: String, help: &str) -> Error {
    error(ErrorKind::InvalidArgument, headline, &[("help", help)])
}

fn element<T: Element>(list: &Array<T>, position: usize) -> Result<T> {
    list.slice(s![position]).item()
}

/// One element, for a message.
pub(crate) fn shown<T: Field>(list: &Array<T>, position: usize) -> Result<String> {
    let value = element(&list.cast::<Complex<f64>>(), position)?;
    Ok(if value.im == 0.0 { format!("{:?}", value.re) } else { format!("{value}") })
}

/// The first number that nothing can be divided by.
pub(crate) fn first_unusable<T: Field>(divisors: &Array<T>) -> Result<Option<Culprit>> {
    let sizes = divisors.abs().cast::<f64>();
    let found = (sizes.equal(0.0) | !sizes.is_finite()).find_first()?;
    found.map(|position| Ok((position, shown(divisors, position)?))).transpose()
}

/// The numbers in 32 bits, and the first that is not below `bound`.
fn narrowed<I: Integer>(numbers: &Array<I>, bound: usize) -> Result<(Array<u32>, Option<Culprit>)> {
    let narrow = numbers.map(device_fn!(|number: I| {
        let wide = number.cast::<usize>();
        // The last test is for 128-bit numbers.
        if number >= I::ZERO && wide < bound && wide.cast::<I>() == number {
            wide as u32
        } else {
            OUT_OF_RANGE
        }
    }));
    match narrow.eval()?.equal(OUT_OF_RANGE).find_first()? {
        Some(position) => Ok((narrow, Some((position, element(numbers, position)?.to_string())))),
        None => Ok((narrow, None)),
    }
}

/// Indices along one axis of a shape.
pub(crate) fn indices<I: Integer>(indices: &Array<I>, shape: [usize; 2], axis: usize) -> Result<Array<u32>> {
    let (narrow, fault) = narrowed(indices, shape[axis])?;
    fault.map_or(Ok(narrow), |(entry, index)| Err(outside(entry, &index, shape, axis)))
}

fn outside(entry: usize, index: &str, shape: [usize; 2], axis: usize) -> Error {
    let headline = format!(
        "entry {entry} of a sparse matrix is in {} {index}, which the shape {shape:?} does not have",
        ["row", "column"][axis]
    );
    let is_one_past = index == shape[axis].to_string();
    let help = if is_one_past { "indices count from zero" } else { "correct the index, or the shape" };
    malformed(headline, help)
}

/// Where each row or each column starts among so many entries.
pub(crate) fn offsets<I: Integer>(
    offsets: &Array<I>,
    shape: [usize; 2],
    axis: usize,
    entries: usize,
) -> Result<Array<u32>> {
    let line = ["row", "column"][axis];
    if offsets.shape() != [shape[axis] + 1] {
        let headline =
            format!("a sparse matrix of shape {shape:?} cannot have offsets of shape {:?}", offsets.shape());
        let help =
            format!("give {}: where each {line} starts, and then the number of entries", shape[axis] + 1);
        return Err(error(ErrorKind::Shape, headline, &[("help", &help)]));
    }
    let (narrow, fault) = narrowed(offsets, entries + 1)?;
    expect_rising(&narrow, fault, line, entries).map(|()| narrow)
}

fn expect_rising(offsets: &Array<u32>, fault: Option<Culprit>, line: &str, entries: usize) -> Result<()> {
    let help = "offsets start at 0, never decrease, and end at the number of entries";
    let (first, last) = (element(offsets, 0)?, element(offsets, offsets.len() - 1)?);
    let headline = if first != 0 && first != OUT_OF_RANGE {
        format!("the first offset of a sparse matrix is {first}, and not 0")
    } else if let Some((position, offset)) = fault {
        format!("offset {position} of a sparse matrix is {offset}, and there are {entries} entries")
    } else if let Some(at) = offsets.slice(s![1..]).less(offsets.slice(s![..-1])).find_first()? {
        let (start, end) = (element(offsets, at)?, element(offsets, at + 1)?);
        format!("{line} {at} of a sparse matrix starts at offset {start} and ends at {end}")
    } else if last as usize != entries {
        format!("the last offset of a sparse matrix is {last}, and there are {entries} entries")
    } else {
        return Ok(());
    };
    Err(malformed(headline, help))
}

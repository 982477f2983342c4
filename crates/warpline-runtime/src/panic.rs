//! Puts a thread's failure into words: its message, its place in the source, and which thread it was.

use std::fmt;

use warpline_ir::{Location, LocationId, Module};

use crate::compile::Optimized;
use crate::launch::Geometry;
use crate::{Device, Error, ErrorKind};

/// A longer chain of calls is shown without its middle.
const CALLS_SHOWN: usize = 5;

/// What a thread of a kernel reported when it panicked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic {
    kernel: String,
    message: String,
    location: Option<SourceLocation>,
    block: Vec<usize>,
    thread: Vec<usize>,
}

impl Panic {
    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The panic's text, with its values.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where it happened, if that is in code that has a source.
    pub fn location(&self) -> Option<&SourceLocation> {
        self.location.as_ref()
    }

    /// The block's place in the grid, with one index for each axis of the launch.
    pub fn block(&self) -> &[usize] {
        &self.block
    }

    /// The thread's place in its block, likewise.
    pub fn thread(&self) -> &[usize] {
        &self.thread
    }
}

/// The place of a [`Panic`] in the source. Like `std::panic::Location`, it shows as `file:line:column`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation(Location);

impl SourceLocation {
    /// The path of the file, as its compiler had it.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line, from 1.
    pub fn line(&self) -> u32 {
        self.0.line
    }

    /// The column, from 1.
    pub fn column(&self) -> u32 {
        self.0.column
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&place(&self.0))
    }
}

/// A failure as a back end gives it.
pub(crate) struct Failure<'a> {
    pub message: String,
    pub location: Option<LocationId>,
    /// The calls in progress that were not inlined, innermost first.
    pub callers: &'a [LocationId],
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// `file:line:column`
pub(crate) fn place(location: &Location) -> String {
    format!("{}:{}:{}", location.file, location.line, location.column)
}

/// A position or a size as a launch spells it: a number, or an array.
pub(crate) fn axes(values: &[usize]) -> String {
    match values {
        [only] => only.to_string(),
        _ => format!("{values:?}"),
    }
}

/// The places to blame for an instruction that these calls led to, innermost first.
pub(crate) fn frames<'a>(
    module: &'a Module,
    location: Option<LocationId>,
    callers: &[LocationId],
) -> Vec<&'a Location> {
    let starts = std::iter::once(location).chain(callers.iter().copied().map(Some));
    let chain: Vec<_> = starts.flat_map(|start| module.call_chain(start)).collect();
    let mut frames: Vec<_> = chain.iter().copied().filter(|frame| !frame.tracks_caller).collect();
    if frames.is_empty() {
        frames.extend(chain.last());
    }
    frames.dedup_by_key(|frame| (frame.file.clone(), frame.line, frame.column));
    frames
}

/// Names a thread with the axes in the order of its kernel's language.
pub(crate) fn thread_name(
    kernel: &Optimized,
    geometry: &Geometry,
    block: [u32; 3],
    thread: [u32; 3],
) -> String {
    let [block, thread] = [block, thread].map(|place| match place {
        [x, y, z] if kernel.is_foreign && geometry.rank() > 1 => format!("({x}, {y}, {z})"),
        _ => axes(&geometry.in_launch_order(place)),
    });
    format!("{thread} of block {block}")
}

/// How one of our own kernels starts a panic's message, for a matrix that is at fault and not the code.
const NUMERICAL: &str = "[warpline: numerical] ";

/// The negative number that an index of a failed bounds check stands for, if one is so large that it must have wrapped.
fn wrapped_index(message: &str) -> Option<i64> {
    let (_, indices) = message.strip_prefix("index out of bounds")?.split_once("the index is")?;
    let numbers =
        indices.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    numbers.map(u64::cast_signed).find(|index| (i64::from(i32::MIN)..0).contains(index))
}

impl Failure<'_> {
    #[cold]
    pub fn into_error(self, kernel: &Optimized, geometry: &Geometry, device: &Device) -> Error {
        let frames = frames(&kernel.module, self.location, self.callers);
        let at = frames.first().map_or(String::new(), |frame| format!(" at {}", place(frame)));
        if let Some(headline) = self.message.strip_prefix(NUMERICAL) {
            let places = frames.first().map(|frame| place(frame)).into_iter();
            let error =
                places.fold(Error::new(ErrorKind::Numerical, headline), |error, at| error.note("at", at));
            return error.note("help", "regularise the matrix, or solve in the least-squares sense");
        }
        let verb = if kernel.is_foreign { "failed" } else { "panicked" };
        let headline = format!("kernel `{}` {verb}{at}:\n{}", kernel.name(), self.message);
        let mut error = Error::new(ErrorKind::Panic, headline);
        if frames.len() > 1 {
            error = error.note("calls", calls(&frames));
        }

        let (block, thread) = (geometry.in_launch_order(self.block), geometry.in_launch_order(self.thread));
        let size = geometry.in_launch_order(geometry.block);
        let index: Vec<_> = (0..size.len()).map(|axis| block[axis] * size[axis] + thread[axis]).collect();
        let name = thread_name(kernel, geometry, self.block, self.thread);
        let in_grid =
            if kernel.is_foreign { String::new() } else { format!(" ({} in the grid)", axes(&index)) };
        error = error.note("thread", format!("{name}{in_grid}, on {device}"));
        if let Some(asked) =
            geometry.asked().filter(|asked| index.iter().zip(asked).any(|(index, count)| index >= count))
        {
            let help = format!(
                "the launch asked for {} threads and was rounded up to whole blocks, so this one is extra:\n\
                 guard the kernel's work with a test such as `if i < len`",
                axes(&asked)
            );
            error = error.note("help", help);
        }
        if let Some(index) = wrapped_index(&self.message) {
            let help = format!(
                "that is {index}, wrapped around in a `usize`: test before subtracting, or use `checked_sub` or `saturating_sub`"
            );
            error = error.note("help", help);
        }
        if geometry.shared_bytes == 0
            && self.message.starts_with("index out of bounds: the len is 0 ")
            && kernel.module.globals.values().any(|global| global.size.is_none())
        {
            let help =
                "`block::dynamic_shared` is empty unless the launch asks for memory with `shared_bytes`";
            error = error.note("help", help);
        }
        let location = frames.first().map(|&frame| SourceLocation(frame.clone()));
        error.with_panic(Panic {
            kernel: kernel.name().to_owned(),
            message: self.message,
            location,
            block,
            thread,
        })
    }
}

fn calls(frames: &[&Location]) -> String {
    let mut lines: Vec<_> =
        frames.iter().map(|frame| format!("`{}` at {}", frame.function, place(frame))).collect();
    if lines.len() > CALLS_SHOWN + 1 {
        let hidden = lines.len() - CALLS_SHOWN;
        lines.splice(2..2 + hidden, [format!("({hidden} more)")]);
    }
    lines.join("\n")
}

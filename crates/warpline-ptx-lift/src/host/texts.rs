//! Texts that threads compose from their memory, for `printf` and failed assertions.
//!
//! The host does not read that memory. It asks the thread for one byte after another, so each read is an
//! ordinary load, with the checks and the reports of any other.

use rustc_hash::FxHashMap;

/// Bytes that a text depends on.
#[derive(Clone, Copy)]
pub struct Request {
    pub address: u64,
    /// The most bytes to read.
    pub length: usize,
    /// Whether a NUL ends them.
    pub is_string: bool,
}

/// The answers to a composer's earlier requests, in order.
pub struct Memory<'a>(std::slice::Iter<'a, Vec<u8>>);

impl<'a> Memory<'a> {
    /// The bytes, or the request back if they have yet to be read.
    pub fn read(&mut self, request: Request) -> Result<&'a [u8], Request> {
        self.0.next().map(Vec::as_slice).ok_or(request)
    }

    pub fn string(&mut self, address: u64, length: usize) -> Result<&'a [u8], Request> {
        match address {
            0 => Ok(b"(null)"),
            _ if length == 0 => Ok(b""),
            _ => self.read(Request { address, length, is_string: true }),
        }
    }
}

/// Makes a text and a function's result from its arguments. It starts again after each request.
pub type Composer = fn(&[u64], &mut Memory<'_>) -> Result<(Vec<u8>, u64), Request>;

struct Draft {
    composer: Composer,
    arguments: Vec<u64>,
    answers: Vec<Vec<u8>>,
    /// What the last answer is for, until it is complete.
    pending: Option<Request>,
}

/// What a thread does next.
pub enum Next {
    Load(u64),
    /// With the composer's result.
    Done(u64),
}

/// The texts of one kernel's threads, by their handles.
#[derive(Default)]
pub struct Texts {
    drafts: FxHashMap<u64, Draft>,
    pub finished: FxHashMap<u64, String>,
    count: u64,
}

impl Texts {
    pub fn begin(&mut self, composer: Composer, arguments: &[u64]) -> u64 {
        self.count += 1;
        let draft = Draft { composer, arguments: arguments.to_vec(), answers: Vec::new(), pending: None };
        self.drafts.insert(self.count, draft);
        self.count
    }

    /// Takes the byte that was asked for last, if any was.
    pub fn advance(&mut self, handle: u64, byte: u8) -> Next {
        let draft = self.drafts.get_mut(&handle).expect("a thread advances only a text that it began");
        if let (Some(request), Some(answer)) = (draft.pending, draft.answers.last_mut())
            && !(request.is_string && byte == 0)
        {
            answer.push(byte);
            if answer.len() < request.length {
                return Next::Load(request.address.wrapping_add(answer.len() as u64));
            }
        }
        match (draft.composer)(&draft.arguments, &mut Memory(draft.answers.iter())) {
            Ok((text, result)) => {
                self.drafts.remove(&handle);
                self.finished.insert(handle, String::from_utf8_lossy(&text).into_owned());
                Next::Done(result)
            }
            Err(request) => {
                draft.answers.push(Vec::new());
                draft.pending = Some(request);
                Next::Load(request.address)
            }
        }
    }
}

/// The composer of `__assertfail(condition, file, line, function, character_size)`.
pub fn assertion(arguments: &[u64], memory: &mut Memory<'_>) -> Result<(Vec<u8>, u64), Request> {
    let mut string = |index: usize| memory.string(arguments[index], usize::MAX).map(String::from_utf8_lossy);
    let (condition, file, function) = (string(0)?, string(1)?, string(3)?);
    Ok((format!("assertion `{condition}` failed at {file}:{} in `{function}`", arguments[2]).into_bytes(), 0))
}

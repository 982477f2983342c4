//! How kernels report failures and prints to the host: the layout in memory, and its decoding.
//!
//! A kernel that can fail or print takes two more parameters: the mailbox's address, and a 32-bit
//! ticket that is not zero and differs for each launch. Everything is little-endian.
//!
//! | Memory | Size | Contents |
//! |---|---|---|
//! | mailbox, on the device | [`BYTES`] | the [`header`], [`SLOTS`] claim words and as many alarm words, zero at first |
//! | records, mapped from the host | [`RECORDS_BYTES`] | [`SLOTS`] records, zero at first |
//! | print buffer | the host's choice | 64-bit words |
//!
//! **Failures.** A launch owns the claim word and the record numbered [`slot`]`(ticket)`. A failing
//! thread swaps the ticket into the claim word; the one thread that finds something else there writes
//! the record; all of them exit. Nothing is reset between launches, so the host must
//! - read a record only after its launch has finished,
//! - not start a launch whose slot belongs to one that is running or whose record it has yet to read,
//! - zero all after the header, and the records, before it uses a ticket for the second time.
//!
//! **Calls.** A function that can fail takes a 64-bit *path*, into which each call shifts the number of
//! its site, from 1. So the outermost calls of a very long chain are lost.
//!
//! **Waits.** A loop that waits on other threads exits once the claim word holds its ticket. Before
//! sm_70, a failing lane may not get as far as the claim until the rest of its warp stops waiting. There
//! the warp writes the ticket to the alarm word before it splits, and the loops watch that instead.
//!
//! **Prints.** A thread reserves words by adding to the cursor. If they fit, it writes one word with
//! the message and the number of values, one with the ticket, and then the values. The host decodes the
//! buffer while no kernel that prints is running, and then zeroes the cursor.

use warpline_ir::{LocationId, MessageId};

/// The number of claim words, and of records.
pub const SLOTS: usize = 1024;
/// The size of the mailbox's header.
pub const HEADER_BYTES: usize = 32;
/// The size of the mailbox, which must be aligned to 8 bytes.
pub const BYTES: usize = ALARMS_OFFSET + 4 * SLOTS;
/// The size of one failure record.
pub const RECORD_BYTES: usize = 256;
/// The size of all records together, which must be aligned to 8 bytes.
pub const RECORDS_BYTES: usize = SLOTS * RECORD_BYTES;
/// The number of values that a record holds. A failure's further values are dropped.
pub const MAX_VALUES: usize = (record::PATH - record::VALUES) / 8;

pub(crate) const RECORDS_OFFSET: usize = 0;
pub(crate) const PRINTS_OFFSET: usize = 8;
pub(crate) const CAPACITY_OFFSET: usize = 16;
/// Where the mailbox holds the cursor: a `u64` count of the words that prints have asked for.
pub const CURSOR_OFFSET: usize = 24;
pub(crate) const CLAIMS_OFFSET: usize = HEADER_BYTES;
pub(crate) const ALARMS_OFFSET: usize = CLAIMS_OFFSET + 4 * SLOTS;

/// The offsets of a record's fields.
pub(crate) mod record {
    pub const TICKET: usize = 0;
    /// The site's index above [`COUNT_BITS`], and the number of values below: one constant a site.
    pub const SITE: usize = 4;
    pub const BLOCK: usize = 8;
    pub const THREAD: usize = 20;
    pub const VALUES: usize = 32;
    /// Written only by a kernel that has call sites.
    pub const PATH: usize = super::RECORD_BYTES - 8;
    pub const COUNT_BITS: u32 = 5;
}

/// Left by the print that runs over the buffer's end, so that old words are not taken for an entry.
pub(crate) const END_OF_PRINTS: u64 = u64::MAX;

/// The first bytes of a new mailbox, from the device's addresses of the records and the print buffer,
/// and that buffer's size in bytes.
pub fn header(records: u64, prints: u64, print_bytes: usize) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    let capacity = print_bytes as u64 / 8;
    for (offset, word) in [(RECORDS_OFFSET, records), (PRINTS_OFFSET, prints), (CAPACITY_OFFSET, capacity)] {
        header[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
    }
    header
}

/// The claim word and the record that a launch uses.
pub fn slot(ticket: u32) -> usize {
    ticket as usize % SLOTS
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// What the first thread to fail in a launch reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// An index into the kernel's [`failure_sites`](crate::Ptx::failure_sites).
    pub site: usize,
    /// The block's place in the grid.
    pub block: [u32; 3],
    /// The thread's place in the block.
    pub thread: [u32; 3],
    /// The message's values, zero-extended; [`MAX_VALUES`] at most.
    pub values: Vec<u64>,
    /// The calls that were under way, which [`callers`] decodes.
    pub path: u64,
}

/// The bits that each call takes in a path, in a kernel with this many call sites.
pub(crate) fn step_bits(call_sites: usize) -> u32 {
    usize::BITS - call_sites.leading_zeros()
}

/// The calls in a failure's path, innermost first, given the kernel's [`call_sites`](crate::Ptx::call_sites).
pub fn callers(path: u64, call_sites: &[Option<LocationId>]) -> Vec<LocationId> {
    let bits = step_bits(call_sites.len()).max(1);
    let steps = (0..u64::BITS / bits).map(|level| (path >> (level * bits)) as usize % (1 << bits));
    steps.map_while(|step| call_sites.get(step.checked_sub(1)?)).flatten().copied().collect()
}

/// The failure of the finished launch with this ticket, if it failed, from the record of its slot.
pub fn decode_record(bytes: &[u8; RECORD_BYTES], ticket: u32) -> Option<Failure> {
    let field = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
    let triple = |offset: usize| [0, 4, 8].map(|axis| field(offset + axis));
    let count = field(record::SITE) % (1 << record::COUNT_BITS);
    (field(record::TICKET) == ticket).then(|| Failure {
        site: (field(record::SITE) >> record::COUNT_BITS) as usize,
        block: triple(record::BLOCK),
        thread: triple(record::THREAD),
        values: words(&bytes[record::VALUES..]).take(count as usize).collect(),
        path: u64::from_le_bytes(bytes.as_chunks().0[record::PATH / 8]),
    })
}

/// One execution of a print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Print {
    /// The message, in the module of the kernel that printed it.
    pub message: MessageId,
    /// The ticket of the launch, which tells the host what kernel that was.
    pub ticket: u32,
    /// The message's values, zero-extended.
    pub values: Vec<u64>,
}

/// The contents of the print buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prints {
    /// The prints that fitted, in the order in which they reserved their words.
    pub entries: Vec<Print>,
    /// How much larger the buffer would have had to be than the part that was filled.
    pub lost_bytes: u64,
}

/// The words of a print before its values: the message with the count above it, and the ticket.
pub(crate) const PRINT_HEAD_WORDS: usize = 2;

/// Decodes the print buffer. Only its first `8 * cursor` bytes are needed, if it has that many.
pub fn decode_prints(buffer: &[u8], cursor: u64) -> Prints {
    let words: Vec<u64> = words(buffer).take(usize::try_from(cursor).unwrap_or(usize::MAX)).collect();
    let mut rest = words.as_slice();
    let mut entries = Vec::new();
    while let Some((&[head, ticket], tail)) = rest.split_first_chunk::<PRINT_HEAD_WORDS>()
        && head != END_OF_PRINTS
        && let Some((values, tail)) = tail.split_at_checked((head >> 32) as usize)
    {
        let message = MessageId(head as u32);
        entries.push(Print { message, ticket: ticket as u32, values: values.to_vec() });
        rest = tail;
    }
    Prints { entries, lost_bytes: (cursor - (words.len() - rest.len()) as u64).saturating_mul(8) }
}

//! The words that a GPU and the host share about a group's operations, and the kernels that keep them.
//!
//! The host runs ahead of the GPU. So a kernel before each operation and one after it tell the watchdog how far the GPU
//! is. The words are in the host's memory, which the watchdog can use whatever the driver is waiting for.
//!
//! An aborted kernel of NCCL's skips its copies but still signals its peers, which over NVLink take what happens to be in
//! the buffers, with no error. So each operation ends with a swap of *seals*. A rank makes its seal only if its transfer
//! ended before any abort of its own, and no seal is used twice, so neither garbage nor old data pass for one.

use std::sync::atomic::{AtomicU64, Ordering};

use warpline_array::Array;
use warpline_cuda::{Context, PinnedMemory};
use warpline_macros::{device, kernel};
use warpline_runtime::backend::from_cuda;
use warpline_runtime::{Error, Grid, Launch, Result};

use crate::header::{Announcement, FLAGS, HAS_FAILED, HASH, Header, WORDS};
use crate::health::{Health, READ_THE_LOG};

/// Whether an operation has begun and not ended.
const IS_BUSY: usize = 0;
/// Set as one begins, and cleared by the watchdog.
const HAS_BEGUN: usize = 1;
/// Whether what NCCL writes from now on is worthless.
const IS_BROKEN: usize = 2;
/// The ticket of the last operation outside a graph that ended well.
const LAST_GOOD: usize = 3;
/// One more than the rank that a graph has an objection to, and the two headers.
const OPPONENT: usize = 4;
/// One more than the first rank whose seal did not arrive.
const UNSEALED: usize = 5;
/// How many operations have ended, well or not.
const CONCLUDED: usize = 6;
const OURS: usize = 8;
const THEIRS: usize = OURS + WORDS;
/// The header of the last operation to begin.
const DOING: usize = THEIRS + WORDS;
const LEN: usize = DOING + WORDS;

/// Where the answers start in a *slate*: the array on the GPU through which headers and seals go. Each step of each operation
/// writes it, which keeps them all in order, across streams and within graphs.
pub const ANSWERS: usize = 2 * WORDS;

/// A slate ends with tallies, last to first: of the messages with each rank, and then of the collectives.
pub fn slate_len(size: usize) -> usize {
    ANSWERS + size.max(2) * WORDS + size + 1
}

/// The ranks that an operation's headers go to. The group's size stands for all.
fn ends(announcement: &Announcement, size: usize) -> [usize; 2] {
    [0, 1].map(|at| announcement.peers.get(at).copied().unwrap_or(size))
}

/// Its memory is never freed, which would wait for the GPU.
#[derive(Clone, Copy)]
pub struct Board {
    words: &'static [AtomicU64],
    address: u64,
}

impl Board {
    pub fn new(context: &Context) -> Result<Self> {
        let memory = Box::leak(Box::new(PinnedMemory::mapped(context, 8 * LEN).map_err(from_cuda)?));
        // SAFETY: the memory is aligned to a page, has this size and stays. The GPU only stores and loads whole words.
        let words = unsafe {
            memory.as_ptr().write_bytes(0, 8 * LEN);
            std::slice::from_raw_parts(memory.as_ptr().cast(), LEN)
        };
        Ok(Self { words, address: memory.device_address().expect("it is mapped") })
    }

    fn word(self, at: usize) -> u64 {
        self.words[at].load(Ordering::SeqCst)
    }

    fn header(self, start: usize) -> Header {
        Header(std::array::from_fn(|at| self.word(start + at)))
    }

    pub fn concluded(self) -> u64 {
        self.word(CONCLUDED)
    }

    pub fn is_broken(self) -> bool {
        self.word(IS_BROKEN) != 0
    }

    /// Whether the GPU is still in the operation that it was in when this was last asked.
    pub fn is_stalled(self) -> bool {
        self.words[HAS_BEGUN].swap(0, Ordering::SeqCst) == 0 && self.word(IS_BUSY) != 0
    }

    /// The last operation that the GPU has begun, in words.
    pub fn doing(self) -> String {
        self.header(DOING).text()
    }

    /// This must come before NCCL is aborted.
    pub fn mark_broken(self) {
        self.words[IS_BROKEN].store(1, Ordering::SeqCst);
    }

    pub fn has_ended_well(self, ticket: u64) -> bool {
        self.word(LAST_GOOD) >= ticket
    }

    /// What the GPU has found wrong with another rank's header or seal.
    pub fn objection(self, health: &Health) -> Option<Error> {
        if let Some(rank) = self.word(OPPONENT).checked_sub(1) {
            return self.header(OURS).objection(&self.header(THEIRS), rank as usize, health);
        }
        let headline = format!("rank {} did not confirm a transfer", self.word(UNSEALED).checked_sub(1)?);
        let why = "it or another rank has given the group up, so what arrived may be garbage";
        Some(health.error(headline, &[("why", why), ("help", READ_THE_LOG)]))
    }

    /// Begins an operation, and writes its headers, which say whether all `is_well`.
    pub fn announce(
        self,
        slate: &mut Array<u64>,
        announcement: &Announcement,
        is_well: &Array<bool>,
    ) -> Result<()> {
        let headers = &announcement.headers;
        let words = std::array::from_fn(|at| headers[at / WORDS % headers.len()].0[at % WORDS]);
        alone(announce_collective(slate, words, is_well, self.address))
    }

    /// In a graph, breaks the group unless the answers agree with the headers.
    pub fn compare(self, slate: &mut Array<u64>, announcement: &Announcement, size: usize) -> Result<()> {
        let peers = [0, 1].map(|at| announcement.peers.get(at).copied().unwrap_or(at));
        alone(compare_ranks(
            slate,
            announcement.headers.len(),
            announcement.answers(size),
            peers,
            self.address,
        ))
    }

    /// After the transfer, puts this rank's seals in place of its headers.
    pub fn seal(self, slate: &mut Array<u64>, announcement: &Announcement, health: &Health) -> Result<()> {
        let ends = ends(announcement, health.size);
        alone(seal_collective(slate, announcement.headers.len(), ends, health.rank, self.address))
    }

    /// Ends an operation, whose answers are now seals. One with a ticket leaves it to the host to find out how, and one
    /// in a graph panics if badly.
    pub fn conclude(
        self,
        slate: &mut Array<u64>,
        announcement: &Announcement,
        health: &Health,
        ticket: Option<u64>,
    ) -> Result<()> {
        let Health { rank, size, .. } = *health;
        let (answers, ends) = (announcement.answers(size), ends(announcement, size));
        alone(conclude_collective(slate, answers, ends, [rank, size], ticket.unwrap_or(0), self.address))
    }

    /// Whether a graph's failure is that panic.
    pub fn is_own(failure: &Error) -> bool {
        failure.panic().is_some_and(|panic| panic.kernel().ends_with("conclude_collective"))
    }
}

fn alone(kernel: Launch<'_>) -> Result<()> {
    kernel.launch(Grid::new(1, 1))
}

/// Device code knows this macro by its name.
macro_rules! inline_ptx {
    ($text:literal $(, $input:expr)* $(=> $output:ty)?) => {
        crate::__private::inline_ptx::<_, ($($output)?)>(($($input,)*))
    };
}

#[device]
fn post(board: u64, at: usize, word: u64) {
    // SAFETY: each caller has a board's address, and a place on it.
    unsafe { inline_ptx!("st.volatile.u64 [{0}], {1};", board + 8 * at as u64, word) }
}

#[device]
#[allow(unused_parens)]
fn read(board: u64, at: usize) -> u64 {
    // SAFETY: as for `post`.
    unsafe { inline_ptx!("ld.volatile.u64 {0}, [{1}];", board + 8 * at as u64 => u64) }
}

#[kernel]
fn announce_collective(slate: &mut [u64], headers: [u64; ANSWERS], is_well: &[bool], board: u64) {
    let failure = if is_well[0] { 0 } else { HAS_FAILED };
    #[unroll]
    for at in 0..ANSWERS {
        slate[at] = if at % WORDS == FLAGS { headers[at] | failure } else { headers[at] };
        if at < WORDS {
            post(board, DOING + at, headers[at]);
        }
    }
    post(board, HAS_BEGUN, 1);
    post(board, IS_BUSY, 1);
}

/// The answers are from the ranks of their numbers, unless the first two have other `peers`.
#[kernel]
fn compare_ranks(slate: &mut [u64], headers: usize, answers: usize, peers: [usize; 2], board: u64) {
    let mut first = answers;
    for at in 0..answers {
        let (ours, theirs) = (at % headers * WORDS, ANSWERS + at * WORDS);
        let is_bad = (slate[ours + HASH] != slate[theirs + HASH]) | (slate[theirs + FLAGS] & HAS_FAILED != 0);
        first = if is_bad && at < first { at } else { first };
    }
    if first < answers && read(board, IS_BROKEN) == 0 {
        for at in 0..WORDS {
            post(board, OURS + at, slate[first % headers * WORDS + at]);
            post(board, THEIRS + at, slate[ANSWERS + first * WORDS + at]);
        }
        post(board, IS_BROKEN, 1);
        // SAFETY: it only orders the stores.
        unsafe { inline_ptx!("membar.sys;") };
        let rank = if first < 2 { peers[first] } else { first };
        post(board, OPPONENT, rank as u64 + 1);
    }
}

/// SplitMix64's mixing makes each part of it depend on all three, since NCCL may deliver a word in halves.
#[device]
fn seal_of(tally: u64, from: usize, to: usize) -> u64 {
    let word = tally.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ ((from as u64) << 32) ^ to as u64;
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

#[kernel]
fn seal_collective(slate: &mut [u64], headers: usize, ends: [usize; 2], own: usize, board: u64) {
    let (last, is_well) = (slate.len() - 1, read(board, IS_BROKEN) == 0);
    for at in 0..headers {
        slate[last - ends[at]] += 1;
    }
    for at in 0..headers {
        slate[at * WORDS + HASH] = if is_well { seal_of(slate[last - ends[at]], own, ends[at]) } else { 0 };
    }
}

/// `place` is this rank and the group's size.
#[kernel]
fn conclude_collective(
    slate: &mut [u64],
    answers: usize,
    ends: [usize; 2],
    place: [usize; 2],
    ticket: u64,
    board: u64,
) {
    let (last, is_to_all) = (slate.len() - 1, ends[0] == place[1]);
    let mut is_well = read(board, IS_BROKEN) == 0;
    for at in 0..answers {
        let end = ends[if is_to_all { 0 } else { at }];
        let (from, to) = if is_to_all { (at, end) } else { (end, place[0]) };
        if is_well && slate[ANSWERS + at * WORDS + HASH] != seal_of(slate[last - end], from, to) {
            is_well = false;
            post(board, UNSEALED, from as u64 + 1);
            post(board, IS_BROKEN, 1);
        }
    }
    post(board, IS_BUSY, 0);
    post(board, CONCLUDED, read(board, CONCLUDED) + 1);
    if ticket == 0 {
        assert!(is_well, "the group broke before this collective had finished");
    } else if is_well {
        post(board, LAST_GOOD, ticket);
    }
}

#[cfg(test)]
mod tests {
    use warpline_runtime::Device;

    use super::*;

    #[test]
    fn the_kernels_reach_the_board_past_the_caches() {
        let (mut slate, is_well) =
            (Array::zeros([4 * WORDS], &Device::cpu()), Array::ones([1], &Device::cpu()));
        let ptx = |mut kernel: Launch<'_>| kernel.code().unwrap().ptx("sm_90".parse().unwrap()).unwrap();
        assert_eq!(
            ptx(announce_collective(&mut slate, [0; ANSWERS], &is_well, 0)).matches("st.volatile").count(),
            WORDS + 2
        );
        assert!(ptx(compare_ranks(&mut slate, 1, 2, [0, 1], 0)).contains("membar.sys"));
        assert!(ptx(seal_collective(&mut slate, 1, [2, 2], 0, 0)).contains("ld.volatile"));
        assert!(ptx(conclude_collective(&mut slate, 2, [2, 2], [0, 2], 0, 0)).contains("ld.volatile"));
    }
}

#[cfg(test)]
mod gpu {
    use std::time::Duration;

    use warpline_array::extension::Call;
    use warpline_runtime::Device;

    use super::*;

    /// The host stands in for NCCL, since its sockets never deliver what NVLink does after an abort.
    #[test]
    #[ignore = "needs a GPU"]
    fn only_the_fresh_seal_of_a_rank_that_is_well_passes() -> Result<()> {
        let device = Device::cuda(0)?;
        let context = Call::ask(&device, |_: &mut (), stream| Ok(stream.context().clone()))?;
        let healths = [0, 1].map(|rank| Health::new(rank, 2, Duration::MAX));
        let upload = |words: &[u64]| Array::from_slice(words, [words.len()], &device);
        let all = Announcement::to_all(String::new());
        for case in ["fresh", "old", "aborted", "this rank's", "zero"] {
            let boards = [Board::new(&context)?, Board::new(&context)?];
            let (mut slates, mut old) = ([0, 1].map(|_| vec![0; slate_len(2)]), 0);
            for ticket in [1, 2] {
                if (case, ticket) == ("aborted", 2) {
                    boards[1].mark_broken();
                }
                for rank in 0..2 {
                    let mut slate = upload(&slates[rank])?;
                    boards[rank].seal(&mut slate, &all, &healths[rank])?;
                    slates[rank] = slate.to_vec()?;
                }
                let [own, fresh] = [0, 1].map(|rank| slates[rank][HASH]);
                slates[0][ANSWERS + HASH] = own;
                slates[0][ANSWERS + WORDS + HASH] = match (case, ticket) {
                    ("old", 2) => old,
                    ("this rank's", 2) => own,
                    ("zero", 2) => 0,
                    _ => fresh,
                };
                old = fresh;
                boards[0].conclude(&mut upload(&slates[0])?, &all, &healths[0], Some(ticket))?;
                device.synchronize()?;
                assert_eq!(boards[0].has_ended_well(ticket), ticket == 1 || case == "fresh", "{case}");
            }
            let objection = boards[0].objection(&healths[0]).map(|error| error.to_string());
            assert_eq!(
                objection.is_some_and(|text| text.starts_with("rank 1 did not confirm")),
                case != "fresh"
            );
        }
        Ok(())
    }
}

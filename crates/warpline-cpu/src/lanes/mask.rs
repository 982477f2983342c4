//! A set of a batch's lanes.

use std::ops::Range;

use super::{CHUNK, MAX_LANES};

const WORDS: usize = MAX_LANES / CHUNK;

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}

/// A set of lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mask {
    /// A word for each chunk, and a clear one so that a window may overhang the end.
    words: [u32; WORDS + 1],
    /// A bit for each word that is not zero.
    chunks: u32,
}

impl Mask {
    pub const EMPTY: Self = Self { words: [0; WORDS + 1], chunks: 0 };

    /// The lanes in a range.
    pub fn of(lanes: Range<usize>) -> Self {
        let mut mask = Self::EMPTY;
        if !lanes.is_empty() {
            let (first, last) = (lanes.start / CHUNK, (lanes.end - 1) / CHUNK);
            mask.words[first..=last].fill(u32::MAX);
            mask.words[first] &= u32::MAX << (lanes.start % CHUNK);
            mask.words[last] &= u32::MAX >> (CHUNK - 1 - (lanes.end - 1) % CHUNK);
            mask.chunks = u32::MAX << first & u32::MAX >> (WORDS - 1 - last);
        }
        mask
    }

    /// A bit for each chunk that has a lane in the set.
    #[inline(always)]
    pub fn chunks(&self) -> u32 {
        self.chunks
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.chunks == 0
    }

    /// Whether the set has every lane of a range.
    #[inline(always)]
    pub fn covers(&self, lanes: Range<usize>) -> bool {
        if lanes.len() <= CHUNK {
            return u64::from(self.window(lanes.start, lanes.len())) + 1 == 1 << lanes.len();
        }
        let inner = self.words[lanes.start / CHUNK + 1..lanes.end / CHUNK]
            .iter()
            .fold(u32::MAX, |all, word| all & word);
        inner & self.window(lanes.start, CHUNK) & self.window(lanes.end - CHUNK, CHUNK) == u32::MAX
    }

    /// The lanes of one chunk.
    #[inline(always)]
    pub fn word(&self, chunk: usize) -> u32 {
        self.words[chunk % WORDS]
    }

    /// Adds lanes of one chunk.
    #[inline(always)]
    pub fn add_word(&mut self, chunk: usize, word: u32) {
        self.words[chunk % WORDS] |= word;
        self.chunks |= u32::from(word != 0) << chunk;
    }

    /// The `count` lanes from `start` on, 32 at most, in the low bits.
    #[inline(always)]
    pub fn window(&self, start: usize, count: usize) -> u32 {
        let chunk = start / CHUNK % WORDS;
        let pair = u64::from(self.words[chunk]) | u64::from(self.words[chunk + 1]) << CHUNK;
        (pair >> (start % CHUNK) & ((1 << count) - 1)) as u32
    }

    pub fn insert(&mut self, lane: usize) {
        self.add_word(lane / CHUNK, 1 << (lane % CHUNK));
    }

    pub fn contains(&self, lane: usize) -> bool {
        self.window(lane, 1) != 0
    }

    /// The least range that holds every lane.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let (first, last) = (self.chunks.trailing_zeros() as usize, self.chunks.ilog2() as usize);
        let start = first * CHUNK + self.word(first).trailing_zeros() as usize;
        start..(last + 1) * CHUNK - self.word(last).leading_zeros() as usize
    }

    /// The least range that holds every lane within another.
    pub fn span_within(&self, lanes: Range<usize>) -> Range<usize> {
        let mut span = lanes.start..lanes.start;
        for start in lanes.clone().step_by(CHUNK) {
            let word = self.window(start, CHUNK.min(lanes.end - start));
            if word != 0 {
                let first = if span.is_empty() { start + word.trailing_zeros() as usize } else { span.start };
                span = first..start + CHUNK - word.leading_zeros() as usize;
            }
        }
        span
    }

    /// The lanes, lowest first.
    #[inline(always)]
    pub fn lanes(&self) -> impl Iterator<Item = usize> + '_ {
        let (mut chunks, mut chunk, mut word) = (set_bits(self.chunks), 0, 0);
        std::iter::from_fn(move || {
            while word == 0 {
                chunk = chunks.next()?;
                word = self.word(chunk);
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(chunk * CHUNK + bit)
        })
    }

    /// Adds the lanes of another set.
    pub fn add(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
        self.chunks |= other.chunks;
    }

    /// Takes out the lanes of another set.
    pub fn remove(&mut self, other: &Self) {
        for chunk in set_bits(self.chunks & other.chunks) {
            let word = &mut self.words[chunk];
            *word &= !other.word(chunk);
            self.chunks ^= u32::from(*word == 0) << chunk;
        }
    }

    /// Keeps the lanes that `kept` gives for each chunk, and moves the rest to an empty set.
    #[inline(always)]
    pub fn split_off(&mut self, rest: &mut Self, kept: impl Fn(usize) -> u32) {
        let (mut kept_chunks, mut rest_chunks) = (0, 0);
        for chunk in set_bits(self.chunks) {
            let (word, kept) = (self.word(chunk), kept(chunk));
            (self.words[chunk], rest.words[chunk]) = (word & kept, word & !kept);
            kept_chunks |= u32::from(word & kept != 0) << chunk;
            rest_chunks |= u32::from(word & !kept != 0) << chunk;
        }
        (self.chunks, rest.chunks) = (kept_chunks, rest_chunks);
    }

    /// The lanes that are in both sets.
    pub fn common(&self, other: &Self) -> Self {
        let mut both = Self::EMPTY;
        for chunk in set_bits(self.chunks & other.chunks) {
            both.add_word(chunk, self.word(chunk) & other.word(chunk));
        }
        both
    }
}

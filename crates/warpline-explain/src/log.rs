//! A pasted log in a form that can be searched: lower case, single spaces, and no colours.

use std::ops::Range;

/// How far a `*` or the context of a word reaches, so that one huge line takes linear time.
const REACH: usize = 400;

pub struct Log {
    /// All lines joined by spaces, so that a message is found even where a terminal has wrapped it.
    text: String,
    line_starts: Vec<usize>,
}

impl Log {
    pub fn new(raw: &str) -> Self {
        let (mut text, mut line_starts) = (String::with_capacity(raw.len()), vec![0]);
        let mut bytes = raw.trim_end().bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                0x1b => _ = bytes.find(u8::is_ascii_alphabetic),
                // UTF-16 that was read as bytes has one after each letter.
                0 => {}
                b'!'..=b'~' => text.push(byte.to_ascii_lowercase().into()),
                _ if text.is_empty() || text.ends_with(' ') => {}
                _ => text.push(' '),
            }
            if byte == b'\n' {
                line_starts.push(text.len());
            }
        }
        text.truncate(text.trim_end().len());
        line_starts.retain(|&start| start < text.len().max(1));
        Self { text, line_starts }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn has_lines(&self) -> bool {
        self.line_starts.len() > 1
    }

    /// The line that holds an offset, from 0.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    /// What is near an offset on its line.
    pub fn around(&self, offset: usize) -> &str {
        let start = self.line_starts[self.line_of(offset)];
        &self.text[start.max(offset.saturating_sub(REACH))..self.reach(offset)]
    }

    fn reach(&self, offset: usize) -> usize {
        let end = self.line_starts.get(self.line_of(offset) + 1).copied().unwrap_or(self.text.len());
        end.min(offset + REACH)
    }

    pub fn speaks_of_cuda(&self, offset: usize) -> bool {
        let marks = [
            "cuda",
            "gpu",
            "ptx",
            "driver error",
            "drivererror",
            "curesult",
            "cuinit",
            "culaunch",
            "cumem",
            "cumodule",
            "cuctx",
            "custream",
        ];
        let around = self.around(offset);
        marks.iter().any(|mark| around.contains(mark))
    }

    /// Whether a number is neither negative nor a part of a version.
    pub fn is_whole_number(&self, place: &Range<usize>) -> bool {
        let continues = matches!(self.text.as_bytes()[place.end..], [b'.', b'0'..=b'9', ..]);
        !continues && !self.text[..place.start].ends_with(['-', '.'])
    }

    /// The runs of letters, digits and underscores.
    pub fn words(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        let words = self.text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        words.filter(|word| !word.is_empty()).map(|word| {
            let start = word.as_ptr().addr() - self.text.as_ptr().addr();
            (start..start + word.len(), word)
        })
    }

    /// Where a pattern matches. A `*` stands for any text within the line.
    pub fn find<'a>(&'a self, pattern: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let (first, rest) = pattern.split_once('*').unwrap_or((pattern, ""));
        // `contains` is several times faster than `match_indices`, and most patterns are absent.
        let is_present = pattern.split('*').all(|part| self.text.contains(part));
        let text = if is_present { self.text.as_str() } else { "" };
        text.match_indices(first).filter_map(move |(start, _)| {
            let limit = self.reach(start);
            let after = |end: usize, part: &str| Some(end + text.get(end..limit)?.find(part)? + part.len());
            let end = rest.split_terminator('*').try_fold(start + first.len(), after)?;
            Some(start..end)
        })
    }
}

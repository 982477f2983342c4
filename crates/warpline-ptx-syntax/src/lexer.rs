//! Cuts PTX text into tokens, one at a time and with no allocation.

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An identifier, an opcode or `_`.
    Name,
    /// A directive, type or modifier, with its dot: `.reg`, `.2d`, `.L2::128B`.
    Dotted,
    /// Anything that starts as a number does.
    Number,
    /// With its quotes.
    String,
    /// One character of punctuation.
    Mark(u8),
    /// `<<`, `>>`, `<=`, `>=`, `==`, `!=`, `&&` or `||`.
    Operator([u8; 2]),
    UnclosedComment,
    UnclosedString,
    /// A character that PTX has no use for.
    Stray,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

/// The bytes that can follow the first of an identifier.
static FOLLOWS: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    /// A lexer that starts at an offset in `text`.
    pub fn new(text: &'a str, at: u32) -> Self {
        Self { text, at: at as usize }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn word_end(&self, mut at: usize) -> usize {
        while FOLLOWS[usize::from(self.byte(at))] {
            at += 1;
        }
        at
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }

    pub fn next(&mut self) -> Token {
        let mut start = self.at;
        let (kind, end) = loop {
            while matches!(self.byte(start), b' ' | b'\t' | b'\n' | 0x0c) {
                start += 1;
            }
            let after = start + 1;
            match self.byte(start) {
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => break (Kind::Name, self.word_end(after)),
                b'%' | b'$' if FOLLOWS[usize::from(self.byte(after))] => {
                    break (Kind::Name, self.word_end(after));
                }
                b'.' if FOLLOWS[usize::from(self.byte(after))] => break self.dotted(start),
                b'0'..=b'9' => break (Kind::Number, self.number_end(start)),
                mark @ (b',' | b';' | b'[' | b']' | b'{' | b'}' | b'(' | b')' | b'+' | b'-' | b':') => {
                    break (Kind::Mark(mark), after);
                }
                b'/' if self.byte(after) == b'/' => start = self.line_end(start),
                b'/' if self.byte(after) == b'*' => match self.text[start + 2..].find("*/") {
                    Some(length) => start += length + 4,
                    None => break (Kind::UnclosedComment, self.text.len()),
                },
                b'@' if self.text[start..].starts_with("@@DWARF") => start = self.line_end(start),
                b'#' if self.is_line_marker(start) => start = self.line_end(start),
                _ => break self.rare(start),
            }
        };
        self.at = end;
        Token { kind, span: Span { start: start as u32, end: end as u32 } }
    }

    /// The C preprocessor leaves `# 12 "file"` behind.
    fn is_line_marker(&self, at: usize) -> bool {
        let rest = &self.text[at + 1..];
        let rest = rest.strip_prefix("line").unwrap_or(rest).trim_start_matches([' ', '\t']);
        let name = rest.trim_start_matches(|character: char| character.is_ascii_digit());
        name.len() < rest.len() && name.trim_start_matches([' ', '\t']).starts_with('"')
    }

    #[inline(always)]
    fn dotted(&self, start: usize) -> (Kind, usize) {
        let mut end = self.word_end(start + 1);
        if self.byte(start + 1).is_ascii_digit()
            && self.text.as_bytes()[start + 1..end]
                .iter()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'e' | b'E'))
        {
            return (Kind::Number, self.number_end(start));
        }
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.word_end(end + 2);
        }
        (Kind::Dotted, end)
    }

    fn number_end(&self, start: usize) -> usize {
        let mut end = start;
        while self.byte(end).is_ascii_digit() {
            end += 1;
        }
        // In `.align 4.b8` the dot starts the next token.
        let next = self.byte(end + 1);
        if self.byte(end) == b'.' && (!next.is_ascii_alphabetic() || next | 0x20 == b'e') {
            end += 1;
        }
        end = self.word_end(end);
        let decimal = !matches!(self.byte(start + 1) | 0x20, b'x' | b'f' | b'd');
        if decimal && self.byte(end - 1) | 0x20 == b'e' && matches!(self.byte(end), b'+' | b'-') {
            end = self.word_end(end + 1);
        }
        end
    }

    fn rare(&self, start: usize) -> (Kind, usize) {
        let Some(character) = self.text[start..].chars().next() else { return (Kind::End, start) };
        match &[self.byte(start), self.byte(start + 1)] {
            pair @ (b"<<" | b">>" | b"<=" | b">=" | b"==" | b"!=" | b"&&" | b"||") => {
                (Kind::Operator(*pair), start + 2)
            }
            [b'"', _] => match self.text[start + 1..].find(['"', '\n']).map(|length| start + 1 + length) {
                Some(end) if self.byte(end) == b'"' => (Kind::String, end + 1),
                end => (Kind::UnclosedString, end.unwrap_or(self.text.len())),
            },
            [mark, _] if b"@!~*/%&|^<>=?".contains(mark) => (Kind::Mark(*mark), start + 1),
            _ => (Kind::Stray, start + character.len_utf8()),
        }
    }
}

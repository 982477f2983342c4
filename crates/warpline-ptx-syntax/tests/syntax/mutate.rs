//! Makes the mistakes that people and generators make, one to a file. It knows nothing of the checker.

use std::ops::Range;

use rand::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Class {
    Syntax,
    Names,
    OperandTypes,
    Modifiers,
    StateSpaces,
    Targets,
}

pub const CLASSES: [Class; 6] =
    [Class::Syntax, Class::Names, Class::OperandTypes, Class::Modifiers, Class::StateSpaces, Class::Targets];

const PUNCTUATION: &str = ", ; : [ ] { } ( ) < > + - = @ ! | . \" # /*";
const TYPES: &str = ".pred .b8 .u8 .s8 .b16 .u16 .s16 .f16 .bf16 .b32 .u32 .s32 .f32 .f16x2 .bf16x2 .b64 .u64 .s64 .f64 .b128 .tf32";
const SPACES: &str = ".global .shared .local .const .param .reg .shared::cta .shared::cluster";
const CONSTANTS: &str = "0 1 7 -1 33 1000 1.5 0f3F800000 0d3FF0000000000000 _ %tid.x %clock64";
const MODIFIERS: &str = ".rn .rz .rm .rni .rzi .ftz .sat .approx .full .lo .hi .wide .cc .relu .NaN .eq .lt .ltu .and .or .add .min \
    .cas .exch .inc .uni .sync .aligned .volatile .relaxed .acquire .release .gpu .cta .sys .v2 .v4 .nc .ca .cg .wb .to .noftz \
    .satfinite .L2::128B .L1::evict_last .all .ballot .down .wrap .row .trans .x2 .fast .u33";
const TARGETS: &str =
    "30 32 35 50 52 53 60 61 70 72 75 80 86 87 89 90 90a 100 100a 100f 103a 110a 120 120a 121f 25 74";
const VERSIONS: &str = "3.2 4.0 4.3 5.0 6.0 6.1 6.2 6.3 6.4 6.5 6.7 7.0 7.1 7.2 7.3 7.4 7.5 7.6 \
    7.7 7.8 7.9 8.0 8.1 8.2 8.3 8.4 8.5 8.6 8.7 8.8 9.0";

fn is_in(set: &str, word: &str) -> bool {
    set.split_whitespace().any(|member| member == word)
}

#[derive(Clone)]
struct Token<'a> {
    text: &'a str,
    range: Range<usize>,
    /// The first word of its line.
    head: &'a str,
    line: Range<usize>,
}

impl Token<'_> {
    fn is_name(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_alphabetic() || "%$_".contains(first))
    }

    fn is_number(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_digit())
    }

    fn is_declaration(&self) -> bool {
        self.head.starts_with('.')
    }

    fn is_opcode(&self) -> bool {
        self.is_name() && self.text == self.head
    }

    fn is_operand(&self) -> bool {
        !self.is_declaration() && !self.is_opcode() && (self.is_name() || self.is_number())
    }
}

fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let code = line.split("//").next().unwrap();
        let (mut at, mut head) = (0, "");
        while let Some(first) = code[at..].chars().next() {
            let is_word = |character: char| character.is_ascii_alphanumeric() || "_$".contains(character);
            let rest = &code[at + first.len_utf8()..];
            let goes_on = |character: char| {
                is_word(character)
                    || first == '.' && character == ':'
                    || first.is_ascii_digit() && character == '.'
            };
            let more = if is_word(first) || ".%".contains(first) {
                rest.find(|next| !goes_on(next)).unwrap_or(rest.len())
            } else {
                0
            };
            let end = at + first.len_utf8() + more;
            if !first.is_whitespace() {
                if head.is_empty() && more > 0 && first != '%' {
                    head = &code[at..end];
                }
                tokens.push(Token {
                    text: &code[at..end],
                    range: start + at..start + end,
                    head,
                    line: start..start + line.len(),
                });
            }
            at = end;
        }
        start += line.len();
    }
    tokens
}

struct Mutator<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    random: &'a mut SmallRng,
}

/// The range to replace, and its new text.
type Edit = Option<(Range<usize>, String)>;

/// The text with one change of this class, and the changed line; nothing if the drawn change has no place in it.
pub fn mutate(text: &str, class: Class, random: &mut SmallRng) -> Option<(String, String)> {
    let mut mutator = Mutator { text, tokens: tokens(text), random };
    let (range, new) = match class {
        Class::Syntax => mutator.syntax(),
        Class::Names => mutator.names(),
        Class::OperandTypes => mutator.operand_types(),
        Class::Modifiers => mutator.modifiers(),
        Class::StateSpaces => mutator.state_spaces(),
        Class::Targets => mutator.targets(),
    }?;
    let mutant = [&text[..range.start], &new, &text[range.end..]].concat();
    let line =
        mutant[text[..range.start].rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or("");
    let old: String = text[range].chars().take(60).collect();
    let change = format!("{old:?} -> {new:?} in: {}", line.trim());
    (mutant != text).then_some((mutant, change))
}

impl<'a> Mutator<'a> {
    fn token(&mut self, wanted: impl Fn(&Token<'a>) -> bool) -> Option<Token<'a>> {
        self.tokens.iter().filter(|token| wanted(token)).choose(self.random).cloned()
    }

    fn word(&mut self, set: &str) -> String {
        set.split_whitespace().choose(self.random).unwrap().to_owned()
    }

    fn replace(&mut self, wanted: impl Fn(&Token<'a>) -> bool, set: &str) -> Edit {
        Some((self.token(wanted)?.range, self.word(set)))
    }

    fn insert_after(&mut self, wanted: impl Fn(&Token<'a>) -> bool, new: String) -> Edit {
        self.token(wanted).map(|token| (token.range.end..token.range.end, new))
    }

    fn delete(&mut self, wanted: impl Fn(&Token<'a>) -> bool) -> Edit {
        Some((self.token(wanted)?.range, String::new()))
    }

    /// Drops, doubles or changes one character.
    fn mistype(&mut self, wanted: impl Fn(&Token<'a>) -> bool) -> Edit {
        let at = self.token(wanted)?.range.choose(self.random)?;
        let old = self.text.get(at..=at)?;
        Some((
            at..at + 1,
            [String::new(), old.repeat(2), old.to_uppercase(), self.word("q x 9 _")]
                .choose(self.random)?
                .clone(),
        ))
    }

    fn syntax(&mut self) -> Edit {
        let is_mark = |token: &Token<'_>| is_in(PUNCTUATION, token.text);
        match self.random.random_range(0..9) {
            0 | 1 => self.delete(is_mark),
            2 => self.replace(is_mark, PUNCTUATION),
            3 => self.delete(|_| true),
            4 => {
                let mark = self.word(PUNCTUATION);
                self.insert_after(|_| true, mark)
            }
            5 => self.token(|_| true).map(|token| (token.range, format!("{0} {0}", token.text))),
            6 => {
                let pair = self.tokens.windows(2).choose(self.random)?;
                Some((pair[0].range.start..pair[1].range.end, format!("{} {}", pair[1].text, pair[0].text)))
            }
            7 => self.mistype(|token| {
                token.is_number() && token.head != ".version" || token.is_declaration() && !token.is_name()
            }),
            _ => Some((
                self.token(|token| token.head != ".version")?.range.end..self.text.len(),
                String::new(),
            )),
        }
    }

    fn names(&mut self) -> Edit {
        let text = self.text;
        let is_label = |token: &Token<'_>| token.is_name() && text[token.range.end..].starts_with(':');
        let declares = |token: &Token<'_>| {
            token.is_name() && token.is_declaration() && token.head != ".target" || is_label(token)
        };
        let is_use = |token: &Token<'_>| token.is_operand() && token.is_name();
        match self.random.random_range(0..8) {
            0 => self.mistype(is_use),
            1 => self.mistype(|token| is_use(token) && !token.text.starts_with('%')),
            2 => self.insert_after(is_use, "971".to_owned()),
            3 => self.mistype(declares),
            4 => Some((self.token(declares)?.line, String::new())),
            5 => self.token(declares).map(|token| (token.line.clone(), text[token.line].repeat(2))),
            6 => self.replace(|token| text[token.range.end..].starts_with('>'), "0 1 2 3"),
            _ => {
                let other = self.token(declares)?;
                self.replace(
                    |token| is_use(token) && !token.text.starts_with('%') || declares(token),
                    other.text,
                )
            }
        }
    }

    fn operand_types(&mut self) -> Edit {
        let is_register = |token: &Token<'_>| token.is_operand() && token.text.starts_with('%');
        match self.random.random_range(0..8) {
            0..=2 => {
                let other = self.token(is_register)?;
                let prefix =
                    |name: &str| name.trim_end_matches(|last: char| last.is_ascii_digit()).to_owned();
                self.replace(
                    |token| token.is_operand() && prefix(token.text) != prefix(other.text),
                    other.text,
                )
            }
            3 => self.replace(|token| is_in(TYPES, token.text) && !token.is_declaration(), TYPES),
            4 => self.replace(|token| is_in(TYPES, token.text) && token.is_declaration(), TYPES),
            5 => self.replace(Token::is_operand, CONSTANTS),
            6 => {
                let other = self.token(Token::is_operand)?;
                self.insert_after(Token::is_operand, format!(", {}", other.text))
            }
            _ => {
                let pair = self
                    .tokens
                    .windows(2)
                    .filter(|pair| pair[0].text == "," && pair[1].is_operand())
                    .choose(self.random)?;
                Some((pair[0].range.start..pair[1].range.end, String::new()))
            }
        }
    }

    fn modifiers(&mut self) -> Edit {
        let is_modifier = |token: &Token<'_>| {
            !token.is_declaration() && token.text.starts_with('.') && token.text.len() > 2
        };
        let is_plain =
            |token: &Token<'_>| is_modifier(token) && !is_in(TYPES, token.text) && !is_in(SPACES, token.text);
        let new = match self.token(is_plain) {
            Some(other) if self.random.random_bool(0.3) => other.text.to_owned(),
            _ => self.word(MODIFIERS),
        };
        match self.random.random_range(0..6) {
            0 => self.delete(is_plain),
            1 => self.delete(is_modifier),
            2 => self.replace(is_plain, &new),
            3 => self.mistype(is_modifier),
            4 => self.token(is_modifier).map(|token| (token.range, token.text.repeat(2))),
            _ => self.token(is_modifier).map(|token| (token.range, new + token.text)),
        }
    }

    fn state_spaces(&mut self) -> Edit {
        let is_space = |token: &Token<'_>| is_in(SPACES, token.text);
        match self.random.random_range(0..6) {
            0..=2 => self.replace(|token| is_space(token) && !token.is_declaration(), SPACES),
            3 => self.replace(|token| is_space(token) && token.is_declaration(), SPACES),
            4 => self.delete(is_space),
            _ => {
                let (space, text) = (self.word(SPACES), self.text);
                self.insert_after(
                    |token| token.is_opcode() && text[token.range.end..].starts_with('.'),
                    space,
                )
            }
        }
    }

    fn targets(&mut self) -> Edit {
        let version = self.token(|token| token.head == ".version" && token.is_number())?;
        let target = self.token(|token| token.head == ".target" && token.text.starts_with("sm_"))?;
        let (new_version, new_target) = (self.word(VERSIONS), self.word(TARGETS));
        Some(match self.random.random_range(0..3) {
            0 => (version.range, new_version),
            1 => (target.range, format!("sm_{new_target}")),
            _ => (version.range.start..target.range.end, format!("{new_version}\n.target sm_{new_target}")),
        })
    }
}

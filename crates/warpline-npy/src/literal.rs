//! The Python literals that a header is written in.

use std::fmt;

const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    /// As it stands between its quotes, escapes and all.
    Text(String),
    Integer(usize),
    Bool(bool),
    Tuple(Vec<Literal>),
    List(Vec<Literal>),
    Dictionary(Vec<(String, Literal)>),
}

impl Literal {
    pub fn parse(mut text: &str) -> Option<Self> {
        value(&mut text, 0).filter(|_| text.trim_matches([' ', '\n', '\r', '\t', '\0']).is_empty())
    }

    pub fn as_shape(&self) -> Option<Vec<usize>> {
        match self {
            Self::Integer(length) => Some(vec![*length]),
            Self::Tuple(items) | Self::List(items) => items
                .iter()
                .map(|item| if let Self::Integer(length) = item { Some(*length) } else { None })
                .collect(),
            _ => None,
        }
    }
}

fn eat(text: &mut &str, token: &str) -> bool {
    text.trim_start().strip_prefix(token).map(|rest| *text = rest).is_some()
}

fn items<T>(text: &mut &str, end: &str, mut item: impl FnMut(&mut &str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !eat(text, end) {
        items.push(item(text)?);
        if !eat(text, ",") {
            return eat(text, end).then_some(items);
        }
    }
    Some(items)
}

fn value(text: &mut &str, depth: usize) -> Option<Literal> {
    let inner = |text: &mut &str| (depth < DEEPEST).then(|| value(text, depth + 1))?;
    if eat(text, "(") {
        items(text, ")", inner).map(Literal::Tuple)
    } else if eat(text, "[") {
        items(text, "]", inner).map(Literal::List)
    } else if eat(text, "{") {
        let entry = |text: &mut &str| Some((string(text)?, eat(text, ":").then(|| inner(text))??));
        items(text, "}", entry).map(Literal::Dictionary)
    } else if let Some(truth) =
        [("True", true), ("False", false)].into_iter().find(|(word, _)| eat(text, word))
    {
        Some(Literal::Bool(truth.1))
    } else if text.trim_start().starts_with(|first: char| first.is_ascii_digit()) {
        let all = text.trim_start();
        let rest = all.trim_start_matches(|digit: char| digit.is_ascii_digit());
        // Python 2 wrote `3L`.
        *text = rest.strip_prefix('L').unwrap_or(rest);
        all[..all.len() - rest.len()].parse().ok().map(Literal::Integer)
    } else {
        string(text).map(Literal::Text)
    }
}

fn string(text: &mut &str) -> Option<String> {
    eat(text, "u");
    let quote = ["'", "\""].into_iter().find(|quote| eat(text, quote))?;
    let (contents, rest) = text.split_once(quote)?;
    *text = rest;
    (!contents.contains(char::is_control)).then(|| contents.to_owned())
}

impl fmt::Display for Literal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |items: &[Self]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Text(text) if text.contains('\'') => write!(formatter, "\"{text}\""),
            Self::Text(text) => write!(formatter, "'{text}'"),
            Self::Integer(number) => write!(formatter, "{number}"),
            Self::Bool(truth) => formatter.write_str(if *truth { "True" } else { "False" }),
            Self::Tuple(items) => {
                write!(formatter, "({}{})", join(items), if items.len() == 1 { "," } else { "" })
            }
            Self::List(items) => write!(formatter, "[{}]", join(items)),
            Self::Dictionary(entries) => {
                let entries: Vec<_> =
                    entries.iter().map(|(key, value)| format!("'{key}': {value}")).collect();
                write!(formatter, "{{{}}}", entries.join(", "))
            }
        }
    }
}

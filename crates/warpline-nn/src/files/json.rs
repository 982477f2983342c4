//! As much JSON (RFC 8259) as a header needs.
//!
//! With `serde_json` among our dependencies, its comparisons of numbers with its values would make a user's
//! `assert_eq!(x.shape(), [])` ambiguous.

use std::collections::HashSet;

const DEEPEST: usize = 32;
/// A value takes many times the memory of its text, so this bounds what a header can cost. A tensor has about ten.
const MOST_VALUES: usize = 2_000_000;

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Count(u64),
    Text(String),
    List(Vec<Value>),
    Map(Fields),
    /// `true`, `false` or any other number.
    Other,
}

/// In their order, and each key once.
pub(super) type Fields = Vec<(String, Value)>;

/// Why a text is refused.
#[derive(Debug)]
pub(super) struct Fault {
    pub what: &'static str,
    pub position: usize,
    /// The outermost map's last key before that.
    pub key: Option<String>,
}

/// The fields of a text that is one map.
pub(super) fn parse(bytes: &[u8]) -> Result<Fields, Fault> {
    let mut parser = Parser { bytes, position: 0, values: 0, key: None };
    parser.document().map_err(|what| Fault { what, position: parser.position, key: parser.key })
}

/// A text as a JSON string.
pub(super) fn string(text: &str) -> String {
    let mut written = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => written.extend(['\\', character]),
            ..' ' => written += &format!("\\u{:04x}", u32::from(character)),
            _ => written.push(character),
        }
    }
    written + "\""
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    bytes: &'a [u8],
    position: usize,
    values: usize,
    key: Option<String>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.bytes[self.position..].starts_with(word.as_bytes());
        self.position += if is_next { word.len() } else { 0 };
        is_next
    }

    fn take_while(&mut self, test: fn(&u8) -> bool) -> &'a [u8] {
        let rest = &self.bytes[self.position..];
        let count = rest.iter().position(|byte| !test(byte)).unwrap_or(rest.len());
        self.position += count;
        &rest[..count]
    }

    /// Passes over white space, and then a word if that is next.
    fn token(&mut self, word: &str) -> bool {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.take(word)
    }

    fn document(&mut self) -> Parsed<Fields> {
        let fields = if self.token("{") { self.fields(0)? } else { return Err("no `{`") };
        self.token("");
        if self.position == self.bytes.len() { Ok(fields) } else { Err("more after its end") }
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        self.values += 1;
        match () {
            () if self.values > MOST_VALUES => Err("too many values"),
            () if depth > DEEPEST => Err("too deep a nesting"),
            () if self.token("{") => self.fields(depth).map(Value::Map),
            () if self.take("[") => self.members("]", |parser| parser.value(depth + 1)).map(Value::List),
            () if self.take("\"") => self.text().map(Value::Text),
            () if self.take("null") => Ok(Value::Null),
            () if self.take("true") || self.take("false") => Ok(Value::Other),
            () => self.number(),
        }
    }

    /// What is between commas, up to a bracket.
    fn members<T>(&mut self, end: &str, mut member: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut members = Vec::new();
        while !self.token(end) {
            if !members.is_empty() && !self.take(",") {
                return Err("no comma or closing bracket");
            }
            members.push(member(self)?);
        }
        Ok(members)
    }

    fn fields(&mut self, depth: usize) -> Parsed<Fields> {
        let mut keys = HashSet::new();
        self.members("}", |parser| {
            let key = if parser.token("\"") { parser.text()? } else { return Err("no key") };
            if depth == 0 {
                parser.key = Some(key.clone());
            }
            if !keys.insert(key.clone()) {
                return Err("a repeated key");
            }
            if parser.token(":") { Ok((key, parser.value(depth + 1)?)) } else { Err("no colon") }
        })
    }

    /// The rest of a string.
    fn text(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let plain = self.take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\'));
            text += str::from_utf8(plain).map_err(|_| "a string that is not UTF-8")?;
            if self.take("\"") {
                return Ok(text);
            }
            if !self.take("\\") {
                return Err("a string with no end");
            }
            text.push(self.escaped().ok_or("an invalid escape")?);
        }
    }

    fn escaped(&mut self) -> Option<char> {
        if self.take("u") {
            let first = self.unit()?;
            let second =
                if (0xd800..0xdc00).contains(&first) && self.take("\\u") { self.unit() } else { None };
            return char::decode_utf16([first].into_iter().chain(second)).next()?.ok();
        }
        let index = br#""\/bfnrt"#.iter().position(|letter| self.bytes.get(self.position) == Some(letter))?;
        self.position += 1;
        Some(b"\"\\/\x08\x0c\n\r\t"[index].into())
    }

    /// Four hexadecimal digits.
    fn unit(&mut self) -> Option<u16> {
        let digits = self.bytes.get(self.position..self.position + 4)?;
        self.position += 4;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }

    fn number(&mut self) -> Parsed<Value> {
        let digits = |parser: &mut Self| match parser.take_while(u8::is_ascii_digit) {
            [] => Err("no value"),
            digits => Ok(digits),
        };
        let start = self.position;
        self.take("-");
        if let [b'0', _, ..] = digits(self)? {
            return Err("a number with a leading zero");
        }
        if self.take(".") {
            digits(self)?;
        }
        if self.take("e") || self.take("E") {
            let _ = self.take("+") || self.take("-");
            digits(self)?;
        }
        let count = str::from_utf8(&self.bytes[start..self.position]).ok().and_then(|text| text.parse().ok());
        Ok(count.map_or(Value::Other, Value::Count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(value: serde_json::Value) -> Value {
        use serde_json::Value::{Array, Null, Object, String};
        match value {
            Null => Value::Null,
            String(text) => Value::Text(text),
            Array(members) => Value::List(members.into_iter().map(converted).collect()),
            Object(fields) => {
                Value::Map(fields.into_iter().map(|(key, value)| (key, converted(value))).collect())
            }
            other => other.as_u64().map_or(Value::Other, Value::Count),
        }
    }

    #[test]
    fn it_agrees_with_serde_json_on_every_cut_and_changed_byte() {
        let sample = r#" {"é\n\"\\\/\b\f\r\t": [0, -0, 10, 1.5, 2E+1, 18446744073709551615], "\ud83d\uDE00\u00e9":
            {"k": null, "more": [true, false, [], {}]}} "#;
        let sample = sample.as_bytes();
        assert!(parse(sample).is_ok());
        for place in 0..sample.len() {
            let (before, after) = (&sample[..place], &sample[place + 1..]);
            let changed =
                b"\0\t\x0c \"\\,:[]{}-+.069dku\x7f\x80\xff".map(|byte| [before, &[byte], after].concat());
            for text in changed.into_iter().chain([before.to_vec(), [before, after].concat()]) {
                let expected = serde_json::from_slice(&text).ok().map(converted);
                assert_eq!(parse(&text).ok().map(Value::Map), expected, "{}", text.escape_ascii());
            }
        }
    }

    #[test]
    fn serde_json_reads_its_strings() {
        let text: String = ('\0'..='\u{100}').chain(['😀']).collect();
        assert_eq!(serde_json::from_str::<String>(&string(&text)).unwrap(), text);
    }

    #[test]
    fn a_repeated_key_and_a_flood_of_values_are_refused() {
        assert_eq!(parse(br#"{"x":1,"x":2}"#).unwrap_err().what, "a repeated key");
        let mut parser = Parser { bytes: b"[0,0]", position: 0, values: MOST_VALUES - 2, key: None };
        assert_eq!(parser.value(0), Err("too many values"));
    }
}

//! GPT-2's byte-pair encoding: text is cut into words, and the bytes of each are merged by a ranked list of pairs.

use std::collections::HashMap;
use std::error::Error;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// It parts documents, and is one token wherever it is written.
const END: &str = "<|endoftext|>";

pub struct Tokenizer {
    numbers: HashMap<String, u32>,
    /// By the pair's line in `merges.txt`, which is its two parts with a space between them.
    ranks: HashMap<String, usize>,
    /// The printable character that stands for each byte in both files.
    symbols: Vec<char>,
}

impl Tokenizer {
    /// From the text of `vocab.json` and `merges.txt`.
    pub fn new(vocabulary: &str, merges: &str) -> Result<Self, Box<dyn Error>> {
        let numbers = serde_json::from_str(vocabulary)
            .map_err(|error| format!("vocab.json is not a map of tokens: {error}"))?;
        let pairs = merges.lines().filter(|line| !line.starts_with("#version"));
        let mut spares = '\u{100}'..;
        let symbol = |byte: u8| match byte {
            b'!'..=b'~' | 0xa1..=0xac | 0xae.. => Some(char::from(byte)),
            _ => spares.next(),
        };
        let symbols = (0..=u8::MAX).filter_map(symbol).collect();
        Ok(Self { numbers, ranks: pairs.map(str::to_owned).zip(0..).collect(), symbols })
    }

    /// The token that ends a document.
    pub fn end(&self) -> Option<u32> {
        self.numbers.get(END).copied()
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Box<dyn Error>> {
        let mut pieces = Vec::new();
        for (number, mut rest) in text.split(END).enumerate() {
            pieces.extend((number > 0).then(|| END.to_owned()));
            while !rest.is_empty() {
                let word;
                (word, rest) = rest.split_at(first_word(rest));
                pieces.extend(self.merged(word));
            }
        }
        let number = |piece: &String| {
            self.numbers
                .get(piece)
                .copied()
                .ok_or_else(|| format!("vocab.json lacks the token `{piece}`").into())
        };
        pieces.iter().map(number).collect()
    }

    fn merged(&self, word: &str) -> Vec<String> {
        let mut pieces: Vec<String> =
            word.bytes().map(|byte| self.symbols[usize::from(byte)].into()).collect();
        loop {
            let ranked = (1..pieces.len())
                .filter_map(|at| Some((self.ranks.get(&pieces[at - 1..=at].join(" "))?, at)));
            let Some((_, at)) = ranked.min() else { return pieces };
            let second = pieces.remove(at);
            pieces[at - 1] += &second;
        }
    }

    /// A token can end within a character, so this may have replacement characters.
    pub fn decode(&self, tokens: &[u32]) -> String {
        let pieces: HashMap<_, _> = self.numbers.iter().map(|(piece, number)| (number, piece)).collect();
        let symbols = tokens.iter().filter_map(|token| pieces.get(token)).flat_map(|piece| piece.chars());
        let bytes = symbols.filter_map(|symbol| self.symbols.iter().position(|&own| own == symbol));
        String::from_utf8_lossy(&bytes.map(|byte| byte as u8).collect::<Vec<_>>()).into_owned()
    }
}

#[derive(PartialEq)]
enum Kind {
    Letter,
    Number,
    Space,
    Other,
}

fn kind(character: char) -> Kind {
    match character.general_category_group() {
        _ if character.is_whitespace() => Kind::Space,
        GeneralCategoryGroup::Letter => Kind::Letter,
        GeneralCategoryGroup::Number => Kind::Number,
        _ => Kind::Other,
    }
}

/// The length of the first word: an English contraction, or a run of one kind of character with any one space before it.
fn first_word(text: &str) -> usize {
    if let Some(contraction) =
        ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"].iter().find(|own| text.starts_with(**own))
    {
        return contraction.len();
    }
    let body = text.strip_prefix(' ').unwrap_or(text);
    let first = body.chars().next().map_or(Kind::Space, kind);
    let rest = body.trim_start_matches(|character| kind(character) == first);
    let word = &text[..text.len() - rest.len()];
    match word.char_indices().next_back() {
        // The last of several spaces is left for what follows them.
        Some((last @ 1.., _)) if first == Kind::Space && !rest.is_empty() => last,
        _ => word.len(),
    }
}

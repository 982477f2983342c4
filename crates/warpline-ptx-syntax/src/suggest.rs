//! Finds the name that a mistyped one was meant to be, and words lists for messages.

/// Longer names are not compared, which bounds the cost of a suggestion.
const LONGEST: usize = 200;

/// The candidate nearest to `word`, if one is near enough to be a slip. Case is ignored, and ties go by the alphabet.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_of(word, &mut candidates.into_iter())
}

fn nearest_of<'a>(word: &str, candidates: &mut dyn Iterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (word.len() / 3).clamp(usize::from(word.len() > 1), 3);
    let near = candidates
        .filter(|&name| name != word && name.len() <= LONGEST && name.len().abs_diff(word.len()) <= allowed);
    let (distance, name) = near.map(|name| (distance(word, name, allowed), name)).min()?;
    (distance <= allowed).then_some(name)
}

/// The number of insertions, deletions, replacements and swaps between two words, or more than `allowed`.
fn distance(left: &str, right: &str, allowed: usize) -> usize {
    fn within(left: &[u8], right: &[u8], edits: usize) -> bool {
        let same = left.iter().zip(right).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        match (&left[same..], &right[same..]) {
            ([], rest) | (rest, []) => rest.len() <= edits,
            _ if edits == 0 => false,
            ([a, b, left @ ..], [c, d, right @ ..]) if (a, b) == (d, c) && within(left, right, edits - 1) => {
                true
            }
            (left, right) => {
                [(1, 1), (1, 0), (0, 1)].iter().any(|&(a, b)| within(&left[a..], &right[b..], edits - 1))
            }
        }
    }
    (0..=allowed).find(|&edits| within(left.as_bytes(), right.as_bytes(), edits)).unwrap_or(allowed + 1)
}

/// `a, b or c`. A long list is cut short.
pub(crate) fn either(words: &[String]) -> String {
    match words {
        [] => String::new(),
        [only] => only.clone(),
        _ if words.len() > 20 => format!("{} and others", words[..12].join(", ")),
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}

/// `1 operand`, `2 operands`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

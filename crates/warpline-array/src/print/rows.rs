//! Puts the elements' texts in nested brackets, and breaks long rows.

/// How many entries show at each end of an axis that is cut.
pub(super) const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const GAP: &str = "...";

/// What shows of an axis.
pub(super) struct Axis {
    pub shown: usize,
    /// Whether entries are left out after the first [`EDGE`].
    pub is_cut: bool,
}

/// The whole text, from row-major cells. There is at least one cell, and one axis.
pub(super) fn arrange(cells: &[String], axes: &[Axis]) -> String {
    let mut text = String::new();
    block(&mut text, cells, axes, 1);
    text
}

/// Appends what is within the bracket at this depth.
fn block(text: &mut String, cells: &[String], axes: &[Axis], depth: usize) {
    let (axis, inner) = (&axes[0], &axes[1..]);
    let mut entries: Vec<_> = cells.chunks(cells.len() / axis.shown).map(Some).collect();
    if axis.is_cut {
        entries.insert(EDGE, None);
    }
    text.push('[');
    if inner.is_empty() {
        row(text, entries.iter().map(|entry| entry.map_or(GAP, |cell| &cell[0])), depth);
    } else {
        let separator = "\n".repeat(inner.len()) + &" ".repeat(depth);
        for (position, entry) in entries.into_iter().enumerate() {
            text.push_str(if position == 0 { "" } else { &separator });
            match entry {
                Some(cells) => block(text, cells, inner, depth + 1),
                None => text.push_str(GAP),
            }
        }
    }
    text.push(']');
}

fn row<'a>(text: &mut String, words: impl Iterator<Item = &'a str>, depth: usize) {
    let mut column = depth;
    for (position, word) in words.enumerate() {
        let width = word.chars().count();
        // Each line leaves room for all the closing brackets.
        if position > 0 && column + 1 + width + depth > LINE_WIDTH {
            text.truncate(text.trim_end().len());
            text.push('\n');
            text.push_str(&" ".repeat(depth));
            column = depth;
        } else if position > 0 {
            text.push(' ');
            column += 1;
        }
        text.push_str(word);
        column += width;
    }
}

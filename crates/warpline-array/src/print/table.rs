//! Puts the elements' texts in an HTML table. The last axis goes across, and all the others go down.

use super::rows::{Axis, EDGE};

/// The text as HTML, with no character left that could be markup.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The index of each entry that shows along an axis, and `None` for the gap.
fn indices(axis: &Axis, len: usize) -> Vec<Option<usize>> {
    match axis.is_cut {
        true => (0..EDGE).map(Some).chain([None]).chain((len - EDGE..len).map(Some)).collect(),
        false => (0..len).map(Some).collect(),
    }
}

struct Table<'a> {
    html: String,
    columns: Vec<Option<usize>>,
    cells: std::slice::Iter<'a, String>,
}

impl Table<'_> {
    /// Appends the rows whose indices begin with `label`, and go on along `axes`.
    fn rows(&mut self, label: &str, axes: &[Vec<Option<usize>>]) {
        let Some((axis, inner)) = axes.split_first() else { return self.row(label, false) };
        let start = if label.is_empty() { String::new() } else { format!("{label}, ") };
        for index in axis {
            match index {
                Some(index) => self.rows(&format!("{start}{index}"), inner),
                None => self.row(&format!("{start}⋮"), true),
            }
        }
    }

    fn row(&mut self, label: &str, is_gap: bool) {
        self.html += "<tr>";
        if !label.is_empty() {
            self.html += &format!("<th>{label}</th>");
        }
        for column in &self.columns {
            let text = match (is_gap, column) {
                (false, Some(_)) => self.cells.next().expect("each position that shows has a cell").as_str(),
                (false, None) => "⋯",
                (true, Some(_)) => "⋮",
                (true, None) => "⋱",
            };
            // The cells' padding lines up their decimal points.
            self.html += &format!("<td style=\"white-space:pre\">{}</td>", escaped(text));
        }
        self.html += "</tr>\n";
    }
}

/// A caption, above a table of the row-major cells if there are any.
pub(super) fn arrange(caption: &str, cells: &[String], axes: &[Axis], shape: &[usize]) -> String {
    let mut html = format!("<div>{}</div>", escaped(caption));
    if cells.is_empty() {
        return html;
    }
    html += "\n<div style=\"max-height:32em;overflow:auto\">";
    html += "<table style=\"font-family:monospace;table-layout:auto;margin-left:0\">\n";
    let mut down: Vec<_> = axes.iter().zip(shape).map(|(axis, &len)| indices(axis, len)).collect();
    let across = down.pop();
    if let Some(columns) = &across {
        html += if down.is_empty() { "<thead><tr>" } else { "<thead><tr><th></th>" };
        for column in columns {
            html += &column.map_or("<th>⋯</th>".to_owned(), |index| format!("<th>{index}</th>"));
        }
        html += "</tr></thead>\n";
    }
    html += "<tbody>\n";
    let mut table = Table { html, columns: across.unwrap_or(vec![Some(0)]), cells: cells.iter() };
    table.rows("", &down);
    table.html + "</tbody></table></div>"
}

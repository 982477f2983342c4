//! Hands the value of a notebook's cell to the evcxr kernel.
//!
//! evcxr calls `evcxr_display` on a cell's last expression, and takes its `Debug` if that does not compile. It
//! finds the content between marker lines in standard output.

use std::fmt::Display;

use crate::Code;
use crate::doctor::Report;

/// Shows one value, given in one or more media types. The notebook picks the richest.
pub fn show(forms: &[(&str, &str)]) {
    let mut output = String::new();
    for (media_type, content) in forms {
        output += &format!("EVCXR_BEGIN_CONTENT {media_type}\n");
        for line in content.lines() {
            // The content has users' text, which must not pass for a marker.
            output.extend([if line.starts_with("EVCXR_") { " " } else { "" }, line, "\n"]);
        }
        output += "EVCXR_END_CONTENT\n";
    }
    // One call, so that no other thread's output lands inside.
    print!("{output}");
}

/// Shows a value as plain text.
pub fn show_text(value: &dyn Display) {
    show(&[("text/plain", &value.to_string())]);
}

impl Report {
    /// Shows the report in a notebook. evcxr calls this when a cell ends with one.
    pub fn evcxr_display(&self) {
        show_text(self);
    }
}

impl Code {
    /// Shows the [`ir`](Self::ir) in a notebook. evcxr calls this when a cell ends with the code.
    pub fn evcxr_display(&self) {
        show_text(&self.ir());
    }
}

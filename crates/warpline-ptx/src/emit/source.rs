//! Ties PTX to source lines: comments for people, `.file` and `.loc` for tools.

use std::sync::Arc;

use warpline_ir::{LocationId, Module};

use super::text::Text;

/// The source files named so far, and the place last written.
pub struct SourceLines<'a> {
    module: &'a Module,
    directives: bool,
    files: Vec<&'a str>,
    location: Option<LocationId>,
    line: Option<(u32, &'a Arc<str>)>,
}

impl<'a> SourceLines<'a> {
    pub fn new(module: &'a Module, directives: bool) -> Self {
        Self { module, directives, files: Vec::new(), location: None, line: None }
    }

    /// Makes the next place be written even if it is the last one.
    pub fn forget(&mut self) {
        (self.location, self.line) = (None, None);
    }

    /// Says where the next instructions come from, unless that is the line of the last ones.
    pub fn mark(&mut self, text: &mut Text, location: Option<LocationId>) {
        if std::mem::replace(&mut self.location, location) == location {
            return;
        }
        let Some(place) = self.module.blame(location) else { return };
        let line = Some((place.line, &place.file));
        if std::mem::replace(&mut self.line, line) == line {
            return;
        }
        if self.directives {
            let file = self.files.iter().position(|file| **file == *place.file).unwrap_or_else(|| {
                self.files.push(&place.file);
                self.files.len() - 1
            });
            text.push("\t.loc ").number(file as u64 + 1).push(" ").number(place.line.into());
            text.push(" ").number(place.column.into());
        }
        let folder = place.file.bytes().rposition(|byte| matches!(byte, b'/' | b'\\'));
        let name = &place.file[folder.map_or(0, |end| end + 1)..];
        text.push("\t// ").printable(name).push(":").number(place.line.into()).push("\n");
    }

    /// Declares the files that the `.loc`s refer to.
    pub fn files(&self, text: &mut Text) {
        for (number, file) in (1..).zip(&self.files) {
            text.push(".file ").number(number).push(" \"").printable(file).push("\"\n");
        }
    }
}

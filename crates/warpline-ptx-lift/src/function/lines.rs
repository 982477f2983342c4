//! The location of an instruction: its place in the PTX, inlined at the source lines that `.loc` gives.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_ir::{Location, LocationId, Module};
use warpline_ptx_syntax::tree::{Loc, Place, Tree};
use warpline_ptx_syntax::{Source, Span};

pub struct Lines {
    file: Arc<str>,
    function: Arc<str>,
    /// The latest `.loc` of each place, which is what `inlined_at` means by it.
    places: FxHashMap<Place, LocationId>,
    current: Option<LocationId>,
}

impl Lines {
    pub fn new(source: &Source, function: &str) -> Self {
        Self {
            file: source.name().into(),
            function: function.into(),
            places: FxHashMap::default(),
            current: None,
        }
    }

    fn location(&self, file: Arc<str>, line: u32, column: u32, inlined_at: Option<LocationId>) -> Location {
        Location {
            file,
            line,
            column: column.max(1),
            function: self.function.clone(),
            tracks_caller: false,
            inlined_at,
        }
    }

    pub fn follow(&mut self, module: &mut Module, tree: &Tree<'_>, loc: &Loc) {
        let call = loc.inlined.and_then(|(_, place)| self.places.get(&place).copied());
        self.current = call;
        if let Some(origin) = tree.origin_of(loc) {
            let id =
                module.locations.push(self.location(origin.file.into(), origin.line, origin.column, call));
            self.places.insert(loc.place, id);
            self.current = Some(id);
        }
    }

    pub fn at(&self, module: &mut Module, source: &Source, span: Span) -> LocationId {
        let line = source.line_of(span.start);
        let column = span.start - source.line(line).map_or(0, |line| line.start) + 1;
        module.locations.push(self.location(self.file.clone(), line, column, self.current))
    }
}

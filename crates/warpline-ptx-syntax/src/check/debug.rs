//! Debug sections, and the `.loc` directives that refer to them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Checker;
use crate::Finding;
use crate::tree::Item;

impl Checker<'_> {
    pub(super) fn debug_information(&mut self) {
        let tree = self.tree;
        let mut labels = FxHashMap::default();
        let mut has_sections = false;
        for item in &tree.items {
            let Item::Section { labels: defined, .. } = item else { continue };
            has_sections = true;
            for &label in &tree[*defined] {
                self.require("7.2", "a label in a section", label);
                if let Some(first) = labels.insert(self.text(label), label) {
                    let finding = Finding::error(format!("`{}` is declared twice", self.text(label)), label);
                    self.findings.push(finding.also(first, "first here"));
                }
            }
        }
        if let Some(target) = tree.target.as_ref().filter(|_| self.has_option("debug") && !has_sections)
            && !tree.text.contains("@@DWARF")
        {
            let finding =
                Finding::error("the target says `debug`, but the module has no debug sections", target.name);
            self.findings
                .push(finding.help("remove `debug`; if the sections were there, the file is truncated"));
        }
        if tree.locs.iter().all(|loc| loc.inlined.is_none()) {
            return;
        }
        let (mut places, mut is_first) = (FxHashSet::default(), true);
        for loc in &tree.locs {
            if let Some((name, call)) = loc.inlined {
                if std::mem::take(&mut is_first) {
                    self.require("7.2", "`inlined_at`", loc.span);
                }
                let text = self.text(name);
                if !text.starts_with('.') && labels.insert(text, name).is_none() {
                    self.error(format!("there is no label `{text}` in a section"), name);
                }
                if places.insert(call) {
                    self.error("`inlined_at` names a place that no earlier `.loc` has", loc.span);
                }
            }
            places.insert(loc.place);
        }
    }
}

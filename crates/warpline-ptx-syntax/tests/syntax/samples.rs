//! The files beside the tests: valid ones get no finding, and invalid ones the one that their first line states.

use std::path::{Path, PathBuf};

use crate::{findings, rendered, source};

/// The PTX files of a folder, by name.
pub fn read(folder: &Path) -> Vec<(PathBuf, String)> {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ptx"));
    paths.sort();
    assert!(!paths.is_empty(), "{} has no PTX", folder.display());
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

pub fn own(folder: &str) -> Vec<(PathBuf, String)> {
    read(&Path::new("tests/syntax").join(folder))
}

#[test]
fn valid_files_have_no_findings() {
    for (path, text) in own("valid").into_iter().chain(own("instructions")) {
        assert_eq!(rendered(&text), "", "{}", path.display());
    }
}

#[test]
fn invalid_files_are_refused_at_their_stated_line() {
    let mut all = String::new();
    for (path, text) in own("invalid") {
        let stated = text.strip_prefix("// error at line ").and_then(|rest| rest.split_once(':')).unwrap().0;
        let lines: Vec<_> = findings(&text)
            .iter()
            .map(|found| (found.is_error(), source(&text).line_of(found.primary.span.start)))
            .collect();
        assert_eq!(lines, [(true, stated.parse().unwrap())], "{}", path.display());
        all += &format!("{}\n{}\n", text.lines().next().unwrap(), rendered(&text));
    }
    insta::assert_snapshot!(all);
}

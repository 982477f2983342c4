//! Compiles the mock's source with `rustc`, once for each set of missing symbols.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const SOURCES: [(&str, &str); 6] = [
    ("mod.rs", include_str!("driver/mod.rs")),
    ("code.rs", include_str!("driver/code.rs")),
    ("devices.rs", include_str!("driver/devices.rs")),
    ("memory.rs", include_str!("driver/memory.rs")),
    ("settings.rs", include_str!("driver/settings.rs")),
    ("streams.rs", include_str!("driver/streams.rs")),
];

/// Beside the test program: `cargo clean` removes it, and code may run from there, unlike some `/tmp`s.
pub(crate) fn folder() -> PathBuf {
    let folder = env::current_exe().expect("find the test program").with_file_name("warpline-mock");
    fs::create_dir_all(&folder).expect("create the folder for mocks");
    folder
}

pub(crate) fn library(missing_symbols: &[String]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (SOURCES, missing_symbols).hash(&mut hasher);
    let library = folder().join(format!("{:016x}", hasher.finish()));
    // Tests that start together, in any process, wait for one compilation instead of each doing it.
    let lock = fs::File::create(library.with_extension("lock")).expect("create the mock's lock");
    lock.lock().expect("take the mock's lock");
    if library.exists() {
        return library;
    }

    let scratch = tempfile::tempdir_in(folder()).expect("create a folder for the mock's source");
    let mut sources = SOURCES.map(|(name, text)| (name, text.to_owned()));
    for symbol in missing_symbols {
        let definition = format!("fn {symbol}(");
        let source = sources.iter_mut().find(|(_, text)| text.contains(&definition));
        let (_, text) = source.unwrap_or_else(|| panic!("the mock has no {symbol} to leave out"));
        *text = text.replace(&definition, &format!("fn without_{symbol}("));
    }
    for (name, text) in sources {
        fs::write(scratch.path().join(name), text).expect("write the mock's source");
    }
    let built = scratch.path().join("built");
    let output = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
        .args(["--edition=2024", "--crate-type=cdylib", "--crate-name=mock", "-Cstrip=symbols", "-o"])
        .args([&built, &scratch.path().join("mod.rs")])
        .output()
        .expect("run rustc, which the mock driver needs");
    assert!(
        output.status.success(),
        "the mock did not compile:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    fs::rename(built, &library).expect("put the mock in place");
    library
}

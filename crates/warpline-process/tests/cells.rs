//! Libraries that each hold a copy of this crate, loaded as evcxr loads its cells. `scripts/check-notebook` runs the real one.

mod mock {
    use std::path::Path;
    use std::process::Command;
    use std::{env, fs};

    const CELL: &str = "
        use std::sync::atomic::{AtomicU64, Ordering};
        static CALLS: process::Shared<AtomicU64> = process::Shared::new(AtomicU64::default);
        static TENS: process::Shared<AtomicU64> = process::Shared::new(AtomicU64::default);
        process::shared_local! { static HERE: std::cell::Cell<u64> = std::cell::Cell::new(0); }
        #[unsafe(no_mangle)]
        extern \"C\" fn count(counts: &mut [u64; 3]) {
            let add = |counter: &AtomicU64, step| counter.fetch_add(step, Ordering::Relaxed);
            *counts = [add(&CALLS, 1), add(&TENS, 10), HERE.replace(HERE.get() + 1)];
        }";

    fn compile(folder: &Path, is_notebook: bool, arguments: &[&str]) {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        rustc.envs(is_notebook.then_some(("EVCXR_CORE_EXTERN", "")));
        assert!(rustc.current_dir(folder).arg("--edition=2024").args(arguments).status().unwrap().success());
    }

    /// Calls the second library, the first, the third, and the first from another thread.
    fn counts(is_notebook: bool) -> [[u64; 3]; 4] {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (folder, source) = (scratch.path(), concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs"));
        fs::write(folder.join("cell.rs"), CELL).unwrap();
        compile(folder, is_notebook, &["--crate-type=rlib", "--crate-name=process", source]);
        compile(
            folder,
            is_notebook,
            &["--crate-type=cdylib", "--extern=process=libprocess.rlib", "-oa.cell", "cell.rs"],
        );
        for copy in ["b.cell", "c.cell"] {
            fs::copy(folder.join("a.cell"), folder.join(copy)).unwrap();
        }
        // SAFETY: these are the libraries that were built from `CELL`, and they are never unloaded.
        let cells = ["a.cell", "b.cell", "c.cell"].map(|name| unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(folder.join(name)).unwrap()));
            *library.get::<extern "C" fn(&mut [u64; 3])>(b"count").unwrap()
        });
        let call = move |cell: usize| {
            let mut counts = [0; 3];
            cells[cell](&mut counts);
            counts
        };
        [call(1), call(0), call(2), std::thread::spawn(move || call(0)).join().unwrap()]
    }

    #[test]
    fn copies_share_their_statics_in_a_notebook_and_nowhere_else() {
        assert_eq!(counts(false), [[0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 10, 0]]);
        assert_eq!(counts(true), [[0, 0, 0], [1, 10, 1], [2, 20, 2], [3, 30, 0]]);
    }
}

//! Decides once whether cuDNN is used, and warns of one that cannot be.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Once, OnceLock};

use warpline_cuda::ErrorKind;
use warpline_process::Shared;

use crate::api::LIBRARY;

const SWITCH: &str = "WARPLINE_CUDNN";

/// Whether there is a cuDNN that fits this machine, and it has not been turned off. The first call loads it.
///
/// One that is installed and does not fit gets a warning. Ask only on behalf of a GPU.
pub fn is_available() -> bool {
    static IS_USABLE: Shared<OnceLock<bool>> = Shared::new(OnceLock::new);
    let load = || match LIBRARY.load() {
        Ok(library) => library.version().is_some_and(|version| version.0[0] == 9),
        Err(error) => {
            if error.kind() == ErrorKind::Library {
                warn_of_fault(&error);
            }
            false
        }
    };
    *IS_USABLE.get_or_init(|| is_switched_on() && load())
}

fn is_switched_on() -> bool {
    let value = std::env::var_os(SWITCH).unwrap_or_default();
    if !["", "0", "1"].iter().any(|&known| value == known) {
        warn(format_args!("{SWITCH} is ignored: `{}` is neither 0 nor 1", value.display()));
    }
    value != "0"
}

/// Says, the first time, that our own kernels take over because of this fault.
pub fn warn_of_fault(error: &dyn Display) {
    static WARNING: Shared<Once> = Shared::new(Once::new);
    WARNING.call_once(|| {
        warn(format_args!(
            "Warpline's own kernels run in place of cuDNN's, and may be slower: {error}\n  \
             help: {SWITCH}=0 makes that choice without this warning"
        ));
    });
}

fn warn(text: impl Display) {
    // `eprintln!` would panic if standard error is closed.
    let _ = writeln!(std::io::stderr(), "warning: {text}");
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use warpline_mock::{is_child, rerun_test};

    use super::*;

    #[test]
    fn only_a_broken_installation_or_setting_gets_a_warning_and_only_one() {
        if is_child() {
            return assert!(!is_available() && !is_available());
        }
        let folder = tempfile::tempdir().unwrap();
        let printed = |switch| {
            rerun_test(|command| command.env("WARPLINE_CUDA_PATH", folder.path()).env(SWITCH, switch))
        };
        assert_eq!(printed("1"), "");
        assert_eq!(printed("off"), "warning: WARPLINE_CUDNN is ignored: `off` is neither 0 nor 1\n");

        std::fs::write(folder.path().join("libcudnn.so.9"), "text").unwrap();
        let warning = printed("");
        assert_eq!(warning.matches("warning: ").count(), 1, "{warning}");
        assert!(
            warning.contains("/libcudnn.so.9 cannot be used") && warning.contains("help: install"),
            "{warning}"
        );
        assert_eq!(printed("0"), "");
    }
}

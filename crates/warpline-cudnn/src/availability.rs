//! Decides once whether cuDNN is used.

use std::io::Write;
use std::sync::OnceLock;

use warpline_cuda::ErrorKind;

use crate::api::LIBRARY;

/// Whether there is a cuDNN that fits this machine, and it has not been turned off. The first call loads it.
///
/// One that is installed and does not fit gets one warning. Ask only on behalf of a GPU.
pub fn is_available() -> bool {
    static IS_USABLE: OnceLock<bool> = OnceLock::new();
    *IS_USABLE.get_or_init(|| {
        if std::env::var_os("WARPLINE_CUDNN").is_some_and(|value| value == "0") {
            return false;
        }
        match LIBRARY.load() {
            Ok(library) => library.version().is_some_and(|version| version.0[0] == 9),
            Err(error) => {
                if error.kind() == ErrorKind::Library {
                    let _ =
                        writeln!(std::io::stderr(), "warning: networks use Warpline's own kernels: {error}");
                }
                false
            }
        }
    })
}

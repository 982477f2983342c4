//! Reads the settings that lie beside this copy of the library, and opens its log.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;

pub(super) struct Settings {
    values: BTreeMap<String, String>,
    pub log: Option<File>,
}

pub(super) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let library = own_path();
    let text = fs::read_to_string(library.with_file_name("settings")).unwrap_or_default();
    let entries = text.split('\0').filter_map(|entry| entry.split_once('='));
    let values: BTreeMap<_, _> = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let open = || File::options().create(true).append(true).open(library.with_file_name("calls")).ok();
    Settings { log: if values.contains_key("quiet") { None } else { open() }, values }
});

impl Settings {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub(super) fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.text(key)?.parse().ok()
    }
}

#[cfg(unix)]
fn own_path() -> PathBuf {
    use std::ffi::{CStr, OsStr, c_char};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> i32;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, and on success the first is the file's name.
    unsafe {
        assert_ne!(dladdr(own_path as *const c_void, &mut info), 0);
        OsStr::from_bytes(CStr::from_ptr(info[0]).to_bytes()).into()
    }
}

#[cfg(windows)]
fn own_path() -> PathBuf {
    unsafe extern "system" {
        /// The linker puts it at the start of the library, which is the library's handle.
        static __ImageBase: c_void;
        fn GetModuleFileNameW(module: *const c_void, name: *mut u16, capacity: u32) -> u32;
    }
    let mut name = [0; 4096];
    // SAFETY: the buffer has the capacity given.
    let length = unsafe { GetModuleFileNameW(&raw const __ImageBase, name.as_mut_ptr(), 4096) };
    String::from_utf16_lossy(&name[..length as usize]).into()
}

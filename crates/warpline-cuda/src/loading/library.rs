//! Opens one shared library, and says in plain words why a file is not one.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// A loaded shared library. Dropping it unloads it.
pub(crate) struct Library(libloading::Library);

/// Why a file cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Defect {
    NotALibrary,
    Truncated,
    WrongArchitecture(&'static str),
    /// The system's own words.
    Refused(String),
}

impl Library {
    /// Loads a path, or a bare name from the loader's path.
    ///
    /// # Safety
    /// This runs the library's initialisers, and dropping the result runs its finalisers.
    pub(crate) unsafe fn open(name: &Path) -> Result<Self, String> {
        // SAFETY: the caller trusts the library.
        unsafe { libloading::Library::new(name) }.map(Self).map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        })
    }

    /// The first of `symbols` that the library exports.
    ///
    /// # Safety
    /// `F` must be a function pointer of the symbol's type, and must not be called after an unload.
    pub(crate) unsafe fn function<F: Copy>(&self, symbols: &[&str]) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        let address = symbols.iter().find_map(|symbol| self.address(symbol))?;
        // SAFETY: the address is not null, and the caller vouches for its type.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }

    fn address(&self, symbol: &str) -> Option<*mut c_void> {
        // SAFETY: any symbol's address is a valid raw pointer.
        let address = *unsafe { self.0.get::<*mut c_void>(symbol.as_bytes()) }.ok()?;
        (!address.is_null()).then_some(address)
    }

    /// The file that `symbol` came from.
    pub(crate) fn file_of(&self, symbol: &str) -> Option<PathBuf> {
        file_at(self.address(symbol)?)
    }

    /// Keeps the library loaded for good, as one that may have started threads must be.
    pub(crate) fn keep(self) {
        std::mem::forget(self);
    }
}

#[cfg(unix)]
fn file_at(address: *mut c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char, c_int};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" {
        // `Dl_info` is four pointers, and the first is the file's name.
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `info` has the layout of `Dl_info`, and `address` is only compared.
    if unsafe { dladdr(address, &mut info) } == 0 || info[0].is_null() {
        return None;
    }
    // SAFETY: the loader owns this C string for as long as the library is loaded.
    Some(OsStr::from_bytes(unsafe { CStr::from_ptr(info[0]) }.to_bytes()).into())
}

#[cfg(windows)]
fn file_at(address: *mut c_void) -> Option<PathBuf> {
    use std::os::windows::ffi::OsStringExt;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
        fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, capacity: u32) -> u32;
    }
    const FROM_ADDRESS_WITHOUT_REFERENCE: u32 = 0x4 | 0x2;
    let mut module = std::ptr::null_mut();
    let mut name = vec![0; 32_768];
    // SAFETY: both outputs are valid for the sizes given, and `address` is only compared.
    let length = unsafe {
        if GetModuleHandleExW(FROM_ADDRESS_WITHOUT_REFERENCE, address, &mut module) == 0 {
            return None;
        }
        GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32)
    };
    (length > 0).then(|| std::ffi::OsString::from_wide(&name[..length as usize]).into())
}

/// ELF's machine numbers, by Rust's names for the architectures.
const MACHINES: &[(u16, &str)] =
    &[(3, "x86"), (21, "powerpc64"), (40, "arm"), (62, "x86_64"), (183, "aarch64"), (243, "riscv64")];

/// Checks a file before the loader sees it. glibc calls a library for another architecture "not
/// found", and dies of `SIGBUS` on a truncated one.
pub(crate) fn inspect(path: &Path) -> Result<(), Defect> {
    if !path.is_file() {
        return Err(Defect::NotALibrary);
    }
    let read = || -> io::Result<_> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut head = Vec::new();
        file.take(4096).read_to_end(&mut head)?;
        Ok((head, length))
    };
    let (head, length) = read().map_err(|error| Defect::Refused(error.to_string()))?;
    if cfg!(windows) {
        if head.starts_with(b"MZ") { Ok(()) } else { Err(Defect::NotALibrary) }
    } else if cfg!(target_vendor = "apple") {
        Ok(())
    } else {
        inspect_elf(&head, length)
    }
}

fn inspect_elf(head: &[u8], length: u64) -> Result<(), Defect> {
    if !head.starts_with(b"\x7fELF") {
        return Err(Defect::NotALibrary);
    }
    let field = |offset: u64, size: usize| {
        let bytes = head.get(usize::try_from(offset).ok()?..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    };
    let header = |offset, size| field(offset, size).ok_or(Defect::Truncated);

    let machine = header(18, 2)?;
    let ours = MACHINES.iter().find(|(_, name)| *name == std::env::consts::ARCH);
    if ours.is_some_and(|&(number, _)| u64::from(number) != machine) {
        let theirs = MACHINES.iter().find(|&&(number, _)| u64::from(number) == machine);
        return Err(Defect::WrongArchitecture(theirs.map_or("another processor", |(_, name)| name)));
    }
    let is_64_bit = header(4, 1)? == 2;
    if !is_64_bit {
        return Ok(());
    }
    let (table, entry_size, entries) = (header(32, 8)?, header(54, 2)?, header(56, 2)?);
    if table.saturating_add(entry_size * entries) > length {
        return Err(Defect::Truncated);
    }
    let mut ends = (0..entries).filter_map(|index| {
        let entry = table + index * entry_size;
        Some(field(entry + 8, 8)?.saturating_add(field(entry + 32, 8)?))
    });
    if ends.any(|end| end > length) { Err(Defect::Truncated) } else { Ok(()) }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_header_is_judged_whatever_is_in_it() {
        let mut head = vec![0; 1024];
        let mut program = File::open(std::env::current_exe().unwrap()).unwrap();
        program.read_exact(&mut head).unwrap();
        let length = program.metadata().unwrap().len();
        assert_eq!(inspect_elf(&head, length), Ok(()));

        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..2000 {
            let cut = random.random_range(4..head.len());
            assert_eq!(inspect_elf(&head[..cut], cut as u64), Err(Defect::Truncated));

            let mut damaged = head.clone();
            for _ in 0..20 {
                damaged[random.random_range(20..200)] = if random.random() { 0xff } else { random.random() };
            }
            assert!(matches!(inspect_elf(&damaged, length), Ok(()) | Err(Defect::Truncated)));
        }
    }
}

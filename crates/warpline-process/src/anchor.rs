//! Finds the one word that all copies of Warpline in a process have in common.
//!
//! An exported symbol would be simpler, but two copies could then not be linked into one program.

use std::sync::atomic::AtomicPtr;

use crate::registry::Entry;

type Anchor = &'static AtomicPtr<Entry>;

/// `None` on a system that has neither way. Each cell then has devices of its own.
pub(crate) fn find() -> Option<Anchor> {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    return Some(note::find());
    #[allow(unreachable_code)]
    // SAFETY: these systems lock the environment.
    cfg!(any(windows, target_os = "macos")).then(|| unsafe { in_environment() })
}

/// The first copy leaves the address in a variable. A child process inherits that, and knows it by the number.
///
/// # Safety
///
/// As for [`std::env::set_var`].
unsafe fn in_environment() -> Anchor {
    const NAME: &str = "WARPLINE_CELLS";
    static OWN: AtomicPtr<Entry> = AtomicPtr::new(std::ptr::null_mut());
    let prefix = format!("{}:", std::process::id());
    let known = std::env::var(NAME).ok().and_then(|text| text.strip_prefix(&prefix)?.parse().ok());
    let address = known.unwrap_or_else(|| {
        let address = std::ptr::from_ref(&OWN).expose_provenance();
        // SAFETY: the contract is the caller's.
        unsafe { std::env::set_var(NAME, format!("{prefix}{address}")) };
        address
    });
    // SAFETY: it is the `OWN` of a library of this process, which stays loaded.
    unsafe { &*std::ptr::with_exposed_provenance(address) }
}

/// On Linux, changing the environment races with other threads. So each copy has an ELF note that leads to a word of its
/// own, and all use that of the library which was loaded first.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod note {
    use std::ffi::{c_char, c_int, c_void};

    use super::Anchor;

    /// The sizes of a note's name and contents, its type, and its name. The contents are the distance to the word.
    const HEAD: [u32; 6] = [9, 4, 1, u32::from_ne_bytes(*b"Warp"), u32::from_ne_bytes(*b"line"), 0];
    const PT_NOTE: u32 = 4;

    /// The start of `dl_phdr_info`.
    #[repr(C)]
    struct Library {
        base: usize,
        name: *const c_char,
        segments: *const Segment,
        count: u16,
    }

    /// `Elf64_Phdr`.
    #[repr(C)]
    struct Segment {
        kind: u32,
        flags: u32,
        offset: usize,
        address: usize,
        physical_address: usize,
        file_bytes: usize,
        bytes: usize,
        alignment: usize,
    }

    type Visit = unsafe extern "C" fn(&Library, usize, *mut c_void) -> c_int;

    unsafe extern "C" {
        fn dl_iterate_phdr(visit: Visit, data: *mut c_void) -> c_int;
    }

    unsafe extern "C" fn visit(library: &Library, _size: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes segments that it has mapped, and notes are aligned to at least four bytes.
        let words = |segment: &Segment| unsafe {
            let start = std::ptr::with_exposed_provenance::<u32>(library.base.wrapping_add(segment.address));
            std::slice::from_raw_parts(start, segment.bytes / 4)
        };
        // SAFETY: the loader gives the number of segments.
        let segments = unsafe { std::slice::from_raw_parts(library.segments, library.count.into()) };
        let notes =
            segments.iter().filter(|segment| segment.kind == PT_NOTE && segment.alignment >= 4).map(words);
        let Some(note) = notes.flat_map(|words| words.windows(7)).find(|note| note[..6] == HEAD) else {
            return 0;
        };
        let word = note[6..].as_ptr().addr().wrapping_add_signed(note[6].cast_signed() as isize);
        // SAFETY: `find` passes a `usize`.
        unsafe { found.cast::<usize>().write(word) };
        1
    }

    #[inline(never)]
    pub(super) fn find() -> Anchor {
        // SAFETY: this has no instructions. It is in a function so that the note is linked whenever that is.
        unsafe {
            std::arch::asm!(
                ".pushsection .bss.warpline_anchor, \"aw\", %nobits",
                ".balign 8",
                "2: .zero 8",
                ".popsection",
                ".pushsection .note.warpline, \"a\", %note",
                ".balign 4",
                ".long 9, 4, 1",
                ".asciz \"Warpline\"",
                ".balign 4",
                ".long 2b - .",
                ".popsection",
                options(nomem, nostack, preserves_flags),
            );
        }
        /// For a linker that drops notes.
        static SPARE: super::AtomicPtr<super::Entry> = super::AtomicPtr::new(std::ptr::null_mut());
        let mut word = std::ptr::from_ref(&SPARE).expose_provenance();
        // SAFETY: the callback does not unwind. The word starts as zero, is aligned, and its library stays loaded.
        unsafe {
            dl_iterate_phdr(visit, (&raw mut word).cast());
            &*std::ptr::with_exposed_provenance(word)
        }
    }
}

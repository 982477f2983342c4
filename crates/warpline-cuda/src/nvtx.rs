//! NVTX, through which a program names its work for Nsight Systems, Nsight Compute and compute-sanitizer.
//!
//! NVTX 3 is only headers, so there is no library to load but the tool's own, which `NVTX_INJECTION64_PATH` names.
//! Its entry point asks the program for tables of places, and puts its functions there. This is the program's side of
//! that exchange, after `nvtxDetail/nvtxTypes.h` and `nvtxInit.h`.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::loading::library::Library;

const VARIABLE: &str = "NVTX_INJECTION64_PATH";

const NVTX_VERSION: u32 = 3;
const NVTX_ETID_CALLBACKS: u32 = 1;
const NVTX_ETID_VERSIONINFO: u32 = 3;
const NVTX_CBID_CORE_RANGE_PUSH_A: usize = 9;
const NVTX_CBID_CORE_RANGE_POP: usize = 11;

/// The entries of the modules 1 to 6, with the unused first: `NVTX_CBID_CORE_SIZE` and its likes.
const MODULE_SIZES: [usize; 6] = [16, 9, 15, 7, 16, 7];

type Place = AtomicPtr<c_void>;

/// Where a tool puts its functions, by module, and the tables that lead there. Each of those starts and ends with null.
static PLACES: [[Place; 16]; 6] = [const { [const { AtomicPtr::new(null_mut()) }; 16] }; 6];
static TABLES: [[AtomicPtr<Place>; 17]; 6] = [const { [const { AtomicPtr::new(null_mut()) }; 17] }; 6];

#[repr(C)]
struct Callbacks {
    struct_size: usize,
    function_table: unsafe extern "system" fn(c_uint, *mut *const AtomicPtr<Place>, *mut c_uint) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    struct_size: usize,
    version: u32,
    reserved: u32,
    set_injection_version: extern "system" fn(u32),
}

/// # Safety
/// Each output must be valid or null.
unsafe extern "system" fn function_table(
    module: c_uint,
    table: *mut *const AtomicPtr<Place>,
    size: *mut c_uint,
) -> c_int {
    let module = (module as usize).wrapping_sub(1);
    let Some(&entries) = MODULE_SIZES.get(module) else { return 0 };
    for entry in 1..entries {
        TABLES[module][entry].store((&raw const PLACES[module][entry]).cast_mut(), Ordering::Relaxed);
    }
    // SAFETY: the contract is the caller's.
    unsafe {
        table.as_mut().into_iter().for_each(|table| *table = TABLES[module].as_ptr());
        size.as_mut().into_iter().for_each(|size| *size = entries as c_uint);
    }
    1
}

extern "system" fn export_table(id: u32) -> *const c_void {
    extern "system" fn set_injection_version(_: u32) {}
    const CALLBACKS: &Callbacks = &Callbacks { struct_size: size_of::<Callbacks>(), function_table };
    const VERSION: &VersionInfo = &VersionInfo {
        struct_size: size_of::<VersionInfo>(),
        version: NVTX_VERSION,
        reserved: 0,
        set_injection_version,
    };
    match id {
        NVTX_ETID_CALLBACKS => std::ptr::from_ref(CALLBACKS).cast(),
        NVTX_ETID_VERSIONINFO => std::ptr::from_ref(VERSION).cast(),
        _ => null(),
    }
}

/// A tool that is attached to this process.
#[derive(Debug)]
pub struct Nvtx(&'static [Place; 16]);

impl Nvtx {
    /// Starts the tool that the environment names, if it names one. Call it once. An error says what is wrong with that.
    pub fn attach() -> Result<Option<Self>, String> {
        type Initialize = unsafe extern "system" fn(extern "system" fn(u32) -> *const c_void) -> c_int;
        let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else { return Ok(None) };
        let path = Path::new(&path);
        let refuse = |why: &str| {
            let help = "unset it, or start the program under the tool, which sets it";
            format!(
                "NVTX's ranges are off\n  from: {VARIABLE}={}\n  why: {why}\n  help: {help}",
                path.display()
            )
        };
        // SAFETY: whoever started the process named this library for NVTX to load, and that is its entry point's type.
        // It is never unloaded once it has been called.
        unsafe {
            let library = Library::open(path).map_err(|why| refuse(&why))?;
            let initialize = library.function::<Initialize>(&["InitializeInjectionNvtx2"]);
            let initialize =
                initialize.ok_or_else(|| refuse("the library has no `InitializeInjectionNvtx2`"))?;
            library.keep();
            // A tool that has not been asked to collect ranges may decline.
            Ok((initialize(export_table) != 0).then_some(Self(&PLACES[0])))
        }
    }

    /// Begins a range on this thread.
    pub fn push(&self, name: &str) {
        type Push = Option<unsafe extern "system" fn(*const c_char) -> c_int>;
        let name = CString::new(name.replace('\0', " ")).unwrap_or_default();
        let function = self.0[NVTX_CBID_CORE_RANGE_PUSH_A].load(Ordering::Relaxed);
        // SAFETY: the place holds null or the tool's `nvtxRangePushA`, which copies the text.
        unsafe { std::mem::transmute::<*mut c_void, Push>(function).map(|push| push(name.as_ptr())) };
    }

    /// Ends this thread's innermost range.
    pub fn pop(&self) {
        type Pop = Option<unsafe extern "system" fn() -> c_int>;
        let function = self.0[NVTX_CBID_CORE_RANGE_POP].load(Ordering::Relaxed);
        // SAFETY: the place holds null or the tool's `nvtxRangePop`.
        unsafe { std::mem::transmute::<*mut c_void, Pop>(function).map(|pop| pop()) };
    }
}

//! A library that attaches through NVTX as a tool does, and writes each range to standard error.

use std::ffi::{CStr, c_char, c_void};

#[repr(C)]
pub struct Callbacks {
    struct_size: usize,
    function_table: unsafe extern "system" fn(u32, *mut *mut *mut *const c_void, *mut u32) -> i32,
}

unsafe extern "system" fn push(name: *const c_char) -> i32 {
    eprintln!("push {}", unsafe { CStr::from_ptr(name) }.to_string_lossy());
    0
}

extern "system" fn pop() -> i32 {
    eprintln!("pop");
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "system" fn InitializeInjectionNvtx2(table_of: extern "system" fn(u32) -> *const Callbacks) -> i32 {
    let (mut table, mut size) = (std::ptr::null_mut(), 0);
    unsafe {
        let callbacks = &*table_of(1);
        assert_eq!(callbacks.struct_size, size_of::<Callbacks>());
        assert_eq!(((callbacks.function_table)(1, &mut table, &mut size), size), (1, 16));
        **table.add(9) = push as *const c_void;
        **table.add(11) = pop as *const c_void;
    }
    1
}

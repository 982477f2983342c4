//! `vprintf`, against the C library's `snprintf`.

use std::ffi::{CString, c_char, c_int};

use crate::failures::string;
use crate::harness::{Loaded, Memory, launch};
use crate::programs::module;

unsafe extern "C" {
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
}

/// What some threads print, after `fill` has put their arguments in `list`.
fn printed(format: &str, fill: &str, threads: u32) -> String {
    let declarations = string("format", format)
        + &string("word", "wärp")
        + ".extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);";
    let body = format!(
        ".local .align 8 .b8 list[256]; cvta.global.u64 %d3, word; {fill}
        cvta.global.u64 %d1, format; cvta.local.u64 %d2, list; call (%out), vprintf, (%d1, %d2);"
    );
    let (mut loaded, mut memory) =
        (Loaded::new(&[&module(&declarations, &body)]).unwrap(), Memory::new(4 * threads as usize));
    launch(&loaded.lift("test").unwrap(), [1; 3], [threads, 1, 1], 0, &[&memory.address().to_le_bytes()])
        .unwrap()
}

/// Compares each specification on each value, which is passed as a `$ty`.
macro_rules! compare {
    ($specifications:expr, $values:expr, $ty:ty, $bits:expr) => {
        for specification in $specifications.split(',') {
            let (size, format) = (size_of::<$ty>(), CString::new(specification).unwrap());
            let (mut fill, mut expected) = (String::new(), String::new());
            for (index, value) in $values.into_iter().enumerate() {
                let mut buffer = [0u8; 512];
                // SAFETY: the buffer has that size, and the format takes one value of this type.
                let length = unsafe {
                    snprintf(buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr(), value as $ty)
                };
                expected += &format!("{}|", str::from_utf8(&buffer[..length as usize]).unwrap());
                fill += &format!("st.local.b{} [list+{}], {:#x};", 8 * size, index * size, $bits(value));
            }
            assert_eq!(
                printed(&format!("{specification}|").repeat($values.len()), &fill, 1),
                expected,
                "{specification}"
            );
        }
    };
}

#[test]
fn integers_are_as_in_c() {
    let values = [0, 1, -1, 65, 70_000, i32::MIN, i32::MAX];
    compare!(
        "%d,%+i,% 5d,%-5d,%05d,%.3d,%08.3d,%.0d,%u,%x,%#X,%#010x,%o,%#o,%hd,%hhu",
        values,
        i32,
        |value| value as u32
    );
    compare!("%lld,%llu,%#llx,%20lld", [0, -1, 1 << 40, i64::MIN], i64, |value| value as u64);
}

#[test]
fn floats_are_as_in_c() {
    let values = [
        0.0,
        -0.0,
        0.5,
        1.5,
        2.5,
        -3.25,
        1e-5,
        9.9999996,
        999_999.5,
        100_000.0,
        123_456_789.0,
        1e300,
        f64::INFINITY,
    ];
    compare!(
        "%f,%.0f,%#.0f,%+10.2f,%-10.1f,%010.3lf,%e,%.0E,%g,%.0g,%.10G,%12g,%a,%.3A",
        values,
        f64,
        f64::to_bits
    );
}

#[test]
fn arguments_are_aligned_and_threads_print_in_order() {
    let fill = "st.local.u32 [list], %thread; st.local.u64 [list+8], %d3; st.local.v2.u32 [list+16], {-3, 122}; st.local.u64 [list+24], %d3;
        st.local.u64 [list+32], 0; st.local.u64 [list+40], 16;";
    let expected = ["0", "1"].map(|thread| format!("{thread} wärp z  |   w (null) 0x10 100% %y\n")).concat();
    assert_eq!(printed("%u %s %*c|%4.1s %s %p 100%% %y\n", fill, 2), expected);
}

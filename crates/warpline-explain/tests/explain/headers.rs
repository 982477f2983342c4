//! The runtime's statuses, against NVIDIA's own header and library.

use std::fs;

#[test]
#[ignore = "needs the runtime's headers and library: set WARPLINE_TEST_CUDA_HEADERS"]
fn every_status_of_the_runtime_is_explained_by_name_and_by_message() {
    let list = std::env::var_os("WARPLINE_TEST_CUDA_HEADERS").expect("set WARPLINE_TEST_CUDA_HEADERS");
    for folder in std::env::split_paths(&list) {
        let files = fs::read_dir(folder.join("../lib")).unwrap().map(|file| file.unwrap().path());
        let path = files.into_iter().find(|path| path.to_string_lossy().contains("libcudart.so")).unwrap();
        // SAFETY: this is NVIDIA's runtime, which does nothing until it is called.
        let runtime = unsafe { libloading::Library::new(&path) }.unwrap();
        // SAFETY: this is the signature in its header.
        let message: extern "C" fn(i32) -> *const std::ffi::c_char =
            *unsafe { runtime.get(b"cudaGetErrorString") }.unwrap();
        let header = fs::read_to_string(folder.join("driver_types.h")).unwrap();
        let definitions =
            header.lines().filter_map(|line| line.trim().strip_prefix("cudaError")?.split_once('='));
        let mut count = 0;
        for (name, code) in definitions.filter(|(name, _)| name.trim() != "ApiFailureBase") {
            let code: i32 = code.trim().trim_end_matches(',').parse().unwrap();
            // SAFETY: it gives a static string.
            let words = unsafe { std::ffi::CStr::from_ptr(message(code)) }.to_str().unwrap();
            // 300 has the words of 200.
            for (text, code) in [
                (format!("cudaError{name}"), code),
                (format!("CUDA error: {words}"), if code == 300 { 200 } else { code }),
            ] {
                let titles: Vec<_> =
                    warpline_explain::explain(&text).iter().map(|found| found.title().to_owned()).collect();
                assert!(
                    matches!(&titles[..], [only] if only.contains(&format!("({code})"))),
                    "{text}: {titles:?}"
                );
            }
            count += 1;
        }
        assert!(count > 100);
    }
}

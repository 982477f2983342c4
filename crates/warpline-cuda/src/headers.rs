//! Checks every declaration against NVIDIA's headers, by compiling static assertions with `cc`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::api::{self, Api};
use crate::{Attribute, CachePreference, CaptureMode, InputKind, Limit, SharedBankSize, Status};

fn include_folders() -> Vec<PathBuf> {
    let list = std::env::var_os("WARPLINE_TEST_CUDA_HEADERS").expect("set WARPLINE_TEST_CUDA_HEADERS");
    std::env::split_paths(&list).collect()
}

/// A type as `api.rs` spells it, in C.
fn c_type(rust: &str) -> String {
    if let Some(target) = rust.strip_prefix("*mut ") {
        return format!("{} *", c_type(target));
    }
    if let Some(target) = rust.strip_prefix("*const ") {
        return format!("{} const *", c_type(target));
    }
    match rust {
        "usize" => "size_t".to_owned(),
        "f32" => "float".to_owned(),
        "c_ulonglong" => "unsigned long long".to_owned(),
        _ => match rust.strip_prefix("c_u") {
            Some(signed) => format!("unsigned {signed}"),
            None => rust.trim_start_matches("c_").to_owned(),
        },
    }
}

fn assertions() -> String {
    // The first macro makes the header declare the older symbols too, each under its exported name. The
    // profiler's calls have a header of their own that the wheels lack, but their types are there.
    let mut source = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n\
        #include <cudaProfilerTypedefs.h>\n\
        __typeof__(*(PFN_cuProfilerStart_v4000)0) cuProfilerStart;\n\
        __typeof__(*(PFN_cuProfilerStop_v4000)0) cuProfilerStop;\n"
        .to_owned();
    let mut assert =
        |condition: String| writeln!(source, "_Static_assert({condition}, {condition:?});").unwrap();

    for function in Api::DECLARATIONS {
        let parameters: Vec<_> = function.parameters.iter().map(|rust| c_type(rust)).collect();
        let list = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
        for symbol in function.symbols {
            assert(format!("__builtin_types_compatible_p(__typeof__({symbol}), CUresult({list}))"));
        }
    }
    for (name, size, alignment) in api::TYPES.iter().chain([&("CUresult", 4, 4)]) {
        assert(format!("sizeof({name}) == {size} && _Alignof({name}) == {alignment}"));
    }
    let constants = [
        api::CONSTANTS,
        Attribute::CONSTANTS,
        CachePreference::CONSTANTS,
        CaptureMode::CONSTANTS,
        InputKind::CONSTANTS,
        Limit::CONSTANTS,
        SharedBankSize::CONSTANTS,
    ];
    for (name, value) in constants.concat() {
        assert(format!("{name} == {value}"));
    }
    source
}

/// What `cc` prints for `source`, or its complaint.
fn cc(folder: &Path, flags: &[&str], source: &str) -> Result<String, String> {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("check.c");
    fs::write(&file, source).unwrap();
    fs::write(scratch.path().join("cudaProfiler.h"), "typedef int CUoutput_mode;").unwrap();
    let includes = [Path::new("-I"), folder, Path::new("-I"), scratch.path()];
    let output = Command::new("cc").args(flags).args(includes).arg("-w").arg(file).output().expect("run cc");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
#[ignore = "needs cuda.h: set WARPLINE_TEST_CUDA_HEADERS"]
fn signatures_types_and_constants_match() {
    let source = assertions();
    for folder in include_folders() {
        if let Err(complaint) = cc(&folder, &["-fsyntax-only"], &source) {
            panic!("{}:\n{complaint}", folder.display());
        }
        // The check can fail: this is the 32-bit ancestor of the symbol in use.
        let wrong = source.replace("cuMemAlloc_v2", "cuMemAlloc");
        assert!(cc(&folder, &["-fsyntax-only"], &wrong).is_err());
    }
}

#[test]
#[ignore = "needs cuda.h: set WARPLINE_TEST_CUDA_HEADERS"]
fn symbols_are_those_that_a_c_program_would_link() {
    // Kept for old drivers, which lack the successors; drivers never drop a symbol.
    let superseded = ["cuMemPrefetchAsync", "cuGraphInstantiate"];
    let names: Vec<_> = Api::DECLARATIONS.iter().map(|function| function.name).collect();
    for folder in include_folders() {
        let expanded =
            cc(&folder, &["-E", "-P"], &format!("#include <cuda.h>\n{}\n", names.join(" "))).unwrap();
        let linked: Vec<_> = expanded.lines().last().unwrap().split_whitespace().collect();
        assert_eq!(linked.len(), names.len());
        for (function, symbol) in Api::DECLARATIONS.iter().zip(linked) {
            assert!(function.symbols.contains(&symbol) || superseded.contains(&function.name), "{symbol}");
        }
    }
}

#[test]
#[ignore = "needs cuda.h: set WARPLINE_TEST_CUDA_HEADERS"]
fn optional_functions_name_the_release_that_brought_them() {
    for folder in include_folders() {
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        let typedefs = read("cudaTypedefs.h") + &read("cudaProfilerTypedefs.h");
        for function in Api::DECLARATIONS {
            // Each form of a function has a type named after its release, such as `PFN_cuInit_v2000`.
            let forms = typedefs.split(&format!("PFN_{}_v", function.name)).skip(1).collect::<Vec<_>>();
            let releases: Vec<u32> =
                forms.iter().filter_map(|rest| rest.split_once(')')?.0.parse().ok()).collect();
            let since = function.since.number();
            let agrees =
                |&release: &u32| if function.essential { release <= since } else { release == since };
            assert!(releases.iter().any(agrees), "{}: {since} against {releases:?}", function.name);
        }
    }
}

#[test]
#[ignore = "needs cuda.h: set WARPLINE_TEST_CUDA_HEADERS"]
fn every_status_is_in_the_table_and_as_sticky_as_documented() {
    for folder in include_folders() {
        let header = fs::read_to_string(folder.join("cuda.h")).unwrap();
        let (_, rest) = header.split_once("typedef enum cudaError_enum").unwrap();
        let mut seen = BTreeSet::new();
        for entry in rest.split_once("} CUresult;").unwrap().0.split("/**").skip(1) {
            let (comment, definition) = entry.split_once("*/").unwrap();
            let (name, code) = definition.split_once('=').unwrap();
            let status = Status(code.trim().trim_end_matches(',').parse().unwrap());
            assert_eq!(Status::from_name(name.trim()), Some(status), "{name}");
            let fatal = comment.contains("relaunched") || comment.contains("cannot be used anymore");
            assert_eq!(status.is_sticky(), fatal, "{status}");
            seen.insert(status.0);
        }
        assert!(seen.len() > 90);
    }
}

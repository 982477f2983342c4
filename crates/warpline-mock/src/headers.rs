//! Checks declarations against NVIDIA's headers, by compiling static assertions with `cc`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Headers that others include, that the packages lack, and that no declaration depends on.
const STAND_INS: [(&str, &str); 2] = [("cudaProfiler.h", "typedef int CUoutput_mode;"), ("nv/target", "")];

/// A number's type and that of its real part, in BLAS's order.
const PRECISIONS: [[&str; 2]; 4] =
    [["float", "float"], ["double", "double"], ["cuComplex", "float"], ["cuDoubleComplex", "double"]];

/// The folders in `WARPLINE_TEST_CUDA_HEADERS`, one for each version of CUDA.
pub fn include_folders() -> Vec<PathBuf> {
    let list = std::env::var_os("WARPLINE_TEST_CUDA_HEADERS").expect("set WARPLINE_TEST_CUDA_HEADERS");
    std::env::split_paths(&list).collect()
}

/// What `cc` prints for `source`, or its complaint.
pub fn cc(folder: &Path, flags: &[&str], source: &str) -> Result<String, String> {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("check.c");
    fs::write(&file, source).unwrap();
    fs::create_dir(scratch.path().join("nv")).unwrap();
    for (name, text) in STAND_INS {
        fs::write(scratch.path().join(name), text).unwrap();
    }
    let includes = [Path::new("-I"), folder, Path::new("-I"), scratch.path()];
    let output = Command::new("cc").args(flags).args(includes).arg("-w").arg(file).output().expect("run cc");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// A type as Rust spells it, in C. `T` and `R` stand for the two types of a precision.
fn c_type(rust: &str, precision: [&str; 2]) -> String {
    if let Some(target) = rust.strip_prefix("*mut ") {
        return format!("{} *", c_type(target, precision));
    }
    if let Some(target) = rust.strip_prefix("*const ") {
        return format!("{} const *", c_type(target, precision));
    }
    if let Some((element, len)) = rust.strip_prefix('[').and_then(|rest| rest.split_once("; ")) {
        return format!("{} [{len}", c_type(element, precision));
    }
    match rust {
        "T" => precision[0].to_owned(),
        "R" => precision[1].to_owned(),
        "usize" => "size_t".to_owned(),
        "f32" => "float".to_owned(),
        "f64" => "double".to_owned(),
        "i8" | "i16" | "i32" | "i64" => format!("int{}_t", &rust[1..]),
        "u8" | "u16" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
        _ => {
            let name = rust.strip_prefix("c_u").map_or_else(
                || rust.trim_start_matches("c_").to_owned(),
                |signed| format!("unsigned {signed}"),
            );
            name.replace("longlong", "long long")
        }
    }
}

/// What our Rust code takes some headers to say.
pub struct Declarations {
    /// C that compiles only if they do.
    pub source: String,
    returned: &'static str,
}

impl Declarations {
    /// For a library with these headers, whose functions return this type.
    pub fn new(headers: &[&str], returned: &'static str) -> Self {
        let all = ["stddef.h", "stdint.h", "cuda.h"].iter().chain(headers);
        let includes: String = all.map(|header| format!("#include <{header}>\n")).collect();
        // The macro makes `cuda.h` declare the older symbols too, each under its exported name.
        let source = format!("#define __CUDA_API_VERSION_INTERNAL\n{includes}");
        let mut declarations = Self { source, returned };
        declarations.layout(returned, size_of::<i32>(), align_of::<i32>());
        declarations
    }

    fn assert(&mut self, condition: &str) {
        writeln!(self.source, "_Static_assert({condition}, {condition:?});").unwrap();
    }

    /// A constant has this value.
    pub fn constant(&mut self, name: &str, value: i128) {
        self.assert(&format!("{name} == {value}"));
    }

    /// A status has this value, in the headers of these major versions of CUDA, or of all if none is given.
    pub fn status(&mut self, name: &str, value: i128, majors: &[u32]) {
        self.only_in(majors, |check| check.constant(name, value));
    }

    /// A type has this size and alignment.
    pub fn layout(&mut self, name: &str, size: usize, alignment: usize) {
        self.assert(&format!("sizeof({name}) == {size} && _Alignof({name}) == {alignment}"));
    }

    /// A struct has a field at this offset, of a type that is given in Rust's spelling.
    pub fn field(&mut self, record: &str, name: &str, offset: usize, rust: &str) {
        self.assert(&format!("offsetof({record}, {name}) == {offset}"));
        self.has_type(&format!("(({record} *)0)->{name}"), &c_type(rust, PRECISIONS[0]));
    }

    /// A function has these parameters, in these major versions of CUDA or else in all.
    pub fn function(&mut self, symbol: &str, parameters: &[&str], majors: &[u32]) {
        self.only_in(majors, |check| check.signature(symbol, parameters, PRECISIONS[0]));
    }

    fn only_in(&mut self, majors: &[u32], add: impl FnOnce(&mut Self)) {
        let applies: Vec<_> = majors.iter().map(|major| format!("CUDA_VERSION / 1000 == {major}")).collect();
        let condition = if majors.is_empty() { "1".to_owned() } else { applies.join(" || ") };
        writeln!(self.source, "#if {condition}").unwrap();
        add(self);
        self.source += "#endif\n";
    }

    /// Four functions have these parameters, each for its precision.
    pub fn family(&mut self, symbols: [&str; 4], parameters: &[&str]) {
        for (symbol, precision) in symbols.into_iter().zip(PRECISIONS) {
            self.signature(symbol, parameters, precision);
        }
    }

    fn signature(&mut self, symbol: &str, parameters: &[&str], precision: [&str; 2]) {
        let parameters: Vec<_> = parameters.iter().map(|rust| c_type(rust, precision)).collect();
        let list = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
        // A name that is a macro stands for another symbol than the one that is looked up.
        writeln!(self.source, "#undef {symbol}").unwrap();
        self.has_type(symbol, &format!("{}({list})", self.returned));
    }

    fn has_type(&mut self, expression: &str, c_type: &str) {
        self.assert(&format!("__builtin_types_compatible_p(__typeof__({expression}), {c_type})"));
    }

    /// Panics unless the headers of each version agree.
    pub fn run(&self) {
        for folder in include_folders() {
            if let Err(complaint) = cc(&folder, &["-fsyntax-only"], &self.source) {
                panic!("{}:\n{complaint}", folder.display());
            }
        }
    }
}

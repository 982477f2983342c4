//! Finds the few programs and files of the CUDA toolkit that optional features use, and runs `nvdisasm`.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, ErrorKind, Result};

/// The variable that lists toolkit folders.
pub(crate) const SETTING: &str = "WARPLINE_CUDA_PATH";

/// Finds a toolkit program, such as `nvdisasm`.
///
/// If `WARPLINE_CUDA_PATH` is set, only the folders that it lists are tried. Otherwise the order is
/// `PATH`, `CUDA_HOME`, `CUDA_PATH`, the usual toolkit folders (newest first), conda, and Python wheels.
pub fn find_tool(name: &str) -> Result<PathBuf> {
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    find(&file, &["".into(), "bin".into()], is_program)
}

/// Finds a file among a toolkit's libraries, such as `libcudadevrt.a`, in the same toolkits as [`find_tool`].
pub fn find_toolkit_file(name: &str) -> Result<PathBuf> {
    find(name, &library_folders(), Path::is_file)
}

/// Where in a toolkit, a conda environment or a wheel its libraries may be.
pub(crate) fn library_folders() -> Vec<String> {
    let architecture = std::env::consts::ARCH;
    let mut folders = ["", "lib64", "lib"].map(String::from).to_vec();
    if cfg!(windows) {
        folders.extend(["lib/x64", "bin", "bin/x64", "bin/x86_64"].map(String::from));
    } else {
        folders.extend([
            format!("lib/{architecture}-linux-gnu"),
            format!("targets/{architecture}-linux/lib"),
            "targets/sbsa-linux/lib".to_owned(),
        ]);
    }
    folders
}

pub(crate) fn has_setting() -> bool {
    std::env::var_os(SETTING).is_some_and(|value| !value.is_empty())
}

fn find(name: &str, folders: &[String], is_wanted: fn(&Path) -> bool) -> Result<PathBuf> {
    let sources = sources();
    let roots = sources.iter().flat_map(|(_, roots)| roots);
    let mut files = roots.flat_map(|root| folders.iter().map(move |folder| root.join(folder).join(name)));
    files.find(|file| is_wanted(file)).ok_or_else(|| {
        let tried: Vec<_> = sources.iter().map(|(label, _)| label.as_str()).collect();
        let wheel = if name.starts_with("nvdisasm") { " or `pip install nvidia-cuda-nvdisasm`" } else { "" };
        Error::new(ErrorKind::NotInstalled, format!("{name} was not found"))
            .note("why", "it comes with the CUDA toolkit, not with the driver")
            .note("tried", tried.join(", "))
            .note("help", format!("install the toolkit{wheel}, or set {SETTING} to the folder that holds it"))
    })
}

/// The folders that may be a toolkit, in groups, each with its description for an error.
pub(crate) fn sources() -> Vec<(String, Vec<PathBuf>)> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let list = |value: &OsString| -> Vec<_> {
        std::env::split_paths(value).filter(|folder| !folder.as_os_str().is_empty()).collect()
    };
    let named = |name: &str| match variable(name) {
        Some(value) => (format!("{name} ({})", value.display()), list(&value)),
        None => (format!("{name} (not set)"), Vec::new()),
    };
    if has_setting() {
        let (label, folders) = named(SETTING);
        let mut with_wheels = Vec::new();
        for folder in folders {
            let mut wheels = if folder.ends_with("nvidia") {
                children(&folder, "")
            } else {
                children(&folder.join("nvidia"), "")
            };
            with_wheels.push(folder);
            with_wheels.append(&mut wheels);
        }
        return vec![(label, with_wheels)];
    }

    let path = variable("PATH").map(|value| list(&value)).unwrap_or_default();
    // A `bin` on the path may be a toolkit's or a Python environment's.
    let above_path: Vec<_> = path
        .iter()
        .filter(|folder| folder.is_absolute())
        .filter_map(|folder| Some(folder.parent()?.into()))
        .collect();
    let (usual, toolkits) = if cfg!(windows) {
        let programs = PathBuf::from(variable("ProgramFiles").unwrap_or_else(|| r"C:\Program Files".into()));
        let folder = programs.join(r"NVIDIA GPU Computing Toolkit\CUDA");
        (folder.display().to_string(), children(&folder, "v"))
    } else {
        let mut toolkits = vec!["/usr/local/cuda".into()];
        toolkits.extend(children(Path::new("/usr/local"), "cuda-"));
        toolkits.extend(["/opt/cuda".into(), "/usr/lib/cuda".into()]);
        ("/usr/local/cuda*, /opt/cuda, /usr/lib/cuda".to_owned(), toolkits)
    };
    let (conda_label, mut conda) = named("CONDA_PREFIX");
    let mut prefixes = [&named("VIRTUAL_ENV").1[..], &conda, &above_path].concat();
    prefixes.extend(variable("HOME").map(|home| Path::new(&home).join(".local")));
    let (mut packages, mut wheels) = (named("PYTHONPATH").1, Vec::new());
    for prefix in &prefixes {
        packages.append(&mut site_packages(prefix));
    }
    for folder in &packages {
        wheels.append(&mut children(&folder.join("nvidia"), ""));
    }
    conda.extend(conda.first().map(|prefix| prefix.join("Library")));

    vec![
        ("PATH".to_owned(), [path, above_path].concat()),
        named("CUDA_HOME"),
        named("CUDA_PATH"),
        (usual, toolkits),
        (conda_label, conda),
        ("Python's site-packages/nvidia/*".to_owned(), wheels),
    ]
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let mut libraries = children(&prefix.join("lib"), "python3");
    libraries.push(prefix.join("Lib"));
    let mut packages = Vec::new();
    for library in &libraries {
        packages.extend([library.join("site-packages"), library.join("dist-packages")]);
    }
    packages
}

/// The entries whose names start with `prefix`, the highest version first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut found: Vec<(Vec<u32>, String)> = Vec::new();
    for entry in entries {
        if let Ok(entry) = entry
            && let Ok(name) = entry.file_name().into_string()
            && name.starts_with(prefix)
        {
            let digits = name.split(|character: char| !character.is_ascii_digit());
            let child = (digits.filter_map(|number| number.parse().ok()).collect(), name);
            found.insert(found.partition_point(|other| *other > child), child);
        }
    }
    found.iter().map(|(_, name)| folder.join(name)).collect()
}

fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    let may_run = |file: &fs::Metadata| std::os::unix::fs::MetadataExt::mode(file) & 0o111 != 0;
    #[cfg(not(unix))]
    let may_run = |_: &fs::Metadata| true;
    fs::metadata(path).is_ok_and(|file| file.is_file() && may_run(&file))
}

/// A cubin's machine code (SASS) as text, with source lines if it has them. It needs `nvdisasm`, but
/// no GPU and no privilege.
pub fn disassemble(cubin: &[u8]) -> Result<String> {
    let tool = find_tool("nvdisasm")?;
    let failure = |why: String, help: &str| {
        Error::new(ErrorKind::Tool, format!("{} failed", tool.display())).note("why", why).note("help", help)
    };
    let input = TemporaryFile::new(cubin).map_err(|error| {
        let why = format!("its input cannot be written in {}: {error}", std::env::temp_dir().display());
        failure(why, "set TMPDIR to a folder that can be written")
    })?;
    let output = Command::new(&tool)
        .args(["--print-code", "--print-line-info"])
        .arg(&input.0)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failure(format!("it cannot be started: {error}"), "install it again"))?;
    if !output.status.success() {
        let why = format!("{} ({})", crate::api::text(&output.stderr), output.status);
        return Err(failure(
            why,
            "use the nvdisasm of a toolkit that supports the cubin's GPU and is as new as its driver",
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A file that is removed on drop.
struct TemporaryFile(PathBuf);

impl TemporaryFile {
    fn new(contents: &[u8]) -> std::io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let name =
                format!("warpline-{}-{}.cubin", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
            let path = std::env::temp_dir().join(name);
            match fs::File::create_new(&path) {
                Ok(mut file) => {
                    let created = Self(path);
                    return file.write_all(contents).map(|()| created);
                }
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

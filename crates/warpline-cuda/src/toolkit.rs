//! Finds the few programs and files of the CUDA toolkit that optional features use, and runs `nvdisasm`.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::platform::{Environment, Platform, variable};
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
    find(name, &Platform::HOST.library_folders(), Path::is_file)
}

pub(crate) fn has_setting() -> bool {
    variable(SETTING).is_some()
}

fn find(name: &str, folders: &[PathBuf], is_wanted: fn(&Path) -> bool) -> Result<PathBuf> {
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
    sources_on(Platform::HOST, &variable)
}

fn sources_on(platform: Platform, variable: Environment<'_>) -> Vec<(String, Vec<PathBuf>)> {
    let list = |value: &OsString| -> Vec<_> {
        std::env::split_paths(value).filter(|folder| !folder.as_os_str().is_empty()).collect()
    };
    let named = |name: &str| match variable(name) {
        Some(value) => (format!("{name} ({})", value.display()), list(&value)),
        None => (format!("{name} (not set)"), Vec::new()),
    };
    if variable(SETTING).is_some() {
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
    let (usual, toolkits) = if platform.is_windows() {
        let programs = PathBuf::from(variable("ProgramFiles").unwrap_or_else(|| r"C:\Program Files".into()));
        let cuda = programs.join("NVIDIA GPU Computing Toolkit").join("CUDA");
        let (cudnn, mut toolkits) = (programs.join("NVIDIA").join("CUDNN"), children(&cuda, "v"));
        // cuDNN's installer makes a folder for each version of CUDA, as in `v9.14\bin\13.0`.
        for release in children(&cudnn, "v") {
            toolkits.append(&mut children(&release.join("bin"), "1"));
        }
        (format!("{}, {}", cuda.display(), cudnn.display()), toolkits)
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
    if let Some(data) = variable("APPDATA") {
        let users = children(&Path::new(&data).join("Python"), "Python3");
        packages.extend(users.iter().map(|python| python.join("site-packages")));
    }
    for folder in &packages {
        wheels.append(&mut children(&folder.join("nvidia"), ""));
    }
    if platform.is_windows() {
        // PyTorch for Windows has NVIDIA's libraries in its own wheel.
        wheels.extend(packages.iter().map(|folder| folder.join("torch")));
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
        failure(
            why,
            &format!("set {} to a folder that can be written", if cfg!(windows) { "TMP" } else { "TMPDIR" }),
        )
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::tests::{ARM, WINDOWS};

    /// Whether the search comes to a folder, when the variable names the root above it.
    fn is_searched(platform: Platform, set: &str, folder: &str) -> bool {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        let sources = sources_on(platform, &|name| (name == set).then(|| root.path().into()));
        let mut roots = sources.iter().flat_map(|(_, roots)| roots);
        roots.any(|root| platform.library_folders().iter().any(|inner| root.join(inner) == folder))
    }

    #[test]
    fn libraries_are_looked_for_where_each_installer_puts_them() {
        for (platform, variable, folder) in [
            (WINDOWS, "ProgramFiles", "NVIDIA GPU Computing Toolkit/CUDA/v12.9/bin"),
            (WINDOWS, "ProgramFiles", "NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64"),
            (WINDOWS, "ProgramFiles", "NVIDIA/CUDNN/v9.4/bin/12.6"),
            (WINDOWS, "ProgramFiles", "NVIDIA/CUDNN/v9.20/bin/12.9/x64"),
            (WINDOWS, "CONDA_PREFIX", "Library/bin"),
            (WINDOWS, "VIRTUAL_ENV", "Lib/site-packages/nvidia/cublas/bin"),
            (WINDOWS, "VIRTUAL_ENV", "Lib/site-packages/nvidia/cu13/bin/x86_64"),
            (WINDOWS, "VIRTUAL_ENV", "Lib/site-packages/torch/lib"),
            (WINDOWS, "APPDATA", "Python/Python312/site-packages/nvidia/cudnn/bin"),
            (ARM, "CUDA_HOME", "targets/sbsa-linux/lib"),
            (ARM, "CUDA_HOME", "targets/aarch64-linux/lib"),
            (ARM, "VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ] {
            assert!(is_searched(platform, variable, folder), "{folder} under {variable} on {platform:?}");
        }
        assert!(!is_searched(ARM, "CUDA_HOME", "targets/x86_64-linux/lib"));
    }
}

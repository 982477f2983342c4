//! What each operating system and processor calls NVIDIA's files, and where it keeps them.
//!
//! The choices are functions of a value, not of `cfg`, so that any machine tests them all.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// An operating system and a processor, by the names in [`std::env::consts`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Platform {
    pub system: &'static str,
    pub architecture: &'static str,
}

/// Reads an environment variable. An empty one is not set.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The process's own [`Environment`].
pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Platform {
    pub const HOST: Self = Self { system: std::env::consts::OS, architecture: std::env::consts::ARCH };

    pub fn is_windows(self) -> bool {
        self.system == "windows"
    }

    pub fn driver_name(self) -> &'static str {
        if self.is_windows() { "nvcuda.dll" } else { "libcuda.so.1" }
    }

    /// The file of a library such as `cublas` or `cudnn_ops`.
    pub fn library_name(self, stem: &str, major: u32) -> String {
        match stem {
            _ if !self.is_windows() => format!("lib{stem}.so.{major}"),
            "nvJitLink" => format!("{stem}_{major}0_0.dll"),
            _ => format!("{stem}64_{major}.dll"),
        }
    }

    /// Debian's name for the folder of this processor's libraries.
    fn multiarch(self) -> String {
        format!("{}-linux-gnu", self.architecture.replace("powerpc64", "powerpc64le"))
    }

    /// The folders of the driver that an installation may have left off the loader's path.
    pub fn driver_folders(self, variable: Environment<'_>) -> Vec<PathBuf> {
        match self.system {
            "windows" => variable("SystemRoot").iter().map(|root| Path::new(root).join("System32")).collect(),
            "linux" => {
                let debian = Path::new("/usr/lib").join(self.multiarch());
                let mut folders = vec![debian.clone()];
                if self.architecture == "aarch64" {
                    // Jetson's, from JetPack 6 on and before it.
                    folders.extend([debian.join("nvidia"), debian.join("tegra")]);
                }
                let others = [
                    "/usr/lib64",
                    "/usr/lib",
                    "/usr/lib/wsl/lib",
                    // Kubernetes' device plug-ins, Apptainer and NixOS.
                    "/usr/local/nvidia/lib64",
                    "/.singularity.d/libs",
                    "/run/opengl-driver/lib",
                ];
                folders.extend(others.map(PathBuf::from));
                folders
            }
            _ => Vec::new(),
        }
    }

    /// Where in a toolkit, a conda environment or a wheel its libraries may be.
    pub fn library_folders(self) -> Vec<PathBuf> {
        let mut folders = ["", "lib64", "lib"].map(PathBuf::from).to_vec();
        if self.is_windows() {
            let (short, bin) =
                (if self.architecture == "aarch64" { "arm64" } else { "x64" }, Path::new("bin"));
            folders.extend([short.into(), Path::new("lib").join(short), bin.into()]);
            folders.extend([bin.join(short), bin.join(self.architecture)]);
        } else {
            let targets: &[&str] = match self.architecture {
                // Jetson's toolkit, and that for servers.
                "aarch64" => &["aarch64", "sbsa"],
                "powerpc64" => &["ppc64le"],
                _ => &[self.architecture],
            };
            folders.push(Path::new("lib").join(self.multiarch()));
            folders.extend(targets.iter().map(|target| format!("targets/{target}-linux/lib").into()));
        }
        folders
    }
}

/// A path with its links resolved. On Windows it is spelled as people do, without `\\?\`, where it can be.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    Ok(real.to_str().and_then(without_verbatim_prefix).map(PathBuf::from).unwrap_or(real))
}

fn without_verbatim_prefix(path: &str) -> Option<&str> {
    const MAX_PATH: usize = 260;
    path.strip_prefix(r"\\?\").filter(|rest| rest.get(1..3) == Some(r":\") && rest.len() < MAX_PATH)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) const WINDOWS: Platform = Platform { system: "windows", architecture: "x86_64" };
    pub(crate) const ARM: Platform = Platform { system: "linux", architecture: "aarch64" };

    #[test]
    fn files_have_the_names_that_nvidia_ships() {
        let libraries = [("cublasLt", 13), ("cudnn_ops", 9), ("nvJitLink", 12)];
        assert_eq!(
            libraries.map(|(stem, major)| WINDOWS.library_name(stem, major)),
            ["cublasLt64_13.dll", "cudnn_ops64_9.dll", "nvJitLink_120_0.dll"]
        );
        assert_eq!(
            libraries.map(|(stem, major)| ARM.library_name(stem, major)),
            ["libcublasLt.so.13", "libcudnn_ops.so.9", "libnvJitLink.so.12"]
        );
        assert_eq!([WINDOWS, ARM].map(Platform::driver_name), ["nvcuda.dll", "libcuda.so.1"]);
    }

    #[test]
    fn each_system_has_its_own_folders_for_the_driver() {
        let folders = |platform: Platform| platform.driver_folders(&|name| Some(name.into()));
        assert_eq!(folders(WINDOWS), [Path::new("SystemRoot/System32")]);
        assert!(folders(Platform { system: "macos", ..ARM }).is_empty());
        let personal = folders(Platform { architecture: "x86_64", ..ARM });
        assert!(personal.contains(&"/usr/lib/wsl/lib".into()));
        let jetson = "/usr/lib/aarch64-linux-gnu/tegra".into();
        assert!(folders(ARM).contains(&jetson) && !personal.contains(&jetson));
    }

    #[test]
    fn only_a_short_path_on_a_drive_loses_its_prefix() {
        assert_eq!(without_verbatim_prefix(r"\\?\C:\CUDA\bin"), Some(r"C:\CUDA\bin"));
        for kept in [r"\\?\UNC\server\bin", &format!(r"\\?\C:\{}", "a".repeat(300)), r"\\?\é", "/usr/lib"] {
            assert_eq!(without_verbatim_prefix(kept), None);
        }
    }
}

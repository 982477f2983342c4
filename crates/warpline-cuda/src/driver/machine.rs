//! What the operating system knows without the driver: where it would be, and whether there is a GPU.

use std::fs;
use std::path::{Path, PathBuf};

use crate::loading::search::{Place, Search};

/// The loader's path, then the folders that an installation may have left off it.
pub(super) fn driver_places() -> Vec<Place> {
    let mut folders = Vec::new();
    if cfg!(windows) {
        folders.extend(std::env::var_os("SystemRoot").map(|root| Path::new(&root).join("System32")));
    } else if cfg!(target_os = "linux") {
        let architecture = std::env::consts::ARCH.replace("powerpc64", "powerpc64le");
        folders.push(format!("/usr/lib/{architecture}-linux-gnu").into());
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
    }
    let mut places = Search::loader_places();
    places.extend(folders.into_iter().map(Place::Folder));
    places
}

/// The signs of NVIDIA hardware on a machine.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Machine {
    /// Where a GPU shows.
    pub gpu: Option<String>,
    /// The release of the loaded kernel module, such as `580.65.06`.
    pub kernel_module: Option<String>,
}

impl Machine {
    pub(super) fn probe() -> Self {
        if cfg!(target_os = "linux") { Self::under(Path::new("/")) } else { Self::default() }
    }

    fn under(root: &Path) -> Self {
        let read = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
        let names = |folder: &str| {
            let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok())
        };
        let node = names("dev")
            .filter(|name| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok()))
            .min();
        let card = || {
            let is_nvidia_display = |address: &String| {
                let folder = root.join("sys/bus/pci/devices").join(address);
                read(folder.join("vendor")).trim() == "0x10de"
                    && read(folder.join("class")).starts_with("0x03")
            };
            names("sys/bus/pci/devices").filter(is_nvidia_display).min()
        };
        let release = read(root.join("sys/module/nvidia/version")).trim().to_owned();
        Self {
            gpu: node.map(|name| format!("/dev/{name}")).or_else(|| Some(format!("PCI {}", card()?))),
            kernel_module: Some(release).filter(|release| !release.is_empty()),
        }
    }
}

//! What the operating system knows without the driver: where it would be, and whether there is a GPU.

use std::fs;
use std::path::{Path, PathBuf};

use crate::loading::search::{Place, Search};
use crate::platform::{Platform, variable};

/// The loader's path, then the folders that an installation may have left off it.
pub(super) fn driver_places() -> Vec<Place> {
    let mut places = Search::loader_places();
    places.extend(Platform::HOST.driver_folders(&variable).into_iter().map(Place::Folder));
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
            .min()
            // A Jetson's GPU is on no bus.
            .or_else(|| names("dev").filter(|name| name == "nvgpu" || name == "nvhost-gpu").min());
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn machine_with(files: &[(&str, &str)]) -> Machine {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Machine::under(root.path())
    }

    #[test]
    fn a_gpu_shows_as_a_device_node_or_on_the_bus() {
        let found = machine_with(&[("dev/nvidia3", ""), ("sys/module/nvidia/version", "580.65.06\n")]);
        assert_eq!(found.gpu.as_deref(), Some("/dev/nvidia3"));
        assert_eq!(found.kernel_module.as_deref(), Some("580.65.06"));
        assert_eq!(machine_with(&[("dev/nvhost-gpu", "")]).gpu.as_deref(), Some("/dev/nvhost-gpu"));

        let card = |vendor, class| {
            machine_with(&[
                ("dev/nvidiactl", ""),
                ("sys/bus/pci/devices/0000:01:00.0/vendor", vendor),
                ("sys/bus/pci/devices/0000:01:00.0/class", class),
            ])
        };
        assert_eq!(card("0x10de\n", "0x030200\n").gpu.as_deref(), Some("PCI 0000:01:00.0"));
        // Another maker's GPU, and NVIDIA's audio controller.
        assert_eq!(card("0x1002\n", "0x030000\n"), Machine::default());
        assert_eq!(card("0x10de\n", "0x040300\n"), Machine::default());
    }
}

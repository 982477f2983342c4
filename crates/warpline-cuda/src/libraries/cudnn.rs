//! Checks and loads the files that cuDNN consists of.
//!
//! `libcudnn` only passes calls on to its parts. It and they look for what they need by name when a call first needs
//! it, and abort the process if that fails. So all of it is loaded by path before anything is asked of `libcudnn`.

use std::ffi::c_int;
use std::path::{Path, PathBuf};

use super::{LibraryKind, LibraryVersion, Refusal, Surroundings, major_in_name};
use crate::loading::library::{self, Library as Opened};
use crate::platform::{Platform, real_path};
use crate::toolkit::SETTING;

const MAJOR: u32 = 9;

/// Each part after those that it is linked to, with the function by which it compares their versions with its own.
const PARTS: [(&str, Option<&str>); 7] = [
    ("graph", None),
    ("ops", Some("cudnnOpsVersionCheck")),
    ("cnn", Some("cudnnCnnVersionCheck")),
    ("adv", Some("cudnnAdvVersionCheck")),
    ("heuristic", None),
    ("engines_precompiled", None),
    ("engines_runtime_compiled", None),
];

/// The first release with no code for GPUs before this one.
const FIRST_WITHOUT_OLD_GPUS: (LibraryVersion, u32) = (LibraryVersion([9, 11, 0]), 75);

fn file_name(part: &str) -> String {
    Platform::HOST.library_name(&format!("cudnn_{part}"), MAJOR)
}

/// The `9.14.0` of `libcudnn_ops.so.9.14.0`. A wheel's files have no such names.
fn release_in_name(file: &Path) -> Option<&str> {
    Some(file.file_name()?.to_str()?.split_once(".so.")?.1).filter(|release| release.contains('.'))
}

impl Surroundings {
    /// The parts of the `libcudnn` at this path, which must then stay loaded.
    pub(super) fn open_cudnn_parts(&self, path: &Path) -> Result<Vec<Opened>, Refusal> {
        if let Some(major) = major_in_name(path).filter(|&major| major != MAJOR) {
            return Err(Refusal::Misfit {
                why: format!("it is version {major}, and Warpline needs version {MAJOR}"),
                help: format!("install that, as with `pip install {}`", self.wheel(LibraryKind::Cudnn)),
            });
        }
        let files =
            PARTS.map(|(part, _)| self.find_part(path, part)).into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut parts = vec![self.open_part(&files[0])?];
        let version = self.check_cudnn(&parts[0])?;
        // The others may be linked to the driver, and are of no use without it.
        for (file, (_, check)) in files.iter().zip(PARTS).skip(1).filter(|_| self.driver.is_some()) {
            let part = self.open_part(file)?;
            let linked = part.file_of(LibraryKind::Cudnn.entry().landmark).and_then(|it| real_path(&it).ok());
            if let Some(linked) = linked.filter(|linked| *linked != files[0]) {
                return Err(Refusal::Misfit {
                    why: format!("the process has {}, which is part of another cuDNN", linked.display()),
                    help: format!("remove one of the two, or set {SETTING} to folders that have only one"),
                });
            }
            // SAFETY: this is the signature in cuDNN's headers, and the function needs no GPU.
            let status = check
                .and_then(|check| unsafe { part.function::<unsafe extern "system" fn() -> c_int>(&[check]) })
                // SAFETY: likewise.
                .map(|check| unsafe { check() });
            if status.is_some_and(|status| status != 0) {
                return Err(self.damaged(format!(
                    "its part {} is version {version}, and {} is of another",
                    files[0].display(),
                    file.display()
                )));
            }
            parts.push(part);
        }
        Ok(parts)
    }

    fn damaged(&self, why: String) -> Refusal {
        let wheel = self.wheel(LibraryKind::Cudnn);
        let help = format!("install all of cuDNN again, as with `pip install --force-reinstall {wheel}`");
        Refusal::Misfit { why, help }
    }

    /// The real path of a part, which must lie beside the library and be whole.
    fn find_part(&self, path: &Path, part: &str) -> Result<PathBuf, Refusal> {
        let link = path.with_file_name(file_name(part));
        let file =
            real_path(&link).map_err(|_| self.damaged(format!("its part {} is missing", link.display())))?;
        if let (Some(ours), Some(theirs)) = (release_in_name(path), release_in_name(&file))
            && ours != theirs
        {
            return Err(self.damaged(format!("it is version {ours}, and its part {} is not", file.display())));
        }
        library::inspect(&file).map_err(|defect| self.unloadable(&file, defect))?;
        Ok(file)
    }

    fn open_part(&self, file: &Path) -> Result<Opened, Refusal> {
        let _dependencies = self.open_dependencies(file, 0);
        // SAFETY: a file with the name of a part of cuDNN is taken to be that part.
        unsafe { Opened::open(file) }.map_err(|why| self.unloadable(file, library::Defect::Refused(why)))
    }

    fn unloadable(&self, file: &Path, defect: library::Defect) -> Refusal {
        self.damaged(format!("its part {} cannot be used: {defect}", file.display()))
    }

    /// The version of the first part, if that fits the driver, the GPUs and the other libraries.
    fn check_cudnn(&self, graph: &Opened) -> Result<LibraryVersion, Refusal> {
        let kind = LibraryKind::Cudnn;
        // SAFETY: this part has the functions that `libcudnn` passes such questions on to.
        let Some(Ok(version)) = (unsafe { kind.version(graph) }) else { return Err(Refusal::Stub) };
        // SAFETY: likewise.
        let toolkit = unsafe { kind.toolkit(graph, version) };
        toolkit.map_or(Ok(()), |toolkit| self.check_toolkit(kind, Some(version), toolkit))?;
        let (first, oldest) = FIRST_WITHOUT_OLD_GPUS;
        if let Some(gpu) = self.newest_gpu.filter(|gpu| version >= first && gpu.number() < oldest) {
            return Err(Refusal::Misfit {
                why: format!(
                    "it is version {version}, which needs sm_{oldest} or newer, and the GPU is {gpu}"
                ),
                help: format!("install an older one, as with `pip install \"{}<{first}\"`", self.wheel(kind)),
            });
        }
        if !self.loaded.iter().any(|other| other.kind == LibraryKind::CublasLt) {
            let wanted = toolkit.map_or(String::new(), |toolkit| format!(" for CUDA {toolkit}"));
            return Err(Refusal::Misfit {
                why: format!(
                    "it is version {version}, and needs cuBLASLt{wanted}, of which none can be loaded"
                ),
                help: format!("install cuBLAS{wanted}, or add its folder to {SETTING}"),
            });
        }
        Ok(version)
    }
}

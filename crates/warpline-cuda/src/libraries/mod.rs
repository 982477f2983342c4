//! Finds and loads NVIDIA's libraries, so that all of them fit the driver, the GPUs and each other.
//!
//! The first library that is loaded fixes the major version of CUDA for the rest. A library's
//! dependencies are loaded before it, by path and from the nearest folder, because the system's loader
//! would take whichever copy `LD_LIBRARY_PATH` has, and that is how toolkits get mixed.

mod catalogue;
mod cudnn;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use warpline_process::Shared;

pub use self::catalogue::{LibraryKind, LibraryVersion};
use crate::loading::library::{self, Library as Opened};
use crate::loading::search::{Place, Rejection, Rejections, Search, is_among_stubs};
use crate::platform::{Platform, real_path};
use crate::toolkit::{self, SETTING};
use crate::{Capability, Driver, Error, ErrorKind, Result, Version, fork};

/// The oldest GPU that the libraries of each major version of CUDA have code for.
const OLDEST_GPUS: [(u32, u32); 3] = [(11, 35), (12, 50), (13, 75)];

/// More than the longest chain of dependencies, from cuSOLVER by cuBLAS to cuBLASLt. It ends a cycle.
const DEEPEST: usize = 3;

/// One of NVIDIA's libraries, loaded for the life of the process.
pub struct Library {
    kind: LibraryKind,
    opened: Opened,
    path: PathBuf,
    version: Option<LibraryVersion>,
    toolkit: Option<u32>,
    skipped: Vec<String>,
}

/// Why a library that is whole cannot be used.
enum Refusal {
    Stub,
    Misfit { why: String, help: String },
}

/// What a library has to fit.
struct Surroundings {
    driver: Option<Version>,
    newest_gpu: Option<Capability>,
    loaded: Vec<&'static Library>,
    places: Vec<Place>,
}

impl LibraryKind {
    /// The library, found and loaded by the first call; a failure is remembered too.
    ///
    /// If `WARPLINE_CUDA_PATH` is set, only the folders that it lists are tried. Otherwise the order is
    /// the loader's path, toolkits, conda, and Python wheels. The error has the kind
    /// [`NotInstalled`](ErrorKind::NotInstalled) if there is none, or only a stub.
    pub fn load(self) -> Result<&'static Library> {
        static RESULTS: Shared<[OnceLock<Result<&Library>>; LibraryKind::ALL.len()]> =
            Shared::new(|| [const { OnceLock::new() }; LibraryKind::ALL.len()]);
        static LOADED: Shared<Mutex<Vec<&Library>>> = Shared::new(Mutex::default);
        // Before the locks: the thread that held one at a fork does not exist in the child.
        fork::check()?;
        let search = || {
            if self == Self::Cudnn {
                // cuDNN asks the loader for it by name. Its absence is judged once a cuDNN has been found.
                let _ = Self::CublasLt.load();
            }
            let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
            let library = &*Box::leak(Box::new(Surroundings::new(loaded.clone()).find(self)?));
            loaded.push(library);
            Ok(library)
        };
        RESULTS[self as usize].get_or_init(search).clone()
    }
}

impl Library {
    /// The file, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its version, unless it lacks the function that tells it.
    pub fn version(&self) -> Option<LibraryVersion> {
        self.version
    }

    /// The major version of CUDA that it was built for, where that can be told.
    pub fn toolkit(&self) -> Option<u32> {
        self.toolkit
    }

    /// The files that came earlier in the search and were passed over, each with the reason.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// One of its functions. If that is missing, the others can still be used.
    ///
    /// # Safety
    /// `F` must be a function pointer of the symbol's type.
    pub unsafe fn function<F: Copy>(&self, symbol: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.opened.function(&[symbol]) }.ok_or_else(|| {
            Error::new(ErrorKind::MissingSymbol, format!("{} has no {symbol}", self.kind.name()))
                .note("found", self.to_string())
                .note("help", format!("install a newer {}, or do without this feature", self.kind.name()))
        })
    }
}

impl fmt::Display for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&describe(self.kind, self.version, &self.path))
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn describe(kind: LibraryKind, version: Option<LibraryVersion>, path: &Path) -> String {
    let version = version.map_or(String::new(), |version| format!(" {version}"));
    format!("{}{version} at {}", kind.name(), path.display())
}

fn major_in_name(path: &Path) -> Option<u32> {
    LibraryKind::of_file(path.file_name()?.to_str()?).map(|(_, major)| major)
}

impl Surroundings {
    fn new(loaded: Vec<&'static Library>) -> Self {
        let driver = Driver::get().ok();
        let gpus = driver.into_iter().flat_map(Driver::devices).filter_map(|gpu| gpu.ok()?.capability().ok());
        let mut places = if toolkit::has_setting() { Vec::new() } else { Search::loader_places() };
        let inner = Platform::HOST.library_folders();
        for root in toolkit::sources().into_iter().flat_map(|(_, roots)| roots) {
            let folders = inner.iter().filter_map(|folder| real_path(&root.join(folder)).ok());
            for place in folders.map(Place::Folder) {
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
        Self { driver: driver.map(Driver::version), newest_gpu: gpus.max(), loaded, places }
    }

    fn find(&self, kind: LibraryKind) -> Result<Library> {
        // One that a loaded library is linked to is in the process already, and a second copy must not be.
        let linked = self.loaded.iter().find_map(|other| other.opened.file_of(kind.entry().landmark));
        let places = linked.map_or_else(|| self.places.clone(), |file| vec![Place::File(file)]);
        let search = Search { names: kind.file_names(), landmark: kind.entry().landmark, places };
        let prepare = |path: &Path| {
            // A library that is turned down may never leave the process, so its name is judged first.
            let toolkits = major_in_name(path)
                .map(|major| [[major, 0, 0], [major, u32::MAX, 0]].map(|end| kind.toolkit_of(end)));
            if let Some([Some(first), Some(last)]) = toolkits
                && first == last
            {
                self.check_toolkit(kind, None, first)?;
            }
            Ok(self.open_dependencies(path, 0))
        };
        // SAFETY: a file with the name of one of NVIDIA's libraries is taken to be that library.
        let (found, passed_over) =
            unsafe { search.run(prepare, |opened, path| self.accept(kind, opened, path)) };
        match found {
            Some(library) => Ok(Library { skipped: passed_over.iter().map(skipped).collect(), ..library }),
            None => Err(self.failure(kind, &search, &passed_over)),
        }
    }

    /// Loads those of NVIDIA's libraries that a file is linked to, each from the folder nearest to it.
    fn open_dependencies(&self, path: &Path, depth: usize) -> Vec<Opened> {
        let candidates = self.places.iter().filter_map(|place| match place {
            Place::Folder(folder) => Some(folder.as_path()),
            Place::File(_) | Place::Loader => None,
        });
        let shared =
            |folder: &Path| folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
        let mut folders: Vec<&Path> = Vec::new();
        for folder in path.parent().into_iter().chain(candidates) {
            folders.insert(folders.partition_point(|other| shared(other) >= shared(folder)), folder);
        }

        let mut opened = Vec::new();
        for name in library::dependencies(path) {
            let Some((kind, _)) = LibraryKind::of_file(&name).filter(|_| depth < DEEPEST) else { continue };
            if self.loaded.iter().any(|other| other.opened.file_of(kind.entry().landmark).is_some()) {
                continue;
            }
            let is_fit = |file: &PathBuf| !is_among_stubs(file) && library::inspect(file).is_ok();
            if let Some(file) = folders.iter().map(|folder| folder.join(&name)).find(is_fit) {
                opened.extend(self.open_dependencies(&file, depth + 1));
                // SAFETY: as in `find`. If it fails, so does the library that needs it, with the reason.
                opened.extend(unsafe { Opened::open(&file) });
            }
        }
        opened
    }

    fn accept(&self, kind: LibraryKind, opened: Opened, path: &Path) -> Result<Library, Refusal> {
        let parts = if kind == LibraryKind::Cudnn { self.open_cudnn_parts(path)? } else { Vec::new() };
        // SAFETY: it was found under this library's name.
        let version = unsafe { kind.version(&opened) }.transpose().map_err(|_| Refusal::Stub)?;
        // SAFETY: likewise.
        let toolkit = version.and_then(|version| unsafe { kind.toolkit(&opened, version) });
        if let Some(toolkit) = toolkit {
            self.check_toolkit(kind, version, toolkit)?;
        }
        for other in LibraryKind::ALL.into_iter().filter(|&other| other != kind) {
            // SAFETY: a symbol of another library is found only if this one is linked to that.
            let (Some(ours), Some(Ok(theirs))) = (version, unsafe { other.version(&opened) }) else {
                continue;
            };
            let fits = match (kind, other) {
                (LibraryKind::Cublas, LibraryKind::CublasLt) => ours.0[..2] == theirs.0[..2],
                _ => toolkit.zip(other.toolkit_of(theirs.0)).is_none_or(|(ours, theirs)| ours == theirs),
            };
            if !fits {
                let file = opened.file_of(other.entry().landmark).and_then(|file| real_path(&file).ok());
                return Err(Refusal::Misfit {
                    why: format!(
                        "it is version {ours}, and is linked to {}",
                        describe(other, Some(theirs), &file.unwrap_or_default())
                    ),
                    help: format!(
                        "install both from one release, or set {SETTING} to a folder that has both"
                    ),
                });
            }
        }
        parts.into_iter().for_each(Opened::keep);
        Ok(Library { kind, opened, path: path.into(), version, toolkit, skipped: Vec::new() })
    }

    fn check_toolkit(
        &self,
        kind: LibraryKind,
        version: Option<LibraryVersion>,
        toolkit: u32,
    ) -> Result<(), Refusal> {
        let name = kind.name();
        let it = version.map_or(format!("it is for CUDA {toolkit}"), |version| {
            format!("it is version {version}, for CUDA {toolkit}")
        });
        let oldest =
            OLDEST_GPUS.iter().find(|&&(major, _)| major == toolkit).map_or(0, |&(_, oldest)| oldest);
        let other = self
            .loaded
            .iter()
            .find_map(|other| Some((other, other.toolkit.filter(|&theirs| theirs != toolkit)?)));
        let (why, help) = if let Some(driver) = self.driver.filter(|driver| driver.major < toolkit) {
            let needed = Version::new(toolkit, 0).driver_needed();
            (
                format!("{it}, and the driver supports CUDA {driver}"),
                format!("install {name} for CUDA {}, or {needed}", driver.major),
            )
        } else if let Some(gpu) = self.newest_gpu.filter(|gpu| gpu.number() < oldest) {
            (
                format!("{it}, which needs sm_{oldest} or newer, and the GPU is {gpu}"),
                format!("install {name} for an older CUDA"),
            )
        } else if let Some((other, theirs)) = other {
            let help = format!(
                "install {name} for CUDA {theirs}, or set {SETTING} to the folders of one CUDA version"
            );
            (format!("{it}, and the process has {other}, for CUDA {theirs}"), help)
        } else {
            return Ok(());
        };
        Err(Refusal::Misfit { why, help })
    }

    fn failure(&self, kind: LibraryKind, search: &Search, rejections: &Rejections<Refusal>) -> Error {
        let name = kind.name();
        let culprit = rejections
            .iter()
            .position(|(_, why)| !matches!(why, Rejection::Stub | Rejection::Refused(Refusal::Stub)));
        let (error, help) = match culprit.map(|culprit| &rejections[culprit]) {
            Some((path, why)) => {
                let error =
                    Error::new(ErrorKind::Library, format!("{name} at {} cannot be used", path.display()));
                let help = match why {
                    Rejection::Refused(Refusal::Misfit { help, .. }) => help.clone(),
                    _ => {
                        format!("install {name} and the libraries that it needs again, all from one release")
                    }
                };
                (error.note("why", reason(why)), help)
            }
            None => {
                let mut places: Vec<_> = toolkit::sources().into_iter().map(|(label, _)| label).collect();
                if !toolkit::has_setting() {
                    places.insert(0, "the loader's path".to_owned());
                }
                let error = Error::new(ErrorKind::NotInstalled, format!("{name} was not found"))
                    .note("names", search.names.join(", "))
                    .note("tried", places.join(", "));
                (
                    error,
                    format!(
                        "install it, as with `pip install {}`, or set {SETTING} to its folder",
                        self.wheel(kind)
                    ),
                )
            }
        };
        let others = rejections.iter().enumerate().filter(|&(position, _)| Some(position) != culprit);
        others
            .fold(error, |error, (_, rejection)| error.note("skipped", skipped(rejection)))
            .note("help", help)
    }

    fn wheel(&self, kind: LibraryKind) -> String {
        let chosen = self.loaded.iter().find_map(|library| library.toolkit);
        let is_old_gpu = self.newest_gpu.is_some_and(|gpu| gpu.number() < 75);
        let newest = self.driver.map_or(13, |driver| driver.major).min(if is_old_gpu { 12 } else { 13 });
        match (kind, chosen.unwrap_or(newest).max(11)) {
            (LibraryKind::Cudnn | LibraryKind::Nccl, major) | (_, major @ ..=12) => {
                format!("nvidia-{}-cu{major}", kind.entry().wheel)
            }
            _ => format!("nvidia-{}", kind.entry().wheel),
        }
    }
}

fn reason(why: &Rejection<Refusal>) -> String {
    match why {
        Rejection::Stub | Rejection::Refused(Refusal::Stub) => {
            "it is a stub, which exists only to link against".to_owned()
        }
        Rejection::Unloadable(defect) => defect.to_string(),
        Rejection::Refused(Refusal::Misfit { why, .. }) => why.clone(),
    }
}

fn skipped((path, why): &(PathBuf, Rejection<Refusal>)) -> String {
    format!("{}: {}", path.display(), reason(why))
}

//! Looks for a shared library place by place, and keeps a record of what each place held.

use std::path::{Path, PathBuf};

use super::library::{self, Defect, Library};
use crate::platform::real_path;

/// One place to look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// This very file.
    File(PathBuf),
    /// Any of the library's names in this folder.
    Folder(PathBuf),
    /// Wherever the system's loader finds any of the names.
    Loader,
}

/// A library's names, and the places to try, in order.
pub(crate) struct Search {
    pub names: Vec<String>,
    /// A symbol of the library, by which to learn which file the loader chose.
    pub landmark: &'static str,
    pub places: Vec<Place>,
}

/// Why a file that was found was not taken.
pub(crate) enum Rejection<R> {
    /// It lies in a toolkit's `stubs` folder: it exists for the linker and does nothing.
    Stub,
    Unloadable(Defect),
    /// It loaded, and the caller turned it down.
    Refused(R),
}

/// The files that were found and not taken, in order.
pub(crate) type Rejections<R> = Vec<(PathBuf, Rejection<R>)>;

impl Search {
    /// The loader's path. Its folders are tried one by one first: the loader itself stops at a stub
    /// or a broken file that hides a good one.
    pub(crate) fn loader_places() -> Vec<Place> {
        let list = std::env::var_os("LD_LIBRARY_PATH").filter(|_| cfg!(unix)).unwrap_or_default();
        let folders = std::env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty());
        folders.map(Place::Folder).chain([Place::Loader]).collect()
    }

    /// Offers each library that loads to `accept`, with its real path, until one is taken. No file is
    /// offered twice.
    ///
    /// `prepare` sees a file that is found in a folder before it is loaded. It can turn it down, or load
    /// what it depends on, which is held until the file has been loaded.
    ///
    /// # Safety
    /// Whatever library has one of these names in one of these places is loaded, so its code runs.
    pub(crate) unsafe fn run<T, R>(
        &self,
        mut prepare: impl FnMut(&Path) -> Result<Vec<Library>, R>,
        mut accept: impl FnMut(Library, &Path) -> Result<T, R>,
    ) -> (Option<T>, Rejections<R>) {
        let mut rejections = Rejections::new();
        for place in &self.places {
            for name in self.candidates(place) {
                let found = match place {
                    // SAFETY: the caller trusts the loader's path.
                    Place::Loader => unsafe { self.ask_loader(&name, &rejections) }
                        .map(|(path, library)| (path, Some(library))),
                    Place::File(_) | Place::Folder(_) => real_path(&name).ok().map(|path| (path, None)),
                };
                let Some((path, loaded)) = found else { continue };
                if rejections.iter().any(|(seen, _)| *seen == path) {
                    continue;
                }
                let open = || {
                    if is_among_stubs(&path) {
                        return Err(Rejection::Stub);
                    }
                    if let Some(loaded) = loaded {
                        return loaded.map_err(Rejection::Unloadable);
                    }
                    library::inspect(&path).map_err(Rejection::Unloadable)?;
                    let _dependencies = prepare(&name).map_err(Rejection::Refused)?;
                    // SAFETY: the caller trusts the file.
                    unsafe { Library::open(&path) }.map_err(|why| Rejection::Unloadable(Defect::Refused(why)))
                };
                match open().and_then(|library| accept(library, &path).map_err(Rejection::Refused)) {
                    Ok(taken) => return (Some(taken), rejections),
                    Err(rejection) => rejections.push((path, rejection)),
                }
            }
        }
        (None, rejections)
    }

    fn candidates(&self, place: &Place) -> Vec<PathBuf> {
        match place {
            Place::File(path) => vec![path.clone()],
            Place::Folder(folder) => self.names.iter().map(|name| folder.join(name)).collect(),
            Place::Loader => self.names.iter().map(PathBuf::from).collect(),
        }
    }

    unsafe fn ask_loader<R>(&self, name: &Path, rejections: &Rejections<R>) -> Option<Found> {
        // The loader would come to the same truncated file, and die on it.
        if rejections.iter().any(|(_, why)| matches!(why, Rejection::Unloadable(Defect::Truncated))) {
            return None;
        }
        // SAFETY: the caller trusts the loader's path.
        match unsafe { Library::open(name) } {
            Ok(library) => {
                let path = library.file_of(self.landmark).and_then(|path| real_path(&path).ok());
                Some((path.unwrap_or_else(|| name.into()), Ok(library)))
            }
            // glibc starts its message with a full path only if it found a file.
            Err(message) => {
                let path = Path::new(message.split_once(": ")?.0);
                let path = path.is_absolute().then(|| real_path(path).ok())??;
                let defect = library::inspect(&path).err().unwrap_or(Defect::Refused(message));
                Some((path, Err(defect)))
            }
        }
    }

    /// The names and places, for an error.
    pub(crate) fn describe(&self) -> String {
        let places: Vec<_> = (self.places.iter())
            .map(|place| match place {
                Place::File(path) | Place::Folder(path) => path.display().to_string(),
                Place::Loader => "the loader's path".to_owned(),
            })
            .collect();
        format!("{} in {}", self.names.join(" or "), places.join(", "))
    }
}

/// A file's real path, and what came of loading it.
type Found = (PathBuf, Result<Library, Defect>);

pub(crate) fn is_among_stubs(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("stubs"))
}

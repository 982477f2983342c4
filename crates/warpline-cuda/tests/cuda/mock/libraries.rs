//! The search for NVIDIA's libraries, over mocks in the layouts that real installations have.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use warpline_cuda::{ErrorKind, LibraryKind};
use warpline_mock::{Mock, MockLibrary, is_child, rerun_test};

/// A folder of installations, and the driver beside them.
struct Machine {
    root: TempDir,
    driver: Mock,
}

impl Machine {
    /// In the child, loads these libraries in order, prints what came of each, and gives `None`.
    fn for_loading(kinds: &[LibraryKind]) -> Option<Self> {
        if !is_child() {
            let beside_the_test = std::env::current_exe().unwrap().canonicalize().unwrap();
            return Some(Self {
                root: TempDir::new_in(beside_the_test.parent().unwrap()).unwrap(),
                driver: Mock::new(),
            });
        }
        for kind in kinds {
            match kind.load() {
                Ok(library) => eprintln!(
                    "{library}{}",
                    library.skipped().iter().map(|why| format!(", not {why}")).collect::<String>()
                ),
                Err(error) => eprintln!("{:?}: {error}", error.kind()),
            }
        }
        None
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// cuBLAS and the cuBLASLt that it needs.
    fn cublas(&self, folder: &str, version: [u32; 3]) -> PathBuf {
        let light = MockLibrary::new("cublasLt", version).build_in(&self.at(folder));
        MockLibrary::new("cublas", version).linked_to(&light).build_in(&self.at(folder))
    }

    /// cuDNN 9 and its parts. Like the real one, it aborts the process if it cannot pass a call on.
    fn cudnn(&self, folder: &str, minor: u32, cuda: u32) {
        let folder = self.at(folder);
        let build = |stem: &str, source: &str, linked: Option<&Path>| {
            let library = MockLibrary::new(stem, [9, minor, 0]).with_source(source);
            linked.into_iter().fold(library, MockLibrary::linked_to).build_in(&folder)
        };
        let source = format!(
            "int cudnnGetProperty(int p, int *v) {{ *v = p == 0 ? 9 : p == 1 ? {minor} : 0; return 0; }}
             long cudnnGetCudartVersion(void) {{ return {cuda}000; }}"
        );
        let graph = build("cudnn_graph", &source, None);
        let check = format!(
            "int cudnnGetProperty(int, int *);
             int cudnnOpsVersionCheck(void) {{ int v; cudnnGetProperty(1, &v); return v == {minor} ? 0 : 1002; }}"
        );
        let ops = build("cudnn_ops", &check, Some(&graph));
        for part in ["cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"] {
            std::fs::copy(&ops, folder.join(format!("libcudnn_{part}.so.9"))).unwrap();
        }
        let source = r#"void *dlopen(const char *, int), *dlsym(void *, const char *), abort(void);
            static void *find(const char *name) {
                void *graph = dlopen("libcudnn_graph.so.9", 1);
                if (!graph) abort();
                return dlsym(graph, name);
            }
            int cudnnGetProperty(int p, int *v) { return ((int (*)(int, int *))find("cudnnGetProperty"))(p, v); }
            long cudnnGetCudartVersion(void) { return ((long (*)(void))find("cudnnGetCudartVersion"))(); }"#;
        build("cudnn", source, None);
    }

    /// What the child prints when these variables list these folders.
    fn load(&self, variables: &[(&str, &str)]) -> String {
        let driver = self.driver.build();
        let printed = rerun_test(|command| {
            for name in "WARPLINE_CUDA_PATH LD_LIBRARY_PATH PATH CUDA_HOME CUDA_PATH CONDA_PREFIX VIRTUAL_ENV PYTHONPATH HOME".split(' ') {
                command.env_remove(name);
            }
            for (name, list) in variables {
                command
                    .env(name, std::env::join_paths(list.split(':').map(|folder| self.at(folder))).unwrap());
            }
            command.envs(driver.environment())
        });
        printed.trim_end().replace(self.root.path().to_str().unwrap(), "")
    }
}

/// The places that come before conda and wheels cannot be hidden from the search.
fn has_own_cublas() -> bool {
    let is_cached = std::fs::read("/etc/ld.so.cache")
        .is_ok_and(|cache| cache.windows(9).any(|name| name == b"libcublas"));
    let is_installed =
        is_cached || ["/usr/local/cuda", "/opt/cuda"].iter().any(|folder| Path::new(folder).exists());
    if is_installed {
        eprintln!("skipped: this machine has a CUDA toolkit, which would be found before the mocks");
    }
    is_installed
}

#[test]
fn a_versioned_name_is_found_in_each_kind_of_place() {
    let Some(machine) = Machine::for_loading(&[LibraryKind::Cublas]) else { return };
    let wheels = "env/lib/python3.12/site-packages";
    for folder in ["toolkit/lib64", "conda/lib", &format!("{wheels}/nvidia/cublas/lib")] {
        machine.cublas(folder, [12, 4, 5]);
    }
    let cases = [
        ("WARPLINE_CUDA_PATH", "toolkit", "toolkit/lib64"),
        ("WARPLINE_CUDA_PATH", "nowhere:toolkit/lib64", "toolkit/lib64"),
        ("WARPLINE_CUDA_PATH", wheels, "nvidia/cublas/lib"),
        ("LD_LIBRARY_PATH", "toolkit/lib64", "toolkit/lib64"),
        ("CUDA_HOME", "toolkit", "toolkit/lib64"),
        ("CONDA_PREFIX", "conda", "conda/lib"),
        ("VIRTUAL_ENV", "env", "nvidia/cublas/lib"),
        ("PATH", "env/bin", "nvidia/cublas/lib"),
    ];
    for (variable, value, folder) in &cases[..if has_own_cublas() { 4 } else { cases.len() }] {
        let found = machine.load(&[(variable, value)]);
        assert!(
            found.starts_with("cuBLAS 12.4.5 at /") && found.ends_with(&format!("/{folder}/libcublas.so.12")),
            "{found}"
        );
    }
}

#[test]
fn stubs_and_broken_files_are_passed_over_and_an_absence_lists_the_places() {
    let Some(machine) = Machine::for_loading(&[LibraryKind::Cublas]) else { return };
    machine.cublas("lib64/stubs", [12, 4, 5]);
    MockLibrary::new("cublas", [12, 4, 5]).stub().build_in(&machine.at("copied"));
    let cut = machine.cublas("cut", [12, 4, 5]);
    std::fs::write(&cut, &std::fs::read(&cut).unwrap()[..2000]).unwrap();
    machine.cublas("good", [12, 1, 3]);
    let results = ["lib64/stubs:copied", "cut", "lib64/stubs:copied:cut:good"]
        .map(|list| machine.load(&[("WARPLINE_CUDA_PATH", list)]));
    insta::assert_snapshot!(results.join("\n\n"));
}

#[test]
fn a_dependency_comes_from_beside_its_library_whatever_the_loader_prefers() {
    let Some(machine) = Machine::for_loading(&[LibraryKind::Cusparse, LibraryKind::NvJitLink]) else {
        return;
    };
    MockLibrary::new("nvJitLink", [12, 0, 0]).build_in(&machine.at("old"));
    let linker = MockLibrary::new("nvJitLink", [12, 4, 0]).build_in(&machine.at("site/nvidia/nvjitlink/lib"));
    MockLibrary::new("cusparse", [12, 3, 1])
        .linked_to(&linker)
        .build_in(&machine.at("site/nvidia/cusparse/lib"));
    assert_eq!(
        machine.load(&[("LD_LIBRARY_PATH", "old"), ("WARPLINE_CUDA_PATH", "old:site")]),
        "cuSPARSE 12.3.1 at /site/nvidia/cusparse/lib/libcusparse.so.12\nnvJitLink 12.4.0 at /site/nvidia/nvjitlink/lib/libnvJitLink.so.12"
    );
}

#[test]
fn one_consistent_set_is_loaded_or_both_sides_are_named() {
    let Some(mut machine) =
        Machine::for_loading(&[LibraryKind::Cublas, LibraryKind::Cufft, LibraryKind::Cudnn])
    else {
        return;
    };
    for (folder, cuda, fft) in [("13", 13, [12, 0, 0]), ("12", 12, [11, 2, 1])] {
        machine.cublas(&format!("blas{folder}"), [cuda, 1, 0]);
        MockLibrary::new("cufft", fft).build_in(&machine.at(&format!("rest{folder}")));
        machine.cudnn(&format!("rest{folder}"), 1, cuda);
    }
    let all = [("WARPLINE_CUDA_PATH", "blas13:blas12:rest13:rest12")];
    let mut results = vec![
        machine.load(&[("WARPLINE_CUDA_PATH", "blas12:rest13:rest12")]),
        machine.load(&[("WARPLINE_CUDA_PATH", "blas12:rest13")]),
    ];
    machine.driver = Mock::new().version(12, 2);
    results.push(machine.load(&all));
    machine.driver = Mock::new().capability(7, 0);
    results.push(machine.load(&all));
    insta::assert_snapshot!(results.join("\n\n"));
}

#[test]
fn a_cudnn_that_does_not_fit_is_explained_and_never_aborts() {
    let Some(mut machine) = Machine::for_loading(&[LibraryKind::Cudnn]) else { return };
    machine.cublas("blas", [12, 4, 5]);
    MockLibrary::new("cudnn", [8, 9, 7]).build_in(&machine.at("eight"));
    machine.cudnn("good", 14, 12);
    machine.cudnn("older", 8, 12);
    let copy = |folder: &str, part: &str| {
        std::fs::create_dir(machine.at(folder)).unwrap();
        for file in std::fs::read_dir(machine.at("good")).unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), machine.at(folder).join(file.file_name())).unwrap();
        }
        machine.at(&format!("{folder}/libcudnn{part}.so.9"))
    };
    std::fs::remove_file(copy("lacking", "_graph")).unwrap();
    let cut = copy("cut", "_engines_precompiled");
    std::fs::write(&cut, &std::fs::read(&cut).unwrap()[..2000]).unwrap();
    std::fs::copy(machine.at("older/libcudnn_ops.so.9"), copy("mixed", "_ops")).unwrap();
    for (link, release) in
        [(copy("linked", ""), "14.0"), (machine.at("linked/libcudnn_heuristic.so.9"), "8.0")]
    {
        let file = format!("{}.{release}", link.display());
        std::fs::rename(&link, &file).unwrap();
        std::os::unix::fs::symlink(file, link).unwrap();
    }

    let load = |machine: &Machine, list: &str| machine.load(&[("WARPLINE_CUDA_PATH", list)]);
    let lists = ["eight", "lacking", "cut", "mixed", "linked", "eight:lacking:mixed:good"];
    let mut results = lists.map(|list| load(&machine, &format!("blas:{list}"))).to_vec();
    results.push(load(&machine, "good"));
    results.push(machine.load(&[("WARPLINE_CUDA_PATH", "blas:good"), ("LD_LIBRARY_PATH", "older")]));
    results.push(
        machine.load(&[("WARPLINE_CUDA_PATH", "blas:good"), ("LD_PRELOAD", "older/libcudnn_graph.so.9")]),
    );
    machine.driver = Mock::new().capability(7, 0);
    results.extend(["blas:good", "blas:good:older"].map(|list| load(&machine, list)));
    insta::assert_snapshot!(results.join("\n\n"));
}

#[test]
fn cublas_and_its_other_half_must_be_of_one_release() {
    let Some(machine) = Machine::for_loading(&[LibraryKind::Cublas]) else { return };
    machine.cublas("mixed", [12, 4, 5]);
    MockLibrary::new("cublasLt", [12, 1, 3]).build_in(&machine.at("mixed"));
    machine.cublas("half", [12, 4, 5]);
    std::fs::remove_file(machine.at("half/libcublasLt.so.12")).unwrap();
    insta::assert_snapshot!(machine.load(&[("WARPLINE_CUDA_PATH", "mixed")]));
    assert!(
        has_own_cublas()
            || machine.load(&[("WARPLINE_CUDA_PATH", "half")]).contains("libcublasLt.so.12: cannot open")
    );
}

#[test]
fn a_missing_symbol_fails_only_its_own_feature() {
    if let Some(machine) = Machine::for_loading(&[]) {
        MockLibrary::new("nccl", [2, 18, 3]).returning("ncclOld", 7).build_in(&machine.at("lib"));
        return insta::assert_snapshot!(machine.load(&[("WARPLINE_CUDA_PATH", "lib")]));
    }
    let function =
        |symbol| unsafe { LibraryKind::Nccl.load().unwrap().function::<extern "C" fn() -> u64>(symbol) };
    let error = function("ncclNew").unwrap_err();
    assert_eq!((error.kind(), function("ncclOld").unwrap()()), (ErrorKind::MissingSymbol, 7));
    eprint!("{error}");
}

"""Checks Warpline's packages before they are published, and unpacks them for scripts/check-install."""

import argparse
import graphlib
import json
import posixpath
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Crate = dict[str, Any]

# What crates.io accepts.
MOST_BYTES = 10 << 20
MOST_KEYWORDS = 5
LINKS = {
    "LICENSE-APACHE": "../../LICENSE-APACHE",
    "LICENSE-MIT": "../../LICENSE-MIT",
    "README.md": "../README.md",
}
INCLUDED_FILE = re.compile(r'(?:\binclude(?:_str|_bytes)?!\(\s*|#\[path = )"([^"]+)"')


def workspace() -> dict[str, Crate]:
    output = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"])
    return {crate["name"]: crate for crate in json.loads(output)["packages"]}


def published(crates: dict[str, Crate]) -> dict[str, Crate]:
    return {name: crate for name, crate in crates.items() if crate["publish"] != []}


def siblings(crate: Crate) -> list[Crate]:
    """Its dependencies in the workspace, less the dev-dependencies with no version, which Cargo leaves out."""
    ours = (it for it in crate["dependencies"] if "path" in it or it["name"].startswith("warpline"))
    return [it for it in ours if (it["kind"], it["req"]) != ("dev", "*")]


def order(crates: dict[str, Crate]) -> list[str]:
    """The crates to publish, each after those that it needs."""
    needs = {name: sorted(it["name"] for it in siblings(crate)) for name, crate in published(crates).items()}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        sys.exit(f"{' -> '.join(error.args[1])} is a cycle: give its dev-dependency a path and no version")


def manifest_faults(crate: Crate, crates: dict[str, Crate]) -> Iterator[str]:
    main = crates["warpline"]
    for key in ("version", "license", "rust_version"):
        if not crate[key] or crate[key] != main[key]:
            yield f"its {key} is {crate[key]}, and must be the workspace's"
    if not crate["description"]:
        yield "it has no description"
    if max(len(crate["keywords"]), len(crate["categories"])) > MOST_KEYWORDS:
        yield f"it has more than {MOST_KEYWORDS} keywords or categories"
    if crate["links"]:
        yield "it has a `links` key, so no program could have two versions of it"
    for it in siblings(crate):
        if it["name"] not in published(crates):
            yield f"it needs {it['name']}, which is not published"
        elif it["req"] != f"={main['version']}":
            yield f"it asks for {it['name']} {it['req']}, and must pin ={main['version']}"
    for it in crate["dependencies"]:
        if "path" not in it and (it["req"] == "*" or not it["source"].startswith("registry+")):
            yield f"its dependency {it['name']} must have a version, and come from the registry"
    is_needed = any(
        it["name"] == crate["name"] and it["kind"] != "dev"
        for other in published(crates).values()
        for it in siblings(other)
    )
    if not is_needed and not crate["keywords"]:
        yield "no published crate needs it: give it `publish = false`, or keywords if it is for users"


def archive_of(crate: Crate, folder: Path) -> Path:
    return folder / f"{crate['name']}-{crate['version']}.crate"


def contents(archive: Path) -> dict[str, bytes]:
    with tarfile.open(archive) as members:
        files = ((member.name.split("/", 1)[1], members.extractfile(member)) for member in members)
        return {name: file.read() for name, file in files if file}


def archive_faults(crate: Crate, archive: Path) -> Iterator[str]:
    if archive.stat().st_size > MOST_BYTES:
        yield f"it is over {MOST_BYTES >> 20} MiB"
    files = contents(archive)
    for name, target in LINKS.items():
        if name not in files:
            yield f"it has no {name}: run `ln -s {target} crates/{crate['name']}/`"
    sources = {name: text.decode() for name, text in files.items() if name.endswith(".rs")}
    for name, text in sources.items():
        code = re.sub(r"(?m)^\s*//.*$", "", text)
        for path in INCLUDED_FILE.findall(code):
            if posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) not in files:
                yield f"{name} includes {path}, which is not in the package"
        if name.startswith("src/") and re.search(r"(?m)^\s*#\[unsafe\((no_mangle|export_name)", code):
            yield f"{name} exports a symbol, so no program could have two versions of it"


def refuse(faults: list[str]) -> None:
    if faults:
        sys.exit("\n".join(faults))


def package(folder: Path) -> None:
    crates = workspace()
    refuse(
        [
            f"{name}: {it}"
            for name, crate in published(crates).items()
            for it in manifest_faults(crate, crates)
        ]
    )
    names = order(crates)
    command = ["cargo", "package", "--quiet", "--no-verify", "--allow-dirty", "--target-dir", str(folder)]
    subprocess.run(command + [f"--package={name}" for name in names], check=True)
    archives = {name: archive_of(crates[name], folder / "package") for name in names}
    refuse([f"{name}: {it}" for name in names for it in archive_faults(crates[name], archives[name])])
    for position, name in enumerate(names, 1):
        print(f"{position:3} {name:24} {archives[name].stat().st_size >> 10:5} KiB")


def unpack(folder: Path, registry: Path, version: str) -> None:
    """Adds the packages to one of Cargo's directory sources, as if they had been released as `version`."""
    for name, crate in published(workspace()).items():
        files = contents(archive_of(crate, folder / "package"))
        ours = re.compile(r'(?m)^(\[(?:package|.*dependencies\.warpline.*)\]\n(?:.+\n)*?version = "=?)[^"]+')
        files["Cargo.toml"] = ours.sub(rf"\g<1>{version}", files["Cargo.toml"].decode()).encode()
        files[".cargo-checksum.json"] = json.dumps({"files": {}, "package": None}).encode()
        for path, data in files.items():
            file = registry / f"{name}-{version}" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)


def features() -> None:
    """Prints the features of `warpline` that build with nothing else installed."""
    print(",".join(name for name in workspace()["warpline"]["features"] if name not in ("default", "mpi")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("package").add_argument("folder", type=Path)
    commands.add_parser("features")
    unpacking = commands.add_parser("unpack")
    unpacking.add_argument("folder", type=Path)
    unpacking.add_argument("registry", type=Path)
    unpacking.add_argument("version")
    arguments = parser.parse_args()
    if arguments.command == "package":
        package(arguments.folder)
    elif arguments.command == "unpack":
        unpack(arguments.folder, arguments.registry, arguments.version)
    else:
        features()


if __name__ == "__main__":
    main()

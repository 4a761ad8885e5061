"""Makes an installed prefix independent of the toolchain that built it, and packs it as a tarball and a wheel.

usage: release.py ARCHITECTURE PREFIX OUTPUT ENVIRONMENT...

The environments are those that the prefix was built with. The last holds its shared libraries.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from prefix_wheel import write_wheel
from project_metadata import release_name

GLIBC = re.compile(r"(ld-linux-[^.]+|lib(c|m|dl|rt|pthread))\.so")
# The packages whose code is in the release under another name or inside bin/cudatrace.
BUILT_IN_PACKAGES = {"cli11", "fmt", "libarchive", "libgcc", "libstdcxx", "libunwind", "nlohmann_json", "xxhash"}


def patchelf(*arguments: str | Path) -> str:
    return subprocess.run(["patchelf", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_libraries(binary: Path) -> list[str]:
    return [name for name in patchelf("--print-needed", binary).split() if not GLIBC.match(name)]


def set_search_path(binary: Path, path: str) -> None:
    # RPATH, unlike RUNPATH, comes before the LD_LIBRARY_PATH that the user has set for the traced program.
    patchelf("--force-rpath", "--set-rpath", path, binary)


def remove_search_path(binary: Path) -> None:
    # Removal alone would leave the old text in the file.
    set_search_path(binary, "$ORIGIN")
    patchelf("--remove-rpath", binary)


def copy_needed_libraries(binary: Path, libraries: Path, folder: Path, strip: str) -> set[str]:
    """Returns the sonames of the copies."""
    copied: set[str] = set()
    for soname in needed_libraries(binary):
        copy = folder / soname
        if not copy.exists():
            shutil.copyfile(libraries / "lib" / soname, copy)
            subprocess.run([strip, "--strip-unneeded", copy], check=True)
            set_search_path(copy, "$ORIGIN")
            copied |= {soname} | copy_needed_libraries(copy, libraries, folder, strip)
    return copied


def copy_licences(environments: list[Path], sonames: set[str], folder: Path) -> None:
    shipped = {f"lib/{soname}" for soname in sonames}
    # A later environment's package stands in for an earlier one's of the same name.
    packages = {
        package["name"]: (environment, package)
        for environment in environments
        for package in (json.loads(record.read_bytes()) for record in (environment / "conda-meta").glob("*.json"))
    }
    index = []
    for name, (environment, package) in sorted(packages.items()):
        if name not in BUILT_IN_PACKAGES and shipped.isdisjoint(package["files"]):
            continue
        texts = [path for path in Path(package["extracted_package_dir"], "info/licenses").rglob("*") if path.is_file()]
        texts += [environment / path for path in package["files"] if path.startswith("share/licenses/")]
        if not texts:
            raise SystemExit(f"the package cache holds no licence for {name}; delete {environment} and run again")
        (folder / name).mkdir(parents=True)
        for text in texts:
            shutil.copyfile(text, folder / name / text.name)
        index.append(f"{name} {package['version']}: {package['license']}\n")
    (folder / "INDEX").write_text("".join(index))


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(architecture: str, prefix: Path, output: Path, *environments: Path) -> None:
    command = prefix / "bin/cudatrace"
    strip = f"{architecture}-conda-linux-gnu-strip"
    sonames = copy_needed_libraries(command, environments[-1], prefix / "lib/cudatrace", strip)
    set_search_path(command, "$ORIGIN/../lib/cudatrace")
    # The compiler adds its own folder to everything that it links.
    remove_search_path(prefix / "lib/libcudatrace.so")
    remove_search_path(prefix / "lib/cudatrace/libcudatrace-check.so")
    copy_licences(list(environments), sonames, prefix / "share/doc/cudatrace/third-party")

    output.mkdir(exist_ok=True)
    with tarfile.open(output / f"{release_name()}-linux-{architecture}.tar.gz", "w:gz") as tarball:
        tarball.add(prefix, release_name(), filter=without_owner)
    write_wheel(prefix, f"manylinux2014_{architecture}", output)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))

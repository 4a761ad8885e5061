"""Makes an installed prefix independent of the toolchain that built it, and packs it as a tarball and a wheel.

usage: release.py ARCHITECTURE TOOLCHAIN PREFIX OUTPUT

The toolchain is a conda environment for x86_64, and a folder of unpacked Debian packages for aarch64.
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
# The same among Debian's, and the package of each library that may be copied.
BUILT_IN_DEBIAN_PACKAGES = {
    "gcc-12-base",
    "libarchive13",
    "libcli11-dev",
    "libfmt9",
    "libxxhash0",
    "nlohmann-json3-dev",
}
DEBIAN_PACKAGE_OF = {
    "libbz2": "libbz2-1.0",
    "libdw": "libdw1",
    "libelf": "libelf1",
    "liblz4": "liblz4-1",
    "liblzma": "liblzma5",
    "libnettle": "libnettle8",
    "libxxhash": "libxxhash0",
    "libz": "zlib1g",
    "libzstd": "libzstd1",
}
LIBRARY_FOLDERS = ("lib", "lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu")
STRIP = {"x86_64": "x86_64-conda-linux-gnu-strip", "aarch64": "aarch64-linux-gnu-strip"}
JETPACK_6_GLIBC = 35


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


def copy_needed_libraries(binary: Path, toolchain: Path, folder: Path, strip: str) -> set[str]:
    """Returns the sonames of the copies."""
    copied: set[str] = set()
    for soname in needed_libraries(binary):
        copy = folder / soname
        if not copy.exists():
            places = (toolchain / below / soname for below in LIBRARY_FOLDERS)
            shutil.copyfile(next(filter(Path.exists, places)), copy)
            subprocess.run([strip, "--strip-unneeded", copy], check=True)
            set_search_path(copy, "$ORIGIN")
            copied |= {soname} | copy_needed_libraries(copy, toolchain, folder, strip)
    return copied


def copy_licences(toolchain: Path, sonames: set[str], folder: Path) -> None:
    shipped = {f"lib/{soname}" for soname in sonames}
    index = []
    for record in sorted((toolchain / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        name = package["name"]
        if name not in BUILT_IN_PACKAGES and shipped.isdisjoint(package["files"]):
            continue
        texts = [path for path in Path(package["extracted_package_dir"], "info/licenses").rglob("*") if path.is_file()]
        texts += [toolchain / path for path in package["files"] if path.startswith("share/licenses/")]
        if not texts:
            raise SystemExit(f"the package cache holds no licence for {name}; delete {toolchain} and run again")
        (folder / name).mkdir(parents=True)
        for text in texts:
            shutil.copyfile(text, folder / name / text.name)
        index.append(f"{name} {package['version']}: {package['license']}\n")
    (folder / "INDEX").write_text("".join(index))


def copy_debian_licences(sysroot: Path, sonames: set[str], folder: Path) -> None:
    for name in BUILT_IN_DEBIAN_PACKAGES | {DEBIAN_PACKAGE_OF[soname.partition(".")[0]] for soname in sonames}:
        (folder / name).mkdir(parents=True)
        shutil.copyfile(sysroot / "usr/share/doc" / name / "copyright", folder / name / "copyright")
    # Debian's files refer to these texts, and do not repeat them.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def needed_glibc(prefix: Path) -> int:
    """The minor version of the newest glibc that any of the binaries asks for."""
    binaries = [prefix / "bin/cudatrace", *prefix.glob("lib/**/*.so*")]
    versions = subprocess.check_output(["readelf", "--version-info", *binaries], text=True)
    minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)))
    if minor > JETPACK_6_GLIBC:
        raise SystemExit(f"this build needs glibc 2.{minor}, which JetPack 6 lacks; build it on Debian 12")
    return minor


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(architecture: str, toolchain: Path, prefix: Path, output: Path) -> None:
    command = prefix / "bin/cudatrace"
    sonames = copy_needed_libraries(command, toolchain, prefix / "lib/cudatrace", STRIP[architecture])
    set_search_path(command, "$ORIGIN/../lib/cudatrace")
    # The compiler adds its own folder to everything that it links.
    remove_search_path(prefix / "lib/libcudatrace.so")
    remove_search_path(prefix / "lib/cudatrace/libcudatrace-check.so")
    licences = prefix / "share/doc/cudatrace/third-party"
    if architecture == "aarch64":
        copy_debian_licences(toolchain, sonames, licences)
        platform = f"manylinux_2_{needed_glibc(prefix)}_aarch64"
    else:
        copy_licences(toolchain, sonames, licences)
        platform = "manylinux2014_x86_64"

    output.mkdir(exist_ok=True)
    with tarfile.open(output / f"{release_name()}-linux-{architecture}.tar.gz", "w:gz") as tarball:
        tarball.add(prefix, release_name(), filter=without_owner)
    write_wheel(prefix, platform, output)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))

"""The build backend behind `pip install` of a checkout or a git URL.

It builds against the system's libraries. Where those are missing and a conda client is on PATH, it builds the portable
release instead, which needs no root.
"""

from __future__ import annotations

import io
import os
import platform
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from prefix_wheel import write_wheel
from project_metadata import REPOSITORY, core_metadata, release_name


def configure(build: Path) -> bool:
    options = ["-G", "Ninja", "-DCUDATRACE_UNITY=ON", *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
    return subprocess.run(["cmake", "-S", REPOSITORY, "-B", build, *options], check=False).returncode == 0


def build_system_wheel(build: Path, output: Path) -> Path:
    prefix = build / "prefix"
    subprocess.run(["cmake", "--build", build], check=True)
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True)
    return write_wheel(prefix, f"linux_{platform.machine()}", output)


def build_portable_wheel(output: Path) -> Path:
    # pip isolates its own Python through PYTHONPATH, which would hide the packages of the toolchain's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["bash", REPOSITORY / "scripts/release.sh"], check=True, env=environment)
    (wheel,) = (REPOSITORY / "dist").glob(f"*{platform.machine()}.whl")
    return Path(shutil.copyfile(wheel, output / wheel.name))


def missing_packages_message() -> str:
    packages = (REPOSITORY / "scripts/requirements/debian-build.txt").read_text().split()
    return (
        "cudatrace cannot be built here: CMake names what is missing above. Do one of these and try again.\n"
        f"  On Debian or Ubuntu:  sudo apt-get install {' '.join(packages)}\n"
        "  Without root:         put micromamba, mamba or conda on PATH, and the build fetches what it needs"
    )


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as build:
        if configure(Path(build)):
            return build_system_wheel(Path(build), Path(wheel_directory)).name
    if any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        return build_portable_wheel(Path(wheel_directory)).name
    raise SystemExit(missing_packages_message())


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{release_name()}.tar.gz"
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=REPOSITORY, text=True).split("\0")[:-1]
    metadata = core_metadata().encode()
    with tarfile.open(Path(sdist_directory, name), "w:gz") as sdist:
        for path in tracked:
            sdist.add(REPOSITORY / path, f"{release_name()}/{path}")
        member = tarfile.TarInfo(f"{release_name()}/PKG-INFO")
        member.size = len(metadata)
        sdist.addfile(member, io.BytesIO(metadata))
    return name

import re
import shutil
import zipfile

import pytest
from installs import PROCESSOR, REPOSITORY, TOOLCHAIN, TRIPLE, run, trace_failure

OLD_GLIBC = TOOLCHAIN / TRIPLE / "sysroot/lib64"
OLD_LOADER = next(OLD_GLIBC.glob("ld-linux-*"))
GLIBC = {OLD_LOADER.name, "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}


def binaries(prefix):
    return [prefix / "bin/cudatrace", prefix / "lib/libcudatrace.so", *(prefix / "lib/cudatrace").iterdir()]


def dynamic_entries(binary, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", binary, LC_ALL="C").stdout)


def with_old_loader(program):
    # Naming the loader on the command line would make it /proc/self/exe, by which cudatrace finds the shim.
    copy = shutil.copy(program, f"{program}-2.17")
    run(TOOLCHAIN / "bin/patchelf", "--set-interpreter", OLD_LOADER, copy)
    return copy


def test_starts_under_glibc_2_17(prefix):
    command = [OLD_LOADER, "--inhibit-cache", "--library-path", OLD_GLIBC, prefix / "bin/cudatrace", "--version"]
    assert re.search(r"\d+\.\d+\.\d+", run(*command, LD_BIND_NOW="1").stdout)


def test_diagnoses_under_glibc_2_17(prefix, failing_program):
    command, program = with_old_loader(prefix / "bin/cudatrace"), with_old_loader(failing_program)
    assert trace_failure(command, program, LD_LIBRARY_PATH=OLD_GLIBC) == "glibc 2.17, cuInit 100\n"


def test_diagnoses_through_a_link_to_the_command(prefix, failing_program, tmp_path):
    link = tmp_path / "cudatrace"
    link.symlink_to(prefix / "bin/cudatrace")
    assert trace_failure(link, failing_program).endswith("cuInit 100\n")


def test_reads_a_bundle_from_a_real_gpu(prefix):
    report = run(prefix / "bin/cudatrace", "report", REPOSITORY / "examples/wrong_gpu.zip", status=1).stdout
    assert "error[arch-not-built]" in report


def test_refuses_an_encrypted_zip(tarball_prefix, tmp_path):
    archive = tmp_path / "locked.zip"
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("kernel.ptx", "x" * 64)
    content = bytearray(archive.read_bytes())
    content[6] |= 1  # The "encrypted" flag of the local header, then of the central directory.
    content[content.index(b"PK\1\2") + 8] |= 1
    archive.write_bytes(content)
    assert run(tarball_prefix / "bin/cudatrace", "report", archive, status=2).stderr


@pytest.mark.parametrize("probe", [["grep", "^Sig[IB]", "/proc/self/status"], ["env"]])
def test_wheel_passes_on_signals_and_environment(wheel_prefix, probe):
    def seen_through(*launcher):
        lines = run("env", "-i", "PATH=/usr/bin:/bin", *launcher, *probe).stdout.splitlines()
        return sorted(line for line in lines if not line.startswith(("CUDATRACE_", "LD_PRELOAD=")))

    assert seen_through(wheel_prefix / "bin/cudatrace", "run", "--") == seen_through()


def test_needs_no_symbol_newer_than_glibc_2_17(prefix):
    for binary in binaries(prefix):
        versions = re.findall(r"Name: GLIBC_(\S+)", run("readelf", "--version-info", binary, LC_ALL="C").stdout)
        assert max(tuple(map(int, version.split("."))) for version in versions) <= (2, 17), binary


def test_needs_only_glibc_and_its_own_libraries(prefix):
    own = {library.name for library in (prefix / "lib/cudatrace").iterdir()}
    for binary in binaries(prefix):
        assert set(dynamic_entries(binary, "NEEDED")) <= GLIBC | own, binary
        assert set(dynamic_entries(binary, "R(?:UN)?PATH")) <= {"$ORIGIN", "$ORIGIN/../lib/cudatrace"}, binary


@pytest.mark.skipif(PROCESSOR != "x86_64", reason="the shim has its own unwinder here")
def test_brings_no_common_soname_into_the_program(prefix):
    unwinder = prefix / "lib/cudatrace/libcudatrace-unwind.so"
    assert dynamic_entries(unwinder, "SONAME") == [unwinder.name]
    for library in (unwinder, prefix / "lib/libcudatrace.so"):
        assert set(dynamic_entries(library, "NEEDED")) <= GLIBC, library


def test_ignores_the_library_path_of_the_traced_program(tarball_prefix, tmp_path):
    for library in (tarball_prefix / "lib/cudatrace").iterdir():
        (tmp_path / library.name).write_text("not a library")
    assert run(tarball_prefix / "bin/cudatrace", "--version", LD_LIBRARY_PATH=tmp_path).stdout


def test_holds_no_path_of_the_build(tarball_prefix):
    for binary in binaries(tarball_prefix):
        content = binary.read_bytes()
        assert not [folder for folder in (REPOSITORY, TOOLCHAIN) if bytes(folder) + b"/" in content], binary


def test_includes_licences(prefix):
    documents = prefix / "share/doc/cudatrace"
    assert "Apache License" in (documents / "LICENSE").read_text()
    assert {"elfutils", "libarchive", "zstd", *(["libunwind"] if PROCESSOR == "x86_64" else [])} <= {
        text.parent.name for text in documents.glob("*/*/*")
    }


def test_is_small():
    assert max(path.stat().st_size for path in (REPOSITORY / "dist").iterdir()) < 10_000_000

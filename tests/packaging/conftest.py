"""These tests read build-test/, dist/ and .deps/, so scripts/test.sh and scripts/release.sh come first."""

import os
import re
import shlex

import pytest
from installs import GIT_URL, PROCESSOR, REPOSITORY, compile_for_old_glibc, install_in_new_venv, run


def released(pattern):
    (path,) = (REPOSITORY / "dist").glob(pattern)
    return path


@pytest.fixture(scope="session")
def tarball_prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    run("tar", "-xf", released(f"*{PROCESSOR}.tar.gz"), "-C", folder)
    (unpacked,) = folder.iterdir()
    return unpacked.rename(folder / "déplacé")


@pytest.fixture(scope="session")
def wheel_prefix(tmp_path_factory):
    return install_in_new_venv(tmp_path_factory.mktemp("wheel"), "--no-index", released(f"*2014_{PROCESSOR}.whl"))


@pytest.fixture(scope="session")
def git_prefix(tmp_path_factory):
    """Compiling everything once more takes minutes, so the suite's objects stand in unless all is asked for."""
    built = REPOSITORY / "build-test"
    options = ["-DCUDATRACE_QUICK_BUILD=ON"]
    if os.environ.get("CUDATRACE_TEST_ALL") != "1":
        (sanitizers,) = re.findall(r"^CUDATRACE_SANITIZE:.*", (built / "CMakeCache.txt").read_text(), re.M)
        options += [f"-D{sanitizers}", f"-DCMAKE_CXX_COMPILER_LAUNCHER={REPOSITORY}/tests/packaging/reuse_object.sh"]
    return install_in_new_venv(tmp_path_factory.mktemp("git"), GIT_URL, CMAKE_ARGS=shlex.join(options), BUILT=built)


@pytest.fixture(scope="session", params=["tarball_prefix", "wheel_prefix"])
def prefix(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def failing_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    driver = compile_for_old_glibc("failing_driver.c", folder / "libcuda.so.1", "-shared", "-Wl,-soname,libcuda.so.1")
    return compile_for_old_glibc("failing_program.c", folder / "program", driver, "-Wl,-rpath,$ORIGIN")


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

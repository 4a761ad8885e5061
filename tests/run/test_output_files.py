"""What cudatrace writes goes where it was asked to go, replaces nothing else, and is its owner's alone."""

import io
import os
import resource
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest
from commands import START_CUDA, python
from sandbox import CUDATRACE, RUN

each_verb = pytest.mark.parametrize("verb", ["report", "bundle"])


@pytest.fixture
def trace(box):
    bad_module = "cuda.cuModuleLoadData(ctypes.byref(context), b'.version 99.0\\n.target sm_90\\n.address_size 64\\n')"
    subprocess.run(RUN + python(START_CUDA + bad_module), capture_output=True, check=True)


def write(verb, output, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([CUDATRACE, verb, "trace", "-o", output], check=False, **(pipes | options))


def is_whole(verb, data):
    if verb == "report":
        return data == subprocess.run([CUDATRACE, verb, "trace"], capture_output=True, check=False).stdout
    return data.startswith(b"PK") and b"was uploaded" not in data and not zipfile.ZipFile(io.BytesIO(data)).testzip()


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@each_verb
@pytest.mark.parametrize("exists", [True, False])
def test_links_stay_and_their_target_is_written(trace, verb, exists):
    os.mkdir("folder")
    os.symlink("folder/second", "first")
    os.symlink("target", "folder/second")
    if exists:
        Path("folder/target").write_text("old")
    write(verb, "first")
    assert os.path.islink("first") and os.path.islink("folder/second")
    assert is_whole(verb, Path("folder/target").read_bytes())
    assert mode_of("folder/target") == 0o600


@each_verb
def test_a_link_to_stdout_adds_to_the_redirected_file(trace, verb):
    os.symlink("/proc/self/fd/1", "stdout")
    with open("captured", "wb", buffering=0) as captured:
        captured.write(b"<")
        write(verb, "stdout", stdout=captured)
        captured.write(b">")
    data = Path("captured").read_bytes()
    assert data[:1] + data[-1:] == b"<>"
    assert is_whole(verb, data[1:-1])


@each_verb
def test_a_named_pipe_is_written_in_place(trace, verb):
    os.mkfifo("fifo")
    reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    write(verb, "fifo")
    assert is_whole(verb, os.read(reader, 1 << 20))


@each_verb
def test_a_failed_write_loses_nothing(trace, verb):
    Path("target").write_text("old")
    os.symlink("target", "link")
    os.symlink("loop", "loop")
    assert write(verb, "link", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))).returncode != 0
    assert Path("link").read_text() == "old"
    assert b"cannot write loop" in write(verb, "loop").stderr
    assert os.path.islink("loop")


def test_extract_writes_through_our_own_link_and_refuses_another_users(trace):
    name = write("extract", "files").stdout.decode().splitlines()[0]
    content = Path(name).read_bytes()
    os.remove(name)
    os.symlink(Path("target").absolute(), name)
    assert write("extract", "files").returncode == 0
    assert Path("target").read_bytes() == content
    if os.geteuid() == 0:
        os.remove("target")
        os.lchown(name, 65534, -1)
        assert b"another user's" in write("extract", "files").stderr
        assert not os.path.exists("target")


@pytest.mark.parametrize(("chosen", "place"), [(None, "trace/core_%t_%h_%p.nvcudmp"), ("mine", "mine")])
def test_a_core_dump_is_private_from_the_start_and_ends_up_where_it_belongs(box, chosen, place):
    if chosen:
        os.environ["CUDA_COREDUMP_FILE"] = chosen
    as_the_driver = 'echo dump >"$CUDA_COREDUMP_FILE"; stat -c %a "${CUDA_COREDUMP_FILE%/*}"; umask'
    command = [CUDATRACE, "run", "--core", "-o", "trace", "--", "sh", "-c", as_the_driver]
    assert subprocess.run(command, capture_output=True, check=True, umask=0o022).stdout == b"700\n0022\n"
    assert Path(place).read_text() == "dump\n"
    assert mode_of(place) == 0o600
    assert not list(Path().rglob("cudatrace-core-*"))

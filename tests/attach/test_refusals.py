"""Where attaching is impossible the command says why and what to do, and the process runs on."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from attaching import PLUGIN, PROGRAMS, WAITS, assert_refused, assert_unharmed
from sandbox import CUDATRACE


def test_what_is_no_process(box):
    assert_refused(box.cudatrace("attach", "python"), "not a process ID")
    for verb in ("attach", "report"):
        assert_refused(box.cudatrace(verb, 2**31 - 1), "no running process")


@pytest.mark.parametrize("how", ["handler", "constructor"])
def test_no_safe_point_before_the_deadline(box, how):
    program = box.start_ready([WAITS, how, PLUGIN])
    assert_refused(box.cudatrace("attach", program.pid, "--timeout", 1), "no safe point")
    assert_unharmed(program)


def test_a_static_program(box):
    program = box.start_ready([PROGRAMS / "attach_static_waits", "read"])
    assert_refused(box.cudatrace("attach", program.pid), "linked statically")
    assert_unharmed(program)


def test_a_stopped_process(box):
    program = box.start_ready([WAITS, "read"])
    program.send_signal(signal.SIGSTOP)
    os.waitpid(program.pid, os.WUNTRACED)
    assert_refused(box.cudatrace("attach", program.pid), "is stopped.*kill -CONT")
    program.send_signal(signal.SIGCONT)
    assert_unharmed(program)


def test_a_folder_that_cannot_be_written_and_then_one_that_can(box):
    program = box.start_ready([WAITS, "read"])
    Path("file").touch()
    assert_refused(box.cudatrace("attach", program.pid, "-o", "file/traces"), "Not a directory.*-o")
    assert "is now recording" in box.attach(program)
    assert "is already recording" in box.attach(program)
    assert_unharmed(program)


def test_too_old_a_glibc(box):
    for folder in ("bin", "lib"):
        os.mkdir(folder)
    command = shutil.copy(CUDATRACE, "bin")
    shutil.copy(PROGRAMS / "libattach_future_shim.so", "lib/libcudatrace.so")
    program = box.start_ready([WAITS, "read"])
    assert_refused(box.run([command, "attach", program.pid]), "too old.*GLIBC_9.9.*release")
    assert_unharmed(program)


def test_no_ptrace_rights(box):
    without_rights = ["setpriv", "--bounding-set", "-sys_ptrace"] if os.geteuid() == 0 else []
    program = box.start_ready([WAITS, "private"])
    for verb in ("attach", "report"):
        result = box.run([*without_rights, CUDATRACE, verb, program.pid])
        assert_refused(result, "no ptrace rights.*(sudo|SYS_PTRACE)")
    assert_unharmed(program)


def test_another_namespace(box):
    unshare = ["unshare", "--mount"] if os.geteuid() == 0 else ["unshare", "--mount", "--map-root-user"]
    if box.run([*unshare, "true"]).status != 0:
        pytest.skip("this machine makes no namespaces")
    program = box.start_ready([*unshare, WAITS, "read"])
    assert_refused(box.cudatrace("attach", program.pid), f"namespace.*nsenter -m -p -t {program.pid}")
    assert "wait_in_read" in box.cudatrace("report", program.pid).out
    assert_unharmed(program)

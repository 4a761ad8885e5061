"""A process under a seccomp filter is entered where that is known to be safe, and is never killed."""

import os
import re
from pathlib import Path

import pytest
from attaching import PROGRAMS, WAITS, assert_refused, assert_unharmed
from sandbox import CUDATRACE, FAKE_GPU, PATIENCE, unwrapped

CONFINE = PROGRAMS / "attach_confine"
FATAL_CALLS = {"kill": "fallocate", "trap": "mincore", "no_restart": "restart_syscall"}


def need_to_read_filters():
    status = dict(re.findall(r"(\w+):\t(.*)", Path("/proc/self/status").read_text()))
    cap_sys_admin = 21
    if status["Seccomp"] != "0" or not int(status["CapEff"], 16) >> cap_sys_admin & 1:
        pytest.skip("only root reads a filter, and only when it is under none")


def attach_under_the_same_filter(box, name):
    """As in a container, the command inherits the program's filter and cannot read it."""
    script = 'exec 3<&0; "$1" read <&3 & read -r _ <fifo; "$2" attach $! -o traces >said 2>&1; echo $?; wait $!'
    fifo = Path("fifo")
    if not fifo.exists():
        os.mkfifo(fifo)
    shell = box.start_ready([CONFINE, name, "sh", "-c", script, "sh", WAITS, CUDATRACE])
    fifo.write_text("\n")
    status = int(shell.stdout.readline())
    assert_unharmed(shell)
    return status, unwrapped(Path("said").read_text())


def test_a_filter_that_can_be_read_and_may_kill(box):
    need_to_read_filters()
    programs = {
        call: box.start_ready([CONFINE, name, WAITS, "time_out", "sleep"]) for name, call in FATAL_CALLS.items()
    }
    for call, program in programs.items():
        assert_refused(box.cudatrace("attach", program.pid), f"seccomp filter that may kill it for {call}")
    for program in programs.values():
        assert_unharmed(program)


def test_recording_makes_only_the_calls_that_are_checked(box):
    need_to_read_filters()
    program = box.start_ready([FAKE_GPU, CONFINE, "least", PROGRAMS / "attach_shared_runtime", "overrun"])
    box.attach(program)
    program.communicate(timeout=PATIENCE)
    assert program.returncode == 1
    assert box.report("traces")["findings"][0]["cause"] == "copy-out-of-bounds"


def test_the_filter_of_a_container(box):
    status, said = attach_under_the_same_filter(box, "container")
    assert status == 0, said


def test_an_inherited_filter_that_kills(box):
    for name in ("kill", "trap"):
        status, said = attach_under_the_same_filter(box, name)
        assert status == 2
        assert f"may kill it for {FATAL_CALLS[name]}" in said


def test_a_filter_that_cannot_be_known(box):
    program = box.start_ready([CONFINE, "kill", WAITS, "read"])
    confined = [CONFINE, "container", CUDATRACE]
    assert_refused(box.run([*confined, "attach", program.pid]), "filter of its own")
    assert "wait_in_read" in box.run([*confined, "report", program.pid]).out
    assert_unharmed(program)

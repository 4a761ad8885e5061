"""A process runs on as before, wherever it is met and whatever becomes of the command."""

import contextlib
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
from attaching import PLUGIN, PROGRAMS, WAITS, assert_refused, assert_unharmed, wait_until_asleep
from sandbox import CUDATRACE, PATIENCE


def tracer_of(program):
    return int(re.search(r"TracerPid:\t(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1])


def is_traced(program):
    return tracer_of(program) != 0


def counts_of_sleeps(program):
    statuses = [path.read_text() for path in sorted(Path(f"/proc/{program.pid}/task").glob("*/status"))]
    return [line for status in statuses for line in status.splitlines() if line.startswith("voluntary")]


def start_churn(box, round_number):
    return box.start_ready([PROGRAMS / "attach_churn", PLUGIN, *(["threads"] if round_number % 2 else [])])


def start_attaching(box, program):
    """Returns when the command has taken hold of the program, or has ended."""
    command = box.start([CUDATRACE, "attach", str(program.pid), "-o", "traces"])
    while not is_traced(program) and command.poll() is None:
        time.sleep(0.0002)
    return command


def test_200_attaches_at_random_moments(box):
    for round_number in range(200):
        program = start_churn(box, round_number)
        time.sleep(random.uniform(0, 0.003))
        box.attach(program)
        assert_unharmed(program)
        assert list(Path().glob(f"traces/*.{program.pid}.1.cudatrace"))


def test_the_command_or_its_helper_is_killed_at_a_random_moment(box):
    for round_number in range(40):
        program = start_churn(box, round_number)
        command = start_attaching(box, program)
        time.sleep(random.uniform(0, 0.025))
        if round_number % 3 != 0 and (helper := tracer_of(program)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(helper, signal.SIGKILL)
        command.kill()
        command.wait()
        if round_number % 4 < 2:
            box.attach(program)
        assert_unharmed(program)


@pytest.mark.parametrize("how", ["read", "epoll", "timed_epoll", "timeout", "workers", "coroutine"])
def test_a_sleeping_thread_sleeps_on(box, how):
    program = box.start_ready([PROGRAMS / "attach_waits", how])
    wait_until_asleep(program)
    before = counts_of_sleeps(program)
    assert box.report(program.pid)["now"]
    assert counts_of_sleeps(program) == before
    box.attach(program)
    assert program.poll() is None
    assert_unharmed(program)


def test_a_blocked_write_is_left_alone(box):
    program = box.start_ready([WAITS, "write"])
    wait_until_asleep(program)
    before = counts_of_sleeps(program)
    assert "write_much" in box.cudatrace("report", program.pid).out
    assert_refused(box.cudatrace("attach", program.pid, "--timeout", 1), "no safe point.*blocked write")
    assert counts_of_sleeps(program) == before
    assert_unharmed(program, bytes(4 << 20))


def test_another_thread_stands_in_for_one_that_writes(box):
    program = box.start_ready([WAITS, "write_in_thread"])
    wait_until_asleep(program)
    box.attach(program)
    assert_unharmed(program, bytes(4 << 20))


def test_an_event_loop_keeps_what_is_left_of_its_timeout(box):
    program = box.start_ready([WAITS, "timed_epoll"])
    wait_until_asleep(program)
    time.sleep(0.3)
    box.attach(program)
    wait_until_asleep(program)
    timeout_ms = int(Path(f"/proc/{program.pid}/syscall").read_text().split()[4], 16)
    assert 600000 - timeout_ms in range(150, PATIENCE * 1000)
    assert not is_traced(program)
    assert_unharmed(program)


def test_a_timeout_ends_as_one_and_not_early(box):
    programs = [box.start_ready([WAITS, "time_out", call]) for call in ("sleep", "epoll", "signal", "socket")]
    for program in programs:
        box.attach(program)
    for program in programs:
        assert_unharmed(program)


def test_two_commands_at_once(box):
    program = start_churn(box, 1)
    first = start_attaching(box, program)
    box.attach(program)
    assert first.wait(PATIENCE) == 0
    assert_unharmed(program)


@pytest.mark.skipif(not (PROGRAMS / "attach_go").exists(), reason="Go was not found")
def test_a_go_program(box):
    for how in ("idle", "busy"):
        program = box.start_ready([PROGRAMS / "attach_go", how])
        assert box.report(program.pid)["now"]
        box.attach(program)
        assert_unharmed(program)


def test_a_signal_that_comes_meanwhile_still_wakes_the_thread(box):
    for _ in range(10):
        program = box.start_ready([PROGRAMS / "attach_waits", "signal"])
        command = start_attaching(box, program)
        time.sleep(random.uniform(0, 0.01))
        program.send_signal(signal.SIGUSR1)
        assert_unharmed(program)
        command.wait(PATIENCE)

"""A process runs on as before, wherever it is met and whatever becomes of the command."""

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import CUDATRACE, PATIENCE_S, PLUGIN, PROGRAMS, WAITS, AttachTest, wait_until_asleep


def tracer_of(program):
    return int(re.search(r"TracerPid:\t(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1])


def is_traced(program):
    return tracer_of(program) != 0


def counts_of_sleeps(program):
    statuses = [path.read_text() for path in sorted(Path(f"/proc/{program.pid}/task").glob("*/status"))]
    return [line for status in statuses for line in status.splitlines() if line.startswith("voluntary")]


class Harm(AttachTest):
    def start_churn(self, round_number):
        return self.start(PROGRAMS / "attach_churn", PLUGIN, *(["threads"] if round_number % 2 else []))

    def start_attaching(self, program):
        """Returns when the command has taken hold of the program, or has ended."""
        words = [CUDATRACE, "attach", str(program.pid), "-o", "traces"]
        command = subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not is_traced(program) and command.poll() is None:
            time.sleep(0.0002)
        return command

    def test_200_attaches_at_random_moments(self):
        for round_number in range(200):
            program = self.start_churn(round_number)
            time.sleep(random.uniform(0, 0.003))
            self.attach(program)
            self.assert_unharmed(program)
            self.assertTrue(list(self.folder.glob(f"traces/*.{program.pid}.1.cudatrace")))

    def test_the_command_or_its_helper_is_killed_at_a_random_moment(self):
        for round_number in range(40):
            program = self.start_churn(round_number)
            command = self.start_attaching(program)
            time.sleep(random.uniform(0, 0.025))
            if round_number % 3 != 0 and (helper := tracer_of(program)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(helper, signal.SIGKILL)
            command.kill()
            command.wait()
            if round_number % 4 < 2:
                self.attach(program)
            self.assert_unharmed(program)

    def test_a_sleeping_thread_sleeps_on(self):
        for how in ("read", "epoll", "timed_epoll", "timeout", "workers", "coroutine"):
            with self.subTest(how):
                program = self.start(PROGRAMS / "attach_waits", how)
                wait_until_asleep(program)
                before = counts_of_sleeps(program)
                self.assertTrue(self.report(program.pid)["now"])
                self.assertEqual(counts_of_sleeps(program), before)
                self.attach(program)
                self.assertIsNone(program.poll())
                self.assert_unharmed(program)

    def test_a_blocked_write_is_left_alone(self):
        program = self.start(WAITS, "write")
        wait_until_asleep(program)
        before = counts_of_sleeps(program)
        self.assertIn("write_much", self.cudatrace("report", program.pid).stdout)
        self.assert_refused(self.cudatrace("attach", program.pid, "--timeout", 1), "no safe point.*blocked write")
        self.assertEqual(counts_of_sleeps(program), before)
        self.assert_unharmed(program, bytes(1 << 20))

    def test_another_thread_stands_in_for_one_that_writes(self):
        program = self.start(WAITS, "write_in_thread")
        wait_until_asleep(program)
        self.attach(program)
        self.assert_unharmed(program, bytes(1 << 20))

    def test_an_event_loop_keeps_what_is_left_of_its_timeout(self):
        program = self.start(WAITS, "timed_epoll")
        wait_until_asleep(program)
        time.sleep(0.3)
        self.attach(program)
        wait_until_asleep(program)
        timeout_ms = int(Path(f"/proc/{program.pid}/syscall").read_text().split()[4], 16)
        self.assertIn(600000 - timeout_ms, range(150, PATIENCE_S * 1000))
        self.assertFalse(is_traced(program))
        self.assert_unharmed(program)

    def test_a_timeout_ends_as_one_and_not_early(self):
        programs = [self.start(WAITS, "time_out", call) for call in ("sleep", "epoll", "signal", "socket")]
        for program in programs:
            self.attach(program)
        for program in programs:
            self.assert_unharmed(program)

    def test_two_commands_at_once(self):
        program = self.start_churn(1)
        first = self.start_attaching(program)
        self.attach(program)
        self.assertEqual(first.wait(PATIENCE_S), 0)
        self.assert_unharmed(program)

    def test_a_go_program(self):
        if not (PROGRAMS / "attach_go").exists():
            self.skipTest("Go was not found")
        for how in ("idle", "busy"):
            with self.subTest(how):
                program = self.start(PROGRAMS / "attach_go", how)
                self.assertTrue(self.report(program.pid)["now"])
                self.attach(program)
                self.assert_unharmed(program)

    def test_a_signal_that_comes_meanwhile_still_wakes_the_thread(self):
        for _ in range(10):
            program = self.start(PROGRAMS / "attach_waits", "signal")
            command = self.start_attaching(program)
            time.sleep(random.uniform(0, 0.01))
            program.send_signal(signal.SIGUSR1)
            self.assert_unharmed(program)
            command.wait(PATIENCE_S)

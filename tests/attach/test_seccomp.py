"""A process under a seccomp filter is entered where that is known to be safe, and is never killed."""

import os
import re
from pathlib import Path

from harness import CUDATRACE, FAKE_GPU, PATIENCE_S, PROGRAMS, WAITS, AttachTest

CONFINE = PROGRAMS / "attach_confine"
FATAL_CALLS = {"kill": "fallocate", "trap": "mincore", "no_restart": "restart_syscall"}


class Seccomp(AttachTest):
    def need_to_read_filters(self):
        status = dict(re.findall(r"(\w+):\t(.*)", Path("/proc/self/status").read_text()))
        cap_sys_admin = 21
        if status["Seccomp"] != "0" or not int(status["CapEff"], 16) >> cap_sys_admin & 1:
            self.skipTest("only root reads a filter, and only when it is under none")

    def attach_under_the_same_filter(self, name):
        """As in a container, the command inherits the program's filter and cannot read it."""
        script = 'exec 3<&0; "$1" read <&3 & read -r _ <fifo; "$2" attach $! -o traces >said 2>&1; echo $?; wait $!'
        fifo = self.folder / "fifo"
        if not fifo.exists():
            os.mkfifo(fifo)
        shell = self.start(CONFINE, name, "sh", "-c", script, "sh", WAITS, CUDATRACE)
        fifo.write_text("\n")
        status = int(shell.stdout.readline())
        self.assert_unharmed(shell)
        return status, " ".join((self.folder / "said").read_text().split())

    def test_a_filter_that_can_be_read_and_may_kill(self):
        self.need_to_read_filters()
        programs = {call: self.start(CONFINE, name, WAITS, "time_out", "sleep") for name, call in FATAL_CALLS.items()}
        for call, program in programs.items():
            self.assert_refused(self.cudatrace("attach", program.pid), f"seccomp filter that may kill it for {call}")
        for program in programs.values():
            self.assert_unharmed(program)

    def test_recording_makes_only_the_calls_that_are_checked(self):
        self.need_to_read_filters()
        program = self.start(FAKE_GPU, CONFINE, "least", PROGRAMS / "attach_shared_runtime", "overrun")
        self.attach(program)
        program.communicate(timeout=PATIENCE_S)
        self.assertEqual(program.returncode, 1)
        self.assertEqual(self.report()["findings"][0]["cause"], "copy-out-of-bounds")

    def test_the_filter_of_a_container(self):
        status, said = self.attach_under_the_same_filter("container")
        self.assertEqual(status, 0, said)

    def test_an_inherited_filter_that_kills(self):
        for name in ("kill", "trap"):
            status, said = self.attach_under_the_same_filter(name)
            self.assertEqual(status, 2)
            self.assertIn(f"may kill it for {FATAL_CALLS[name]}", said)

    def test_a_filter_that_cannot_be_known(self):
        program = self.start(CONFINE, "kill", WAITS, "read")
        confined = [CONFINE, "container", CUDATRACE]
        self.assert_refused(self.cudatrace("attach", program.pid, command=confined), "filter of its own")
        self.assertIn("wait_in_read", self.cudatrace("report", program.pid, command=confined).stdout)
        self.assert_unharmed(program)

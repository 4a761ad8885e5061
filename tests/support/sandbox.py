"""Starts programs on the fake driver and reads their reports. Tests get a Sandbox from the fixture `box`."""

import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from expectation import Expectation

BUILD = Path(os.environ.get("BUILD") or Path(__file__).resolve().parents[2] / "build-test")
CUDATRACE = BUILD / "bin/cudatrace"
SHIM = BUILD / "lib/libcudatrace.so"
FAKE_GPU = BUILD / "fake/fake_gpu"
# What goes before a command to record it on the fake driver.
PRELOAD = [FAKE_GPU, "--preload", SHIM]
RUN = [FAKE_GPU, CUDATRACE, "run", "-o", "trace", "--"]
PYTHONS = (os.environ.get("PYTHONS") or sys.executable).split(":")
PATIENCE = 60  # seconds


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def state_of(task):
    """A thread's name may be cut off in the middle of a character."""
    return Path(f"/proc/{task}/stat").read_text(errors="replace").rpartition(") ")[2][0]


def unwrapped(text):
    return " ".join(text.split())


def allow_tracing():
    """Under Yama only an ancestor may trace a process, unless the process says otherwise."""
    pr_set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
    ctypes.CDLL(None).prctl(pr_set_ptracer, anyone, 0, 0, 0)


def kill_group(program):
    with program, contextlib.suppress(ProcessLookupError):
        if program.poll() is None:
            os.killpg(program.pid, signal.SIGKILL)


class Sandbox(contextlib.ExitStack):
    """Keyword arguments named `variables` add to the environment of that one command."""

    traces = 0

    def start(self, command, variables=(), **options):
        """Starts a program in a session of its own. The options are those of Popen."""
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
        defaults |= {"env": os.environ | dict(variables), "start_new_session": True, "preexec_fn": allow_tracing}
        program = subprocess.Popen(command, **defaults | options)
        self.callback(kill_group, program)
        return program

    def start_ready(self, command, lines=1, **variables):
        """Returns once the program has said that it is ready so many times. Its stderr joins its stdout."""
        program = self.start(command, {"CUDATRACE_QUIET": "1"} | variables, stderr=subprocess.STDOUT)
        for _ in range(lines):
            assert program.stdout.readline() == b"ready\n"
        return program

    def run(self, command, **variables):
        options = {"env": os.environ | variables, "capture_output": True, "text": True, "timeout": 5 * PATIENCE}
        ran = subprocess.run(list(map(str, command)), check=False, **options)
        return Outcome(ran.returncode, ran.stdout, ran.stderr)

    def cudatrace(self, *words, **variables):
        return self.run([CUDATRACE, *words], **variables)

    def next_trace(self):
        """Names a new folder, into which the shim records from now on."""
        self.traces += 1
        trace = Path(f"trace{self.traces}").absolute()
        os.environ["CUDATRACE_OUTPUT"] = str(trace)
        os.environ.setdefault("CUDATRACE_QUIET", "1")
        return trace

    def trace(self, command, prints="", **variables):
        """Records a program under a preload, checks that it behaves as it does untraced, and returns its folder."""
        trace = self.next_trace()
        traced = self.run([*PRELOAD, *command], **variables)
        assert traced == self.run([FAKE_GPU, *command], **variables)
        assert re.search(prints, traced.out)
        return trace

    def attach(self, program, folder="traces"):
        attached = self.cudatrace("attach", program.pid, "-o", folder, "--timeout", 30)
        assert (attached.status, attached.err) == (0, "")
        return attached.out

    def output(self, *words):
        """What a verb prints that must do its work. Status 1 only says that the report holds an error."""
        outcome = self.cudatrace(*words)
        assert outcome.status in (0, 1), outcome.err
        return outcome.out

    def report(self, source):
        return json.loads(self.output("report", source, "--format", "json"))

    def expect(self, source, *patterns, says=(), **expectation):
        """Checks the report against an Expectation, and returns it.

        The text must match the patterns as it is laid out, and hold the phrases of `says` wherever its lines break.
        """
        status, text, _ = self.cudatrace("report", source)
        report = self.report(source)
        assert Expectation(**expectation).problems(report, text) == [], text
        assert status == any(finding["severity"] == "error" for finding in report["findings"]), text
        for pattern in patterns:
            assert re.search(pattern, text), text
        for phrase in says:
            assert phrase in unwrapped(text)
        return report

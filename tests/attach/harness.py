"""Starts the programs that the tests attach to. CTest sets BUILD and PYTHONS."""

import ctypes
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
PROGRAMS = BUILD / "tests/attach"
PLUGIN = PROGRAMS / "libattach_plugin.so"
WAITS = PROGRAMS / "attach_waits"
CUDATRACE = BUILD / "bin/cudatrace"
SHIM = BUILD / "lib/libcudatrace.so"
FAKE_GPU = BUILD / "fake/fake_gpu"
PATIENCE_S = 60


def allow_tracing():
    """Under Yama only an ancestor may trace a process, unless the process says otherwise."""
    pr_set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
    ctypes.CDLL(None).prctl(pr_set_ptracer, anyone, 0, 0, 0)


def wait_until_asleep(program):
    tasks = Path(f"/proc/{program.pid}/task")
    while any(b"State:\tS" not in (task / "status").read_bytes() for task in tasks.iterdir()):
        time.sleep(0.001)


class AttachTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def start(self, *command, lines=1, **variables):
        """Returns once the program has said that it is ready so many times."""
        program = subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, "CUDATRACE_QUIET": "1", **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
            preexec_fn=allow_tracing,  # noqa: PLW1509
        )
        self.addCleanup(self.stop, program)
        for _ in range(lines):
            self.assertEqual(program.stdout.readline(), b"ready\n")
        return program

    @staticmethod
    def stop(program):
        if program.poll() is None:
            os.killpg(program.pid, signal.SIGKILL)
            program.communicate()

    def cudatrace(self, *words, command=(CUDATRACE,)):
        return subprocess.run(
            [str(word) for word in (*command, *words)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )

    def attach(self, program, folder="traces"):
        result = self.cudatrace("attach", program.pid, "-o", folder, "--timeout", 30)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def report(self, what="traces"):
        result = self.cudatrace("report", what, "--format", "json")
        self.assertIn(result.returncode, (0, 1), result.stderr)
        return json.loads(result.stdout)

    def assert_refused(self, result, pattern):
        self.assertEqual((result.returncode, result.stdout), (2, ""), result.stderr)
        self.assertRegex(" ".join(result.stderr.split()), pattern)

    def assert_unharmed(self, program, written=b""):
        output = program.communicate(timeout=PATIENCE_S)[0]
        self.assertEqual((program.returncode, output), (0, written + b"unharmed\n"))

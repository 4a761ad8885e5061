"""The programs that these tests attach to, and what is asked of them afterwards."""

import os
import re

from sandbox import BUILD, PATIENCE, state_of, unwrapped, wait_until

PROGRAMS = BUILD / "tests/attach"
PLUGIN = PROGRAMS / "libattach_plugin.so"
WAITS = PROGRAMS / "attach_waits"


def wait_until_asleep(program):
    wait_until(lambda: all(state_of(task) == "S" for task in os.listdir(f"/proc/{program.pid}/task")))


def assert_refused(outcome, pattern):
    assert (outcome.status, outcome.out) == (2, ""), outcome.err
    assert re.search(pattern, unwrapped(outcome.err))


def assert_unharmed(program, written=b""):
    output = program.communicate(timeout=PATIENCE)[0]
    assert (program.returncode, output) == (0, written + b"unharmed\n")

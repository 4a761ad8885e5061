"""The commands that these tests start, and how they wait for them."""

import os
import sys
import time
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
CUDATRACE = BUILD / "bin/cudatrace"
RUN = [BUILD / "fake/fake_gpu", CUDATRACE, "run", "-o", "trace", "--"]
PATIENCE = 60

START_CUDA = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
"""


def python(code):
    return [sys.executable, "-S", "-c", "import fcntl, os, signal, sys\n" + code]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]

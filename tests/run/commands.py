"""The programs that these tests start."""

import sys

START_CUDA = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
"""


def python(code):
    return [sys.executable, "-S", "-c", "import fcntl, os, signal, sys\n" + code]

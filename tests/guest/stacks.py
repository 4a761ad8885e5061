"""stacks.py CASE: calls the driver through ctypes, which releases the GIL.

Each call carries a number as an argument, and prints that number with the stack that Python itself sees.
"""

import asyncio
import atexit
import ctypes
import itertools
import multiprocessing
import os
import sys
import threading

cuda = ctypes.CDLL("libcuda.so.1")
numbers = itertools.count(1)
context = ctypes.c_void_p()
PTX = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry run() { ret; }\n"


def numbered():
    number, frame, seen = next(numbers), sys._getframe(1), []
    while frame:
        seen.append(f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}")
        frame = frame.f_back
    os.write(1, os.fsencode(f"{number} {' '.join(seen)}\n"))
    return number


def start():
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)


def allocate():
    cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(numbered()))


def calls():
    start()
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuModuleLoadData(ctypes.byref(module), PTX)
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"run")
    for _ in range(2):
        allocate()
        allocate()
        cuda.cuLaunchKernel(kernel, numbered(), 1, 1, 1, 1, 1, 0, None, None, None)
        cuda.cuDeviceGet(ctypes.byref(ctypes.c_int()), numbered())


def threads():
    def work(depth):
        cuda.cuCtxSetCurrent(context)
        for _ in range(20):
            allocate()
        if depth:
            work(depth - 1)

    start()
    workers = [threading.Thread(target=work, args=(depth,)) for depth in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def generators():
    def inner():
        yield allocate()
        yield [allocate() for _ in range(2)]

    def outer():
        yield from inner()

    async def step():
        await asyncio.sleep(0)
        allocate()

    class Buffer:
        def __init__(self):
            allocate()

    start()
    resumed = outer()
    next(resumed)
    list(resumed)
    asyncio.run(step())
    # Often enough for the interpreter to specialise the call, which puts a frame of its own in between.
    for _ in range(100):
        Buffer()


def names():
    start()
    for name, path in [("größe", "é.py"), ("計算", "/数据/模型.py"), ("f", "🚀.py"), ("g", os.fsdecode(b"\xff.py"))]:
        exec(compile(f"def {name}():\n allocate()\n{name}()", path, "exec"), {"allocate": allocate})


def reused_code():
    start()
    for i in range(300):
        folder, line, gap = i % 3, i // 3 % 3, i // 9 % 3
        source = "\n" * line + "def cell():\n" + "\n" * gap + " allocate()\n" + " allocate\n" * 40 + "cell()"
        scope = {"allocate": allocate}
        exec(compile(source, f"/{folder}/{'long' * 12}.py", "exec"), scope)
        scope.clear()


def shutdown():
    def spin():
        cuda.cuCtxSetCurrent(context)
        free, address = cuda.cuMemFree_v2, ctypes.c_uint64()
        while cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(1 << 20)) == 0:
            free(address)

    class Late:
        def __del__(self, synchronize=cuda.cuCtxSynchronize):
            synchronize()

    start()
    atexit.register(allocate)
    sys.late = Late()
    for _ in range(2):
        threading.Thread(target=spin, daemon=True).start()


def worker():
    sys.exit(cuda.cuInit(0))


def forked_worker():
    start()
    child = multiprocessing.get_context("fork").Process(target=worker)
    child.start()
    child.join()
    sys.exit(child.exitcode)


globals()[sys.argv[1]]()

"""Python programs that end in several ways, for test_endings.py. The first argument picks one."""

import ctypes
import gc
import multiprocessing
import sys
import threading
import time

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
TOO_MUCH = 1 << 40


class DriverError(Exception):
    pass


class Noisy:
    """It tells whenever any of its code runs."""

    def __repr__(self):
        print("__repr__ ran")
        return "noisy"

    def __getattr__(self, name):
        print("__getattr__ ran")
        raise AttributeError(name)

    def __eq__(self, other):
        print("__eq__ ran")
        return False

    def __hash__(self):
        return hash("__module__")


class MaskedError(Exception):
    def __str__(self):
        print("__str__ ran")
        return "masked"


class OutOfResources(Exception):
    __module__ = "triton.runtime.errors"

    def __str__(self):
        print("__str__ ran")
        return "out of resource"


def start():
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)


def check(status):
    if status:
        raise DriverError("CUDA error: out of memory")


def allocate(size):
    check(cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)))


def try_too_much():
    try:
        allocate(TOO_MUCH)
    except DriverError:
        return


def raises_the_error():
    start()
    allocate(TOO_MUCH)


def has_its_own_hook():
    sys.excepthook = lambda *_: print("sorry")
    raises_the_error()


def catches_it_and_opens_a_missing_file():
    start()
    try_too_much()
    open("cuda/absent.jsonl").close()


def wraps_the_error():
    start()
    try:
        allocate(TOO_MUCH)
    except DriverError as error:
        raise ValueError("the batch is too large") from error


def drops_a_traceback():
    start()
    try:
        allocate(TOO_MUCH)
    except DriverError as error:
        error.__traceback__ = None
        open(__file__).close()
        raise ValueError("the batch is too large") from error


def errs_in_the_handler():
    start()
    try:
        allocate(TOO_MUCH)
    except DriverError:
        print({}["smaller"])


def catches_it_and_exits():
    start()
    try_too_much()
    sys.exit(3)


def shrinks_and_runs_out_of_host_memory():
    start()
    try_too_much()
    allocate(1024)
    raise MemoryError("out of memory")


def work_on_and_raise(message):
    start()
    try_too_much()
    check(cuda.cuMemAllocManaged(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1024), 1))
    raise RuntimeError(message)


def raises_late():
    work_on_and_raise("Exhausted while trying to allocate 1.00TiB on device 0")


def raises_late_about_another_size():
    work_on_and_raise("Exhausted while trying to allocate 1.50TiB on device 0")


def raises_late_about_the_host():
    work_on_and_raise("Unable to allocate 1.00 TiB for an array")


def asserts_on_its_first_call():
    assert cuda.cuInit(0) == 0


def falls_back_to_the_cpu():
    cuda.cuInit(0)
    print({}["learning_rate"])


def thread_dies():
    def work():
        cuda.cuCtxSetCurrent(context)
        allocate(TOO_MUCH)

    start()
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    allocate(1024)


def in_a_worker(target):
    worker = multiprocessing.get_context("fork").Process(target=target)
    worker.start()
    worker.join()


def worker_has_a_typo():
    in_a_worker(catches_it_and_opens_a_missing_file)
    sys.exit(1)


def framework_refuses_in_a_forked_worker():
    def refuse():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess. Use the 'spawn' start method")

    start()
    in_a_worker(refuse)


def worker_fails_beside_cuda():
    start()
    in_a_worker(lambda: 1 / 0)


def raises_what_would_run_its_code():
    sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print(event))
    start()
    odd = type("Odd", (MaskedError,), {Noisy(): 1})
    errors = [
        OSError(2, "missing", Noisy(), None, Noisy()),
        KeyError(Noisy()),
        SyntaxError(Noisy()),
        ValueError(b"bytes", 10**5000, "lone \ud800", 1.5),
        odd(),
    ]
    try:
        raise group_of(errors)
    except Exception as error:
        caught = error
    sys.excepthook = lambda *_: None
    collections = []
    gc.callbacks.append(lambda *_: collections.append(1))
    gc.collect()
    gc.set_threshold(2)
    sys.audit("sys.excepthook", None, None, caught, None)
    gc.set_threshold(0)
    print(len(collections))
    raise caught


def hides_its_text():
    start()
    try:
        try:
            int("SECRET" + "_deep")
        except ValueError as error:
            raise KeyError("SECRET" + "_context") from error
    except KeyError:
        raise MaskedError("SECRET" + "_argument") from None


def hides_the_error():
    start()
    try:
        allocate(TOO_MUCH)
    except DriverError:
        raise ValueError("the batch is too large") from None


def masks_the_error():
    start()
    try_too_much()
    raise MaskedError("CUDA error: out of memory")


def masks_another_error():
    start()
    try_too_much()
    raise MaskedError("no such user")


def triton_refuses():
    start()
    raise OutOfResources(300000, 232448, "shared memory")


def group_of(errors):
    if sys.version_info >= (3, 11):
        return ExceptionGroup("tasks", errors)  # noqa: F821
    return type("BaseExceptionGroup", (MaskedError,), {})("tasks", errors)  # as the package exceptiongroup has it


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error


def deep_among_siblings(error):
    sys.excepthook = lambda *_: None
    group = group_of([ValueError("near"), error])
    for _ in range(300):
        group = group_of([group])
    return group_of([*(type(f"Other{i}", (Exception,), {})("unrelated") for i in range(100)), group])


def group_holds_the_error():
    start()
    raise deep_among_siblings(error_of(allocate, TOO_MUCH))


def group_is_only_being_handled():
    try:
        group_holds_the_error()
    except Exception:
        print({}["smaller"])


def group_holds_other_errors():
    start()
    try_too_much()
    raise deep_among_siblings(error_of(int, "x"))


def serves_on():
    start()
    try_too_much()
    time.sleep(1.2)
    allocate(1024)
    print("ready", flush=True)
    sys.stdin.read()


def serves_on_with_a_smaller_batch():
    start()
    try_too_much()
    allocate(1024)
    print("ready", flush=True)
    sys.stdin.read()


def serves_on_after_a_fault():
    start()
    cuda.cuCtxSynchronize()
    print("ready", flush=True)
    sys.stdin.read()


globals()[sys.argv[1]]()

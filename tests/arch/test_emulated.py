"""What only aarch64 has: signed return addresses, landing pads, larger pages, and a trap that is no SIGILL."""

import os
import re
import subprocess
import zipfile

import pytest
from sandbox import BUILD, FAKE_GPU, PRELOAD, SHIM

OVERRUN = {"cause": "copy-out-of-bounds", "confidence": "proven", "stack": ["overrun_a_buffer", "main"]}
WORKLOAD = BUILD / "programs/workload"
# Each is an argument of qemu-user: a processor that signs return addresses, one that cannot, and pages of 64 KiB.
MACHINES = [{}, {"QEMU_CPU": "cortex-a72"}, {"QEMU_PAGESIZE": "65536"}]


def disassembly(binary):
    return subprocess.check_output(["aarch64-linux-gnu-objdump", "--disassemble", binary], text=True)


def crash(name):
    return [BUILD / "bin/crash_native", name]


def record(box, command, machine):
    """With large pages the emulator hides the end of the loader's last one, and the loader may complain on stderr."""
    trace = box.next_trace()
    traced, plain = (box.run([*start, *command], **machine) for start in (PRELOAD, [FAKE_GPU]))
    assert (traced.status, traced.out) == (plain.status, plain.out)
    return trace


def test_the_programs_sign_their_return_addresses():
    assert "paciasp" in disassembly(WORKLOAD)


def test_every_export_starts_with_a_landing_pad():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", SHIM], text=True)
    exports = {int(address, 16) for address in re.findall(r"^(\w+) T ", symbols, re.M)}
    pads = {
        int(address, 16) for address in re.findall(r"^ *(\w+):\s+\w+\s+(?:bti\sc|paciasp)", disassembly(SHIM), re.M)
    }
    assert "AArch64 feature: BTI" in subprocess.check_output(["readelf", "--notes", SHIM], text=True)
    assert len(exports) > 1000
    assert exports - pads == set()


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", ["overruns", "calls_from_a_signal_handler", "calls_from_a_fiber"])
def test_a_failure_has_its_whole_stack(box, machine, name):
    box.expect(record(box, [WORKLOAD, name], machine), **OVERRUN)


# qemu-user does not tell a handler whether the access was a read or a write.
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", ["reads_device_memory", "handler_leaves", "handler_aborts", "handler_raises_again"])
def test_a_crash_in_a_leaf_has_its_callers(box, machine, name):
    trace = record(box, crash(name), machine)
    box.expect(trace, cause="device-memory-on-host", confidence="proven", stack=["read_cell", f"{name}_body"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("calls_null", r"jumped to address 0x0(.|\n)*calls_null_body"),
        ("traps", r"SIGTRAP(.|\n)*traps_body"),
        ("overflows", r"stack overflowed(.|\n)*recurse"),
        ("overflows_on_a_thread", r"stack overflowed(.|\n)*recurse"),
        ("frees_twice", r"aborted(.|\n)*native.cpp"),
    ],
)
def test_any_other_crash_is_explained(box, name, words):
    box.expect(box.trace(crash(name)), words)


def test_a_call_from_python_has_its_frames(box, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import ctypes, sys\ndef pick():\n    cuda.cuDeviceGet(ctypes.byref(ctypes.c_int()), 7)\n"
        "cuda = ctypes.CDLL('libcuda.so.1')\ncuda.cuInit(0)\npick()\nsys.exit(1)\n"
    )
    trace = box.trace([os.environ["EMULATED_PYTHON"], "-S", script])
    box.expect(trace, r"pick.*train.py:3", cause="device-ordinal", confidence="likely")


def test_a_bundle_keeps_the_stack_and_the_processor(box):
    box.output("bundle", box.trace([WORKLOAD, "overruns"]), "-o", "sent.zip")
    assert box.expect("sent.zip", **OVERRUN)["processes"][0]["processor"] == "aarch64"


def test_inspect_reads_a_wheel(box):
    with zipfile.ZipFile("solver-1.0-py3-none-manylinux_2_28_aarch64.whl", "w") as wheel:
        wheel.write(BUILD / "programs/plain_nvcc", "solver/_kernels.so")
    assert re.search(r"_kernels.so(.|\n)*sm_90", box.output("inspect", wheel.filename))

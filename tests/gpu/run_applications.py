#!/usr/bin/env python3
"""Runs applications.py and mistakes.py on a real GPU, untraced and under `cudatrace run`. Output and status must be the
same, and the report must give the expected cause and confidence, or raise no alarm. One whose framework is missing is
skipped."""

import argparse
import functools
import importlib.util
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from run_runtime import report_problem

# The package that each needs, its cause and its confidence. A healthy one has neither.
APPLICATIONS = {
    "transformers_generate": ("transformers", "", ""),
    "torch_compile": ("torch", "", ""),
    "triton_kernel": ("triton", "", ""),
    "jax_training": ("jax", "", ""),
    "cupy_libraries": ("cupy", "", ""),
    "profiler_beside_static_runtime": ("cupy", "", ""),
    "profiler_before_static_runtime": ("cupy", "", ""),
    "openmm_argon": ("openmm", "", ""),
    "torch_fails_for_its_own_reason": ("torch", "", ""),
    "openmm_without_jit": ("openmm", "jit-disabled", "proven"),
    "pycuda_mangled_name": ("pycuda", "kernel-name-mismatch", "proven"),
    "pycuda_source_error": ("pycuda", "compile-error", "proven"),
    "torch_sync_in_capture": ("torch", "capture-forbidden-call", "proven"),
    "cupy_wild_write": ("cupy", "kernel-illegal-address", "proven"),
}
MISTAKES = {
    "torch_label_out_of_range": ("torch", "kernel-assert", "proven"),
    "torch_broadcasts_by_accident": ("torch", "oom-request-too-large", "proven"),
    "torch_shrinks_its_batch": ("torch", "", ""),
    "torch_shrinks_its_batch_and_fails_later": ("torch", "", ""),
    "torch_leaks_expandable_segments": ("torch", "oom-own-allocations", "proven"),
    "torch_leaks_from_the_drivers_pool": ("torch", "oom-own-allocations", "proven"),
    "torch_beside_jax": ("jax", "oom-own-allocations", "proven"),
    "torch_beside_its_own_parent": ("cupy", "oom-other-process", "proven"),
    "torch_names_a_missing_gpu": ("torch", "device-ordinal", "proven"),
    "torch_with_every_gpu_hidden": ("torch", "devices-hidden", "proven"),
    "torch_replays_on_freed_input": ("torch", "use-after-free", "likely"),
    "torch_captures_while_a_thread_waits": ("torch", "capture-forbidden-call", "proven"),
    "torch_trains_with_a_loader": ("torch", "", ""),
    "torch_reduces_with_nccl": ("torch", "", ""),
    "torch_fails_on_a_singular_matrix": ("torch", "", ""),
    "triton_wrong_stride": ("triton", "kernel-illegal-address", "proven"),
    "triton_device_assert": ("triton", "kernel-assert", "proven"),
    "jax_array_too_large": ("jax", "oom-request-too-large", "proven"),
    "cupy_block_too_large": ("cupy", "launch-block-too-large", "proven"),
    "cupy_shared_memory_without_opt_in": ("cupy", "launch-shared-memory-opt-in", "proven"),
    "cupy_copies_too_much": ("cupy", "copy-out-of-bounds", "proven"),
    "cupy_times_an_untimed_event": ("cupy", "event-timing-disabled", "proven"),
    "cupy_in_a_forked_pool": ("cupy", "fork-after-init", "proven"),
    "cupy_misaligned_view": ("cupy", "kernel-misaligned-address", "proven"),
}
PROGRAMS = APPLICATIONS | MISTAKES


def fills_the_gpu(name):
    return name.startswith(("torch_leaks", "torch_beside"))


def run(*command):
    return subprocess.run(command, check=False, capture_output=True, text=True, errors="replace", timeout=240)


def problem_with(name, cudatrace, keep):
    _, cause, confidence = PROGRAMS[name]
    program = [sys.executable, Path(__file__).with_name("mistakes.py" if name in MISTAKES else "applications.py"), name]
    traced = run(cudatrace, "run", "-o", keep / name, "--", *program)
    (keep / f"{name}.txt").write_text(traced.stderr)
    plain = run(*program)
    if (plain.returncode, plain.stdout) != (traced.returncode, traced.stdout):
        return f"untraced {plain.returncode} {plain.stdout!r}, traced {traced.returncode} {traced.stdout!r}"
    if (plain.returncode != 0) != (bool(cause) or "fails" in name):
        return f"it exited {plain.returncode} untraced too: {plain.stderr[-400:]}"
    return report_problem(cudatrace, keep / name, cause, confidence) or None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="holds bin/cudatrace")
    parser.add_argument("names", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--keep", type=Path, required=True, help="where traces and reports go")
    args = parser.parse_args()
    args.keep.mkdir(parents=True, exist_ok=True)
    names = [name for name in args.names if importlib.util.find_spec(PROGRAMS[name][0])]
    names.sort(key=fills_the_gpu)
    check = functools.partial(problem_with, cudatrace=args.prefix / "bin/cudatrace", keep=args.keep)
    with ThreadPoolExecutor(15) as pool:
        problems = list(pool.map(check, itertools.filterfalse(fills_the_gpu, names)))
    problems += map(check, filter(fills_the_gpu, names))
    for name, problem in zip(names, problems):
        if problem:
            print(f"FAIL {name}: {problem}")
    passed = problems.count(None)
    print(f"{passed} passed, {len(names) - passed} failed, {len(args.names) - len(names)} skipped")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs applications.py and mistakes.py on a real GPU, untraced and under `cudatrace run`. Output and status must be the
same, and the report must name the expected cause, or raise no alarm. One whose framework is missing is skipped."""

import argparse
import functools
import importlib.util
import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The package that each needs, and its cause.
APPLICATIONS = {
    "transformers_generate": ("transformers", None),
    "torch_compile": ("torch", None),
    "triton_kernel": ("triton", None),
    "jax_training": ("jax", None),
    "cupy_libraries": ("cupy", None),
    "profiler_beside_static_runtime": ("cupy", None),
    "profiler_before_static_runtime": ("cupy", None),
    "openmm_argon": ("openmm", None),
    "torch_fails_for_its_own_reason": ("torch", None),
    "openmm_without_jit": ("openmm", "jit-disabled"),
    "pycuda_mangled_name": ("pycuda", "kernel-name-mismatch"),
    "pycuda_source_error": ("pycuda", "compile-error"),
    "torch_sync_in_capture": ("torch", "capture-forbidden-call"),
    "cupy_wild_write": ("cupy", "kernel-illegal-address"),
}
MISTAKES = {
    "torch_label_out_of_range": ("torch", "kernel-assert"),
    "torch_broadcasts_by_accident": ("torch", "oom-request-too-large"),
    "torch_shrinks_its_batch": ("torch", None),
    "torch_shrinks_its_batch_and_fails_later": ("torch", None),
    "torch_leaks_expandable_segments": ("torch", "oom-own-allocations"),
    "torch_leaks_from_the_drivers_pool": ("torch", "oom-own-allocations"),
    "torch_beside_jax": ("jax", "oom-own-allocations"),
    "torch_beside_its_own_parent": ("cupy", "oom-other-process"),
    "torch_names_a_missing_gpu": ("torch", "device-ordinal"),
    "torch_with_every_gpu_hidden": ("torch", "devices-hidden"),
    "torch_replays_on_freed_input": ("torch", "use-after-free"),
    "torch_captures_while_a_thread_waits": ("torch", "capture-forbidden-call"),
    "torch_trains_with_a_loader": ("torch", None),
    "torch_reduces_with_nccl": ("torch", None),
    "torch_fails_on_a_singular_matrix": ("torch", None),
    "triton_wrong_stride": ("triton", "kernel-illegal-address"),
    "triton_device_assert": ("triton", "kernel-assert"),
    "jax_array_too_large": ("jax", "oom-request-too-large"),
    "cupy_block_too_large": ("cupy", "launch-block-too-large"),
    "cupy_shared_memory_without_opt_in": ("cupy", "launch-shared-memory-opt-in"),
    "cupy_copies_too_much": ("cupy", "copy-out-of-bounds"),
    "cupy_times_an_untimed_event": ("cupy", "event-timing-disabled"),
    "cupy_in_a_forked_pool": ("cupy", "fork-after-init"),
    "cupy_misaligned_view": ("cupy", "kernel-misaligned-address"),
}
PROGRAMS = APPLICATIONS | MISTAKES


def fills_the_gpu(name):
    return name.startswith(("torch_leaks", "torch_beside"))


def run(*command):
    return subprocess.run(command, check=False, capture_output=True, text=True, errors="replace", timeout=240)


def problem_with(name, cudatrace, keep):
    cause = PROGRAMS[name][1]
    program = [sys.executable, Path(__file__).with_name("mistakes.py" if name in MISTAKES else "applications.py"), name]
    traced = run(cudatrace, "run", "-o", keep / name, "--", *program)
    (keep / f"{name}.txt").write_text(traced.stderr)
    plain = run(*program)
    if (plain.returncode, plain.stdout) != (traced.returncode, traced.stdout):
        return f"untraced {plain.returncode} {plain.stdout!r}, traced {traced.returncode} {traced.stdout!r}"
    if (plain.returncode != 0) != (cause is not None or "fails" in name):
        return f"it exited {plain.returncode} untraced too: {plain.stderr[-400:]}"
    findings = json.loads(run(cudatrace, "report", "--format", "json", keep / name).stdout)["findings"]
    alarms = [finding["cause"] for finding in findings if finding["severity"] != "note"]
    return None if alarms == ([cause] if cause else []) else f"expected {cause}, got {alarms}"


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

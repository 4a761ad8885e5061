#!/usr/bin/env python3
"""Runs applications.py on a real GPU, untraced and under `cudatrace run`. Output and status must be the same, and the
report must name the expected cause, or raise no alarm. One whose framework is not installed is skipped."""

import argparse
import importlib.util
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


def run(*command):
    return subprocess.run(command, check=False, capture_output=True, text=True, errors="replace", timeout=240)


def problem_with(name, cudatrace, keep):
    cause = APPLICATIONS[name][1]
    program = [sys.executable, Path(__file__).with_name("applications.py"), name]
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
    parser.add_argument("names", nargs="*", default=list(APPLICATIONS))
    parser.add_argument("--keep", type=Path, required=True, help="where traces and reports go")
    args = parser.parse_args()
    args.keep.mkdir(parents=True, exist_ok=True)
    names = [name for name in args.names if importlib.util.find_spec(APPLICATIONS[name][0])]
    with ThreadPoolExecutor(15) as pool:
        problems = list(pool.map(lambda name: problem_with(name, args.prefix / "bin/cudatrace", args.keep), names))
    for name, problem in zip(names, problems):
        if problem:
            print(f"FAIL {name}: {problem}")
    passed = problems.count(None)
    print(f"{passed} passed, {len(names) - passed} failed, {len(args.names) - len(names)} skipped")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())

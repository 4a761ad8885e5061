#!/usr/bin/env python3
"""Ends healthy programs at several points, each in a way that has nothing to do with CUDA. None may get an error."""

import argparse
import importlib.util
import itertools
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import applications
import mistakes
import run_runtime
from run_applications import PROGRAMS

HEALTHY = [
    "torch_compile",
    "torch_reduces_with_nccl",
    "torch_trains_with_a_loader",
    "jax_training",
    "cupy_libraries",
    "openmm_argon",
]
ENDINGS = {
    "exception": lambda: {}["learning_rate"],
    "exit": lambda: sys.exit(3),
    "abort": os.abort,
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def end_early(name, ending, share):
    """Runs that share of the function's lines, and ends it before the next one."""
    function = getattr(applications, name, None) or getattr(mistakes, name)
    lines = sorted({line for _, _, line in function.__code__.co_lines() if line})
    last = lines[int(float(share) * (len(lines) - 1))]

    def on_line(frame, event, _):
        if event == "return" or frame.f_lineno > last:
            ENDINGS[ending]()
        return on_line

    sys.settrace(lambda frame, *_: on_line if frame.f_code is function.__code__ else None)
    function()


def python_runs(points):
    for name in HEALTHY:
        if importlib.util.find_spec(PROGRAMS[name][0]):
            for ending, point in itertools.product(ENDINGS, range(points)):
                yield f"{name}.{ending}.{point}", [sys.executable, __file__, "--end", name, ending, str(1 - point / 4)]


def native_runs(program, points):
    run_runtime.build(program, "nvcc")
    for name, cause, _, company in map(str.split, run_runtime.output_of(program).splitlines()):
        if cause == "none" and company == "together":
            for ending, point in itertools.product(ENDINGS, range(points)):
                yield f"{name}.{ending}.{point}", [program, name, ending, str(2 + 3 * point)]


def problem_with(prefix, trace, command, under_run):
    cudatrace = prefix / "bin/cudatrace"
    preload = ["env", f"LD_PRELOAD={prefix}/lib/libcudatrace.so", f"CUDATRACE_OUTPUT={trace}"]
    launcher = [cudatrace, "run", "-o", trace, "--"] if under_run else preload
    ran = subprocess.run([*launcher, *command], capture_output=True, timeout=240, check=False)
    missed_its_exception = ".exception." in trace.name and b"learning_rate" not in ran.stderr
    if ran.returncode == 0 or missed_its_exception or not any(trace.glob("*.cudatrace")):
        return "unused"
    text = run_runtime.output_of(cudatrace, "report", trace)
    Path(f"{trace}.txt").write_text(text)
    findings = json.loads(run_runtime.output_of(cudatrace, "report", "--format", "json", trace))["findings"]
    if errors := [finding["cause"] for finding in findings if finding["severity"] == "error"]:
        return f"it got {errors}"
    return "its ending is not named" if ".exception." in trace.name and "learning_rate" not in text else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=lambda text: Path(text).resolve(), help="holds bin/cudatrace")
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), required=True, help="where traces go")
    parser.add_argument("--points", type=int, choices=range(1, 4), default=3, help="at which each program is ended")
    args = parser.parse_args()
    args.keep.mkdir(parents=True, exist_ok=True)
    runs = itertools.chain(python_runs(args.points), native_runs(args.keep / "debug", args.points))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # With an odd period, every kind of ending is tried both under `run` and under a plain preload.
        jobs = {
            name: pool.submit(problem_with, args.prefix, args.keep / name, command, index % 3 == 0)
            for index, (name, command) in enumerate(runs)
        }
    problems = {name: job.result() for name, job in jobs.items() if job.result() != "unused"}
    failed = [f"FAIL {name}: {problem}" for name, problem in problems.items() if problem]
    print(*failed, sep="\n")
    print(f"{len(problems) - len(failed)} passed, {len(failed)} failed, {len(jobs) - len(problems)} missed their point")
    return 0 if problems and not failed else 1


if __name__ == "__main__":
    sys.exit(end_early(*sys.argv[2:]) if sys.argv[1:2] == ["--end"] else main())

#!/usr/bin/env python3
"""Builds static_runtime.cu in several ways and checks each program's diagnosis on a real GPU. Needs nvcc."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILDS = {"debug": ["-g"], "stripped": ["-O2", "-Xlinker=-s", "--default-stream=per-thread"]}


def output_of(*command):
    return subprocess.run(command, check=False, capture_output=True, text=True, errors="replace", timeout=120).stdout


def problem_with(cudatrace, program, name, cause):
    traces = program.with_name(f"{program.name}.{name}")
    output_of(cudatrace, "run", "-o", traces, "--", program, name)
    findings = json.loads(output_of(cudatrace, "report", "--format", "json", traces))["findings"]
    alarms = [finding["cause"] for finding in findings if finding["severity"] != "note"] or ["none"]
    return None if alarms == [cause] else f"FAIL {traces.name}: expected {cause}, got {alarms}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="holds bin/cudatrace")
    parser.add_argument("--keep", type=Path, required=True, help="where programs and traces go")
    args = parser.parse_args()
    args.keep.mkdir(parents=True, exist_ok=True)
    runs = []
    for build, options in BUILDS.items():
        program = args.keep.resolve() / build
        source = Path(__file__).with_name("static_runtime.cu")
        subprocess.run(["nvcc", "-arch=native", *options, source, "-o", program], check=True)
        runs += [(args.prefix / "bin/cudatrace", program, *line.split()) for line in output_of(program).splitlines()]
    with ThreadPoolExecutor(8) as pool:
        problems = [problem for problem in pool.map(lambda run: problem_with(*run), runs) if problem]
    print(*problems, f"{len(runs) - len(problems)} passed, {len(problems)} failed", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

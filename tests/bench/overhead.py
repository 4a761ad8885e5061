#!/usr/bin/env python3
"""Measures what the shim costs, on a machine with a GPU and nvcc. docs/limits.md explains the method."""

import argparse
import importlib.util
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path]
EXTRAS = {"marks": {"CUDATRACE_MARKS": "1"}, "no-counter": {"CUDATRACE_DISABLE": "counter"}}


@dataclass
class Bench:
    folder: Path
    shim: Path
    core: int
    copies: int
    extras: list[str]

    def environment(self, traced: bool, **more: str) -> dict[str, str]:
        shim = {"LD_PRELOAD": str(self.shim), "CUDATRACE_OUTPUT": str(self.folder / "traces"), "CUDATRACE_QUIET": "1"}
        return {**os.environ, **(shim if traced else {}), **more}

    def traced_variants(self) -> dict[str, dict[str, str]]:
        """The environments of a plain preload, of `cudatrace run`, and of whatever else was asked for."""
        chosen = {"preload": {}, "run": {"CUDATRACE_MARKS": "auto"}} | {name: EXTRAS[name] for name in self.extras}
        return {name: self.environment(True, **more) for name, more in chosen.items()}

    def build(self, name: str, source: str, *options: str) -> Path:
        command: Command = [
            "nvcc",
            "-O2",
            "-std=c++20",
            "-arch=native",
            f"-I{HERE.parents[1]}",
            HERE / source,
            *options,
            "-o",
            self.folder / name,
        ]
        subprocess.run(command, check=True)
        return self.folder / name


class Worker:
    """A process that does one batch of work when asked, and otherwise sleeps."""

    def __init__(self, command: Command, environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)

    def ask(self, work: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(work, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("result "):
                return float(line.split()[1])
        sys.exit(f"{self.process.args!r} ended early")

    def pin(self, core: int) -> None:
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")
        for pid in [self.process.pid, *map(int, children.read_text().split() if children.exists() else [])]:
            os.sched_setaffinity(pid, {core})


def teams_of(bench: Bench, command: Command, copies: int) -> dict[str, list[Worker]]:
    environments = {"untraced": bench.environment(False), **bench.traced_variants()}
    return {name: [Worker(command, each) for _ in range(copies)] for name, each in environments.items()}


def stop(variants: dict[str, list[Worker]]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda worker: worker.process.communicate(timeout=120), chain(*variants.values())))


def median_and_interval(values: list[float]) -> tuple[float, float, float]:
    """By the sign test, the last two enclose the true median 19 times in 20."""
    ordered = sorted(values)
    rank = max(int(len(ordered) / 2 - math.sqrt(len(ordered))), 0)
    return statistics.median(ordered), ordered[rank], ordered[-1 - rank]


def take_turns(bench: Bench, variants: dict[str, list[Worker]], work: str, rounds: int) -> None:
    """Runs one batch of every worker in turn on one core, and prints each variant against the first.

    A host's speed changes from moment to moment, so each batch is set against the untraced one of its own team. Each
    process also has a speed of its own, so a team counts as one sample.
    """
    teams = [[worker for worker in team if worker] for team in zip_longest(*variants.values())]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda worker: worker.ask(work), chain(*teams)))
    for worker in chain(*teams):
        for _ in range(3):
            worker.ask(work)
        worker.pin(bench.core)
    plain: list[float] = []
    ratios: dict[Worker, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for team in teams:
            costs = {worker: worker.ask(work) for worker in random.sample(team, len(team))}
            plain.append(costs[team[0]])
            for worker, cost in costs.items():
                ratios[worker].append(cost / plain[-1])
    for name, group in list(variants.items())[1:]:
        ratio, low, high = median_and_interval([statistics.median(ratios[worker]) for worker in group])
        print(f"{work}, {name}: {statistics.median(plain):,.0f} ns untraced, {ratio:.3f}x ({low:.3f} to {high:.3f})")


def driver_calls(bench: Bench) -> None:
    program = bench.build("driver_calls", "driver_calls.cpp", "-cudart=none", "-lcuda", "-ldl")
    for variant, environment in bench.traced_variants().items():
        output = subprocess.run([program], env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        for name, *figures in map(str.split, output.splitlines()):
            plain, traced = map(float, figures)
            print(
                f"driver {name}, {variant}: {plain:,.1f} ns untraced,"
                f" {traced - plain:.1f} ns added, {traced / plain:.3f}x"
            )


def runtime_launches(bench: Bench) -> None:
    static = bench.build("static", "launch_worker.cu")
    plain, without_cupti = bench.environment(False), bench.environment(True, CUDATRACE_CUPTI="0")
    variants = teams_of(bench, [static], bench.copies)
    variants["preload without CUPTI"] = [Worker([static], without_cupti) for _ in range(bench.copies)]
    with_cupti = bench.build("with_cupti", "launch_worker.cu", "-DWITH_CUPTI", "-lcupti")
    variants["CUPTI callbacks"] = [Worker([with_cupti], plain) for _ in range(bench.copies)]
    variants["CUPTI with no callback"] = [Worker([with_cupti, "idle"], plain) for _ in range(bench.copies)]
    if shutil.which("nsys"):
        profile: Command = ["nsys", "profile", "--trace=cuda", "--sample=none", "-o", bench.folder / "profile", static]
        variants["Nsight Systems"] = [Worker(profile, plain)]
    if shutil.which("compute-sanitizer"):
        variants["compute-sanitizer"] = [Worker(["compute-sanitizer", static], plain)]
    take_turns(bench, variants, "launch", 40)
    stop(variants)


def torch_workers(bench: Bench, copies: int) -> dict[str, list[Worker]]:
    return teams_of(bench, [sys.executable, HERE / "torch_worker.py"], copies)


def pytorch_operations(bench: Bench) -> None:
    # The processes differ most in this work, and need little of the GPU's memory.
    variants = torch_workers(bench, 3 * bench.copies)
    take_turns(bench, variants, "tiny", 30)
    stop(variants)


def pytorch_training(bench: Bench) -> None:
    variants = torch_workers(bench, bench.copies)
    take_turns(bench, variants, "training", 10)
    memory = {name: statistics.median(worker.ask("memory") for worker in group) for name, group in variants.items()}
    for name in bench.traced_variants():
        print(f"memory under PyTorch, {name}: {(memory[name] - memory['untraced']) / 2**20:.1f} MiB added")
    stop(variants)


def pytorch_collectives(bench: Bench) -> None:
    for ranks, rounds in ((1, 60), (2, 10)):
        variants = teams_of(bench, [sys.executable, HERE / "collective_worker.py", str(ranks)], bench.copies)
        take_turns(bench, variants, f"all-reduce among {ranks}", rounds)
        stop(variants)


def openmm_steps(bench: Bench) -> None:
    variants = teams_of(bench, [sys.executable, HERE / "openmm_worker.py"], bench.copies)
    take_turns(bench, variants, "step", 20)
    stop(variants)


def whole_runs(bench: Bench, name: str, command: Command, rounds: int, at_once: int = 1) -> None:
    """Alternates whole runs. A command that prints the time of its result is timed up to that."""

    def timed(traced: bool) -> float:
        environment = bench.environment(traced)
        start = time.monotonic()
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        return (float(output) if output else time.monotonic()) - start

    def pair(turn: int) -> dict[bool, float]:
        return {traced: timed(traced) for traced in (turn % 2 == 0, turn % 2 != 0)}

    with ThreadPoolExecutor(at_once) as pool:
        pairs = list(pool.map(pair, range(at_once + rounds)))[at_once:]
    plain = statistics.median(times[False] for times in pairs)
    added, low, high = median_and_interval([times[True] - times[False] for times in pairs])
    print(
        f"{name}: {plain * 1000:,.2f} ms untraced, {added * 1000:.2f} ms added,"
        f" {1 + added / plain:.3f}x ({1 + low / plain:.3f} to {1 + high / plain:.3f})"
    )


def start_without_cuda(bench: Bench) -> None:
    whole_runs(bench, "start without CUDA", ["true"], 400)


def import_torch(bench: Bench) -> None:
    code = "import time, torch; torch.ones(8, device='cuda').sum().item(); print(time.monotonic())"
    whole_runs(bench, "import torch to the first result", [sys.executable, "-c", code], 36, at_once=4)


def main() -> None:
    every_part = (
        start_without_cuda,
        driver_calls,
        runtime_launches,
        pytorch_operations,
        pytorch_training,
        pytorch_collectives,
        openmm_steps,
        import_torch,
    )
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="holds lib/libcudatrace.so")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument(
        "--copies", type=int, default=5, help="teams of processes; tiny operations get three times as many"
    )
    parser.add_argument("--also", dest="extras", nargs="+", choices=EXTRAS, default=[], help="more ways to trace")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            Path(folder),
            (args.prefix / "lib/libcudatrace.so").resolve(strict=True),
            args.core,
            args.copies,
            args.extras,
        )
        for name in args.only:
            if missing := [it for it in ("torch", "openmm") if it in name and importlib.util.find_spec(it) is None]:
                print(f"{name}: skipped, {missing[0]} is not installed")
            else:
                parts[name](bench)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs the scenarios under the shim, on this machine's sm_90 GPU or on the fake driver, and checks each report.

It needs only bin/, lib/ and scenarios/ of the build folder (and fake/ with --fake), wherever they were copied.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from expectation import Expectation

TIMEOUT_SECONDS = 120
# The fake has no launch counter unless it is given this one, which is a real GPU's.
TRUE_COUNTER = "FAKE_DRIVER=counter=begun"


@dataclass
class Scenario:
    """The fields after `name` are those of Expectation, in tests/scenarios/scenario.h."""

    program: Path
    name: str
    fails_with: int
    prints: str
    exit: int
    report: dict
    environment: list[str]
    alone: bool

    @property
    def title(self) -> str:
        return f"{self.program.name}.{self.name}"

    @property
    def needs_fake(self) -> bool:
        return any(setting.startswith("FAKE_") and setting != TRUE_COUNTER for setting in self.environment)


def run(command: list[str | Path], folder: Path, settings: dict[str, str]) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FAKE_", "CUDATRACE_"))}
    return subprocess.run(
        command,
        cwd=folder,
        env=inherited | settings,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def program_problems(scenario: Scenario, ran: subprocess.CompletedProcess[str]) -> Iterator[str]:
    status = ran.returncode if ran.returncode >= 0 else 128 - ran.returncode
    output = ran.stdout + ran.stderr
    gave_up_as_expected = not scenario.fails_with or f"failed with {scenario.fails_with}\n" in output
    if status != scenario.exit or scenario.prints not in output or not gave_up_as_expected:
        yield f"the program behaved differently: exit {status}, {output[-300:]!r}"


class Runner:
    def __init__(self, options: argparse.Namespace, keep: Path) -> None:
        self.options = options
        self.build: Path = options.build
        self.keep = keep
        self.launcher: list[str | Path] = [self.build / "fake/fake_gpu"] if options.fake else []

    def scenarios(self) -> Iterator[Scenario]:
        families = {name.partition(".")[0] for name in self.options.names}
        for program in sorted((self.build / "scenarios/bin").iterdir()):
            if families and program.name not in families:
                continue
            listing = run([*self.launcher, program, "--list"], self.keep, {})
            if listing.returncode != 0:
                sys.exit(f"{program.name} cannot start: {listing.stderr}")
            for line in listing.stdout.splitlines():
                scenario = Scenario(program, **json.loads(line))
                is_named = not families or {program.name, scenario.title} & set(self.options.names)
                if is_named and (self.options.fake or not scenario.needs_fake):
                    yield scenario

    def start(self, scenario: Scenario, folder: Path) -> subprocess.CompletedProcess[str]:
        settings = dict(setting.split("=", 1) for setting in scenario.environment)
        if not self.options.fake and TRUE_COUNTER not in scenario.environment:
            settings.setdefault("CUDATRACE_DISABLE", "counter")
        launcher = self.launcher
        if not self.options.untraced:
            shim = self.build / "lib/libcudatrace.so"
            settings |= {"CUDATRACE_OUTPUT": str(folder / "trace")} | ({} if launcher else {"LD_PRELOAD": str(shim)})
            launcher = [*launcher, "--preload", shim] if launcher else []
        return run([*launcher, scenario.program, scenario.name], folder, settings)

    def problems(self, scenario: Scenario) -> Iterator[str]:
        folder = self.keep / scenario.title
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield from program_problems(scenario, self.start(scenario, folder))
        if self.options.untraced:
            return
        report: list[str | Path] = [self.build / "bin/cudatrace", "report", "trace"]
        text = run(report, folder, {})
        (self.keep / f"{scenario.title}.txt").write_text(text.stdout + text.stderr)
        if self.options.show:
            print(f"== {scenario.title}\n{text.stdout}", flush=True)
        if text.returncode not in (0, 1):
            yield f"report exited {text.returncode}: {text.stderr[-300:]!r}"
            return
        parsed = json.loads(run([*report, "--format", "json"], folder, {}).stdout)
        # A suggested command repeats the scenario's name, which must not satisfy a pattern.
        for finding in parsed["findings"]:
            for fix in finding["fixes"]:
                fix["command"] = fix["command"].replace(f" {scenario.name}", "")
        yield from Expectation(**scenario.report).problems(parsed, text.stdout)

    def passes(self, scenario: Scenario) -> bool:
        try:
            problems = list(self.problems(scenario))
        except subprocess.TimeoutExpired as timeout:
            problems = [str(timeout)]
        if problems:
            print(f"FAIL {scenario.title}: {'; '.join(problems)}", flush=True)
        return not problems

    def run_all(self) -> list[bool]:
        together: list[Scenario] = []
        alone: list[Scenario] = []
        for scenario in list(self.scenarios())[self.options.share :: self.options.every]:
            (alone if scenario.alone and not self.options.fake else together).append(scenario)
        with ThreadPoolExecutor(self.options.jobs or (1 if self.options.fake else 8)) as pool:
            results = list(pool.map(self.passes, together))
        return results + [self.passes(scenario) for scenario in alone]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", help="FAMILY or FAMILY.SCENARIO (default: all)")
    parser.add_argument("--fake", action="store_true", help="use the fake driver")
    parser.add_argument("--untraced", action="store_true", help="only check that each program behaves as declared")
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), help="a folder for the traces and reports")
    parser.add_argument("--show", action="store_true", help="print each report")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run only every Nth scenario")
    parser.add_argument("--share", type=int, default=0, metavar="K", help="and begin with the Kth, counted from 0")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory(prefix="scenarios-") as temporary:
        keep = options.keep or Path(temporary)
        keep.mkdir(parents=True, exist_ok=True)
        results = Runner(options, keep).run_all()
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Checks every trace and bundle in this folder against its row of expected.tsv. Usage: check.py CUDATRACE"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
NOT_SAMPLES = {"CMakeLists.txt", "check.py", "expected.tsv"}


def problems(cudatrace: str, sample: Path, causes: str, words: list[str]) -> Iterator[str]:
    text = subprocess.run([cudatrace, "report", sample], capture_output=True, text=True, check=False)
    if text.returncode not in (0, 1):
        yield text.stderr
        return
    yield from (f"the report lacks {word!r}" for word in words if word not in text.stdout)
    ran = subprocess.run([cudatrace, "report", sample, "--format", "json"], capture_output=True, check=False)
    alarms = [finding for finding in json.loads(ran.stdout)["findings"] if finding["severity"] != "note"]
    found = ",".join(f"{finding['cause']}:{finding['confidence']}" for finding in alarms) or "none"
    if found != causes:
        yield f"expected {causes}, got {found}"


def main() -> int:
    lines = (FOLDER / "expected.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if line and not line.startswith("#")]
    unlisted = {path.name for path in FOLDER.iterdir()} - NOT_SAMPLES - {row[0] for row in rows}
    failures = [f"{name}: it has no row in expected.tsv" for name in sorted(unlisted)]
    for name, causes, *words in rows:
        failures += [f"{name}: {problem}" for problem in problems(sys.argv[1], FOLDER / name, causes, words)]
    print(*failures, f"{len(rows)} samples, {len(failures)} problems", sep="\n")
    return 0 if rows and not failures else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Compare cudatrace's image readers with cuobjdump on every library under the given paths.

Entry counts and architectures are compared for all files. Kernel names, registers, stack and shared memory are
compared for those up to --sample-size, because cuobjdump takes minutes on the largest. Exits 1 on any difference.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CANDIDATE = re.compile(r"\.(so(\.[\d.]+)?|a|o|cubin|fatbin)$")
LISTED_ENTRY = re.compile(r"^(ELF|PTX) file .*\bsm_(\d+)[af]?\.(?:cubin|ptx)$", re.MULTILINE)
FUNCTION = re.compile(r"^ Function (\S+):\n\s+REG:(\d+) STACK:(\w+) SHARED:(\d+) (.*)$", re.MULTILINE)

Tally = Counter[tuple[object, ...]]


@dataclass
class Tools:
    cudatrace: str
    cuobjdump: str

    def inspect(self, path: Path, *options: str) -> list[dict[str, Any]]:
        command = [self.cudatrace, "inspect", "--gpu=none", "--format=json", *options, str(path)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode not in (0, 1):
            sys.exit(f"cudatrace could not read {path}: {result.stderr}")
        files: list[dict[str, Any]] = json.loads(result.stdout)["files"]
        return files

    def dump(self, path: Path, *options: str) -> str:
        # It fails on a file without device code, which the comparison then sees as no entries.
        command = [self.cuobjdump, "-all", *options, str(path)]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def in_cuobjdumps_view(item: dict[str, Any]) -> bool:
    """cuobjdump reads only the two fatbin sections, and lists only cubins and PTX."""
    return item["place"] != "embedded" and item["kind"] in ("cubin", "PTX")


def entries(tools: Tools, path: Path) -> tuple[Tally, Tally]:
    ours: Tally = Counter()
    for file in tools.inspect(path):
        for code in filter(in_cuobjdumps_view, file["code"]):
            ours["ELF" if code["kind"] == "cubin" else "PTX", code["sm"]] += code["entries"]
    listing = tools.dump(path, "-lelf") + tools.dump(path, "-lptx")
    return ours, Counter((kind, int(sm)) for kind, sm in LISTED_ENTRY.findall(listing))


def kernels(tools: Tools, path: Path) -> tuple[Tally, Tally]:
    ours: Tally = Counter(
        (k["name"], k["registers"], k["stack_bytes"], k["static_shared_bytes"] + k["reserved_shared_bytes"])
        for file in tools.inspect(path, "--kernels")
        for k in file["kernels"]
        if in_cuobjdumps_view(k) and k["kind"] == "cubin"
    )
    theirs: Tally = Counter(
        (name, int(registers), int(stack) if stack.isdigit() else 0, int(shared))
        for name, registers, stack, shared, rest in FUNCTION.findall(tools.dump(path, "-res-usage"))
        if "CONSTANT[0]" in rest  # device functions are listed too, but have no bank of parameters
    )
    return ours, theirs


def agree(what: str, path: Path, ours: Tally, theirs: Tally) -> bool:
    print(f"{'ok' if ours == theirs else 'DIFFERS':8}{sum(theirs.values()):7} {what:8}{path.name}", flush=True)
    for tool, extra in (("cudatrace", ours - theirs), ("cuobjdump", theirs - ours)):
        for item, count in extra.most_common(3):
            print(f"    only {tool}: {count} of {item}")
    return ours == theirs


def libraries(roots: list[Path]) -> list[Path]:
    found = (path for root in roots for path in ([root] if root.is_file() else root.rglob("*")))
    return sorted({path.resolve() for path in found if CANDIDATE.search(path.name) and path.is_file()})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="files, or folders such as a toolkit's lib64")
    parser.add_argument("--cudatrace", default="cudatrace")
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--sample-size", type=int, default=60, metavar="MB", help="default: %(default)s")
    arguments = parser.parse_args()
    tools = Tools(arguments.cudatrace, arguments.cuobjdump)
    paths = libraries(arguments.paths)
    if not paths:
        parser.error("no library was found")

    results = []
    for path in paths:
        ours, theirs = entries(tools, path)
        results.append(agree("entries", path, ours, theirs))
        if theirs and path.stat().st_size <= arguments.sample_size * 10**6:
            results.append(agree("kernels", path, *kernels(tools, path)))
    print(f"{len(paths)} files, {results.count(False)} differences")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

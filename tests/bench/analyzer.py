#!/usr/bin/env python3
"""Times `report` and `bundle` on a full trace and on one ten times the size, and `triage` on 1,000 bundles.

Both are made from samples recorded on a GPU. A full trace is a sample's, with its successful calls and its allocations
repeated before the failure. That is more of either than the shim keeps, as it gives each only a share of the size.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
FULL_TRACE = 64 * MIB
BUNDLES = 1000
RECORDED = Path(__file__).resolve().parent.parent / "recorded"

# From shim/format/. Offsets count from the start of a record's header.
BLOCK = struct.Struct("<4sIIIQ")
FIRST_BLOCK = 16
CALL, OBJECT = 15, 17
CALL_TIMES, CALL_RESULT = 8, 36
OBJECT_KIND, OBJECT_HANDLE, OBJECT_CREATED, OBJECT_ENDED = 8, 16, 56, 80
DEVICE_MEMORY = 9


@dataclass
class Cost:
    wall: float
    cpu: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s wall {self.cpu:6.2f} s CPU {self.peak_bytes / MIB:6.0f} MiB"


def measure(command: list[str | Path]) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{command[1]} exited {child.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def records_of(trace: bytes, wanted: int) -> Iterator[bytearray]:
    """The trace must be a bundle's, which has no unused room."""
    at = FIRST_BLOCK
    while at < len(trace):
        end = at + BLOCK.size + BLOCK.unpack_from(trace, at)[2]
        at += BLOCK.size
        while at < end:
            size, kind = struct.unpack_from("<IH", trace, at)
            if kind == wanted:
                yield bytearray(trace[at : at + size])
            at += size


def repeated_calls(trace: bytes) -> Iterator[bytearray]:
    calls = [call for call in records_of(trace, CALL) if struct.unpack_from("<i", call, CALL_RESULT)[0] == 0]
    for number, call in enumerate(itertools.cycle(calls), 1):
        has_end = struct.unpack_from("<QQ", call, CALL_TIMES)[1] != 0
        struct.pack_into("<QQ", call, CALL_TIMES, 2 * number, 2 * number + 1 if has_end else 0)
        yield call


def repeated_allocations(trace: bytes) -> Iterator[bytearray]:
    """Every other one is freed."""
    allocation = next(records_of(trace, OBJECT))
    struct.pack_into("<I", allocation, OBJECT_KIND, DEVICE_MEMORY)
    for number in itertools.count(1):
        struct.pack_into("<QQ", allocation, OBJECT_HANDLE, (1 << 44) + 512 * number, 512)
        struct.pack_into("<Q", allocation, OBJECT_CREATED, 2 * number)
        struct.pack_into("<Q", allocation, OBJECT_ENDED, 2 * number + 1 if number % 2 else 0)
        yield allocation


def write_full_trace(trace: bytes, size: int, path: Path) -> None:
    with path.open("wb") as file:
        file.write(trace)
        for records, end in ((repeated_allocations(trace), size // 4), (repeated_calls(trace), size)):
            while file.tell() < end:
                block = b"".join(map(bytes, itertools.islice(records, 256)))
                file.write(BLOCK.pack(b"CBLK", len(block), len(block), 0, 0) + block)


def time_full_trace(cudatrace: Path, bundle: Path, folder: Path, repeats: int) -> None:
    with zipfile.ZipFile(bundle) as archive:
        largest = max((m for m in archive.infolist() if m.filename.endswith(".cudatrace")), key=lambda m: m.file_size)
        trace = archive.read(largest)
    for size in (FULL_TRACE, 10 * FULL_TRACE):
        write_full_trace(trace, size, folder / "full")
        for label, words in (
            ("report", ["report"]),
            ("html", ["report", "--format", "html"]),
            ("bundle", ["bundle", "-o", str(folder / "full.zip")]),
        ):
            cost = min((measure([cudatrace, *words, folder / "full"]) for _ in range(repeats)), key=lambda c: c.cpu)
            print(f"{label:7} {size // MIB:4} MiB      {cost}  {bundle.name}", flush=True)


def time_triage(cudatrace: Path, bundles: list[Path], folder: Path, repeats: int) -> None:
    (folder / "many").mkdir()
    for number, bundle in zip(range(BUNDLES), itertools.cycle(bundles)):
        shutil.copy(bundle, folder / f"many/{number}.zip")
    cost = min((measure([cudatrace, "triage", folder / "many"]) for _ in range(repeats)), key=lambda c: c.cpu)
    print(f"triage  {BUNDLES} bundles  {cost}  copies of {len(bundles)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cudatrace", type=Path, help="an optimised build's executable")
    parser.add_argument("--samples", type=Path, default=RECORDED, help="a folder of bundles")
    parser.add_argument("--full", nargs="*", metavar="NAME", help="the bundles to make full traces of (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    bundles = sorted(options.samples.glob("*.zip"))
    if not bundles:
        sys.exit(f"{options.samples} holds no bundle")
    with tempfile.TemporaryDirectory(prefix="analyzer-bench-") as temporary:
        time_triage(options.cudatrace, bundles, Path(temporary), options.repeats)
        for bundle in bundles:
            if options.full is None or bundle.stem in options.full:
                time_full_trace(options.cudatrace, bundle, Path(temporary), options.repeats)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Writes the fake driver's entry point table, and a version script for each driver generation.

usage: generate_exports.py CUDA_INCLUDE SOURCE_FOLDER OUTPUT_FOLDER GENERATION...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class EntryPoint(NamedTuple):
    name: str
    version: int
    is_per_thread: bool
    symbol: str


def defined_symbols(sources: Path) -> set[str]:
    return {name for path in sources.glob("*.cpp") for name in re.findall(r"^FAKE_API (\w+)\(", path.read_text(), re.M)}


def entry_points(include: Path, symbols: set[str]) -> Iterator[EntryPoint]:
    typedefs = re.findall(r"\*PFN_(\w+?)_v(\d{4,})(_pt..)?\)", (include / "cudaTypedefs.h").read_text())
    header = (include / "cuda.h").read_text()
    for symbol in symbols:
        name, _, revision = symbol.partition("_v")
        plain = sorted({int(version) for other, version, form in typedefs if other == name and not form})
        # The nth signature of a function is exported as name_vn.
        version = plain[min(int(revision or 1), len(plain)) - 1] if plain else 13000
        yield EntryPoint(name, version, False, symbol)
        for form in {form for other, _, form in typedefs if other == name and form}:
            if re.search(rf"__CUDA_API_{form[1:].upper()}\({symbol}\)|\b{symbol}{form}\b", header):
                yield EntryPoint(name, version, True, symbol + form)


def table(entries: list[EntryPoint]) -> Iterator[str]:
    for entry in entries:
        if entry.is_per_thread:
            yield f"FAKE_PER_THREAD_FORM({entry.symbol}, {entry.symbol.rpartition('_')[0]})\n"
        yield f"FAKE_ENTRY_POINT({entry.name}, {entry.version}, {entry.symbol}, {str(entry.is_per_thread).lower()})\n"


def main() -> None:
    include, sources, output = map(Path, sys.argv[1:4])
    entries = sorted(entry_points(include, defined_symbols(sources)))
    (output / "entry_points.inc").write_text("".join(table(entries)))
    for generation in map(int, sys.argv[4:]):
        names = "".join(f"    {entry.symbol};\n" for entry in entries if entry.version <= generation)
        (output / f"{generation}.map").write_text(f"{{\n  global:\n    fake_bytes_used;\n{names}  local: *;\n}};\n")


if __name__ == "__main__":
    main()

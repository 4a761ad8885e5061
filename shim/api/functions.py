"""Reads the signatures in this folder's .tsv files, and gives each function its columns and its meaning."""

import re
import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from meanings import API, Meaning, check_all_used, meaning_of

# Each API has a table of its name, and one of these files says what its functions mean. The shim exports the functions
# of the first group, and reaches those of the libraries by rewriting their callers' imports.
EXPORTED = {"cupti": "cuda", "driver": "cuda", "nvjitlink": "compilers", "nvrtc": "compilers", "runtime": "cuda"}
NUMERICAL = ("cublas", "cublaslt", "cudnn", "cufft", "curand", "cusolver", "cusparse")
LIBRARIES = {"nccl": "nccl"} | dict.fromkeys(NUMERICAL, "libraries")

MOST_COLUMNS = 32
ARGUMENT = re.compile(r"(.+?) (\*?)(\w+) (?:([a-z])(\d+)|\{(.*)\}(\d+))")
FIELD = re.compile(r"(.+?) (\w+) ([a-z])(\d+) (\d+)(?:, |$)")


class Column(NamedTuple):
    name: str
    form: str
    type: str
    source: str  # an enumerator of api.h's Source
    word: int
    offset: int
    width: int


@dataclass
class Function:
    api: str
    name: str
    base: str  # without _v2, _ptsz and their kin
    versions: list[str]  # the symbol versions that export it, or for a library the sonames
    results: str  # the enumeration that it returns, or empty
    stack_words: int
    columns: tuple[Column, ...]
    meaning: Meaning


@cache
def rows(table: str) -> list[list[str]]:
    lines = (API / f"{table}.tsv").read_text().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def parse_arguments(text: str, is_indirect: Callable[[int], bool]) -> Iterator[tuple[int, bool, list[Column]]]:
    """For each argument: the bytes that are passed, whether they are a floating-point number, and its columns."""
    for argument in filter(None, text.split("; ")):
        parts = ARGUMENT.fullmatch(argument)
        if parts is None:
            raise SystemExit(f"cannot read the argument '{argument}'")
        kind, through, name, form, width, fields, size = parts.groups()
        if form:
            columns = [Column(name, form, kind, "output" if through else "value", 0, 0, int(width))]
        else:
            source = "field" if through else "copy" if is_indirect(int(size)) else "value"
            columns = [Column(n, f, t, source, 0, int(at), int(w)) for t, n, f, w, at in FIELD.findall(fields)]
        yield 8 if through else int(width or size), not through and form in ("f", "d"), columns


def read_functions(convention: Path) -> Iterator[Function]:
    rules = runpy.run_path(str(convention))
    files = {api: f"{file}.txt" for api, file in (EXPORTED | LIBRARIES).items()}
    for api, file in files.items():
        for names, versions, returns, text in rows(api):
            arguments = list(parse_arguments(text, rules["is_indirect"]))
            results, result_size = ("", int(returns)) if returns.isdigit() else (returns, 4)
            words, stack_words = rules["place"]([argument[:2] for argument in arguments], result_size)
            placed = [c._replace(word=word) for word, (_, _, own) in zip(words, arguments, strict=True) for c in own]
            columns = tuple(placed[:MOST_COLUMNS])
            for name in names.split():
                base = re.sub(r"^__(?=nv)|(_v\d+|_pt[sd][sz]|_\d+_\d+|_64)+$", "", name)
                meaning = meaning_of(file, base, columns)
                yield Function(api, name, base, versions.split(","), results, stack_words, columns, meaning)
    for file in {*files.values(), "types.txt"}:
        check_all_used(file)

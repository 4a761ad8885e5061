#!/usr/bin/env python3
"""Rewrites shim/api/structs.tsv and struct_enums.tsv: what the arguments of the driver and the runtime point to.

It takes the same folders as describe_api.py, and runs after it. docs/contributing.md says what a row holds.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import Type, TypeKind  # type: ignore[import-not-found]

from describe_api import DRIVER_HEADERS, READ_STRUCTS, RUNTIME_HEADERS, Enums, declarations, form_of, plain_name, scalar

API = Path(__file__).resolve().parent.parent / "shim/api"

# The calls read these although they do not declare them const.
ALSO_READ = re.compile(r"nodeParams|attrs|attrsIdxs|opList|dsts|srcs|sizes|instantiateParams")
LEFT_OUT = re.compile(r"\w*([rR]eserved|pad)\w*|win32\w*|opaque|_\w+")
# Nothing in these is worth the room.
IGNORED_TYPES = re.compile(r"cudaDeviceProp|CUuuid|cudaUUID_t|char|\w*([eE]gl|FABRIC|Reference|_v1)\w*")
LONGEST_ARRAY = 3


def members(path: str, kind: Type, offset: int, enums: Enums) -> Iterator[str]:
    """The scalars in a value, with those of every arm of a union."""
    real = kind.get_canonical()
    if form_of(kind):
        # A string would be the program's own text, so only its address is kept.
        yield f"{scalar(path or '-', kind, enums)} {offset}".replace(" s8 ", " p8 ").replace("*const ", "* ")
    elif real.kind == TypeKind.CONSTANTARRAY and real.element_count <= LONGEST_ARRAY:
        for i in range(real.element_count):
            yield from members(f"{path}[{i}]", real.element_type, offset + i * real.element_type.get_size(), enums)
    elif real.kind == TypeKind.RECORD:
        is_union = real.get_declaration().kind.name == "UNION_DECL"
        arms = [m for m in real.get_fields() if not LEFT_OUT.fullmatch(m.spelling) and not m.is_bitfield()]
        for member in arms:
            name = member.spelling if member.spelling.isidentifier() else ""
            part = f"<{name}>" if is_union else name
            inner = ".".join(filter(None, (path, part)))
            yield from members(inner, member.type, offset + member.get_field_offsetof() // 8, enums)


def pointees(toolkit: Path, headers: list[str], enums: Enums) -> dict[str, tuple[set[str], int, list[str]]]:
    """For each type that a call reads through a pointer: the names of those arguments, its size and its members."""
    found: dict[str, tuple[set[str], int, list[str]]] = {}
    for function in declarations(toolkit, headers):
        for argument in function.get_arguments():
            target = argument.type.get_pointee()
            is_read = target.is_const_qualified() or ALSO_READ.fullmatch(argument.spelling)
            if argument.type.kind != TypeKind.POINTER or not is_read or target.get_size() <= 0:
                continue
            name = plain_name(target).removesuffix("const")
            if name not in found and not IGNORED_TYPES.fullmatch(name) and not READ_STRUCTS.match(name):
                found[name] = (set(), target.get_size(), list(members("", target, 0, enums)))
            if name in found:
                found[name][0].add(argument.spelling)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolkits", nargs="+", type=Path)
    enums: Enums = {}
    types: dict[str, tuple[set[str], int, list[str]]] = {}
    for toolkit in parser.parse_args().toolkits:
        for name, (arguments, size, fields) in pointees(toolkit, DRIVER_HEADERS + RUNTIME_HEADERS, enums).items():
            # The shim does not know which release's header a caller had, so a member stays only if none has moved it.
            older_arguments, older_size, older = types.get(name, (set(), size, fields))
            places = {field.split()[-3]: field.split()[-2:] for field in older}
            kept = [
                field for field in fields if places.get(field.split()[-3], field.split()[-2:]) == field.split()[-2:]
            ]
            types[name] = (arguments | older_arguments, min(size, older_size), kept)
    structs = []
    for name, (arguments, size, fields) in types.items():
        if inside := [field for field in fields if int(field.split()[-1]) < size]:
            structs.append(f"{name}\t{' '.join(sorted(arguments))}\t{size}\t{', '.join(inside)}")
    described = {line.split("\t")[0] for line in (API / "enums.tsv").read_text().splitlines()}
    constants = [
        f"{name}\t{';'.join(f'{v} {n}' for v, n in sorted(values.items()))}"
        for name, values in enums.items()
        if name not in described and any(f"{name} " in row for row in structs)
    ]
    for table, rows in (("structs", structs), ("struct_enums", constants)):
        text = "".join(row + "\n" for row in sorted(rows))
        (API / f"{table}.tsv").write_text(f"# Written by scripts/describe_structs.py.\n{text}")


if __name__ == "__main__":
    main()

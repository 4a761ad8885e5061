"""Turns the tables of this folder into the shim's wrappers, and into the constants and meanings of both halves.

Its arguments are the folder to write to and the processor's calling convention, from shim/arch/.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from functions import LIBRARIES, Column, Function, read_functions, rows
from meanings import enumerators
from shared_tables import array, braced, known_meanings, result_constants, result_names
from structs import struct_tables

DRIVER_NODE = "CUDATRACE_DRIVER"
FLAGS = {
    "query": "kQuery",
    "counted": "kQuery",
    "plain": "kPlain",
    "blocks": "kBlocks",
    "lazy": "kLazy",
    "brief": "kBrief",
}
ACTIONS_ON_SUCCESS = ("proc_address", "get_function", "register_kernel")
NO_COLUMN = 0xFF
# Passing on more of the stack than a function takes is harmless, and lets a minor release add arguments.
SPARE_STACK_WORDS = 4
# A framework calls these for every operation. They come first, so that their counts, stubs and code share a few pages.
FREQUENT = re.compile(
    r"cu(CtxGetDevice|DevicePrimaryCtxGetState|LaunchKernel)|cuda(GetDevice|GetLastError|LaunchKernel)"
)

Export = tuple[str, str, int]  # the name, the version node, the function's ID


def is_frequent(function: Function) -> bool:
    return FREQUENT.fullmatch(function.base.removeprefix("__")) is not None


def entry(function: Function, number: int) -> str:
    """Its way into the shim. Launches and plain queries, which programs make by the million, have short ones."""
    action = function.meaning.settings.get("do")
    if action in ("launch", "runtime_launch") and "block" in function.meaning.roles:
        return f"cudatrace_launch_{number}"
    has_floats = any(column.form in "fd" and column.source != "output" for column in function.columns)
    is_counted = "kQuery" in map(FLAGS.get, function.meaning.traits)
    is_plain_query = is_counted and function.results and action not in ACTIONS_ON_SUCCESS
    if is_plain_query and function.stack_words == 0 and not has_floats:
        return "cudatrace_driver_query" if function.api == "driver" else "cudatrace_outer_query"
    return "cudatrace_enter"


@dataclass
class Tables:
    """Strings are offsets into one array: pointers would each cost a relocation at the start of every process."""

    enum_ids: dict[str, int]
    offsets: dict[str, int] = field(default_factory=lambda: {"": 0})
    size: int = 1
    columns: list[str] = field(default_factory=list)
    first_columns: dict[tuple[Column, ...], int] = field(default_factory=dict)
    role_maps: dict[str, int] = field(default_factory=dict)

    def string(self, text: str) -> int:
        if text not in self.offsets:
            self.offsets[text] = self.size
            self.size += len(text) + 1
        return self.offsets[text]

    def column(self, column: Column) -> str:
        text = f"{column.name} {column.form} {'out' if column.source == 'output' else 'in'} {column.type}"
        place = (column.offset, column.word, column.width, f"Source::{column.source}")
        return braced(self.string(text), *place, f"'{column.form}'", self.enum_ids.get(column.type, 0))

    def role_map(self, function: Function) -> str:
        names = [column.name for column in function.columns]
        indexes = {role: names.index(name) for role, name in function.meaning.roles.items()}
        row = braced(*(indexes.get(role, NO_COLUMN) for role in enumerators("meaning.h", "Role")))
        return braced(self.role_maps.setdefault(row, len(self.role_maps)))

    def function(self, function: Function) -> str:
        if function.columns not in self.first_columns:
            self.first_columns[function.columns] = len(self.columns)
            self.columns += map(self.column, function.columns)
        settings = function.meaning.settings
        flags = [FLAGS[trait] for trait in function.meaning.traits if trait in FLAGS]
        flags += ["kReturnsStatus"] * bool(function.results) + ["kPerThreadStream"] * ("_pt" in function.name[-5:])
        return braced(
            self.string(function.name),
            self.string(" ".join(function.meaning.words())),
            f"format::Api::{function.api}",
            f"format::ObjectKind::{settings['kind']}" if "kind" in settings else "{}",
            self.first_columns[function.columns],
            self.enum_ids.get(function.results, 0),
            self.role_map(function),
            len(function.columns),
            function.stack_words + SPARE_STACK_WORDS * (function.api in LIBRARIES),
            " | ".join(flags) or 0,
            f"Action::{settings.get('do', 'none')}",
            str(any(column.form == "s" for column in function.columns)).lower(),
            f"Effect::{settings['effect']}",
            f"Watch::{settings.get('watch', 'never')}",
        )


def api_tables(functions: dict[int, Function], exports: list[Export], imports: list[Export]) -> str:
    enums = rows("enums") + rows("struct_enums")
    tables = Tables({name: number for number, (name, _) in enumerate(enums, 1)})

    def wrappers(symbols: list[Export]) -> list[str]:
        return [braced(tables.string("" if node == DRIVER_NODE else node), number) for _, node, number in symbols]

    arrays = array("FunctionInfo kFunctions", ["{}", *map(tables.function, functions.values())])
    arrays += array("Column kColumns", tables.columns)
    arrays += array("std::array<uint8_t, kRoleCount> kRoleMaps", tables.role_maps)
    arrays += array("Wrapper kWrappers", wrappers(exports)) + array("Wrapper kLibraryWrappers", wrappers(imports))
    arrays += array("EnumInfo kEnums", ["{}", *(braced(*map(tables.string, row)) for row in enums)])
    frequent = sum(is_frequent(functions[number]) for _, _, number in exports)
    arrays += f"inline constexpr unsigned kFrequentWrapperCount = {frequent};\n"
    strings = "".join(f'    "{string}\\0"\n' for string in tables.offsets)
    return f"inline constexpr char kStrings[] =\n{strings};\n{arrays}"


def stubs(functions: dict[int, Function], exports: list[Export]) -> str:
    # A single @ makes a version that is not the default: dlsym never finds it.
    return "".join(
        f"  STUB {index}, {number}, {entry(functions[number], number)}\n"
        f"  .symver cudatrace_stub_{index}, {name}@{node}\n"
        for index, (name, node, number) in enumerate(exports)
    )


def version_script(exports: list[Export]) -> str:
    # The loader binds an unversioned reference, as all to libcuda are, only to the first node.
    by_node: dict[str, list[str]] = {DRIVER_NODE: []}
    for name, node, _ in exports:
        by_node.setdefault(node, []).append(name)
    hidden = {DRIVER_NODE: " local: cudatrace_*; _ZSt*; _ZNSt*; _ZNKSt*; _ZZNSt*; _ZZNKSt*; __start_*; __stop_*;"}
    return "".join(
        f"{node} {{ global: {'; '.join(names)};{hidden.get(node, '')} }};\n" for node, names in by_node.items()
    )


def main(out: Path, convention: Path) -> None:
    functions = dict(enumerate(sorted(read_functions(convention), key=is_frequent, reverse=True), 1))
    exports: list[Export] = []
    imports: list[Export] = []
    for number, function in functions.items():
        if function.api in LIBRARIES:
            imports.append((function.name, " ".join(function.versions), number))
        else:
            exports += [(function.name, DRIVER_NODE if node == "-" else node, number) for node in function.versions]
    exports.sort(key=lambda export: (not is_frequent(functions[export[2]]), export))
    imports.sort()
    launches = [number for number, function in functions.items() if "launch" in entry(function, number)]
    files = {
        "api_tables.inc": api_tables(functions, exports, imports),
        "struct_tables.inc": struct_tables(functions),
        "stubs.inc": stubs(functions, exports),
        "launches.inc": "".join(f"CUDATRACE_LAUNCH({number})\n" for number in launches),
        "exports.map": version_script(exports),
        "known_meanings.inc": known_meanings(functions.values()),
        "result_names.inc": result_names(functions.values()),
        "results.inc": result_constants(functions.values()),
    }
    for name, text in files.items():
        # A file that has not changed keeps its time, so that nothing is rebuilt for it.
        if not (out / name).exists() or (out / name).read_text() != text:
            (out / name).write_text(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

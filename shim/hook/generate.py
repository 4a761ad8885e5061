"""Turns the tables in api/ into the wrappers' stubs, their descriptions and the linker's version script."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
DRIVER_NODE = "CUDATRACE_DRIVER"
FLAGS = {"query": "kQuery", "plain": "kPlain", "blocks": "kBlocks", "lazy": "kLazy"}
ACTIONS_ON_SUCCESS = ("proc_address", "get_function", "register_kernel")
ROLES = "handle size flags parent device stream name path image count keys values kernel block arguments extra".split()


@dataclass
class Strings:
    """One array addressed by offsets: pointers would each cost a relocation at the start of every process."""

    offsets: dict[str, int] = field(default_factory=dict)
    size: int = 0

    def add(self, text: str) -> int:
        if text not in self.offsets:
            self.offsets[text] = self.size
            self.size += len(text) + 1
        return self.offsets[text]


def rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text().splitlines() if line and not line.startswith("#")]


def behaviour(name: str, rules: list[list[str]]) -> list[str]:
    base = re.sub(r"(_v\d+|_pt[sd][sz]|_\d+_\d+)+$", "", name)
    return next(words for pattern, *words in rules if re.fullmatch(pattern, base))


def role_index(function: str, wanted: str | None, names: list[str]) -> str:
    for choice in wanted.split("|") if wanted else [""]:
        if choice in names:
            return str(names.index(choice))
        if not choice:
            return "kNoColumn"
    sys.exit(f"roles.txt: {function} has no column {wanted}")


def array(declaration: str, items: list[str]) -> str:
    return f"inline constexpr {declaration}[] = {{\n" + "".join(f"    {item},\n" for item in items) + "};\n"


def entry_for(function: int, api: str, flags: list[str], action: str, stack_words: int, described: str) -> str:
    """The way into the shim. Launches and plain queries, which programs make by the million, have short ones."""
    if action in ("launch", "runtime_launch") and "blockDimX" in described:
        return f"cudatrace_launch_{function}"
    in_six_registers = stack_words == 0 and not re.search(" [fd] in ", described)
    if {"kQuery", "kReturnsStatus"} <= set(flags) and in_six_registers and action not in ACTIONS_ON_SUCCESS:
        return "cudatrace_driver_query" if api == "driver" else "cudatrace_outer_query"
    return "cudatrace_enter"


def stub(index: int, name: str, node: str, function: int, entry: str) -> str:
    # A single @ makes a version that is not the default: dlsym never finds it.
    return f"  STUB {index}, {function}, {entry}\n  .symver cudatrace_stub_{index}, {name}@{node}\n"


def main(out: Path) -> None:
    rules = [line.split() for row in rows(HERE / "api/roles.txt") for line in row]
    strings = Strings()
    strings.add("")
    enums = rows(HERE / "api/enums.tsv")
    enum_ids = {name: index + 1 for index, (name, _) in enumerate(enums)}
    columns: list[str] = []
    functions, entries = ["{}"], [""]
    exports: list[tuple[str, str, int]] = []
    for table in sorted(set(HERE.glob("api/*.tsv")) - {HERE / "api/enums.tsv"}):
        for name, nodes, returns, stack_words, described in rows(table):
            words = behaviour(name, rules)
            settings = dict(word.split("=") for word in words if "=" in word)
            flags = [FLAGS[word] for word in words if "=" not in word]
            flags += ["kReturnsStatus"] * (returns != "-") + ["kPerThreadStream"] * ("_pt" in name[-5:])
            first, names = len(columns), []
            for column in filter(None, described.split(";")):
                source, text = column.split(" ", 1)
                word, offset, width = re.findall(r"\d+", source)
                column_name, form, direction, kind = text.split(" ", 3)
                how = "value" if source[0] == "=" else {"in": "field", "out": "output"}[direction]
                columns.append(
                    f"{{{strings.add(text)}, {offset}, {word}, {width}, Source::{how}, '{form}', {enum_ids.get(kind, 0)}}}"
                )
                names.append(column_name)
            roles = ", ".join(role_index(name, settings.get(role), names) for role in ROLES)
            kind = f"format::ObjectKind::{settings['kind']}" if "kind" in settings else "{}"
            functions.append(
                f"{{{strings.add(name)}, format::Api::{table.stem}, {kind}, {first}, {len(names)}, {stack_words}, "
                f"{' | '.join(flags) or 0}, Action::{settings.get('do', 'none')}, {enum_ids.get(returns, 0)}, "
                f"{int(' s in ' in described)}, {{{roles}}}}}"
            )
            entries.append(
                entry_for(len(entries), table.stem, flags, settings.get("do", "none"), int(stack_words), described)
            )
            exports += [(name, DRIVER_NODE if node == "-" else node, len(functions) - 1) for node in nodes.split(",")]
    exports.sort()
    wrappers = [f"{{{strings.add('' if node == DRIVER_NODE else node)}, {function}}}" for _, node, function in exports]
    enum_rows = ["{}", *(f"{{{strings.add(name)}, {strings.add(values)}}}" for name, values in enums)]

    text = "".join(f'    "{string}\\0"\n' for string in strings.offsets)
    (out / "api_tables.inc").write_text(
        f"inline constexpr char kStrings[] =\n{text};\n"
        + array("Column kColumns", columns)
        + array("FunctionInfo kFunctions", functions)
        + array("Wrapper kWrappers", wrappers)
        + array("EnumInfo kEnums", enum_rows)
    )
    stubs = (
        stub(index, name, node, function, entries[function]) for index, (name, node, function) in enumerate(exports)
    )
    (out / "stubs.inc").write_text("".join(stubs))
    launches = (function for function, entry in enumerate(entries) if "launch" in entry)
    (out / "launches.inc").write_text("".join(f"CUDATRACE_LAUNCH({function})\n" for function in launches))

    # The loader binds an unversioned reference, as all to libcuda are, only to the first node.
    by_node: dict[str, list[str]] = {DRIVER_NODE: []}
    for name, node, _ in exports:
        by_node.setdefault(node, []).append(name)
    script = [f"{node} {{ global: {'; '.join(names)}; }};\n" for node, names in by_node.items()]
    script[0] = script[0].replace("};", "local: cudatrace_*; _Z*; __start_*; __stop_*; };")
    (out / "exports.map").write_text("".join(script))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

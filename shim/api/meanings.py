"""Reads the .txt files that say what functions and results mean. docs/contributing.md explains their notation."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Protocol

API = Path(__file__).resolve().parent
SHIM_SETTINGS = ("do", "watch")


class Column(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def form(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def source(self) -> str: ...


@cache
def enumerators(header: str, enum: str) -> list[str]:
    """The names in a C++ enumeration that has one to a line."""
    body = (API / header).read_text().partition(f"enum class {enum} ")[2].partition("};")[0]
    return re.findall(r"^ +(\w+)(?: = \d+)?,", body, re.MULTILINE)


@dataclass
class Rule:
    place: str
    pattern: re.Pattern[str]
    words: dict[str, str]  # A word without "=" has an empty value.
    used: bool = False

    def matches(self, name: str) -> bool:
        found = self.pattern.fullmatch(name) is not None
        self.used |= found
        return found


@cache
def rules(file: str) -> list[Rule]:
    found = []
    heading = ""
    for number, line in enumerate((API / file).read_text().splitlines(), 1):
        if line.startswith("["):
            heading = line.strip("[]")
        elif line and not line.startswith("#"):
            patterns, _, own = line.partition(" : ")
            words = dict(word.partition("=")[::2] for word in f"{heading} {own}".split())
            found.append(Rule(f"{file}:{number}", re.compile("|".join(patterns.split())), words))
    return found


def check_all_used(file: str) -> None:
    for rule in rules(file):
        if not rule.used:
            sys.exit(f"{rule.place}: this row matches nothing")


@cache
def function_words(file: str, name: str) -> dict[str, str]:
    """Of the rows that have an effect, the first that matches applies. Every other row that matches adds to it."""
    words: dict[str, str] = {}
    for rule in rules(file):
        if not ("effect" in words and "effect" in rule.words) and rule.matches(name):
            words = rule.words | words
    if "effect" not in words:
        sys.exit(f"{file}: no row gives {name} an effect; docs/contributing.md says how to add one")
    return words


@cache
def type_words(name: str) -> dict[str, str]:
    return next((rule.words for rule in rules("types.txt") if rule.matches(name)), {})


@dataclass
class Meaning:
    """What one function means, with its roles resolved to the columns that it has."""

    traits: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    column_facts: list[str] = field(default_factory=list)

    def words(self) -> Iterator[str]:
        """As a trace holds it."""
        yield from (f"{key}={value}" for key, value in self.settings.items() if key not in SHIM_SETTINGS)
        yield from self.traits
        yield from (f"{role}={column}" for role, column in self.roles.items())
        yield from self.column_facts


def meaning_of(file: str, name: str, columns: Sequence[Column]) -> Meaning:
    names = [column.name for column in columns]

    def choose(choices: str) -> str:
        for choice in choices.split("|"):
            if not choice or choice in names:
                return choice
        sys.exit(f"{file}: {name} has no column {choices}")

    meaning = Meaning()
    words = function_words(file, name)
    for key, value in words.items():
        if key in enumerators("meaning.h", "Trait") and not value:
            meaning.traits.append(key)
        elif key in enumerators("meaning.h", "Role"):
            if column_name := choose(value):
                meaning.roles[key] = column_name
        elif key == "range":
            meaning.column_facts.append("range=" + "+".join(map(choose, value.split("+"))))
        elif key in ("effect", "kind", "unit", "as", "ended_by", *SHIM_SETTINGS):
            meaning.settings[key] = value
        elif key != "null":
            sys.exit(f"{file}: {name} has the word {key}, which is no trait, role or setting")
    if words["effect"] not in enumerators("meaning.h", "Effect"):
        sys.exit(f"{file}: {name} has the effect {words['effect']}, which meaning.h does not list")
    nullable = choose(words.get("null", ""))
    for column in columns:
        facts = type_words(column.type)
        if "role" in facts and column.source != "output":
            meaning.roles.setdefault(facts["role"], column.name)
        if "object" in facts:
            meaning.column_facts.append(f"object={column.name}:{facts['object']}")
        # A struct has fields for several uses, of which a call needs only some.
        if column.form == "h" and ("null" in facts or column.source == "field" or column.name == nullable):
            meaning.column_facts.append(f"null={column.name}")
    return meaning

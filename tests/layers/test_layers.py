#!/usr/bin/env python3
"""Includes run down the layers that docs/architecture.md describes, and close no cycle of folders or of modules."""

import graphlib
import re
import unittest
from pathlib import Path, PurePath

ROOT = Path(__file__).resolve().parents[2]

# The lowest first. A file may include its own layer and those before it.
LAYERS = {
    "shim": "format arch base api writer core track evidence compilers sources process",
    "analyzer": "support image symbols trace coredump inputs model report causes judge "
    "render bundle extract export compare inspect run attach doctor cli",
}
SHARED_BY_THE_SHIM = ("format", "api")


def includes_of_product():
    sources = [
        path
        for half in (*LAYERS, "checker")
        for path in (ROOT / half).rglob("*")
        if path.suffix in (".h", ".cpp", ".S")
    ]
    return [
        (str(source.relative_to(ROOT)), included)
        for source in sources
        for included in re.findall(
            r'^#include ["<]((?:shim|analyzer|checker|tests|\.\.)/[^">]+)', source.read_text(), re.M
        )
    ]


def may_include(source, included):
    (half, layer), (other_half, other_layer) = PurePath(source).parts[:2], PurePath(included).parts[:2]
    if half != other_half:
        return other_half == "shim" and other_layer in SHARED_BY_THE_SHIM
    if half == "checker":
        return True
    order = LAYERS[half].split()
    return layer in order and other_layer in order[: order.index(layer) + 1]


def against_the_layers(includes):
    return [f"{source} includes {included}" for source, included in includes if not may_include(source, included)]


def folder_of(path):
    """An arch/ folder is a part of the one above it."""
    return re.sub(r"/arch\b.*", "", str(PurePath(path).parent))


def module_of(path):
    return PurePath(path).with_suffix("")


def in_a_cycle(includes, unit_of):
    """The units of one cycle, or nothing."""
    sorter = graphlib.TopologicalSorter()
    for source, included in includes:
        if unit_of(source) != unit_of(included):
            sorter.add(unit_of(source), unit_of(included))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1][1:]
    return []


class Layers(unittest.TestCase):
    maxDiff = None

    def test_includes_run_downwards(self):
        includes = includes_of_product()
        self.assertGreater(len(includes), 100)
        self.assertEqual(against_the_layers(includes), [])

    def test_folders_form_no_cycle(self):
        self.assertEqual(in_a_cycle(includes_of_product(), folder_of), [])

    def test_the_analyzers_modules_form_no_cycle(self):
        includes = [pair for pair in includes_of_product() if pair[0].startswith("analyzer/")]
        self.assertEqual(in_a_cycle(includes, module_of), [])

    def test_a_cycle_of_modules_in_one_folder_is_caught(self):
        includes = [("model/a.cpp", "model/a.h"), ("model/a.cpp", "model/b.h"), ("model/b.cpp", "model/a.h")]
        self.assertEqual(in_a_cycle(includes, folder_of), [])
        self.assertEqual(len(in_a_cycle(includes, module_of)), 2)

    def test_an_include_against_the_layers_is_caught(self):
        for include in [
            ("analyzer/model/a.cpp", "analyzer/causes/b.h"),
            ("analyzer/model/a.cpp", "shim/core/b.h"),
            ("shim/core/a.cpp", "analyzer/support/b.h"),
            ("shim/unlisted/a.cpp", "shim/base/b.h"),
        ]:
            self.assertEqual(len(against_the_layers([include])), 1, include)

    def test_a_cycle_inside_a_layer_is_caught(self):
        chain = [("causes/a/x.cpp", "causes/b/x.h"), ("causes/b/x.cpp", "causes/c/x.h")]
        self.assertEqual(in_a_cycle(chain, folder_of), [])
        self.assertEqual(len(in_a_cycle([*chain, ("causes/c/x.cpp", "causes/a/x.h")], folder_of)), 3)


if __name__ == "__main__":
    unittest.main()

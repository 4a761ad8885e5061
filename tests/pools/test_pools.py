#!/usr/bin/env python3
"""The shim follows PyTorch's pool without changing the program, and each way to run out of memory gets its own fix."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))
from expectation import Expectation  # noqa: E402

BUILD = Path(os.environ["BUILD"])
FAKE = [BUILD / "fake/fake_gpu"]
TRACED = [*FAKE, "--preload", BUILD / "lib/libcudatrace.so"]
CUDATRACE = BUILD / "bin/cudatrace"
OWN = "oom-own-allocations"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
LEAK = "never freed"


def line(text):
    """The place of that text in programs.py, as a report gives it."""
    before, found, _ = (HERE / "programs.py").read_text().partition(text)
    assert found
    return rf"programs\.py:{len(before.splitlines())}\b"


class Pools(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def execute(self, command, **variables):
        ran = subprocess.run(
            command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        return ran.returncode, ran.stdout, ran.stderr

    def trace(self, name, release="sealed", arguments=(), **variables):
        """Each program prints how many reports reached the profiler, so the comparison covers those too."""
        trace = tempfile.mkdtemp(dir=self.folder)
        variables = {
            "CUDATRACE_QUIET": "1",
            "CUDATRACE_OUTPUT": trace,
            "FAKE_GPUS": "memory=16G",
            "POOL_STAND_IN": str(BUILD / "tests/pools" / release),
            "PYTHONPATH": str(HERE / "site-packages"),
        } | variables
        command = [sys.executable, "-SB", HERE / "programs.py", name, *arguments]
        traced = self.execute([*TRACED, *command], **variables)
        self.assertEqual(traced, self.execute([*FAKE, *command], **variables))
        self.assertRegex(traced[1], "[1-9][0-9]* reports")
        return trace

    def trace_another_pool(self, package, gibibytes, message):
        """A copy of the stand-in, in that package and under a name that the shim does not follow."""
        path = self.folder / "site-packages" / package / "pool.so"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / "tests/pools/sealed/libc10_cuda.so", path)
        return self.trace("another_pool_refuses", arguments=[path, str(gibibytes), message])

    def report(self, trace, *options):
        return self.execute([CUDATRACE, "report", *options, trace])[1]

    def expect(self, trace, cause="", confidence="proven", **expectation):
        text, report = self.report(trace), json.loads(self.report(trace, "--format", "json"))
        self.assertEqual(Expectation(cause, confidence, **expectation).problems(report, text), [], text)
        return report

    def test_a_leak_across_steps_names_the_line_and_counts_the_steps(self):
        for release, variables in (("sealed", {}), ("lazy", {}), ("sealed", EXPANDABLE)):
            with self.subTest(release, **variables):
                self.expect(
                    self.trace("graphs_are_kept", release, **variables),
                    OWN,
                    summary=["tensor of 160 MiB", "tensors of 24 steps were " + LEAK],
                    states=["stop keeping what forward .*" + line("saved.append"), "kept growing: 160 MiB, then 7"],
                    never=["smaller", "proves no leak"],
                )

    def test_without_the_hook_no_tensor_is_recorded_or_argued_from(self):
        report = self.report(self.trace("graphs_are_kept", CUDATRACE_DISABLE="torch"))
        self.assertIn("CUDATRACE_DISABLE=torch", report)
        self.assertIn(f"error[{OWN}]", report)
        self.assertNotIn(LEAK, report)

    def test_the_line_that_keeps_tensors_is_named_and_not_the_one_that_grew_the_pool(self):
        for name, variables in (
            ("outputs_are_kept", {}),
            ("many_small_tensors_come_first", {"CUDATRACE_MAX_SIZE": "1M"}),
        ):
            with self.subTest(name):
                trace = self.trace(name, **variables)
                self.expect(trace, OWN, summary=[LEAK], states=["91 tensors", "stop keeping what compute_logits"])
        self.assertIn("lines that the trace does not have", self.report(trace))
        self.assertLessEqual(sum(file.stat().st_size for file in Path(trace).iterdir()), 1 << 20)

    def test_the_layers_of_one_step_are_no_leak(self):
        trace = self.trace("first_step_is_too_large")
        self.expect(trace, OWN, summary=["one step"], states=["smaller batch"], never=[LEAK, "larger than"])

    def test_a_late_large_batch_is_set_against_earlier_ones(self):
        trace = self.trace("late_batch_is_too_large")
        self.expect(trace, OWN, summary=["one step"], states=["800 MiB, where theirs had 160 MiB"], never=[LEAK])

    def test_layers_outside_a_module_are_one_step_once_earlier_steps_let_theirs_go(self):
        trace = self.trace("layers_are_called_from_a_function", arguments=["200", "200", "20"])
        self.expect(trace, OWN, summary=["one step"], states=["800 MiB, where theirs had 80 MiB"], never=[LEAK])

    def test_without_a_backward_pass_a_leak_and_a_deep_step_are_both_offered(self):
        trace = self.trace("layers_are_called_from_a_function", arguments=["20"])
        self.expect(trace, OWN, summary=["forward passes"], states=["stop keeping", "make the step smaller"])

    def test_data_that_stopped_growing_is_no_leak(self):
        trace = self.trace("data_set_is_loaded_once")
        self.expect(trace, OWN, states=["50 tensors\n.*" + line("data = [")], never=[LEAK, "stop keeping"])

    def test_weights_are_no_leak(self):
        trace = self.trace("weights_do_not_fit")
        self.expect(trace, OWN, summary=["model is too large"], never=[LEAK, "smaller batch"])

    def test_fragmentation_names_its_pins_and_its_fix_works(self):
        trace = self.trace("survivors_pin_segments", PYTORCH_CUDA_ALLOC_CONF="garbage_collection_threshold:0.8")
        setting = "garbage_collection_threshold:0.8,expandable_segments:True"
        states = ["18 segments", "also hold tensors from .*" + line("pairs = ["), "PYTORCH_CUDA_ALLOC_CONF=" + setting]
        self.expect(trace, "oom-fragmentation", states=states, never=["smaller batch"])
        self.expect(self.trace("survivors_pin_segments", PYTORCH_CUDA_ALLOC_CONF=setting))

    def test_gaps_within_pages_do_not_ask_for_expandable_segments_again(self):
        trace = self.trace("survivors_pin_pages", FAKE_GPUS="memory=2G", **EXPANDABLE)
        self.expect(trace, "oom-fragmentation", states=[r"\d+ pages"], never=["expandable"])

    def test_a_neighbour_outweighs_small_gaps(self):
        trace = self.trace("survivors_pin_pages", FAKE_GPUS="memory=16G,held=14G", **EXPANDABLE)
        self.expect(trace, "oom-other-process")

    def test_a_memory_fraction_is_found_with_no_failed_call(self):
        trace = self.trace("fraction_is_reached")
        self.expect(trace, "oom-limit", summary=["4.00 GiB"], states=["memory_fraction"], stack=["^forward$"])

    def test_a_leak_under_a_fraction_is_named_too(self):
        self.expect(self.trace("fraction_meets_a_leak"), "oom-limit", states=["12 forward passes", "stop keeping"])

    def test_a_higher_fraction_would_not_admit_a_request_beyond_the_gpu(self):
        self.expect(self.trace("request_is_beyond_the_gpu"), "oom-request-too-large", never=["memory_fraction"])

    def test_caught_refusals_are_no_finding(self):
        for name in ("refusals_are_caught", "refusal_is_caught_before_a_typo"):
            with self.subTest(name):
                self.expect(self.trace(name), never=["oom-limit"])

    def test_an_idle_cache_is_told_from_live_tensors(self):
        trace = self.trace("cache_starves_another_library")
        self.expect(trace, "oom-library-starved", states=["empty_cache"], never=["smaller batch"])
        self.expect(self.trace("tensors_starve_another_library"), OWN, never=["empty_cache"])

    def test_a_cache_that_was_emptied_is_not_blamed(self):
        trace = self.trace("cache_is_emptied_and_another_library_leaks")
        self.expect(trace, OWN, stacks=["allocate_beside_the_pool"], never=["cached by PyTorch", "empty_cache"])

    def test_an_unknown_release_loses_only_the_tensors(self):
        trace = self.trace("graphs_are_kept", "unknown")
        self.expect(trace, OWN, summary=["PyTorch has reserved"], states=["proves no leak"], never=["live tensors"])
        trace = self.trace("fraction_is_reached", "unknown")
        self.expect(trace, "oom-limit", "likely", states=["memory_fraction", "4.00 GiB allowed"])

    def test_of_another_frameworks_pool_only_the_reserve_and_the_exception_are_known(self):
        jax = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate "
        cupy = "Out of memory allocating 1,073,741,824 bytes (allocated so far: 1 bytes, limit set to: 2 bytes)."
        for library, gibibytes, message, cause, states in (
            ("jaxlib", 12, jax + "4.00GiB with allocator", "oom-limit", ["MEM_FRACTION", "12 GiB", "proves no leak"]),
            ("jaxlib", 15, jax + "4294967296 bytes.", OWN, ["JAX .* holds 15 GiB"]),
            ("jaxlib", 12, jax + "1.50TiB", "oom-request-too-large", ["1.5 TiB at once"]),
            ("jaxlib", 12, "RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes.", "", []),
            ("cupy", 2, cupy, "oom-limit", ["CUPY_GPU_MEMORY_LIMIT"]),
            ("cupy", 2, jax + "4.00GiB", "", []),
        ):
            with self.subTest(message):
                trace = self.trace_another_pool(library, gibibytes, message)
                self.expect(trace, cause, "likely", states=states, never=["live tensors"])

    def test_a_late_exception_of_jax_is_linked_to_the_failure_of_the_same_size(self):
        message = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate "
        self.expect(self.trace_another_pool("jaxlib", 100, message + "100.00GiB"), "oom-request-too-large")
        self.expect(self.trace_another_pool("jaxlib", 100, message + "4.00GiB"))

    def test_threads_and_a_forked_child_leave_the_account_whole(self):
        trace = self.trace("threads_come_and_go")
        self.expect(trace, OWN, states=["^91 tensors"], never=["does not have"])

    def test_a_graphs_memory_is_neither_fragmentation_nor_idle(self):
        trace = self.trace("graph_keeps_its_memory")
        self.expect(trace, OWN, summary=["12.7 GiB .* for its CUDA graphs"], never=["expandable", "cached by"])

    def test_a_kernels_pointer_is_set_against_its_tensor_as_it_was_at_the_launch(self):
        for name, state, never in (
            ("kernel_overruns", "", "freed"),
            ("kernel_is_given_a_freed_tensor", "freed ", "20 MiB"),
        ):
            with self.subTest(name):
                row = f"64 bytes into a {state}tensor of 2 MiB, from .*" + line("cache = tensor(")
                self.expect(self.trace(name), "kernel-illegal-address", states=[row], never=[never])

    def test_a_bundle_keeps_the_account(self):
        bundle = self.folder / "bundle.zip"
        self.execute([CUDATRACE, "bundle", self.trace("survivors_pin_segments"), "-o", bundle])
        self.expect(
            bundle, "oom-fragmentation", states=["18 segments", "also hold tensors from .*" + line("pairs = [")]
        )

    def test_the_chart_sets_tensors_against_what_is_reserved(self):
        page = self.report(self.trace("survivors_pin_segments"), "--format", "html")
        rows = re.findall(r'"size">([^<]*)</td><td class="size">([^<]*)</td><td>.*?(reserved by|live tensors)', page)
        self.assertEqual(rows, [("14.1 GiB", "14.1 GiB", "reserved by"), ("14.1 GiB", "0 B", "live tensors")])


if __name__ == "__main__":
    unittest.main()

#!/usr/bin/env python3
"""How a program ended is recorded without changing it, and a failure is blamed only when something links the two."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))
from expectation import Expectation  # noqa: E402

BUILD = Path(os.environ["BUILD"])
PYTHONS = [python for python in os.environ["PYTHONS"].split(":") if python]
FAKE = [BUILD / "fake/fake_gpu"]
TRACED = [*FAKE, "--preload", BUILD / "lib/libcudatrace.so"]
CUDATRACE = BUILD / "bin/cudatrace"
TOO_LARGE = "oom-request-too-large"


def python(name, *options, interpreter=sys.executable):
    return [interpreter, "-S", *options, HERE / "programs.py", name]


def native(name):
    return [os.environ["NATIVE"], name]


class Endings(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = os.environ | {"CUDATRACE_QUIET": "1"}
        self.runs = 0

    def execute(self, command):
        ran = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False
        )
        return ran.returncode, ran.stdout, ran.stderr

    def next_trace(self):
        self.runs += 1
        self.environment["CUDATRACE_OUTPUT"] = str(self.folder / f"trace{self.runs}")
        return self.environment["CUDATRACE_OUTPUT"]

    def trace(self, command):
        trace = self.next_trace()
        self.assertEqual(self.execute([*TRACED, *command]), self.execute([*FAKE, *command]))
        return trace

    def expect(self, trace, *patterns, **expectation):
        status, text, _ = self.execute([CUDATRACE, "report", trace])
        report = json.loads(self.execute([CUDATRACE, "report", "--format", "json", trace])[1])
        self.assertEqual(Expectation(**expectation).problems(report, text), [], text)
        self.assertEqual(status, int("cause" in expectation and "severity" not in expectation), text)
        for pattern in patterns:
            self.assertRegex(text, pattern)
        return report

    def test_an_unrelated_exception_is_the_first_line_in_every_python(self):
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("catches_it_and_opens_a_missing_file", "-Xdev", interpreter=interpreter))
                line = 1 + (HERE / "programs.py").read_text().partition("cuda/absent")[0].count("\n")
                report = self.expect(
                    trace,
                    r"\Ano CUDA error: the program ended with FileNotFoundError: .*No such file",
                    rf"at +catches_it_and_opens_a_missing_file +programs.py:{line}\n",
                )
                self.assertEqual(report["ending"]["type"], "FileNotFoundError")

    def test_a_thread_that_dies_of_a_failure_is_an_error_in_every_python(self):
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("thread_dies", interpreter=interpreter))
                self.expect(trace, cause=TOO_LARGE, confidence="proven", states=["thread", "DriverError"])

    def test_an_exception_may_lack_its_traceback_in_every_python(self):
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("drops_a_traceback", interpreter=interpreter))
                self.expect(trace, cause=TOO_LARGE, confidence="proven", states=["DriverError"])

    def test_an_exception_that_is_about_the_failure_proves_the_link(self):
        for name in ("raises_the_error", "has_its_own_hook", "wraps_the_error"):
            with self.subTest(name):
                self.expect(self.trace(python(name)), cause=TOO_LARGE, confidence="proven", states=["DriverError"])

    def test_none_of_the_programs_code_runs_in_any_python(self):
        self.environment["PYTHONHASHSEED"] = "0"  # It decides how often Python itself compares the odd key.
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("raises_what_would_run_its_code", "-bb", interpreter=interpreter))
                self.expect(trace, r"\[Errno 2\] missing: <Noisy> -> <Noisy>", r"KeyError: <Noisy>", "Odd")

    def test_hidden_text_is_not_recorded_in_any_python(self):
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("hides_its_text", interpreter=interpreter))
                self.expect(trace, r"\Ano CUDA error: the program ended with MaskedError\n", r"after +KeyError\n")
                self.assertNotIn(b"SECRET", next(Path(trace).iterdir()).read_bytes())

    def test_an_error_whose_text_is_hidden_is_still_linked(self):
        for name in ("hides_the_error", "masks_the_error"):
            with self.subTest(name):
                self.expect(self.trace(python(name)), cause=TOO_LARGE, confidence="likely")
        self.expect(self.trace(python("masks_another_error")), r"\Ano CUDA error")

    def test_a_frameworks_own_class_keeps_its_arguments(self):
        self.expect(self.trace(python("triton_refuses")), cause="launch-shared-memory-too-large", confidence="proven")

    def test_an_error_in_a_group_is_linked_in_every_python(self):
        for interpreter in PYTHONS:
            with self.subTest(interpreter):
                trace = self.trace(python("group_holds_the_error", interpreter=interpreter))
                self.expect(trace, cause=TOO_LARGE, confidence="proven", states=["DriverError"])

    def test_a_group_proves_no_more_than_its_members(self):
        self.expect(self.trace(python("group_is_only_being_handled")), cause=TOO_LARGE, confidence="likely")
        self.expect(self.trace(python("group_holds_other_errors")), r"\Ano CUDA error", r"within +\w*ExceptionGroup")

    def test_a_native_exceptions_own_what_does_not_run_again(self):
        self.expect(self.trace(native("throws_with_its_own_what")), cause=TOO_LARGE, confidence="likely")
        self.expect(self.trace(native("throws_a_frameworks_error")), cause=TOO_LARGE, confidence="proven")

    def test_without_the_python_hook_a_link_is_only_likely(self):
        self.environment["CUDATRACE_DISABLE"] = " Python, SIGNALS ,,counter"
        trace = self.trace(python("raises_the_error"))
        hooks = [f"CUDATRACE_DISABLE={hook}" for hook in ("python", "signals", "counter")]
        report = self.expect(trace, *hooks, cause=TOO_LARGE, confidence="likely")
        self.assertNotIn('"language": "python"', json.dumps(report))

    def test_an_unknown_hook_gets_one_line(self):
        self.environment |= {"CUDATRACE_DISABLE": "pyton,torch,\x1b[2J", "CUDATRACE_QUIET": "0"}
        trace = self.next_trace()
        lines = self.execute([*TRACED, *python("raises_the_error")])[2].splitlines()
        (line,) = [line for line in lines if "CUDATRACE_DISABLE" in line]
        self.assertIn('"pyton, ?[2j"', line)
        self.expect(trace, "CUDATRACE_DISABLE=torch", cause=TOO_LARGE, confidence="proven")

    def test_a_weaker_link_is_only_likely(self):
        for name in ("errs_in_the_handler", "catches_it_and_exits"):
            with self.subTest(name):
                self.expect(self.trace(python(name)), cause=TOO_LARGE, confidence="likely")

    def test_a_failure_that_was_made_good_is_not_blamed_for_similar_words(self):
        self.expect(self.trace(python("shrinks_and_runs_out_of_host_memory")), "ended with MemoryError")

    def test_a_late_exception_is_linked_by_the_size_that_it_names(self):
        self.expect(self.trace(python("raises_late")), cause=TOO_LARGE, confidence="proven", states=["1.00TiB"])
        for name in ("raises_late_about_another_size", "raises_late_about_the_host"):
            with self.subTest(name):
                self.expect(self.trace(python(name)), r"\Ano CUDA error")

    def test_a_failed_start_is_blamed_only_when_the_program_ends_on_it(self):
        self.environment["CUDA_VISIBLE_DEVICES"] = ""
        self.expect(self.trace(python("asserts_on_its_first_call")), cause="devices-hidden", confidence="proven")
        trace = self.trace(python("falls_back_to_the_cpu"))
        self.expect(
            trace, r"\A.*KeyError: 'learning_rate'", cause="devices-hidden", confidence="proven", severity="note"
        )

    def test_a_workers_exception_is_the_ending(self):
        self.expect(self.trace(python("worker_has_a_typo")), r"\A.*FileNotFoundError")

    def test_a_frameworks_refusal_after_a_fork_gets_its_cause(self):
        trace = self.trace(python("framework_refuses_in_a_forked_worker"))
        self.expect(trace, "set_start_method", cause="fork-after-init", confidence="proven", stacks=["^start$"])
        self.assertEqual(len(self.expect(self.trace(python("worker_fails_beside_cuda")))["processes"]), 1)

    def test_a_live_process_keeps_an_error_that_it_has_not_made_good(self):
        for name, expectation in (
            ("serves_on", {"cause": TOO_LARGE, "confidence": "proven"}),
            ("serves_on_with_a_smaller_batch", {}),
            (
                "serves_on_after_a_fault",
                {"cause": "hardware-fault", "confidence": "proven", "states": ["restart the p"]},
            ),
        ):
            self.environment["FAKE_INJECT"] = "cuCtxSynchronize=214"
            trace = self.next_trace()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with self.subTest(name), subprocess.Popen([*TRACED, *python(name)], env=self.environment, **pipes) as live:
                self.assertEqual(live.stdout.readline(), b"ready\n")
                self.expect(trace, **expectation)

    def test_native_endings_are_told_apart_under_a_plain_preload(self):
        for name, first_line in (
            ("throws_for_its_own_reason", "ended with .*MeshError: the mesh has no cells"),
            ("throws_a_number", "ended with int"),
            ("asserts", re.escape("failed the assertion cells > getpid()")),
            ("aborts", "aborted"),
        ):
            with self.subTest(name):
                self.expect(self.trace(native(name)), rf"\Ano CUDA error: the program {first_line}", rf"{name}\(\)")
        self.expect(self.trace(native("throws_the_error")), cause=TOO_LARGE, confidence="proven")

    def test_an_abort_on_a_small_stack_keeps_its_signal(self):
        self.next_trace()
        self.assertEqual(self.execute([*TRACED, *native("aborts_on_a_small_stack")])[0], -signal.SIGABRT)

    def test_a_kill_explains_the_ending(self):
        trace = self.next_trace()
        self.execute([*FAKE, CUDATRACE, "run", "-o", trace, "--", *native("is_killed_after_a_failure")])
        self.expect(trace, r"\Ano CUDA error: the program was killed by .*SIGTERM")

    def test_a_suggested_command_keeps_the_launcher(self):
        launcher = self.folder / "torchrun"
        launcher.write_text('#!/bin/sh\nshift\nRANK=0 WORLD_SIZE=1 "$@"\nexit $?\n')
        launcher.chmod(0o755)
        self.expect(
            self.trace([launcher, "--standalone", *native("aborts")]), "cudatrace run -- .*torchrun --standalone"
        )


if __name__ == "__main__":
    unittest.main()

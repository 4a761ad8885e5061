#!/usr/bin/env python3
"""Calls to NVIDIA's libraries are recorded and explained, and every program runs as it does untraced."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))
from expectation import Expectation  # noqa: E402

BUILD = Path(os.environ["BUILD"])
CALLER = Path(os.environ["FIXTURES"]) / "cublas_caller"
CUDATRACE = BUILD / "bin/cudatrace"
REFUSED = "library-call-refused"


def python(*words):
    return [sys.executable, "-S", HERE / "programs.py", *map(str, words)]


class LibraryCalls(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = os.environ | {"CUDATRACE_QUIET": "1"}
        self.runs = 0

    def execute(self, *command):
        ran = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False
        )
        return ran.returncode, ran.stdout, ran.stderr

    def trace(self, command, **variables):
        self.runs += 1
        trace = self.folder / f"trace{self.runs}"
        self.environment |= {"CUDATRACE_OUTPUT": str(trace), **variables}
        fake = BUILD / "fake/fake_gpu"
        traced = self.execute(fake, "--preload", BUILD / "lib/libcudatrace.so", *command)
        self.assertEqual(traced, self.execute(fake, *command))
        return trace

    def report(self, trace):
        text = self.execute(CUDATRACE, "report", trace)[1]
        return json.loads(self.execute(CUDATRACE, "report", "--format", "json", trace)[1]), text

    def expect(self, trace, *patterns, **expectation):
        report, text = self.report(trace)
        self.assertEqual(Expectation(**expectation).problems(report, text), [], text)
        for pattern in patterns:
            self.assertRegex(" ".join(text.split()), pattern)
        return text

    def refused_leading_dimensions(self, trace):
        return re.findall(r"cublasSgemm\(.* lda=(\d+),.* ldc=97\) = 7", self.execute(CUDATRACE, "dump", trace)[1])

    def test_a_linked_program_is_told_its_leading_dimension(self):
        self.expect(self.trace([CALLER]))
        trace = self.trace([CALLER, "short"])
        said = (
            "cublasSgemm was refused: lda is 8, which must be at least m = 96",
            "CUBLAS_OP_N",
            "at multiply caller.c",
        )
        self.expect(trace, *said, cause=REFUSED, confidence="proven")

    def test_the_hook_can_be_turned_off(self):
        for command in ([CALLER, "short"], python("breaks_constraints")):
            trace = self.trace(command, CUDATRACE_DISABLE="libraries")
            self.assertNotIn("cublasSgemm", self.execute(CUDATRACE, "dump", trace)[1])
            self.assertIn("CUDATRACE_DISABLE=libraries", self.report(trace)[1])

    def test_two_releases_each_get_their_own_calls_and_an_unknown_one_is_left_alone(self):
        for mode in (os.RTLD_LAZY, os.RTLD_NOW, os.RTLD_LAZY | os.RTLD_GLOBAL, os.RTLD_NOW | os.RTLD_DEEPBIND):
            with self.subTest(mode):
                trace = self.trace(python("calls_through_plugins", mode, 12, 99, 13))
                self.assertEqual(self.refused_leading_dimensions(trace), ["1", "3"])

    def test_successes_are_counted_and_not_listed(self):
        def calls_after(count):
            trace = self.trace(python("sets_a_descriptor", count))
            self.assertNotIn("cudnnSet", self.execute(CUDATRACE, "dump", trace)[1])
            return int(re.search(r"([\d,]+) CUDA calls", self.report(trace)[1])[1].replace(",", ""))

        self.assertEqual(calls_after(500) - calls_after(100), 400)

    def test_a_wait_inside_a_library_is_a_wait_for_the_gpu(self):
        trace = self.trace(python("waits_for_a_result"), FAKE_INJECT="cuCtxSynchronize=kill")
        self.assertRegex(self.report(trace)[1], r"(?s)inside cublasSnrm2.*waits for the GPU.*gemm")

    def test_what_is_absent_stays_absent_and_the_rest_stays_in_its_file(self):
        self.assertFalse(self.trace(python("looks_for_what_is_absent")).exists())

    def test_each_kind_of_constraint_is_named(self):
        report, _ = self.report(self.trace(python("breaks_constraints")))
        self.assertCountEqual(
            [finding["summary"] for finding in report["findings"]],
            [
                "cublasDgemm was refused: ldb is 8, which must be at least n = 16",
                "cublasDgemm was refused: m is -5, which must be at least 0",
                "cublasSgemv was refused: lda is 20, which must be at least m = 30",
                "cublasSsyrk was refused: lda is 10, which must be at least k = 40",
                "cublasStrsm was refused: lda is 6, which must be at least n = 50",
            ],
        )

    def test_no_argument_is_blamed_without_evidence(self):
        trace = self.trace(python("is_refused_within_the_constraints"))
        self.expect(trace, "gave no reason", "CUBLASLT_LOG_LEVEL=1", cause=REFUSED, confidence="likely")
        trace = self.trace(python("fails_for_no_reason"))
        self.expect(trace, "CUBLAS_STATUS_EXECUTION_FAILED", cause="unknown", confidence="unknown")

    def test_an_unsupported_call_matters_only_without_a_fallback(self):
        self.expect(self.trace(python("tries_an_unsupported_type", "then_another")))
        self.expect(self.trace(python("tries_an_unsupported_type")), "cublasGemmEx", cause=REFUSED, confidence="likely")

    def test_a_failure_of_cuda_inside_is_the_one_finding(self):
        trace = self.trace([CALLER], FAKE_GPUS="memory=512M")
        said = "the program saw cublasCreate return 3 CUBLAS_STATUS_ALLOC_FAILED"
        self.expect(trace, said, cause="oom-request-too-large", confidence="proven")

    def test_a_leak_of_handles_names_the_call_that_frees_them(self):
        trace = self.trace(python("never_destroys_its_handles"))
        self.expect(trace, "cublasDestroy", cause="oom-own-allocations", confidence="proven")

    def test_cudnns_message_reaches_the_report_its_bundle_and_the_program(self):
        trace = self.trace(python("reads_cudnns_messages"))
        self.execute(CUDATRACE, "bundle", trace, "-o", "bundle.zip")
        for path in (trace, "bundle.zip"):
            self.expect(path, "GroupCount was refused: groupCount <= 0", cause=REFUSED, confidence="proven")

    def test_a_search_is_no_finding_and_its_message_is_not_reused(self):
        self.expect(self.trace(python("searches_for_an_engine")))
        trace = self.trace(python("searches_for_an_engine", 70000))
        text = self.expect(
            trace, "maxSeqLength is 70000, which must be at most 65535", cause=REFUSED, confidence="proven"
        )
        self.assertNotIn("no such layout", text)

    @unittest.skipUnless(os.environ["CURAND"], "cuRAND is not installed")
    def test_the_real_curand(self):
        self.expect(self.trace(python("draws_normal_numbers", 8)))
        trace = self.trace(python("draws_normal_numbers", 7))
        said = ("n is 7, which must be a multiple of 2", "mean=10 stddev=0.5")
        self.expect(trace, *said, cause=REFUSED, confidence="proven")


if __name__ == "__main__":
    unittest.main()

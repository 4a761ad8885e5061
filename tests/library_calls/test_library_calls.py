"""Calls to NVIDIA's libraries are recorded and explained, and every program runs as it does untraced."""

import os
import re
import sys
from pathlib import Path

import pytest
from sandbox import BUILD

HERE = Path(__file__).resolve().parent
CALLER = BUILD / "tests/library_calls/cublas_caller"
REFUSED = "library-call-refused"


def python(*words):
    return [sys.executable, "-S", HERE / "programs.py", *map(str, words)]


def refused_leading_dimensions(box, trace):
    return re.findall(r"cublasSgemm\(.* lda=(\d+),.* ldc=97\) = 7", box.output("dump", trace))


def test_a_linked_program_is_told_its_leading_dimension(box):
    box.expect(box.trace([CALLER]))
    trace = box.trace([CALLER, "short"])
    said = (
        "cublasSgemm was refused: lda is 8, which must be at least m = 96",
        "CUBLAS_OP_N",
        "at multiply caller.c",
    )
    box.expect(trace, says=said, cause=REFUSED, confidence="proven")


def test_the_hook_can_be_turned_off(box):
    for command in ([CALLER, "short"], python("breaks_constraints")):
        trace = box.trace(command, CUDATRACE_DISABLE="libraries")
        assert "cublasSgemm" not in box.output("dump", trace)
        assert "CUDATRACE_DISABLE=libraries" in box.output("report", trace)


@pytest.mark.parametrize(
    "mode", [os.RTLD_LAZY, os.RTLD_NOW, os.RTLD_LAZY | os.RTLD_GLOBAL, os.RTLD_NOW | os.RTLD_DEEPBIND]
)
def test_two_releases_each_get_their_own_calls_and_an_unknown_one_is_left_alone(box, mode):
    trace = box.trace(python("calls_through_plugins", mode, 12, 99, 13))
    assert refused_leading_dimensions(box, trace) == ["1", "3"]


def test_successes_are_counted_and_not_listed(box):
    def calls_after(count):
        trace = box.trace(python("sets_a_descriptor", count))
        assert "cudnnSet" not in box.output("dump", trace)
        return int(re.search(r"([\d,]+) CUDA calls", box.output("report", trace))[1].replace(",", ""))

    assert calls_after(500) - calls_after(100) == 400


def test_a_wait_inside_a_library_is_a_wait_for_the_gpu(box):
    trace = box.trace(python("waits_for_a_result"), FAKE_INJECT="cuCtxSynchronize=kill")
    assert re.search(r"(?s)inside cublasSnrm2.*waits for the GPU.*gemm", box.output("report", trace))


def test_what_is_absent_stays_absent_and_the_rest_stays_in_its_file(box):
    assert not box.trace(python("looks_for_what_is_absent")).exists()


def test_each_kind_of_constraint_is_named(box):
    report = box.report(box.trace(python("breaks_constraints")))
    assert sorted([finding["summary"] for finding in report["findings"]]) == sorted(
        [
            "cublasDgemm was refused: ldb is 8, which must be at least n = 16",
            "cublasDgemm was refused: m is -5, which must be at least 0",
            "cublasSgemv was refused: lda is 20, which must be at least m = 30",
            "cublasSsyrk was refused: lda is 10, which must be at least k = 40",
            "cublasStrsm was refused: lda is 6, which must be at least n = 50",
        ]
    )


def test_no_argument_is_blamed_without_evidence(box):
    trace = box.trace(python("is_refused_within_the_constraints"))
    box.expect(trace, says=["gave no reason", "CUBLASLT_LOG_LEVEL=1"], cause=REFUSED, confidence="likely")
    trace = box.trace(python("fails_for_no_reason"))
    box.expect(trace, says=["CUBLAS_STATUS_EXECUTION_FAILED"], cause="unknown", confidence="unknown")


def test_an_unsupported_call_matters_only_without_a_fallback(box):
    box.expect(box.trace(python("tries_an_unsupported_type", "then_another")))
    box.expect(
        box.trace(python("tries_an_unsupported_type")), says=["cublasGemmEx"], cause=REFUSED, confidence="likely"
    )


def test_a_failure_of_cuda_inside_is_the_one_finding(box):
    trace = box.trace([CALLER], FAKE_GPUS="memory=512M")
    said = "the program saw cublasCreate return 3 CUBLAS_STATUS_ALLOC_FAILED"
    box.expect(trace, says=[said], cause="oom-request-too-large", confidence="proven")


def test_a_leak_of_handles_names_the_call_that_frees_them(box):
    trace = box.trace(python("never_destroys_its_handles"))
    box.expect(trace, says=["cublasDestroy"], cause="oom-own-allocations", confidence="proven")


def test_cudnns_message_reaches_the_report_its_bundle_and_the_program(box):
    trace = box.trace(python("reads_cudnns_messages"))
    box.output("bundle", trace, "-o", "bundle.zip")
    for path in (trace, "bundle.zip"):
        box.expect(path, says=["GroupCount was refused: groupCount <= 0"], cause=REFUSED, confidence="proven")


def test_a_search_is_no_finding_and_its_message_is_not_reused(box):
    box.expect(box.trace(python("searches_for_an_engine")))
    trace = box.trace(python("searches_for_an_engine", 70000))
    box.expect(trace, says=["maxSeqLength is 70000, which must be at most 65535"], cause=REFUSED, confidence="proven")
    assert "no such layout" not in box.output("report", trace)


@pytest.mark.skipif(not os.environ.get("CURAND"), reason="cuRAND is not installed")
def test_the_real_curand(box):
    box.expect(box.trace(python("draws_normal_numbers", 8)))
    trace = box.trace(python("draws_normal_numbers", 7))
    said = ("n is 7, which must be a multiple of 2", "mean=10 stddev=0.5")
    box.expect(trace, says=said, cause=REFUSED, confidence="proven")

"""A trace that begins in the middle finds what it can, and proves nothing from what it missed."""

import pytest
from attaching import PROGRAMS
from expectation import Expectation
from sandbox import FAKE_GPU, PATIENCE


def record(box, runtime, mistake):
    plugin = PROGRAMS / "libattach_cuda_plugin.so"
    program = box.start_ready([FAKE_GPU, PROGRAMS / f"attach_{runtime}_runtime", mistake, plugin])
    box.attach(program, runtime)
    program.communicate(timeout=PATIENCE)
    report = box.report(runtime)
    assert [process["status"] for process in report["processes"]] == [int(mistake != "none")]
    return report


@pytest.fixture(params=["static", "shared"])
def expect(box, request):
    def check(mistake, **expectation):
        assert Expectation(**expectation).problems(record(box, request.param, mistake)) == []

    return check


def test_proper_use_of_older_objects_is_no_alarm(expect):
    expect("none", anywhere=["begins where .cudatrace attach. came", "H100|H200|sm_|Fake"])


def test_a_copy_past_an_older_allocation(expect):
    expect("overrun", cause="copy-out-of-bounds", confidence="proven", states=["8192", "4096"], stack=["main"])


def test_a_program_that_starts_cuda_after_the_attach(expect):
    expect("start_late", cause="copy-out-of-bounds", confidence="proven", stacks=["main"])


def test_an_older_allocation_is_freed_twice(expect):
    expect("free_twice", cause="double-free", confidence="proven", stacks=["main"])


def test_an_older_stream_is_used_after_its_end(expect):
    expect("use_destroyed_stream", cause="used-after-destroy", confidence="likely")


def test_a_library_that_is_opened_later(expect):
    expect("plugin", cause="oom-request-too-large", confidence="proven", stack=["allocate_too_much"])


def test_a_free_inside_an_older_allocation(expect):
    expect("free_inside", cause="free-not-an-allocation", confidence="proven", states=["256"])


def test_an_allocation_that_ended_before_the_attach_proves_nothing(box):
    (finding,) = record(box, "static", "free_what_was_freed_before")["findings"]
    assert finding["confidence"] != "proven", finding

"""`cudatrace report PID` finds a process's traces, and says where its threads are."""

import json
import re
import shlex
from pathlib import Path

import pytest
from attaching import PROGRAMS, WAITS, assert_unharmed, wait_until_asleep
from sandbox import FAKE_GPU, PRELOAD, PYTHONS

RANK = PROGRAMS / "attach_shared_runtime"


@pytest.mark.parametrize("python", PYTHONS)
def test_python_frames_are_those_that_python_gives(box, python):
    program = box.start_ready([python, "-S", Path(__file__).with_name("threads.py")])
    wait_until_asleep(program)
    (process,) = box.report(program.pid)["now"]
    seen = {
        str(thread["thread"]): [
            [frame["function"], frame["file"], frame["line"]]
            for frame in thread["via"] + thread["stack"]
            if frame["language"] == "python"
        ]
        for thread in process["threads"][1:]
    }
    assert seen == json.loads(Path("stacks.json").read_text())
    assert_unharmed(program)


def test_an_untraced_process(box):
    program = box.start_ready([WAITS, "workers"])
    wait_until_asleep(program)
    result = box.cudatrace("report", program.pid)
    assert result.status == 0, result.err
    assert re.search(rf"has no trace(.|\n)*cudatrace attach {program.pid}\n", result.out)
    assert re.search(r": in \w*read\n +at wait_in_read +waits.c:\d+\n +wait_with_workers ", result.out)
    assert re.search(r"threads \d.*: in \w*poll\n", result.out)
    assert result.out.count("wait_as_worker") == 1
    assert_unharmed(program)


@pytest.mark.parametrize("how", ["fixed", "variable", "aligned", "indirect", "tail", "running"])
def test_frames_that_need_the_frame_pointer(box, how):
    program = box.start_ready([PROGRAMS / "attach_frames", how])
    if how != "running":
        wait_until_asleep(program)
    (thread,) = box.report(program.pid)["now"][0]["threads"]
    functions = [frame["function"] for frame in thread["stack"]]
    innermost = "fixed" if how in ("indirect", "tail") else how
    assert functions[:3] == [innermost, "caller", "main"], thread


def test_a_sleep_in_a_leaf_lacks_at_most_its_caller(box):
    program = box.start_ready([PROGRAMS / "attach_frames", "raw"])
    wait_until_asleep(program)
    (thread,) = box.report(program.pid)["now"][0]["threads"]
    assert re.match("(raw )?caller main", " ".join(frame["function"] for frame in thread["stack"])), thread


def test_a_folder_that_is_named_like_a_pid_wins(box):
    program = box.start_ready([FAKE_GPU, RANK, "none"])
    box.attach(program, program.pid)
    report = box.report(program.pid)
    assert (len(report["processes"]), report["now"]) == (1, [])


def test_a_rank_or_its_launcher_stands_for_the_job(box):
    variables = {"CUDATRACE_OUTPUT": "traces/%r", "WORLD_SIZE": "2"}
    rank = shlex.join([str(RANK), "none"])
    script = f"exec 3<&0; RANK=0 {rank} <&3 & RANK=1 {rank} <&3 & wait"
    launcher = box.start_ready([*PRELOAD, "sh", "-c", script], lines=2, **variables)
    box.start_ready([*PRELOAD, RANK, "none"], RANK="0", FAKE_HOST_ROOT="other-job", **variables)

    report = box.report(launcher.pid)
    pids = [process["pid"] for process in report["processes"]]
    assert [process["rank"] for process in report["processes"]] == [0, 1]
    assert sorted([process["pid"] for process in report["now"]]) == sorted([launcher.pid, *pids])
    assert sorted([process["pid"] for process in box.report(pids[1])["now"]]) == sorted(pids)
    assert re.search(r"Threads now(.|\n)* main +mistakes.c:\d+", box.cudatrace("report", pids[1]).out)


def test_ranks_that_are_attached_to_one_by_one_are_one_job(box):
    ranks = [box.start_ready([WAITS, "read"], RANK=str(rank), WORLD_SIZE="2") for rank in range(2)]
    for rank in ranks:
        box.attach(rank)
    assert [process["rank"] for process in box.report(ranks[0].pid)["processes"]] == [0, 1]

"""`cudatrace report PID` finds a process's traces, and says where its threads are."""

import json
import os
import shlex
from pathlib import Path

from harness import FAKE_GPU, PROGRAMS, SHIM, WAITS, AttachTest, wait_until_asleep

RANK = PROGRAMS / "attach_shared_runtime"


class Stacks(AttachTest):
    def test_python_frames_are_those_that_python_gives(self):
        pythons = [python for python in os.environ["PYTHONS"].split(":") if python]
        if not pythons:
            self.skipTest("no Python was found")
        for python in pythons:
            with self.subTest(python):
                program = self.start(python, "-S", Path(__file__).with_name("threads.py"))
                wait_until_asleep(program)
                (process,) = self.report(program.pid)["now"]
                seen = {
                    str(thread["thread"]): [
                        [frame["function"], frame["file"], frame["line"]]
                        for frame in thread["via"] + thread["stack"]
                        if frame["language"] == "python"
                    ]
                    for thread in process["threads"][1:]
                }
                self.assertEqual(seen, json.loads((self.folder / "stacks.json").read_text()))
                self.assert_unharmed(program)

    def test_an_untraced_process(self):
        program = self.start(WAITS, "workers")
        wait_until_asleep(program)
        result = self.cudatrace("report", program.pid)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, rf"has no trace(.|\n)*cudatrace attach {program.pid}\n")
        self.assertRegex(result.stdout, r": in \w*read\n +at wait_in_read +waits.c:\d+\n +wait_with_workers ")
        self.assertRegex(result.stdout, r"threads \d.*: in \w*poll\n")
        self.assertEqual(result.stdout.count("wait_as_worker"), 1)
        self.assert_unharmed(program)

    def test_frames_that_need_the_frame_pointer(self):
        for how in ("fixed", "variable", "aligned", "indirect", "tail", "running"):
            with self.subTest(how):
                program = self.start(PROGRAMS / "attach_frames", how)
                if how != "running":
                    wait_until_asleep(program)
                (thread,) = self.report(program.pid)["now"][0]["threads"]
                functions = [frame["function"] for frame in thread["stack"]]
                innermost = "fixed" if how in ("indirect", "tail") else how
                self.assertEqual(functions[:3], [innermost, "caller", "main"], thread)

    def test_a_folder_that_is_named_like_a_pid_wins(self):
        program = self.start(FAKE_GPU, RANK, "none")
        self.attach(program, program.pid)
        report = self.report(program.pid)
        self.assertEqual((len(report["processes"]), report["now"]), (1, []))

    def test_a_rank_or_its_launcher_stands_for_the_job(self):
        variables = {"CUDATRACE_OUTPUT": "traces/%r", "WORLD_SIZE": "2"}
        rank = shlex.join([str(RANK), "none"])
        script = f"exec 3<&0; RANK=0 {rank} <&3 & RANK=1 {rank} <&3 & wait"
        launcher = self.start(FAKE_GPU, "--preload", SHIM, "sh", "-c", script, lines=2, **variables)
        self.start(FAKE_GPU, "--preload", SHIM, RANK, "none", RANK="0", FAKE_HOST_ROOT="other-job", **variables)

        report = self.report(launcher.pid)
        pids = [process["pid"] for process in report["processes"]]
        self.assertEqual([process["rank"] for process in report["processes"]], [0, 1])
        self.assertCountEqual([process["pid"] for process in report["now"]], [launcher.pid, *pids])
        self.assertCountEqual([process["pid"] for process in self.report(pids[1])["now"]], pids)
        self.assertRegex(self.cudatrace("report", pids[1]).stdout, r"Threads now(.|\n)* main +mistakes.c:\d+")

    def test_ranks_that_are_attached_to_one_by_one_are_one_job(self):
        ranks = [self.start(WAITS, "read", RANK=str(rank), WORLD_SIZE="2") for rank in range(2)]
        for rank in ranks:
            self.attach(rank)
        self.assertEqual([process["rank"] for process in self.report(ranks[0].pid)["processes"]], [0, 1])

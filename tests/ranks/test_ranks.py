"""A job whose ranks diverge gets one finding, and one whose ranks agree gets none. CTest sets BUILD."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from expectation import Expectation

BUILD = Path(os.environ["BUILD"])
FIXTURES = BUILD / "tests/ranks"
PRELOAD = f"{BUILD}/lib/libcudatrace.so:{FIXTURES}/liblate_clock.so"
ABSENT = {"cause": "collective-rank-absent", "confidence": "proven"}
LATE = {"cause": "collective-rank-absent", "confidence": "likely"}
MAYBE_ABSENT = {"cause": "collective-rank-absent", "confidence": "likely", "severity": "warning"}
MISMATCH = {"cause": "collective-mismatch", "confidence": "proven"}
STUCK = {
    **LATE,
    "summary": ["^rank 3 .* the ncclAllReduce that ranks 0-2 entered"],
    "states": [
        "collective 6 of a communicator of 4 ranks",
        r"ranks 0-2\nncclAllReduce\(1024 x ncclFloat32, ncclSum\)",
    ],
}


def stands_still(rank):
    """The fake driver waits by napping, and Python's other waits are futexes."""
    return rank.poll() is not None or b"State:\tS" in Path(f"/proc/{rank.pid}/status").read_bytes()


class Job(unittest.TestCase):
    def start(self, what, size=2, late_s=12, preload=PRELOAD, **variables):
        """Returns once each rank stands still or has ended. Their clocks make that `late_s` seconds ago."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        command = what if isinstance(what, list) else [sys.executable, "-S", Path(__file__).with_name("jobs.py"), what]
        variables |= {"WORLD_SIZE": str(size), "LATE_S": str(late_s), "NCCL": str(FIXTURES / "libnccl.so.2")}
        variables |= {"CUDATRACE_OUTPUT": "traces", "CUDATRACE_QUIET": "1"}
        self.ranks = [
            subprocess.Popen(
                [BUILD / "fake/fake_gpu", "--preload", preload, *command],
                cwd=self.folder,
                env={**os.environ, **variables, "RANK": str(rank), "FAKE_HOST_ROOT": f"host{rank}"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            for rank in range(size)
        ]
        self.addCleanup(self.kill, self.ranks)
        for rank in self.ranks:
            self.await_rank(rank)

    @staticmethod
    def await_rank(rank):
        if not rank.stdout.readline():
            rank.wait()
        while not stands_still(rank):
            time.sleep(0.001)

    def order(self, word, *ranks):
        for rank in ranks:
            self.ranks[rank].stdin.write(word.encode())
            self.await_rank(self.ranks[rank])

    def kill(self, ranks=None):
        for rank in ranks or self.ranks:
            rank.kill()
            rank.wait()
            rank.stdin.close()
            rank.stdout.close()

    def cudatrace(self, *words):
        command = [BUILD / "bin/cudatrace", *map(str, words)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertIn(result.returncode, (0, 1), result.stderr)
        return result.stdout

    def expect(self, of="traces", **expectation):
        report, text = json.loads(self.cudatrace("report", of, "--format", "json")), self.cudatrace("report", of)
        expectation["never"] = [*expectation.get("never", []), *(["--sync", "gdb"] if "cause" in expectation else [])]
        self.assertEqual(Expectation(**expectation).problems(report, text), [], text)


class Absent(Job):
    def test_live_and_then_after_a_kill_and_in_a_bundle(self):
        self.start("stuck", 4)
        self.expect(**STUCK, stack=["synchronize"], anywhere=[f"cudatrace report {self.ranks[3].pid}"])
        self.order("poll", 0, 1, 2)
        self.kill()
        self.expect(**STUCK, anywhere=[r"last seen at synchronize \(jobs.py:\d+\)", r"at all_reduce \(jobs.py"])
        self.cudatrace("bundle", "traces", "-o", "job.zip")
        self.expect("job.zip", **STUCK)

    def test_after_a_watchdog(self):
        self.start("stuck", 4, late_s=2)
        self.order("abort", 0)
        self.kill()
        self.expect(**STUCK | ABSENT, anywhere=["Rank 0 gave up after 2"], never=["checkpoint"])

    def test_a_rank_that_is_only_slow_is_never_proven_guilty(self):
        self.start("stuck")
        self.expect(**LATE, states=["checkpoint"])

    def test_a_rank_that_comes_after_the_watchdog(self):
        self.start("stuck", late_s=2)
        self.order("abort", 0)
        self.order("wake", 1)
        self.expect(**ABSENT, summary=["rank 1 came too late"], stack=["last_rank_is_stuck"])

    def test_a_linked_program_by_its_pid(self):
        self.start([FIXTURES / "linked_rank"], 4, CUDATRACE_RUN="one")
        self.expect(self.ranks[0].pid, **STUCK, stack=["load_batch"], anywhere=[r"now at load_batch \(rank.c"])

    def test_a_kill_that_leaves_the_wait_untimed_proves_nothing(self):
        self.start("stuck", late_s=0)
        self.kill()
        self.expect(**MAYBE_ABSENT, summary=["rank 1"])

    def test_a_rank_that_dies_of_its_own_error(self):
        self.start("dies")
        self.expect(**ABSENT, summary=["^rank 1 ended with KeyError: .?label"], stack=["read_label"])

    def test_the_others_are_killed_as_soon_as_it_has_died(self):
        self.start("dies", late_s=0)
        self.kill()
        self.expect(**ABSENT, severity="note", anywhere=["KeyError"])

    def test_its_cuda_error_is_the_cause(self):
        self.start("dies_of_cuda")
        self.expect(cause="oom-request-too-large", confidence="likely", anywhere=["rank 1 exited with status 2"])

    def test_the_error_of_a_rank_that_lost_its_peer_is_only_a_result(self):
        self.start("peer_is_lost", late_s=0)
        self.order("wake", 0)
        self.expect(**ABSENT, summary=["^rank 1 ended with KeyError"])

    def test_a_rank_that_runs_out_of_data(self):
        self.start("runs_out_of_data")
        self.expect(**ABSENT, summary=["^rank 1 exited with status 0"], states=["same number of steps"])

    def test_positions_outlast_the_history(self):
        self.start("stuck_after_many_steps")
        self.expect(**LATE, summary=["^rank 1"], states=["collective 3001 ", "overwritten"])

    def test_the_making_of_a_communicator(self):
        for job, function in (("stuck_before_joining", "ncclCommInitRank"), ("stuck_before_a_split", "ncclCommSplit")):
            self.start(job, 3)
            self.expect(**LATE, summary=[f"^rank 2 .* {function} that ranks 0-1"])

    def test_a_call_in_an_open_group_is_not_yet_issued(self):
        self.start("stuck_in_an_open_group", 4)
        self.expect(**STUCK)

    def test_refused_calls_take_no_position(self):
        self.start("refused_calls_then_stuck", 4)
        findings = json.loads(self.cudatrace("report", "traces", "--format", "json"))["findings"]
        self.assertEqual(
            Expectation(**STUCK).verdict_problems({"findings": [f for f in findings if not f["call"]]}), []
        )

    def test_a_graph_counts_at_each_launch(self):
        self.start("misses_a_replay")
        self.expect(**LATE, summary=["^rank 1"], states=["collective 7 ", "in a graph launched at"])

    def test_waits_are_followed_across_communicators(self):
        self.start("chain_through_splits", 4)
        self.expect(**LATE, summary=["^rank 3 "])

    def test_communicators_that_cross(self):
        self.start("communicators_cross")
        self.expect(**ABSENT, summary=["wait for each other"], states=["another communicator", "same order"])

    def test_communicators_that_cross_on_the_gpu(self):
        self.start("queues_cross", 3)
        self.expect(
            cause="collective-rank-absent",
            confidence="likely",
            summary=["wait for each other"],
            states=["collective 4 ", "same order"],
            stacks=["queues_cross"],
        )

    def test_a_receive_that_nobody_sends_to(self):
        self.start("pipeline")
        self.expect(**MAYBE_ABSENT, summary=["^rank 1 .* the ncclRecv of rank 0"], states=["transfer 4 ", "server"])
        self.order("abort", 0)
        self.expect(**ABSENT, summary=["^rank 1 .* the ncclRecv of rank 0"])

    def test_two_sends_that_face_each_other(self):
        self.start("both_send_first")
        self.expect(**ABSENT, summary=["wait for each other"], states=["ncclGroupStart"])

    def test_one_process_with_two_ranks(self):
        self.start("one_process_has_both_ranks", 1)
        self.expect(**LATE, summary=["^rank 1 .* that rank 0 entered"])


class Mismatch(Job):
    def test_operations(self):
        self.start("branches", 4)
        self.expect(**MISMATCH, summary=["^rank 1 called ncclBroadcast where ranks 0, 2-3 called ncclAllReduce"])
        self.kill()
        self.expect(**MISMATCH, states=["collective 6 "], stack=["broadcast"])

    def test_counts(self):
        self.start("counts_differ", 3)
        self.expect(**MISMATCH, summary=[r"^rank 0 called ncclAllReduce\(1000 x .* ncclAllReduce\(1024 x"])

    def test_a_job_that_got_past_it(self):
        self.start("roots_differ_and_all_end")
        self.expect(**MISMATCH, severity="warning", summary=["root 1.*root 0"])

    def test_a_send_and_its_receive(self):
        self.start("transfer_sizes_differ")
        self.expect(**MISMATCH, summary=[r"ncclRecv\(17 x .*ncclSend\(16 x"])


class NoAlarm(Job):
    def test_calls_that_only_look_different(self):
        self.start("same_in_other_words")
        self.assertEqual([rank.returncode for rank in self.ranks], [0, 0])
        self.expect(any_cause=True, never=["collective-"])

    def test_ranks_that_are_a_moment_apart(self):
        self.start("stuck", late_s=0)
        self.expect()

    def test_a_hang_that_the_order_does_not_explain(self):
        self.start("queues_agree", 3)
        self.expect(any_cause=True, never=["collective-"])

    def test_crossed_queues_that_have_not_held_the_job_up(self):
        self.start("queues_cross", late_s=0)
        self.expect()

    def test_a_root_that_is_ahead(self):
        self.start("root_is_ahead")
        self.expect()

    def test_a_communicator_that_is_older_than_the_attach_proves_nothing(self):
        self.start([FIXTURES / "linked_rank", "wait"], preload=FIXTURES / "liblate_clock.so")
        for rank in self.ranks:
            self.cudatrace("attach", rank.pid)
        self.order("go", 0, 1)
        self.assertIn("ncclAllReduce(", self.cudatrace("dump", "traces"))
        self.expect(any_cause=True, anywhere=["cuCtxSynchronize"], never=["collective-"])

    def test_a_rank_whose_trace_is_missing(self):
        self.start("stuck", 3)
        next(self.folder.glob(f"traces/*.{self.ranks[2].pid}.*")).unlink()
        self.expect(any_cause=True, anywhere=["No trace from rank 2"], never=["collective-rank-absent"])


class SharedGpu(Job):
    def test_two_ranks_on_one_gpu(self):
        self.start("refused")
        self.expect(
            cause="ranks-share-gpu", confidence="proven", summary=["ranks 0-1"], states=["Duplicate GPU", "1 GPU"]
        )

    def test_a_mask_that_came_too_late_is_the_reason(self):
        self.start("refused", LATE_MASK="1", FAKE_GPUS="sm=90;sm=90")
        self.expect(cause="mask-set-after-init", confidence="proven", states=["ranks 0-1 all took device 0"])

    def test_the_same_error_on_two_gpus(self):
        self.start("refused", OWN_GPU="1", FAKE_GPUS="sm=90;sm=90", REASON="the network was not found")
        self.expect(any_cause=True, anywhere=["the network was not found"], never=["ranks-share-gpu"])


class Notice(unittest.TestCase):
    def test_run_says_once_what_is_waited_for_and_lets_the_program_be(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        rank = f"env LATE_S=61 WORLD_SIZE=2 {shlex.quote(str(FIXTURES / 'linked_rank'))}"
        script = f"RANK=1 {rank} & one=$!; RANK=0 {rank} & read -r line; kill $one $! && exit 7"
        on_fake_gpu = [BUILD / "fake/fake_gpu", "--preload", FIXTURES / "liblate_clock.so"]
        variables = {"CUDATRACE_QUIET": "1", "LONGEST_SLEEP_S": "1", "ASAN_OPTIONS": "verify_asan_link_order=0"}
        with subprocess.Popen(
            [*on_fake_gpu, BUILD / "bin/cudatrace", "run", "--", "sh", "-c", script],
            cwd=folder.name,
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            self.assertRegex(run.stderr.readline(), "waited for a minute: rank 1 has not reached the ncclAllReduce")
            self.assertRegex(run.stderr.readline(), r"cudatrace report \d+$")
            time.sleep(1.2)
            self.assertNotIn("waited for a minute", run.communicate("\n")[1])
        self.assertEqual(run.returncode, 7)

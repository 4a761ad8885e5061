"""Signals that are sent to `run` reach the program as if they had been sent to it."""

import ctypes
import os
import random
import signal
import struct
from pathlib import Path

import pytest
from commands import python
from sandbox import PATIENCE, RUN, state_of, wait_until

# Prints the siginfo_t of each signal. The highest signal comes out of the kernel last, and so ends the list.
LISTER = """
import ctypes
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
every, info = ctypes.create_string_buffer(b"\\xff" * 128), ctypes.create_string_buffer(128)
while (number := ctypes.CDLL(None).sigwaitinfo(every, info)) != signal.SIGRTMAX:
    if number > 0: os.write(1, info.raw)
"""


class Lister:
    def __init__(self, box):
        self.job = box.start(RUN + python(LISTER))
        self.run = self.job.pid
        self.program = int(self.job.stdout.readline())

    def next(self):
        """The number, the sender and the value."""
        return struct.unpack_from("i12xi4xi", self.job.stdout.read(128))

    def finish(self):
        os.kill(self.run, signal.SIGRTMAX)
        output = self.job.communicate(timeout=PATIENCE)[0]
        return [struct.unpack_from("i", output, offset)[0] for offset in range(0, len(output), 128)]


@pytest.fixture
def lister(box):
    return Lister(box)


def send_and_see_it_taken(pid, number):
    """This keeps the sender busy, which is when `run` holds signals back."""
    os.kill(pid, number)
    while "ShdPnd:\t0000000000000000" not in Path(f"/proc/{pid}/status").read_text():
        os.sched_yield()


def test_signals_in_quick_succession_keep_their_order_and_number(box):
    sent = [signal.SIGUSR2, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR1, signal.SIGHUP]

    def received():
        lister = Lister(box)
        for number in sent:
            send_and_see_it_taken(lister.run, number)
        return lister.finish()

    # A program that is kept off the processor for long enough misses the order untraced too.
    assert any(received() == sent for _ in range(10))


def test_real_time_signals_keep_their_count_value_and_sender(lister):
    values = random.Random(1).sample(range(1 << 30), 200)
    for value in values:
        assert ctypes.CDLL(None).sigqueue(lister.run, signal.SIGRTMIN, ctypes.c_void_p(value)) == 0
    assert [lister.next() for _ in values] == [(signal.SIGRTMIN, os.getpid(), value) for value in values]
    assert lister.finish() == []


def test_signals_for_the_group_and_for_run_alone_each_arrive_once(lister):
    generator = random.Random(2)
    sent = [signal.SIGRTMIN + generator.randrange(3) for _ in range(100)]
    for number in sent:
        generator.choice([os.kill, os.killpg])(lister.run, number)
    assert sorted(lister.finish()) == sorted(sent)


def test_a_signal_for_each_process_in_turn_arrives_once(box):
    def received(order):
        lister = Lister(box)
        children = Path(f"/proc/{lister.run}/task/{lister.run}/children").read_text().split()
        for pid in [lister.run, *map(int, children)][::order]:
            os.kill(pid, signal.SIGRTMIN)
        return lister.finish()

    # A sender that is kept off the processor half-way has in effect sent two signals.
    for order in (1, -1):
        assert any(received(order) == [signal.SIGRTMIN] for _ in range(10))


def test_sigstop_for_run_stops_the_program_until_run_is_continued(lister):
    os.kill(lister.run, signal.SIGSTOP)
    wait_until(lambda: state_of(lister.program) == "T")
    os.kill(lister.run, signal.SIGCONT)
    assert lister.next()[0] == signal.SIGCONT
    assert lister.finish() == []

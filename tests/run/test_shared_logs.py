"""Another job's lines are never stored as the program's, and a log of its own loses nothing."""

import os
from pathlib import Path

import pytest
from commands import START_CUDA, python
from sandbox import PATIENCE, RUN, state_of, wait_until

OWN = b"the words of the program\n"
FOREIGN = b"another job: CUDA_ERROR_OUT_OF_MEMORY\n"


def assertion(name):
    return f"{name}.cu:3: void k(): block: [0,0,0], thread: [0,0,0] Assertion `{name}` failed.\n".encode()


def program(words=OWN):
    """It tells the test when it has started, and goes on when stdin ends."""
    pause = "open('started', 'w'); sys.stdin.read()"
    return RUN + python(f"{START_CUDA}\n{pause}\ncuda.cuCtxSynchronize(); os.write(2, {words}); sys.exit(2)")


def stored_after(job, meanwhile=lambda: None):
    wait_until(Path("started").exists)
    meanwhile()
    job.communicate(timeout=PATIENCE)
    (trace,) = Path("trace").glob("*.cudatrace")
    return trace.read_bytes()


def in_shell(script, command):
    return ["sh", "-c", script, "sh", *command]


def append(text):
    with open("log", "ab") as log:
        log.write(text)


@pytest.mark.parametrize(
    "script",
    ['exec "$@" >log 2>&1', 'exec "$@" 2>>log', 'exec "$@" >>log 2>>log', 'exec 2>>log; echo before >&2; "$@"; true'],
)
def test_a_log_of_its_own_is_kept_though_others_read_it(box, script):
    append(b"yesterday\n")
    with open("log") as reader:
        assert OWN in stored_after(
            box.start(in_shell(script, program())), lambda: (reader.read(), Path("log").read_text())
        )


def test_a_process_that_outlives_the_program_is_no_other_job(box):
    command = program()
    command[len(RUN) : len(RUN)] = in_shell('(echo early >&2; exec cat fifo >/dev/null) & exec "$@"', [])
    os.mkfifo("fifo")
    try:
        assert OWN in stored_after(box.start(in_shell('exec "$@" 2>log', command)))
    finally:
        Path("fifo").write_text("")


@pytest.mark.parametrize("redirection", [">", ">>"])
def test_a_job_that_opens_the_log_meanwhile(box, redirection):
    job = box.start(in_shell(f'exec "$@" 2{redirection}log', program()))
    assert b"CUDA_ERROR_OUT_OF_MEMORY\n" not in stored_after(job, lambda: append(FOREIGN * 3))


@pytest.mark.parametrize("mode", ["wb", "ab"])
@pytest.mark.parametrize("writer", ["parent", "sibling", "unreaped sibling"])
def test_a_job_that_shares_the_descriptor(box, mode, writer):
    def write():
        if writer == "parent":
            log.write(FOREIGN)
            return
        sibling = box.start(["printf", FOREIGN], stdout=log)
        wait_until(lambda: state_of(sibling.pid) == "Z")
        if writer == "sibling":
            sibling.wait()

    with open("log", mode, buffering=0) as log:
        job = box.start(program(), stderr=log)
        wait_until(Path("started").exists)
        write()
        job.stdin.close()
        job.wait(PATIENCE)
    (trace,) = Path("trace").glob("*.cudatrace")
    assert FOREIGN not in trace.read_bytes()


def test_a_shared_pipe_gives_the_programs_lines_alone(box):
    reader, writer = os.pipe()
    with open(reader), open(writer):
        stored = stored_after(box.start(program(), stderr=writer), lambda: os.write(writer, FOREIGN))
    assert OWN in stored
    assert FOREIGN not in stored


@pytest.mark.parametrize(("fails", "other_fails"), [(True, False), (True, True), (False, True)])
def test_an_assertion_in_a_shared_log_is_kept_if_it_must_be_the_programs(box, fails, other_fails):
    if fails:
        os.environ["FAKE_INJECT"] = "cuCtxSynchronize=710"
    job = box.start(in_shell('exec "$@" 2>>log', program(assertion("ours") if fails else OWN)))
    stored = stored_after(job, lambda: append(assertion("theirs") if other_fails else FOREIGN))
    assert (assertion("ours") in stored) == (fails and not other_fails)
    assert assertion("theirs") not in stored
    assert FOREIGN not in stored

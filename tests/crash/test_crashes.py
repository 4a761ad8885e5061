"""A crash or a kill is recorded and explained, and the program prints and ends as it does untraced."""

import ctypes
import os
import re
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from sandbox import BUILD, FAKE_GPU, PRELOAD, PYTHONS, RUN

HERE = Path(__file__).resolve().parent
BUILT = BUILD / "tests/crash"
ON_HOST = {"cause": "device-memory-on-host", "confidence": "proven"}
CRASHED = r"\Ano CUDA error: the program crashed with signal "
KILLED = r"\Ano CUDA error: the program was killed by signal 9 "


def native(name, program="crash_native"):
    return [BUILD / "bin" / program, name]


def python(*words, interpreter=sys.executable, options=()):
    return [interpreter, "-S", *options, HERE / "programs.py", *words]


def only_on(processor):
    return pytest.mark.skipif(os.uname().machine != processor, reason=f"only {processor} has this fault")


def line_of(text):
    return 1 + (HERE / "native.cpp").read_text().partition(text)[0].count("\n")


def both_ways(box, command, **variables):
    """For a program whose words differ from run to run. Returns the trace, and the outcomes with and without it."""
    trace = box.next_trace()
    traced, plain = (box.run([*start, *command], **variables) for start in (PRELOAD, [FAKE_GPU]))
    assert traced.status == plain.status
    return trace, traced, plain


@pytest.fixture(autouse=True)
def no_core_files():
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, limits)


@pytest.mark.parametrize(
    ("name", "access", "place"),
    [
        ("reads_device_memory", "read", "read_cell"),
        ("writes_device_memory", "wrote to", "write_cell"),
        ("gives_device_memory_to_libc", "read", "main"),
        ("handler_leaves", "read", "read_cell"),
        ("handler_exits", "read", "read_cell"),
        ("handler_aborts", "read", "read_cell"),
        ("handler_runs_once", "read", "read_cell"),
        ("handler_raises_again", "read", "read_cell"),
        ("handler_raises_on_a_small_stack", "read", "read_cell"),
        ("handler_has_a_small_stack", "read", "read_cell"),
    ],
)
def test_device_memory_on_the_host_is_proven(box, name, access, place):
    summary = [f"host code {access} device memory.*SIGSEGV"]
    box.expect(box.trace(native(name)), "cudaMemcpy", **ON_HOST, summary=summary, stack=[place], stacks=["make_field"])


def test_freed_device_memory_is_only_likely(box):
    trace = box.trace(native("reads_freed_device_memory"))
    box.expect(trace, cause="device-memory-on-host", confidence="likely", summary=["freed"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("reads_freed_pinned_memory", "had been in 4096 bytes .*of pinned host memory"),
        ("reads_freed_managed_memory", "had been in 4096 bytes .*of managed memory"),
        (
            "reads_null_after_a_probe",
            rf"read address 0xc.*\s+at +\S*read_cell.* native.cpp:{line_of('void read_cell')}\n",
        ),
        ("calls_null", r"jumped to address 0x0(.|\n)* main "),
        pytest.param("divides_by_zero", r"SIGFPE.*division by zero(.|\n)*divide", marks=only_on("x86_64")),
        ("traps", r"SIG(ILL|TRAP)(.|\n)*traps_body"),
        ("runs_an_illegal_instruction", "SIGILL"),
        ("overflows", r"stack overflowed(.|\n)*recurse"),
        ("overflows_on_a_thread", r"stack overflowed(.|\n)*recurse"),
        ("overflows_with_no_stack_for_its_handler", "stack overflowed"),
        ("crashes_with_a_tiny_signal_stack", "SIGILL"),
        ("crashes_with_a_damaged_environment", "SIGILL"),
        ("sends_itself_a_fault", "SIGBUS"),
        ("chains_to_what_the_kernel_had", "SIGSEGV"),
    ],
)
def test_any_other_crash_is_the_first_line(box, name, words):
    box.expect(box.trace(native(name)), CRASHED, words)


def test_an_abort_inside_libc_has_its_stack(box):
    box.expect(box.trace(native("frees_twice")), r"\Ano CUDA error: the program aborted", "native.cpp")


def test_a_refused_buffer_explains_a_null_pointer(box):
    report = box.expect(box.trace(native("reads_what_it_was_refused")), "read address 0xc", any_cause=True)
    assert [(it["severity"], it["call"].split()[0]) for it in report["findings"]] == [("error", "cuMemAllocHost")]


def test_a_crash_inside_a_call_names_the_call_and_the_signal(box):
    trace = box.trace(native("crashes_in_the_driver"), FAKE_INJECT="cuCtxSynchronize=crash")
    box.expect(trace, "SIGSEGV", cause="call-unfinished", confidence="likely", summary=["cuCtxSynchronize"])


@pytest.mark.parametrize("name", ["sets_actions_in_every_way", "recovers_from_faults", "forks_a_child_that_crashes"])
def test_a_healthy_program_sees_nothing_of_the_shim(box, name):
    assert box.expect(box.trace(native(name)), r"\Aok")["ending"] is None


@pytest.mark.parametrize("name", ["recovers_and_fails", "jumps_out_of_its_handler"])
def test_a_signal_that_was_handled_is_no_crash(box, name):
    box.expect(box.trace(native(name)), r"\Ano CUDA error: the program exited with status 1")


def test_the_hook_can_be_turned_off(box):
    os.environ["CUDATRACE_DISABLE"] = "signals"
    box.trace(native("shows_caught_signals"), prints="SigCgt")
    box.expect(box.trace(native("reads_device_memory")), "the trace has no end")


def signal_in_core(core):
    """The number, code and address of the core file's siginfo, and where in its page the first thread stood."""
    data = core.read_bytes()
    notes = {}
    at = struct.unpack_from("<Q", data, struct.unpack_from("<Q", data, 32)[0] + 8)[0]
    while not {1, 0x53494749} <= notes.keys():
        name_size, size, kind = struct.unpack_from("<III", data, at)
        at += 12 + (name_size + 3) // 4 * 4
        notes.setdefault(kind, data[at : at + size])
        at += (size + 3) // 4 * 4
    number, _, code, address = struct.unpack_from("<iii4xQ", notes[0x53494749])
    (place,) = struct.unpack_from("<Q", notes[1], 112 + 8 * {"x86_64": 16, "aarch64": 32}[os.uname().machine])
    return number, code, address % 4096 if code > 0 else 0, place % 4096


@pytest.mark.parametrize(
    "name", ["reads_null", "runs_an_illegal_instruction", "traps", "frees_twice", "sends_itself_a_fault"]
)
def test_the_core_file_shows_the_same_signal_and_place(box, name):
    box.next_trace()
    seen = []
    for start in (PRELOAD, [FAKE_GPU]):
        box.run(["sh", "-c", 'ulimit -c 512 && exec "$@"', "sh", *start, *native(name)])
        cores = list(Path().glob("core*"))
        if not cores:
            pytest.skip("core files are not written to the working folder here")
        seen.append(signal_in_core(cores[0]))
        cores[0].unlink()
    assert seen[0] == seen[1]


def test_a_debugger_stops_once(box):
    box.next_trace()
    ptrace, trace_me, resume = ctypes.CDLL(None).ptrace, 0, 7
    program = box.start([*PRELOAD, *native("sends_itself_a_fault")], preexec_fn=lambda: ptrace(trace_me, 0, 0, 0))
    stops = []
    while os.WIFSTOPPED(status := os.waitpid(program.pid, 0)[1]):
        stops.append(os.WSTOPSIG(status))
        ptrace(resume, program.pid, 0, 0 if stops[-1] == signal.SIGTRAP else stops[-1])
    assert (stops.count(signal.SIGBUS), os.WTERMSIG(status)) == (1, signal.SIGBUS)


def test_a_sanitizer_gives_its_own_report(box):
    os.environ["ASAN_OPTIONS"] = "symbolize=0:verify_asan_link_order=0"
    _, *outcomes = both_ways(box, native("reads_null", "crash_sanitized"))
    traced, plain = (re.findall(r"SEGV on unknown address \w+|\(\S+\+0x\w+\)", it.err) for it in outcomes)
    assert traced == plain
    assert len(traced) > 2


@pytest.mark.parametrize("interpreter", PYTHONS)
def test_a_crash_has_its_python_frames_in_every_python(box, interpreter):
    trace = box.trace(python("reads_device_memory", interpreter=interpreter))
    box.expect(trace, **ON_HOST, stack=["^read_device_memory", "^reads_device_memory$"])


def test_pythons_faulthandler_prints_as_it_does_untraced(box):
    trace, traced, plain = both_ways(box, python("reads_null", options=["-Xfaulthandler"]))
    assert "Fatal Python error" in traced.err
    assert re.sub("0x[0-9a-f]+", "", traced.err) == re.sub("0x[0-9a-f]+", "", plain.err)
    box.expect(trace, CRASHED, "read address 0x8", r"reads_null +programs.py")


def java(name):
    if not (BUILT / "Crashes.class").exists():
        pytest.skip("no JDK")
    options = ["-Xint", "-Xcheck:jni", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx32m"]
    return [os.environ["JAVA"], *options, "-cp", BUILT, "Crashes", os.environ["PLUGIN"], name]


def go(name):
    if not (BUILT / "crash_go").exists():
        pytest.skip("no Go")
    return [BUILT / "crash_go", name]


@pytest.mark.parametrize("runtime", [java, go])
@pytest.mark.parametrize("is_early", [False, True])
def test_a_runtimes_own_signals_are_no_crash(box, runtime, is_early):
    early = ["sh", "-c", 'START_EARLY=1 LD_PRELOAD="$LD_PRELOAD $PLUGIN" exec "$@"', "sh"] if is_early else []
    report = box.expect(box.trace([*early, *runtime("exits")], prints="null|nil"), never=["SIGSEGV"])
    assert report["ending"] is None or report["ending"]["status"] == 3


def test_the_jvm_reports_a_crash_itself(box):
    trace, traced, _ = both_ways(box, java("crashes"))
    assert traced.status == -signal.SIGABRT
    assert len(list(Path().glob("hs_err_pid*.log"))) == 2
    box.expect(trace, **ON_HOST, stack=["read_device_memory"])


def test_go_reports_a_crash_itself(box):
    _, traced, plain = both_ways(box, go("crashes"))
    assert traced.out == plain.out
    assert "SIGSEGV" in traced.err.splitlines()[0] + traced.err.splitlines()[1]
    assert traced.err.splitlines()[0] == plain.err.splitlines()[0]


@pytest.mark.parametrize("program", [native, python, java, go])
def test_a_parent_stores_the_signal_of_a_kill(box, program):
    trace = box.trace(["sh", "-c", 'exec 2>&-; "$@"; echo $?', "sh", *program("is_killed")], prints="137")
    box.expect(trace, KILLED, "out-of-memory killer counted", r"Its cgroup may use|The host has")


def test_run_adds_the_hosts_memory_to_a_kill(box):
    assert box.run([*RUN, *native("is_killed")]).status == -signal.SIGKILL
    box.expect("trace", KILLED, "out-of-memory killer counted")


@pytest.mark.parametrize(
    ("fate", "words"),
    [
        ("is_killed", "was killed by .*SIGKILL"),
        ("reads_null", "crashed with .*SIGSEGV"),
        ("raises", "ended with Value"),
    ],
)
def test_the_rank_that_ended_first_is_the_first_line(box, fate, words):
    box.expect(
        box.trace(python("launches_ranks", fate)),
        rf"\Ano CUDA error: rank 1 {words}",
        never=["=====", "call-unfinished"],
    )


def test_a_child_is_the_ending_only_if_its_parent_died_of_it(box):
    trace = box.trace(python("expects_its_childs_exception"))
    box.expect(trace, r"\A.*the program ended with KeyError", says=["ended with ValueError at raises"])
    box.expect(box.trace(python("survives_its_child")), r"\Aok", says=["ended with ValueError"])
    box.expect(box.trace(python("dies_of_its_child")), r"\A.*the program's child \(pid \d+\) crashed")
    box.expect(box.trace(python("gives_up_on_its_child")), r"\A.*ended with TimeoutError", any_cause=True)


def test_the_command_and_status_are_those_that_run_had(box):
    Path("job.sh").write_text(subprocess.list2cmdline(map(str, native("recovers_from_faults"))) + "\nexit 5\n")
    assert box.run([*RUN, "sh", "job.sh"]).status == 5
    report = box.expect("trace", r"command +sh job.sh\n", r"outcome +exited with status 5\n")
    assert report["command"] == {"words": ["sh", "job.sh"], "state": "exited", "status": 5}


@pytest.mark.parametrize("interpreter", PYTHONS)
def test_a_workers_error_keeps_its_message_and_line_in_every_python(box, interpreter):
    trace = box.trace(python("passes_on_a_workers_error", interpreter=interpreter))
    box.expect(trace, r"\A.*ended with KeyError: 'label'\n", r"at +read_label +shards.py:41\n")


def test_a_threads_error_keeps_its_message(box):
    trace = box.trace(python("thread_runs_out_of_memory"))
    box.expect(trace, "MemoryError: the batch is too long", cause="oom-request-too-large", confidence="proven")

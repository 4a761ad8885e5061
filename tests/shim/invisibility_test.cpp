#include <unistd.h>

#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Invisibility : public ShimTest {
 protected:
  void expect_no_trace_of(const Words& command, const std::string& output) {
    box.variables["CUDATRACE_QUIET"] = Sandbox::kUnset;
    expect_unchanged(command, output);
    EXPECT_NE(access(box.path("trace").c_str(), F_OK), 0);
  }
};

TEST_F(Invisibility, RtldNextStartsAfterTheCaller) { expect_no_trace_of(loader_probe({"layers"}), "layers give 11"); }

TEST_F(Invisibility, RtldDefaultSeesTheCallersOwnScope) {
  expect_no_trace_of(loader_probe({"plugins", built("programs/plugins/libself_lookup.so")}), "found itself 1");
}

TEST_F(Invisibility, DlopenUsesTheCallersRunPathAndOrigin) {
  expect_no_trace_of(loader_probe({"plugins", "libself_lookup.so"}), "found itself 1");
  expect_no_trace_of(loader_probe({"plugins", "$ORIGIN/plugins/libself_lookup.so"}), "found itself 1");
}

TEST_F(Invisibility, DlerrorTellsOnlyOfTheProgramsOwnLookups) {
  expect_unchanged(loader_probe({"errors"}), "undefined symbol: cuTexRefCreate");
  box.variables["FAKE_DRIVER"] = "missing";
  expect_unchanged(loader_probe({"errors"}), "absent library: libabsent.so");
}

TEST_F(Invisibility, DlsymFindsNoCudaWhereThereIsNone) {
  expect_no_trace_of(loader_probe({"names"}), "found 0, errors 15");
}

TEST_F(Invisibility, WeakReferencesStayNull) { expect_no_trace_of(loader_probe({"weak"}), "driver 0, runtime 0"); }

TEST_F(Invisibility, ALibraryKeepsItsOwnVariableNamedCuInit) {
  expect_unchanged(loader_probe({"plugins", "libown_variable.so"}), "variable gives 0");
  EXPECT_EQ(calls_to(only_trace(), "cuInit").size(), 1U);
}

TEST_F(Invisibility, ALibraryKeepsItsOwnFunctionNamedCuInit) {
  expect_no_trace_of(loader_probe({"plugins", "libown_function.so"}), "function gives 42");
  box.variables["CUDATRACE_QUIET"] = "1";
  expect_unchanged(loader_probe({"plugins", "liblauncher1.so", "lazy", "libown_function.so"}), "function gives 42");
}

TEST_F(Invisibility, APluginUnderPythonUnwinds) {
  const std::string script = "import ctypes; ctypes.CDLL('" + built("programs/plugins/libunwinding.so") + "').run()";
  expect_unchanged({CUDATRACE_PYTHON, "-S", "-c", script}, "exception unwound\ncaught\nthread unwound\n");
  EXPECT_EQ(calls_to(only_trace(), "cuMemAlloc").size(), 2U);
}

TEST_F(Invisibility, ProgramsWithoutCudaLeaveNoFile) {
  expect_no_trace_of({"sh", "-c", "echo a | tr a b; (exit 3); echo $?; ls /proc/self/fd"}, "b\n3\n");
  expect_no_trace_of({"sh", "-c", "git init -q repository && echo text | git -C repository hash-object -w --stdin"},
                     "8e27be7d");
  expect_no_trace_of({CUDATRACE_PYTHON, "-S", "-c", "import ctypes, zlib; print(zlib.crc32(b'a'))"}, "3904355907");
}

TEST_F(Invisibility, AProgramBuiltWithAddressSanitizerRuns) {
  box.variables.insert({{"LD_PRELOAD", shim_path()}, {"ASAN_OPTIONS", "detect_leaks=0"}});
  EXPECT_EQ(box.run_plain({built("programs/with_asan")}), Outcome{});
  EXPECT_TRUE(box.trace_files().empty());
}

TEST_F(Invisibility, ErrnoIsWhatTheDriverLeft) { expect_unchanged(workload("watches_errno"), "218, errno 33"); }

TEST_F(Invisibility, APendingDlerrorSurvivesCalls) {
  EXPECT_FALSE(contains(expect_unchanged(workload("watches_dlerror"), "libabsent.so").out, "lost"));
}

TEST_F(Invisibility, CallsLeaveNoDlerror) {
  box.variables["FAKE_HOST"] = "nvml=missing";
  EXPECT_EQ(expect_unchanged(workload("watches_for_a_false_dlerror"), "ok").out, "ok\n");
}

TEST_F(Invisibility, NoSignalHandlerOrDescriptorIsLeft) {
  expect_unchanged(workload("watches_signals_and_descriptors"), "next descriptor");
}

TEST_F(Invisibility, SteadyLaunchesAndQueriesMakeNoSystemCall) {
  const int status = box.trace(workload("launches_in_a_steady_state")).status;
  if (only_trace().process.has(format::Process::kBuffered)) GTEST_SKIP() << "this file system is written, not mapped";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(box.trace(workload("launches_from_generated_code")).status, 0);
}

TEST_F(Invisibility, TheProgramsLogCallbackHearsOnlyOfItsOwnCalls) {
  expect_unchanged(workload("listens_to_the_drivers_log"), "heard ");
}

TEST_F(Invisibility, ValgrindFindsNothingToReport) {
  if (std::string_view(CUDATRACE_VALGRIND).empty()) GTEST_SKIP() << "needs valgrind";
  const Words command = {CUDATRACE_VALGRIND, "--quiet", "--read-inline-info=no", built("programs/workload"),
                         "overruns"};
  EXPECT_EQ(box.trace(command), (Outcome{.status = 1, .out = "failed with 1\n"}));
  EXPECT_TRUE(box.diagnose().finds("copy-out-of-bounds", "proven", {}, {"overrun_a_buffer"}));
}

TEST_F(Invisibility, NoContextIsCreatedForEvidence) {
  expect_unchanged(workload("watches_contexts"), "current 0, primary 0");
}

TEST_F(Invisibility, NothingIsSynchronizedOutsideSyncMode) {
  box.variables["FAKE_INJECT"] = "cuCtxSynchronize=abort,cuStreamSynchronize=abort,cuEventSynchronize=abort";
  expect_unchanged(workload("watches_errno"), "ok");
}

TEST_F(Invisibility, ACaptureSurvivesEvidenceAndSyncMode) {
  box.variables["CUDATRACE_SYNC"] = "1";
  expect_unchanged(workload("fails_during_a_capture"), "1\nok");
}

TEST_F(Invisibility, JitLogBuffersHoldWhatTheDriverWrote) {
  expect_unchanged(workload("gives_log_buffers"), "218, size 0x18, same buffer 1");
  const Trace& trace = only_trace();
  ASSERT_FALSE(trace.jit_logs.empty());
  EXPECT_TRUE(contains(trace.jit_logs[0].errors, "Special register argument not allowed"));
}

TEST_F(Invisibility, OnlyInterceptedNamesAreExported) {
  constexpr std::string_view kHooks =
      "dlsym dlopen dlclose dlerror _exit _Exit __asan_default_options execv execve execvp execvpe fexecve execl "
      "execlp execle posix_spawn posix_spawnp system popen abort __assert_fail dladdr dladdr1 __gmon_start__ "
      "sigaction __sigaction signal bsd_signal ssignal sysv_signal __sysv_signal sigset sigaltstack raise "
      "wait waitpid wait3 wait4 waitid "
      "libcudatrace_attach libcudatrace_begin_span libcudatrace_end_span libcudatrace_trace_path "
      "libcudatrace_activity libcudatrace_contexts";
  const Outcome symbols = box.run_plain({"nm", "--dynamic", "--defined-only", "--format=posix", shim_path()});
  ASSERT_TRUE(contains(symbols.out, "dlsym T")) << symbols;
  for (const std::string_view line : split(trimmed(symbols.out), '\n')) {
    const std::string_view name = line.substr(0, line.find_first_of("@ "));
    const bool is_version_node = contains(line, " A ");
    const bool is_nvidias = (name.starts_with("cu") && !name.starts_with("cudatrace")) || name.starts_with("__cuda") ||
                            name.starts_with("nv") || name.starts_with("__nv");
    const bool is_hook = std::ranges::count(split(kHooks, ' '), name) == 1;
    EXPECT_TRUE(is_version_node || is_nvidias || is_hook) << line;
    EXPECT_FALSE(contains(line, "@@lib")) << line;
  }
}

TEST_F(Invisibility, OnlyGlibcIsNeeded) {
  const Outcome headers = box.run_plain({"readelf", "--dynamic", shim_path()});
  ASSERT_TRUE(contains(headers.out, "[libc.so.6]")) << headers;
  for (const std::string_view line : split(headers.out, '\n')) {
    if (!contains(line, "(NEEDED)")) continue;
    const std::string_view library = line.substr(line.find('['));
    EXPECT_TRUE(contains("[libc.so.6][libdl.so.2][libpthread.so.0][librt.so.1]", library) ||
                library.starts_with("[ld-linux"))
        << line;
  }
}

TEST_F(Invisibility, APlainNvccProgramWithNoDriverIsToldSo) {
  box.variables.insert({{"FAKE_DRIVER", "missing"}, {"FAKE_GPUS", "none"}});
  if (!contains(box.run_untraced(loader_probe({"errors"})).out, "driver: libcuda.so.1"))
    GTEST_SKIP() << "a real driver is installed";
  expect_unchanged({built("programs/plain_nvcc")}, "35\n");
  EXPECT_TRUE(box.diagnose().finds("driver-missing"));
}

}  // namespace
}  // namespace cudatrace::test

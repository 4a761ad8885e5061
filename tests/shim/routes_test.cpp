// However a program reaches CUDA, its call is recorded and arrives intact.
#include <unistd.h>

#include <map>
#include <set>

#include "shim/format/pending_arguments.h"
#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Routes : public ShimTest {
 protected:
  void use_refusing_driver() { box.variables["LD_LIBRARY_PATH"] = built("programs/refusing"); }

  // Innermost first.
  static std::vector<format::Location> frames_of(const Trace& trace, const Call& call) {
    std::vector<format::Location> frames;
    for (const StackRecord* stack = find_id(trace.stacks, call.stack); stack != nullptr;
         stack = find_id(trace.stacks, stack->inner)) {
      const std::vector<uint64_t> own = stack->frames.all();
      frames.insert(frames.begin(), own.begin(), own.end());
    }
    return frames;
  }

  void expect_witnesses_in_stacks(const std::string& name) {
    ASSERT_EQ(box.trace(workload(name)).status, 0);
    const Trace& trace = only_trace();
    std::set<uint64_t> witnesses;
    for (const Call* launch : calls_to(trace, "cuLaunchKernel")) {
      const uint64_t witness = launch->arg("gridDimX").value_or(0);
      witnesses.insert(witness);
      EXPECT_EQ(std::ranges::count(frames_of(trace, *launch), witness, format::address_of), 1);
    }
    EXPECT_EQ(witnesses.size(), 2U);
  }
};

TEST_F(Routes, EachWayToAFunctionIsRecordedOnce) {
  expect_unchanged(workload("takes_every_route"), "ok");
  std::vector<uint64_t> routes;
  for (const Call* call : calls_to(only_trace(), "cuMemsetD8")) {
    routes.push_back(call->arg("N").value_or(0));
    EXPECT_EQ(call->info->symbol, routes.back() >= 7 ? "cuMemsetD8_v2_ptds" : "cuMemsetD8_v2");
  }
  EXPECT_EQ(routes, (std::vector<uint64_t>{1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST_F(Routes, TheVersionAskedForChoosesTheSignature) {
  expect_unchanged(workload("asks_for_two_versions"), "unknown name (nil), empty name (nil)");
  const std::vector<const Call*> calls = calls_to(only_trace(), "cuCtxSynchronize");
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_EQ(calls[0]->info->symbol, "cuCtxSynchronize");
  EXPECT_EQ(calls[1]->info->symbol, "cuCtxSynchronize_v2");
}

TEST_F(Routes, AFunctionNewerThanTheHeadersIsLeftAlone) {
  expect_unchanged(workload("calls_a_newer_function"), "21.75 from libcuda.so.1\n21.75 from libcuda.so.1");
}

TEST_F(Routes, OldDriversAreTracedWithWhatTheyHave) {
  for (const std::string version : {"10020", "11040", "12020", "12040"}) {
    Sandbox old({{"FAKE_DRIVER", "version=" + version}});
    EXPECT_EQ(old.trace(workload("overruns")), (Outcome{.status = 1, .out = "failed with 1\n"}));
    EXPECT_TRUE(old.diagnose().finds("copy-out-of-bounds")) << version;
  }
}

TEST_F(Routes, EveryFunctionOfTheHeaderIsRecorded) {
  use_refusing_driver();
  const Outcome outcome = expect_unchanged({built("programs/every_function"), "0"}, "cuMemAlloc_v2 1\n");
  const Trace& trace = only_trace();
  std::set<std::string_view> recorded;
  for (const format::FailureSite& site : trace.failure_sites) recorded.insert(trace.function(site.function).symbol);
  size_t called = 0;
  for (const std::string_view line : split(outcome.out, '\n')) {
    // A lookup that fails is a probe, not a failure.
    if (!line.starts_with("cu") || line.starts_with("cuGetProcAddress")) continue;
    ++called;
    EXPECT_TRUE(recorded.contains(line.substr(0, line.find(' ')))) << line;
  }
  EXPECT_GT(called, 600U);
}

TEST_F(Routes, NoFunctionReadsThroughAWildArgument) {
  use_refusing_driver();
  for (const char* word : {"1", "0x400000000000", "0xfffffffffffffff8"}) {
    expect_unchanged({built("programs/every_function"), word}, "cuMemAlloc_v2 1\n");
  }
}

TEST_F(Routes, StructsFloatsAndLongListsArriveIntact) {
  use_refusing_driver();
  expect_unchanged({built("programs/every_function")},
                   "struct on the stack: <" + std::string(62, '.') +
                       "> 5\nstruct in a register: 1 2 3 4 5 0x6\nfloats: 0x1 0.5 -2.25\n"
                       "many: 1 5 6 7 8 9 2 3 0 1\n");
}

TEST_F(Routes, LargeStructsByValueAreRecordedByTheirFields) {
  expect_unchanged({built("programs/by_value")}, "format 8 16 24 32 2\n");
  const Call& fill = *calls_to(only_trace(), "cudaMemset3D").at(0);
  for (size_t column = 0; column < 8; ++column) EXPECT_EQ(fill.word(column), 11 + column);
}

TEST_F(Routes, ARuntimeLaunchKeepsItsDimensions) {
  expect_unchanged({built("programs/on_cudart12")}, "0\n");
  const Trace& trace = only_trace();
  for (const char* name : {"cudaLaunchKernel", "cuLaunchKernel"}) {
    const std::vector<const Call*> launches = calls_to(trace, name);
    ASSERT_EQ(launches.size(), 1U) << name;
    uint64_t expected = 2;
    for (const char* column : {"gridDimX", "gridDimY", "gridDimZ", "blockDimX", "blockDimY", "blockDimZ"}) {
      EXPECT_EQ(launches[0]->arg(column), expected++) << name << " " << column;
    }
  }
}

TEST_F(Routes, RealRuntimesInOneProcessEachKeepTheirCallers) {
  if (access(built("programs/plugins/libreal_runtime11.so").c_str(), F_OK) != 0 ||
      access(built("programs/plugins/libreal_runtime12.so").c_str(), F_OK) != 0) {
    GTEST_SKIP() << "needs cudart 11 and 12";
  }
  for (const std::string scope : {"local", "global"}) {
    box.variables["CUDATRACE_OUTPUT"] = box.path(scope);
    const Outcome outcome = expect_unchanged(
        loader_probe({"plugins", scope, "libreal_runtime12.so", "libreal_runtime13.so", "libreal_runtime11.so"}),
        "plugin 13 has cudart 13");
    EXPECT_TRUE(contains(outcome.out, "plugin 12 has cudart 12")) << outcome;
    const auto trace = read_whole_trace(box.trace_files(scope).at(0));
    std::vector<uint64_t> devices;
    for (const Call* call : calls_to(*trace, "cudaSetDevice")) devices.push_back(call->arg("device").value_or(0));
    EXPECT_EQ(devices, (std::vector<uint64_t>{12, 13, 11}));
  }
}

TEST_F(Routes, ARepeatedLaunchGetsTheRecordOfTheFirst) {
  using namespace std::string_view_literals;
  expect_unchanged(workload("repeats_a_launch_with_odd_parameters"), "ok");
  const std::vector<const Call*> launches = calls_to(only_trace(), "cuLaunchKernel");
  ASSERT_EQ(launches.size(), 100U);
  const auto fields = [](const Call* call) {
    return std::tuple(call->context, call->thread, call->stack, call->kernel, call->image, call->flags, call->end,
                      call->items.text(ItemType::words));
  };
  for (const Call* launch : launches) {
    EXPECT_EQ(fields(launch), fields(launches.front()));
    EXPECT_EQ(launch->items.text(ItemType::kernel_arguments),
              "a\0\0\0\0\0\0\0bbbbbbb\0ccc\0\0\0\0\0dddddddddd\0\0e\0"sv);
  }
}

TEST_F(Routes, ARepeatedLaunchFollowsTheCurrentContext) {
  box.variables["FAKE_GPUS"] = "sm=90;sm=90";
  expect_unchanged(workload("repeats_a_launch_in_two_contexts"), "ok");
  const Trace& trace = only_trace();
  const std::vector<const Call*> retains = calls_to(trace, "cuDevicePrimaryCtxRetain");
  const std::vector<const Call*> launches = calls_to(trace, "cuLaunchKernel");
  ASSERT_EQ(launches.size(), 100U);
  for (const Call* launch : launches) {
    EXPECT_EQ(launch->context, retains.at(launch->arg("gridDimX").value_or(0) - 1)->arg("pctx"));
  }
}

TEST_F(Routes, ANestedCallNamesTheOneAroundIt) {
  ASSERT_EQ(box.trace({built("programs/nesting"), "1"}).status, 0);
  const Trace& trace = only_trace();
  const Call& host_function = *calls_to(trace, "cudaLaunchHostFunc").at(0);
  const Call& fill = *calls_to(trace, "cudaMemset").at(0);
  EXPECT_EQ(host_function.outer, 0U) << "the call that a longjmp left is no longer around it";
  EXPECT_EQ(fill.outer, host_function.function);
  EXPECT_EQ(calls_to(trace, "cuMemsetD8").at(0)->outer, fill.function);
  EXPECT_EQ(fill.stack, host_function.stack);
  EXPECT_TRUE(trace.threads.at(0).pending().empty());
}

TEST_F(Routes, ACrashLeavesEachLevelWithItsArguments) {
  box.variables["FAKE_INJECT"] = "cuMemsetD8=crash";
  ASSERT_NE(box.trace({built("programs/nesting"), "12345"}).signal, 0);
  const Trace& trace = only_trace();
  const ThreadRecord& thread = trace.threads.at(0);
  Words names;
  for (const format::PendingCall& call : thread.pending()) names.emplace_back(trace.function(call.function).symbol);
  EXPECT_EQ(names, (Words{"cudaLaunchHostFunc", "cudaLaunchHostFunc", "cudaMemset", "cuMemsetD8_v2"}));

  const std::string file = read_text(box.trace_files().at(0));
  for (const format::PendingCall& call : {thread.outer, thread.driver}) {
    const format::PendingArguments expected{.start = call.start, .function = call.function, .words = {0x5000, 7, 96}};
    const size_t size = offsetof(format::PendingArguments, words) + 3 * sizeof(uint64_t);
    EXPECT_TRUE(contains(file, std::string_view(reinterpret_cast<const char*>(&expected), size)));
  }
}

TEST_F(Routes, TileIrIsNotTakenForText) {
  box.trace(workload("loads_tile_ir"));
  EXPECT_EQ(only_trace().images.begin()->second.form, format::ImageForm::tile_ir);
}

TEST_F(Routes, ADeepBoundPluginIsTraced) {
  expect_unchanged(loader_probe({"plugins", "deep", "liblauncher1.so"}), "wait 0");
  const Trace& trace = only_trace();
  EXPECT_EQ(calls_to(trace, "cuLaunchKernel").size(), 3U);
  EXPECT_EQ(calls_to(trace, "cuCtxSynchronize").size(), 1U);
}

TEST_F(Routes, TwoCallersAtOneDepthGetTheirOwnStacks) { expect_witnesses_in_stacks("launches_from_twin_callers"); }

TEST_F(Routes, StaleFramesInsideAnAllocaAreNotBelieved) { expect_witnesses_in_stacks("launches_below_alloca"); }

TEST_F(Routes, APluginLoadedWhereAnotherWasIsNotMistakenForIt) {
  // The first round lets the driver and the shim make their own mappings, which could take the freed addresses.
  const Outcome outcome =
      box.trace(loader_probe({"plugins", "close", "liblauncher1.so", "liblauncher1.so", "liblauncher2.so"}));
  ASSERT_TRUE(outcome.out.ends_with("same address\nlaunch 0\nlaunch 0\nlaunch 0\nwait 0\n")) << outcome;
  const Trace& trace = only_trace();
  const std::vector<const Call*> launches = calls_to(trace, "cuLaunchKernel");
  EXPECT_EQ(launches.size(), 9U);
  for (const Call* launch : launches) {
    const Binary& caller = trace.binaries.at(format::binary_of(frames_of(trace, *launch).at(0)));
    EXPECT_EQ(base_name(caller.path), "liblauncher" + std::to_string(launch->arg("gridDimX").value_or(0)) + ".so");
  }
}

}  // namespace
}  // namespace cudatrace::test

// What needs a GPU's history beside the loader's, or a machine other than this one.
#include <gtest/gtest.h>

#include "analyzer/model/host/library_packages.h"
#include "analyzer/model/host/xid.h"
#include "analyzer/support/text.h"
#include "shim/format/loading.h"
#include "tests/support/sandbox.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

constexpr Time kOneSecond = 1'000'000'000;

class LoadingStory : public testing::Test {
 protected:
  void fail_load(const std::string& requested, const std::string& message, const std::vector<std::string>& needs = {},
                 Id caller = 0) {
    story.writer.record(format::LoadFailure{.time = ++story.now, .caller = format::locate(caller, 1)});
    story.writer.item(ItemType::path, requested).item(ItemType::text, message);
    for (const std::string& name : needs) story.writer.item(ItemType::name, name);
  }

  void miss(const std::string& requested, const std::string& missing, Id caller = 0) {
    fail_load(requested, missing + ": cannot open shared object file: No such file or directory", {}, caller);
  }

  void load_framework(const std::string& path, const std::vector<std::string>& neighbours) {
    story.writer.record(format::FrameworkLibrary{story.now, format::FrameworkLibrary::kAllNeighbours});
    story.writer.item(ItemType::path, "/env/site-packages/" + path);
    for (const std::string& name : neighbours) story.writer.item(ItemType::name, name);
  }

  void load_cuda_torch() { load_framework("torch/lib/libtorch_cpu.so", {"libtorch_cuda.so"}); }
  void load_cpu_jax() { load_framework("jaxlib/libjax_common.so", {"jaxlib-0.7.0.dist-info"}); }
  void run_kernel() { story.start().launch(story.kernel("step")); }
  std::string verdicts_at_exit(int code = 0) { return verdicts(story.exit(code).report()); }
  std::string words() { return words_of(story.report().findings.at(0)); }

  Story story;
};

TEST_F(LoadingStory, AnOptionalLibraryIsNoFindingOnceKernelsRun) {
  miss("libnvinfer.so.8", "libnvinfer.so.8");
  run_kernel();
  EXPECT_EQ(verdicts_at_exit(1), "");
}

TEST_F(LoadingStory, AModuleForAnOptionalLibraryIsNeverWhyAProgramExits) {
  miss("/env/site-packages/arrays/tensors.cpython-312-x86_64-linux-gnu.so", "libcutensor.so.2");
  EXPECT_EQ(verdicts_at_exit(1), "");
}

TEST_F(LoadingStory, APluginForAnOptionalLibraryMattersUntilCudaStarts) {
  miss("/opt/libtensorrt_provider.so", "libnvinfer.so.8");
  EXPECT_EQ(verdicts_at_exit(), "warning:library-not-loaded");
  story.start();
  EXPECT_EQ(verdicts_at_exit(), "");
}

TEST_F(LoadingStory, APluginIsOnlyANoteOnceKernelsRun) {
  miss("/opt/libcuda_provider.so", "libcudnn.so.8");
  run_kernel();
  EXPECT_EQ(verdicts_at_exit(), "note:library-not-loaded");
}

TEST_F(LoadingStory, APluginThatFailsAfterTheLastKernelIsAWarning) {
  run_kernel();
  miss("/opt/libcuda_provider.so", "libcudnn.so.8");
  EXPECT_EQ(verdicts_at_exit(), "warning:library-not-loaded");
  EXPECT_TRUE(contains(words(), "libcudnn.so.8"));
}

TEST_F(LoadingStory, WhatNvidiasLibrariesLookForIsNeverWhyAProgramExits) {
  miss("libnccl-net.so", "libnccl-net.so", story.binary("/usr/lib/libnccl.so.2"));
  EXPECT_EQ(verdicts_at_exit(1), "");
}

TEST_F(LoadingStory, APluginThatLacksTheDriverSaysSo) {
  miss("/opt/libplugin.so", "libcuda.so.1");
  EXPECT_EQ(verdicts_at_exit(), "note:driver-missing");
}

TEST_F(LoadingStory, TheProviderOfAnUnversionedSymbolIsFoundByItsName) {
  story.binary("/usr/lib/libnccl.so.2");
  fail_load("/env/_C.so", "/env/libframework.so: undefined symbol: ncclCommRegister",
            {"libcudart.so.12", "libnccl.so.2"});
  EXPECT_EQ(verdicts_at_exit(), "warning:libraries-mixed");
  EXPECT_TRUE(contains(words(), "/usr/lib/libnccl.so.2")) << words();
}

TEST_F(LoadingStory, AnOldGlibcsWordsAreRead) {
  fail_load("libcublas.so.11",
            "/env/libcublas.so.11: symbol cublasLtGetStatusString, version libcublasLt.so.11 not defined in file "
            "libcublasLt.so.11 with link time reference");
  EXPECT_EQ(verdicts_at_exit(), "warning:libraries-mixed");
  EXPECT_TRUE(contains(words(), "the libcublasLt.so.11 that was found lacks cublasLtGetStatusString")) << words();
}

TEST_F(LoadingStory, AnOldSystemLibraryIsNoMixtureOfCudas) {
  fail_load("/opt/libplugin.so",
            "/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by /opt/libplugin.so)",
            {"libcudart.so.12"});
  EXPECT_EQ(verdicts_at_exit(), "warning:library-not-loaded");
  EXPECT_TRUE(contains(words(), "libstdc++.so.6 is too old")) << words();
}

TEST_F(LoadingStory, Cuda13sCusparseIsPairedWithItsNvjitlink) {
  story.binary("/env/site-packages/nvidia/cu13/lib/libcusparse.so.12");
  story.binary("/opt/toolkit/libnvJitLink.so.13");
  EXPECT_EQ(verdicts_at_exit(), "note:libraries-mixed");
  story.binary("/env/site-packages/nvidia/nvjitlink/lib/libnvJitLink.so.12");
  EXPECT_EQ(verdicts_at_exit(), "");
}

TEST_F(LoadingStory, OnlyOtherHeadersCallThePlainNameInCudart12) {
  story.start().binary("/opt/toolkit/libcudart.so.12");
  story.call("cudaGetDeviceProperties_v2");
  EXPECT_EQ(verdicts_at_exit(), "");
  story.call("cudaGetDeviceProperties");
  EXPECT_EQ(verdicts_at_exit(), "note:libraries-mixed");
}

TEST_F(LoadingStory, ASoundMachineThatWasNeverAsked) {
  story.fact("node:/dev/nvidiactl", "ok");
  load_cuda_torch();
  EXPECT_EQ(verdicts_at_exit(), "note:gpu-not-requested");
  EXPECT_TRUE(contains(words(), ".to(\"cuda\")"));
  EXPECT_EQ(verdicts_at_exit(1), "");
}

TEST_F(LoadingStory, AMachineWithNoDriver) {
  story.fact("node:/dev/nvidiactl", "missing");
  load_cuda_torch();
  EXPECT_EQ(verdicts_at_exit(), "note:driver-missing");
}

TEST_F(LoadingStory, ACpuBuildMattersOnlyWhileNothingElseCanUseTheGpu) {
  story.fact("kernel_module", "NVRM version: 580.65.06");
  load_cpu_jax();
  EXPECT_EQ(verdicts_at_exit(), "warning:cpu-only-build");
  EXPECT_EQ(story.report().findings.at(0).fixes.at(0).command, "pip install 'jax[cuda13]'");
  load_cuda_torch();
  EXPECT_EQ(verdicts_at_exit(), "note:gpu-not-requested note:cpu-only-build");
  story.now += kOneSecond;
  run_kernel();
  EXPECT_EQ(verdicts_at_exit(), "");
}

TEST_F(LoadingStory, TwoPackagesThatOverwriteEachOther) {
  load_framework(
      "onnxruntime/capi/onnxruntime_pybind11_state.so",
      {"libonnxruntime_providers_cuda.so", "onnxruntime-1.20.0.dist-info", "onnxruntime_gpu-1.20.0.dist-info"});
  EXPECT_EQ(verdicts_at_exit(), "warning:cpu-only-build");
  EXPECT_EQ(story.report().findings.at(0).confidence, Confidence::likely);
}

TEST_F(LoadingStory, ACpuBuildIsANoteBesideAFrameworkThatUsedTheGpu) {
  load_cuda_torch();
  run_kernel();
  EXPECT_EQ(verdicts_at_exit(), "");
  load_framework("onnxruntime/capi/onnxruntime_pybind11_state.so", {"onnxruntime-1.20.0.dist-info"});
  ASSERT_EQ(verdicts_at_exit(), "note:cpu-only-build");
  EXPECT_FALSE(contains(words(), "no kernel ran")) << words();
}

TEST_F(LoadingStory, TheBuildToInstallRunsOnThisDriver) {
  const auto command_on = [&](const std::string& driver, const std::string& library) {
    story = {};
    story.fact("kernel_module", "NVRM version: " + driver);
    load_framework(library, {});
    return story.exit(0).report().findings.at(0).fixes.at(0).command;
  };
  EXPECT_EQ(command_on("580.65.06", "torch/lib/libtorch_cpu.so"), "pip install --force-reinstall torch");
  EXPECT_EQ(command_on("550.54.15", "torch/lib/libtorch_cpu.so"), "pip install --force-reinstall 'torch<2.11'");
  EXPECT_EQ(command_on("470.82.01", "jaxlib/libjax_common.so"), "");
}

TEST_F(LoadingStory, TheBuildToInstallExistsForTheTracedMachine) {
  const auto fix_on = [&](const std::string& driver, bool is_jetson, const std::string& library) {
    story = {};
    story.fact("processor", "aarch64");
    story.fact("kernel_module", "NVRM version: " + driver);
    if (is_jetson) story.fact("node:/dev/nvmap", "ok");
    load_framework(library, {});
    return story.exit(0).report().findings.at(0).fixes.at(0);
  };
  const std::string torch = "torch/lib/libtorch_cpu.so";
  EXPECT_TRUE(fix_on("550.54.15", false, torch).command.ends_with("/whl/cu128"));
  EXPECT_EQ(story.report().processes.at(0).processor, "aarch64");
  EXPECT_EQ(fix_on("550.54.15", false, "jaxlib/libjax_common.so").command, "pip install 'jax[cuda12]'");
  EXPECT_EQ(fix_on("550.54.15", false, "onnxruntime/capi/libonnxruntime.so").command, "");
  EXPECT_EQ(fix_on("540.4.0", true, torch).command, "");
  EXPECT_TRUE(contains(words(), "JetPack") && !contains(words(), "update the driver")) << words();
  EXPECT_TRUE(fix_on("580.00", true, torch).command.ends_with("/whl/cu130"));
}

TEST_F(LoadingStory, ATraceThatNamesNoProcessorIsOfX86) {
  EXPECT_EQ(story.exit(0).report().processes.at(0).processor, "x86_64");
}

TEST_F(LoadingStory, AJetsonHasADriverWithoutTheUsualDeviceFiles) {
  story.fact("node:/dev/nvidiactl", "missing");
  story.fact("node:/dev/nvmap", "ok");
  load_cuda_torch();
  EXPECT_EQ(verdicts_at_exit(), "note:gpu-not-requested");
}

TEST_F(LoadingStory, AMissingLibraryIsTakenFromTheReleaseThatIsLoaded) {
  story.fact("kernel_module", "NVRM version: 580.65.06");
  story.binary("/env/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12");
  miss("/opt/libplugin.so", "libcudnn.so.9");
  EXPECT_EQ(story.exit(0).report().findings.at(0).fixes.at(0).command, "pip install 'nvidia-cudnn-cu12==9.*'");
}

TEST_F(LoadingStory, ALibraryThatTheDriverCannotRunIsNotSuggested) {
  story.fact("kernel_module", "NVRM version: 550.54.15");
  miss("/opt/libplugin.so", "libcublas.so.13");
  ASSERT_EQ(verdicts_at_exit(), "warning:library-not-loaded");
  EXPECT_TRUE(contains(words(), "use a build for CUDA 12") && !contains(words(), "pip install")) << words();
}

TEST_F(LoadingStory, OpenClIsABlindSpotAndNoProofOfAnIdleGpu) {
  story.fact("node:/dev/nvidiactl", "ok");
  load_cuda_torch();
  story.binary("/usr/lib/libnvidia-opencl.so.1");
  EXPECT_EQ(verdicts_at_exit(), "");
  EXPECT_PRED2(contains, story.report().blind_spots.at(0), "OpenCL");
}

TEST_F(LoadingStory, AWheelsOwnDriverExplainsOnlyWhatTwoDriversCause) {
  const auto verdicts_for = [&](const char* function, int result, bool has_copy) {
    story = {};
    story.start();
    if (has_copy) story.binary("/env/site-packages/solver.libs/libcuda-1a2b3c4d.so.550.54.15");
    story.call(function, {.arguments = {{"ordinal", 4}}, .result = result});
    return verdicts_at_exit(1);
  };
  EXPECT_EQ(verdicts_for("cuDeviceGet", 3, true), "error:driver-loaded-twice");
  EXPECT_PRED2(contains, words(), "the package solver brought its own");
  EXPECT_NE(verdicts_for("cuDeviceGet", 3, false), "error:driver-loaded-twice");
  EXPECT_EQ(verdicts_for("cuDeviceGet", 101, true), "error:device-ordinal");
}

TEST_F(LoadingStory, AnNvlinkXidCountsWhenItIsFatalAlsoUnderMig) {
  const auto count_with = [&](const std::string& rest) {
    story = {};
    story.fact("xid", "NVRM: Xid (PCI:0000:3b:00" + rest);
    Device device;
    device.pci_address = "0000:3B:00.0";
    return hardware_xids(Modelled(story).process, &device).size();
  };
  EXPECT_EQ(count_with("): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 00"), 1U);
  EXPECT_EQ(count_with("): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 13"), 0U);
  EXPECT_EQ(count_with(" GPU-I:05): 48, pid=7, a double-bit error"), 1U);
}

class JitStory : public LoadingStory {
 protected:
  void load(const std::string& code, format::ImageForm form, Time duration) {
    story.start();
    story.writer.record(format::Image{.id = 1, .form = form, .size = code.size()});
    story.writer.record(format::ImageContents{.image = 1}).item(ItemType::device_code, code);
    story.call("cuModuleLoadData", {.image = 1}, [&] { story.now += duration; });
  }

  void load_ptx(Time duration) {
    load(".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry step() { ret; }\n", format::ImageForm::text,
         duration);
  }
};

TEST_F(JitStory, SecondsOfCompilingAreANoteThatSaysWhetherTheCacheKeepsIt) {
  story.environment({"CUDA_CACHE_DISABLE=1"});
  load_ptx(3 * kOneSecond);
  ASSERT_EQ(verdicts_at_exit(), "note:slow-jit");
  for (const char* part : {"3.0 s", "compute_75", "sm_90", "every run"})
    EXPECT_TRUE(contains(words(), part)) << words();
}

TEST_F(JitStory, AQuickCompilationIsNot) {
  load_ptx(kOneSecond / 2);
  EXPECT_EQ(verdicts_at_exit(), "");
}

TEST_F(JitStory, ASlowLoadOfACubinIsNot) {
  load(test::read_text(CUBIN), format::ImageForm::elf, 3 * kOneSecond);
  EXPECT_EQ(verdicts_at_exit(), "");
}

TEST(LibraryPackages, ASonameGivesItsReleaseAndItsPackage) {
  EXPECT_EQ(cuda_release_of({"libcufft.so.11", "libcuda.so.1"}), 12);
  EXPECT_EQ(cuda_release_of({"libcusparse.so.12"}), 0);
  EXPECT_EQ(cuda_release_of({"libcusparse.so.12", "libcusolver.so.11"}), 12);
  EXPECT_EQ(cuda_release_of({"libcudart.so.12", "libcudart.so.13"}), 0);
  EXPECT_EQ(pip_requirement_for("libcufft.so.11", 13), "nvidia-cufft-cu12==11.*");
  EXPECT_EQ(pip_requirement_for("libcudnn.so.9", 12, WheelPlatform::aarch64), "nvidia-cudnn-cu12==9.*");
  EXPECT_EQ(pip_requirement_for("libcudnn.so.8", 12, WheelPlatform::aarch64), "");
  EXPECT_EQ(pip_requirement_for("libcufft.so.10", 11, WheelPlatform::aarch64), "nvidia-cufft-cu11==10.*");
  EXPECT_EQ(pip_requirement_for("libnccl.so.2", 11, WheelPlatform::aarch64), "");
  EXPECT_EQ(pip_requirement_for("libcublas.so.12", 12, WheelPlatform::jetson), "");
  EXPECT_EQ(pip_requirement_for("libcublasLt.so.13", 0), "nvidia-cublas==13.*");
  EXPECT_EQ(pip_requirement_for("libcudnn_ops.so.9", 13), "nvidia-cudnn-cu13==9.*");
  EXPECT_EQ(pip_requirement_for("libcudnn_ops_infer.so.8", 13), "nvidia-cudnn-cu12==8.*");
  EXPECT_EQ(pip_requirement_for("libcudnn.so.7", 12), "");
  EXPECT_EQ(pip_requirement_for("libcufile.so.0", 12), "nvidia-cufile-cu12");
  EXPECT_EQ(pip_requirement_for("libnppig.so.13", 12), "nvidia-npp==13.*");
  EXPECT_EQ(pip_requirement_for("libcudart.so.10.2", 12), "");
  EXPECT_EQ(pip_requirement_for("libcudnn.so", 12), "");
}

}  // namespace
}  // namespace cudatrace

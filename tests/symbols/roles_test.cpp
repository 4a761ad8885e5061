#include "analyzer/symbols/roles.h"

#include <gtest/gtest.h>

namespace cudatrace {
namespace {

using enum FrameRole;

Frame native(const std::string& function, const std::string& binary = "/opt/app", const std::string& file = "") {
  Frame frame{.function = function, .file = file, .binary = binary};
  frame.role = role_of(frame);
  return frame;
}

Frame python(const std::string& file) {
  Frame frame{.python = true, .function = "forward", .file = file};
  frame.role = role_of(frame);
  return frame;
}

TEST(Roles, AStaticRuntimeIsKnownByItsNames) {
  for (const char* name : {"libcudart_static_4d8b33a1", "__cudart512", "cudart::cudaApiMalloc(void**, unsigned long)",
                           "cudaMemcpyAsync_ptsz", "cudaError cudaMalloc<float>(float**, unsigned long)",
                           "__device_stub__Z4fillPfi(float*, int)"}) {
    EXPECT_EQ(native(name).role, cuda_runtime) << name;
  }
  EXPECT_EQ(native("cudaMalloc<float>", "/opt/app", "/cuda/include/cuda_runtime.h").role, cuda_runtime);
}

TEST(Roles, TheProgramsOwnCudaHelpersStayItsOwn) {
  EXPECT_EQ(native("cudaCheck").role, program);
  EXPECT_EQ(native("cudaMallocChecked(unsigned long)").role, program);
  EXPECT_EQ(native("cudaLaunchSolver", "/opt/app", "solver.cu").role, program);
  EXPECT_EQ(native("std::vector<int> solve<int>(int)").role, program);
  EXPECT_EQ(native("", "/opt/libcudautils.so").role, program);
}

TEST(Roles, LibrariesAndPackagesAreKnownByPath) {
  EXPECT_EQ(native("", "/v/lib/python3.12/site-packages/nvidia/cu13/lib/libcublasLt.so.13").role, cuda_library);
  EXPECT_EQ(native("", "/v/lib/python3.12/site-packages/x.libs/libcudart-9335f6a2.so.12").role, cuda_runtime);
  EXPECT_EQ(native("", "/usr/bin/python3.12").role, system);
  EXPECT_EQ(component_of(python("/v/lib/python3.12/site-packages/torch/nn/linear.py")), "PyTorch");
  EXPECT_EQ(component_of(python("/usr/lib/python3/dist-packages/qiskit_aer/job.py")), "qiskit_aer");
  EXPECT_EQ(python("/usr/lib/python3.12/threading.py").role, framework);
  EXPECT_EQ(python("/home/me/torch/train.py").role, program);
}

TEST(Roles, AStackIsTrimmedAtBothEnds) {
  const Stack stack = {
      native("", "libcuda.so.1"),      native("cudaMalloc", "libcudart.so.13"),  native("", "libcublas.so.13"),
      native("", "libcudnn_ops.so.9"), native("at::conv()", "libtorch_cuda.so"), python("train.py"),
      native("Py_RunMain", "python3"), native("__libc_start_main", "libc.so.6")};
  EXPECT_EQ(without_runtime(stack).size(), 4U);
  ASSERT_EQ(from_program(stack).size(), 1U);
  EXPECT_EQ(from_program(stack)[0].file, "train.py");
  EXPECT_EQ(runtime_entry(stack), "cudaMalloc");
  EXPECT_EQ(library_entry(stack), "cuDNN");
}

TEST(Roles, AFrameworkIsKnownByItsBinariesFunctionsAndPackages) {
  for (const Frame& frame :
       {native("", "/lib/libc10_cuda.so"), native("at::conv()"), python("/site-packages/torch/a.py")}) {
    EXPECT_EQ(framework_of(frame), &pytorch());
  }
  EXPECT_EQ(framework_of(native("", "/lib/libnccl.so.2")), nullptr);
  EXPECT_EQ(framework_of(python("/home/me/torch/train.py")), nullptr);
}

TEST(Roles, APlaceIsALineOrElseAnAddress) {
  const Frame stripped{.binary = "/scratch/7/app", .offset = 0x1f};
  const Frame line{.file = "/src/a.cu", .line = 3, .binary = "/opt/app", .offset = 0x20};
  EXPECT_EQ(place_of({line, stripped}), "a.cu:3 app+0x1f");
  EXPECT_EQ(place_of({line, stripped}, 1), "a.cu:3");
}

TEST(Roles, AStrippedProgramLosesOnlyItsStartUp) {
  const Stack stack = {native(""), native(""), native("", "libc.so.6"), native("__libc_start_main", "libc.so.6"),
                       native("")};
  EXPECT_EQ(from_program(stack).size(), 2U);
  EXPECT_EQ(runtime_entry(stack), "");
  EXPECT_EQ(library_entry(stack), "");
}

}  // namespace
}  // namespace cudatrace

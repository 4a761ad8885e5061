#include "analyzer/symbols/names.h"

#include <gtest/gtest.h>

namespace cudatrace {
namespace {

// "*16" for a pointer to 16-byte data, "-" for a value.
std::string parameter_shapes(std::string_view mangled) {
  std::string shapes;
  const std::vector<KernelParameter> parameters = kernel_parameters(mangled).value();
  for (const KernelParameter& parameter : parameters) {
    shapes += parameter.pointer ? "*" + std::to_string(parameter.alignment) + " " : "- ";
  }
  return shapes;
}

TEST(Names, OnlyMangledNamesAreDemangled) {
  EXPECT_EQ(demangle("_Z4fillPfi"), "fill(float*, int)");
  EXPECT_EQ(demangle("f"), "f");
  EXPECT_EQ(demangle("_Z4fi"), "_Z4fi");
}

TEST(Names, ANameThatDoublesAtEachStepStaysMangled) {
  std::string name = "_Z1f1AIiiE";
  for (const char step : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    name += std::string("S_IS") + step + "_S" + step + "_E";
    if (step == '0') {
      EXPECT_EQ(demangle(name), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
  }
  EXPECT_EQ(demangle(name), name);
}

TEST(Names, BareNameKeepsOnlyTheScope) {
  EXPECT_EQ(bare_name("unsigned long ns::Box<int>::fill<float>(float*, void (*)(int)) const"), "ns::Box::fill");
  EXPECT_EQ(bare_name("cudaMalloc<float>"), "cudaMalloc");
  EXPECT_EQ(bare_name("ns::Less::operator<(int)"), "ns::Less::operator<");
  EXPECT_EQ(bare_name("main::{lambda(int)#1}::operator()(int) const"), "main::{lambda(int)#1}::operator()");
  EXPECT_EQ(bare_name(""), "");
}

TEST(Names, ShortNameDropsTheLeastTellingPartFirst) {
  const std::string name =
      "void at::(anonymous namespace)::each<4, at::Fill<c10::Half>, std::array<char*, 1ul> >(int, char*)";
  EXPECT_EQ(short_name(name, 80), "at::each<4, at::Fill<c10::Half>, std::array<char*, 1ul> >(int, char*)");
  EXPECT_EQ(short_name(name, 55), "at::each<4, at::Fill<...>, std::array<...> >(...)");
  EXPECT_EQ(short_name(name, 30), "at::each<...>(int, char*)");
  for (size_t limit = 3; limit < 100; ++limit) EXPECT_LE(short_name(name, limit).size(), limit);
}

TEST(Names, UnbalancedNamesAreStillShortened) {
  for (const char* name : {")", "(", ">>>(", "<<<<)", "operator", "f(>)", " const", "()"}) {
    EXPECT_LE(short_name(name, 3).size(), 3U) << name;
  }
}

TEST(KernelParameters, PointersHaveTheAlignmentOfTheirData) {
  EXPECT_EQ(parameter_shapes("_Z9load_widePKcP6float4"), "*1 *16 ");
  EXPECT_EQ(parameter_shapes("_Z1kP6float3P7double4P6uchar2P6__halfPv"), "*4 *16 *2 *2 *0 ");
  EXPECT_EQ(parameter_shapes("_Z1kPPfPA4_dP5Thing"), "*8 *8 *0 ");
  EXPECT_EQ(parameter_shapes("_Z5scaleIdEvPT_S0_"), "*8 - ");
}

TEST(KernelParameters, ValuesAndFunctionsAreNoPointers) {
  EXPECT_EQ(parameter_shapes("_Z1k4PairIPfiEPFviiEm"), "- - - ");
  EXPECT_EQ(parameter_shapes("_Z1kv"), "");
  EXPECT_FALSE(kernel_parameters("saxpy").has_value());
}

}  // namespace
}  // namespace cudatrace

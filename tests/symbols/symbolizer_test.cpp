#include "analyzer/symbols/symbolizer.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "analyzer/support/error.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/elf_file.h"
#include "analyzer/symbols/roles.h"

void launch_three_kernels(void (*observer)());

namespace cudatrace {
namespace {

namespace fs = std::filesystem;

BinaryId identify(const std::string& path) {
  const auto file = ElfFile::open(path);
  return {path, file->build_id(), file->size(), file->mtime_ns()};
}

std::pair<std::string, uint64_t> locate(void* address) {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  return {*map->l_name == '\0' ? "/proc/self/exe" : map->l_name, reinterpret_cast<uint64_t>(address) - map->l_addr};
}

struct CallSite {
  uint64_t exported = 0;
  uint64_t address = 0;
  uint32_t inner_line = 0;
  uint32_t outer_line = 0;
};

CallSite probed_site;

void probe_call_site(int inner_line, int outer_line) {
  probed_site.address = locate(__builtin_return_address(0)).second;
  probed_site.inner_line = inner_line;
  probed_site.outer_line = outer_line;
}

CallSite call_site_in(const std::string& library) {
  void* step = dlsym(dlopen(library.c_str(), RTLD_NOW), "exported_step");
  reinterpret_cast<void (*)(void (*)(int, int))>(step)(probe_call_site);
  probed_site.exported = locate(step).second;
  return probed_site;
}

class SymbolizerTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder + "/any/layout"); }
  void TearDown() override { fs::remove_all(folder); }

  void expect_full_frames(const Stack& frames) const {
    ASSERT_EQ(frames.size(), 2U);
    EXPECT_EQ(frames[0].function, "solver::relax(void (*)(int, int), int)");
    EXPECT_TRUE(frames[0].inlined);
    EXPECT_EQ(frames[0].line, site.inner_line);
    EXPECT_EQ(frames[1].function, "hidden_step(void (*)(int, int))");
    EXPECT_FALSE(frames[1].inlined);
    EXPECT_EQ(frames[1].line, site.outer_line);
    EXPECT_EQ(base_name(frames[1].file), "call_sites.cpp");
    EXPECT_EQ(frames[1].offset, site.address);
  }

  static void expect_no_name(const Stack& frames) {
    ASSERT_EQ(frames.size(), 1U);
    EXPECT_EQ(frames[0].function, "");
    EXPECT_EQ(frames[0].file, "");
  }

  std::string folder = testing::TempDir() + "symbols-" + std::to_string(getpid());
  BinaryId full = identify(FIXTURES "/libcall_sites.so");
  BinaryId stripped = identify(FIXTURES "/stripped.so");
  CallSite site = call_site_in(full.path);
};

TEST_F(SymbolizerTest, GivesInlinedFramesWithTheirLines) {
  expect_full_frames(Symbolizer().resolve(full, site.address));
}

TEST_F(SymbolizerTest, NeedsNoAddressTable) {
  expect_full_frames(Symbolizer().resolve(identify(FIXTURES "/no_aranges.so"), site.address));
}

TEST_F(SymbolizerTest, StrippedCodeNeverGetsANeighboursName) {
  Symbolizer symbolizer;
  expect_no_name(symbolizer.resolve(stripped, site.address));
  const uint64_t past_end = site.exported + ElfFile::open(stripped.path)->function_holding(site.exported)->size;
  expect_no_name(symbolizer.resolve(stripped, past_end, AddressKind::exact));
  EXPECT_EQ(symbolizer.resolve(stripped, past_end)[0].function, "exported_step");
}

TEST_F(SymbolizerTest, NamesAFunctionOnlyAtItsFirstByte) {
  EXPECT_EQ(Symbolizer().function_at(full, site.exported).mangled, "exported_step");
  EXPECT_EQ(Symbolizer().function_at(full, site.exported + 1).mangled, "");
  EXPECT_TRUE(Symbolizer().function_at(full, site.exported).has_symbol_table);
  EXPECT_FALSE(Symbolizer().function_at(stripped, site.exported).has_symbol_table);
}

TEST_F(SymbolizerTest, IgnoresABinaryThatHasChanged) {
  full.build_id[0] ^= 1;
  expect_no_name(Symbolizer().resolve(full, site.address));

  BinaryId plain = identify(FIXTURES "/libcall_sites_no_id.so");
  ASSERT_EQ(plain.build_id, "");
  const uint64_t address = call_site_in(plain.path).address;
  EXPECT_EQ(Symbolizer().resolve(plain, address).size(), 2U);
  ++plain.mtime_ns;
  expect_no_name(Symbolizer().resolve(plain, address));
}

TEST_F(SymbolizerTest, FindsDebugFilesByBuildIdAndOpensNoPipe) {
  fs::copy(FIXTURES "/call_sites.debug", folder + "/any/layout/renamed");
  ASSERT_EQ(mkfifo((folder + "/pipe").c_str(), 0600), 0);
  expect_full_frames(Symbolizer({folder}).resolve(stripped, site.address));
  full.path = folder + "/pipe";
  expect_no_name(Symbolizer().resolve(full, site.address));
  EXPECT_THROW(Symbolizer({folder + "/absent"}), InputError);
}

TEST_F(SymbolizerTest, CarriesItsAnswersToAMachineWithoutTheBinary) {
  Symbolizer here;
  here.resolve(full, site.address);
  here.function_at(full, site.exported);
  Symbolizer there;
  there.seed(here.resolved());
  full.path = "~/redacted/libcall_sites.so";
  expect_full_frames(there.resolve(full, site.address));
  EXPECT_EQ(there.function_at(full, site.exported).mangled, "exported_step");
}

TEST_F(SymbolizerTest, DebugFilesImproveOnSeededAnswers) {
  Symbolizer here;
  here.resolve(stripped, site.address);
  fs::copy(FIXTURES "/call_sites.debug", folder);
  Symbolizer there({folder});
  there.seed(here.resolved());
  expect_full_frames(there.resolve(stripped, site.address));
}

TEST(NvccStubs, AreTrimmedToTheLineOfTheLaunch) {
  static std::vector<Stack> stacks;
  stacks.clear();
  launch_three_kernels([] {
    std::array<void*, 16> addresses{};
    const int depth = backtrace(addresses.data(), addresses.size());
    Symbolizer symbolizer;
    Stack& stack = stacks.emplace_back();
    for (int i = 0; i < depth; ++i) {
      const auto [path, address] = locate(addresses[i]);
      for (const Frame& frame : symbolizer.resolve(identify(path), address)) {
        if (!stack.empty() || frame.function == "__cudaLaunchKernel") stack.push_back(frame);
      }
    }
  });
  ASSERT_EQ(stacks.size(), 3U);
  for (uint32_t i = 0; i < stacks.size(); ++i) {
    const Frame top = from_program(stacks[i]).at(0);
    EXPECT_EQ(top.function, "launch_three_kernels(void (*)())");
    EXPECT_EQ(base_name(top.file), "launches.cu");
    EXPECT_EQ(top.line, from_program(stacks[0]).at(0).line + i);
    EXPECT_EQ(runtime_entry(stacks[i]), "cudaLaunchKernel");
  }
}

}  // namespace
}  // namespace cudatrace

#include <sys/stat.h>

#include "analyzer/support/archive.h"
#include "tests/image/samples.h"

namespace cudatrace {
namespace {

SampleMembers members_of(Bytes bytes, ArchiveLimits limits = {}) {
  SampleMembers members;
  ArchiveBudget budget{limits};
  visit_archive(bytes, budget, [&](ArchiveMember& member) {
    const std::string head(member.head(2));
    members.emplace_back(member.name(), member.bytes());
    EXPECT_EQ(head, members.back().second.substr(0, 2));
  });
  return members;
}

TEST(File, SaysWhyItCannotBeRead) {
  const ScratchFolder folder;
  const std::string pipe = folder.path() + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(is_refused([&] { File(folder.path() + "/absent").bytes(); }, "No such file"));
  EXPECT_TRUE(is_refused([&] { File(folder.path()).bytes(); }, "is a folder"));
  EXPECT_TRUE(is_refused([&] { File(pipe).bytes(); }, "not a regular file"));
  EXPECT_EQ(File(folder.add("empty", "")).bytes(), "");
}

TEST(File, IsWrittenWholeAndPrivateOrNotAtAll) {
  const ScratchFolder folder;
  const std::string path = folder.add("out", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(File(path).bytes(), "old");
  write_file(path, "new");
  EXPECT_EQ(File(path).bytes(), "new");
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_EQ(files_under(folder.path()), std::vector{path});
  EXPECT_TRUE(is_refused([&] { write_file(folder.path() + "/absent/out", ""); }, "cannot write"));
}

TEST(File, IsListedOnceWhateverLinksThereAre) {
  const ScratchFolder folder;
  const std::string path = folder.add("libx.so.1", "x");
  std::filesystem::create_symlink("libx.so.1", folder.path() + "/libx.so");
  std::filesystem::create_symlink(".", folder.path() + "/loop");
  std::filesystem::create_symlink("absent", folder.path() + "/dangling");
  EXPECT_EQ(files_under(folder.path()), std::vector{path});
}

TEST(Archive, VisitsEachFormat) {
  const SampleMembers members = {{"a.o", "first"}, {"empty", ""}, {"b.o", std::string(200'000, 'x')}};
  for (const char* extension : {".zip", ".tar", ".tar.gz", ".a"}) {
    const std::string bytes = sample_archive(extension, members);
    EXPECT_TRUE(looks_like_archive(bytes)) << extension;
    EXPECT_EQ(members_of(bytes), members) << extension;
    EXPECT_TRUE(is_refused([&] { members_of(bytes.substr(0, bytes.find_last_not_of('\0') * 3 / 5)); }, "cut off"))
        << extension;
  }
}

TEST(Archive, NamesTheLimitThatWasPassed) {
  const std::string zip = sample_archive(".zip", {{"a", std::string(3000, 'x')}, {"b", std::string(3000, 'x')}});
  EXPECT_TRUE(is_refused([&] { members_of(zip, {.members = 1}); }, "limit of 1 members"));
  EXPECT_TRUE(is_refused([&] { members_of(zip, {.member_size = 2048}); }, "limit of 2 KiB for one member"));
  EXPECT_TRUE(is_refused([&] { members_of(zip, {.total_size = 4096}); }, "more than the limit of 4 KiB"));
}

}  // namespace
}  // namespace cudatrace

#include "analyzer/model/process/messages.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

namespace cudatrace {
namespace {

TEST(Messages, APathIsAboutNothing) {
  EXPECT_EQ(names_of(topics_of("cannot read /opt/cuda/memory.txt")), "");
  EXPECT_EQ(names_of(topics_of("in /opt/app\nCUDA out of memory")), "the GPU, CUDA, memory");
}

TEST(Messages, NanIsAWholeWord) {
  EXPECT_EQ(names_of(topics_of("NaN in the loss")), "a NaN");
  EXPECT_EQ(names_of(topics_of("3 nanoseconds for a banana")), "");
}

TEST(Messages, TheNameOfEachTopicHasThatTopicAndNoUnrelatedOne) {
  for (const Topic topic :
       {Topic::gpu, Topic::cuda, Topic::nccl, Topic::memory, Topic::fork, Topic::build, Topic::nan}) {
    Topics topics;
    topics.set(static_cast<size_t>(topic));
    if (topic == Topic::cuda || topic == Topic::nccl) topics.set(static_cast<size_t>(Topic::gpu));
    EXPECT_EQ(topics_of("(withheld; about " + names_of(topics) + ")").to_string(), topics.to_string());
  }
}

TEST(Messages, ASizeIsReadAsEachFrameworkWritesIt) {
  const std::vector<WrittenSize> sizes = sizes_in("GPU 0: 4,096 bytes, 1.50GiB and 20 MiB in 3 blocks; 1e999");
  ASSERT_EQ(sizes.size(), 3U);
  EXPECT_EQ(sizes[0].bytes(), 4096U);
  EXPECT_EQ(sizes[1].bytes(), uint64_t{3} << 29);
  EXPECT_EQ(sizes[2].bytes(), uint64_t{20} << 20);
}

TEST(Messages, ARoundedSizeFitsItsRequestAndNoOther) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const uint64_t bytes = (uint64_t{1} << 30) + random() % (uint64_t{1} << 37);
    const auto sizes = sizes_in(fmt::format("Tried to allocate {:.2f} GiB.", static_cast<double>(bytes) / (1 << 30)));
    ASSERT_EQ(sizes.size(), 1U);
    EXPECT_TRUE(sizes[0].is_rounded_from(bytes)) << bytes;
    EXPECT_FALSE(sizes[0].is_rounded_from(bytes + (uint64_t{16} << 20))) << bytes;
  }
}

}  // namespace
}  // namespace cudatrace

#include "analyzer/model/memory/regions.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/trace/story.h"

namespace cudatrace {
namespace {

constexpr uint64_t kBase = 0x7f0000000000;
constexpr uint64_t kAddressesUsed = 256;
constexpr Time kLifeOfStory = 100;

TEST(Regions, FindTheMemoryOfAnAddressAtATime) {
  Story story;
  story.start().object(ObjectKind::reservation, 0x1000, 0x10000);
  Object& first = story.allocate(0x2000, 0x100);
  story.call("cuMemFree_v2");
  first.ended = story.moment();
  const Time between = story.now;
  story.allocate(0x2080, 0x10);
  const Modelled model(story);
  const Regions& regions = regions_of(model.process);
  EXPECT_EQ(regions.live_at(0x20ff, first.ended.time)->size, 0x100U);
  EXPECT_EQ(regions.live_at(0x2100, first.ended.time), nullptr);
  EXPECT_EQ(regions.live_at(0x2080, between), nullptr);
  EXPECT_EQ(regions.allocation_at(0x2080, between)->size, 0x100U);
  EXPECT_EQ(regions.live_at(0x2080, story.now)->size, 0x10U);
  EXPECT_EQ(regions.history_at(0x2080, story.now).size(), 3U);
}

uint64_t number_below(std::mt19937_64& random, uint64_t limit) { return random() % limit; }

// Ranges overlap, some are empty, and some run past the last address.
void add_random_memory(Story& story, std::mt19937_64& random, uint64_t base) {
  using enum ObjectKind;
  constexpr std::array kKinds = {device_memory, pool_memory, pinned_memory, reservation, stream};
  for (Time made = 1; made < kLifeOfStory; made += 1 + number_below(random, 6)) {
    Object& object = story.object(kKinds.at(number_below(random, kKinds.size())),
                                  base + number_below(random, kAddressesUsed), number_below(random, 64));
    object.created.time = Story::kStart + made;
    if (number_below(random, 4) != 0) object.ended.time = object.created.time + number_below(random, 30);
  }
}

// The newest comes first.
std::vector<const Object*> scan_for(const Trace& trace, uint64_t address, Time time) {
  std::vector<const Object*> found;
  for (const Object& object : trace.objects) {
    const bool is_memory = object.kind != ObjectKind::stream;
    if (is_memory && covers(object, address) && object.created.time <= time) found.insert(found.begin(), &object);
  }
  return found;
}

TEST(Regions, AgreeWithAScanOfAllObjects) {
  std::map<Pointee::Flaw, int> seen;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const uint64_t base = seed % 4 == 0 ? 0 - kAddressesUsed : kBase;
    Story story;
    add_random_memory(story, random, base);
    const Modelled model(story);
    for (int query = 0; query < 100; ++query) {
      const uint64_t address = base + number_below(random, kAddressesUsed);
      const uint64_t range = 1 + number_below(random, 32);
      const Time time = Story::kStart + number_below(random, kLifeOfStory);
      const std::vector<const Object*> history = scan_for(model.trace, address, time);
      ASSERT_EQ(regions_of(model.process).history_at(address, time), history);

      const auto newest = [&](bool addressable, bool alive) {
        const auto found = std::ranges::find_if(history, [&](const Object* object) {
          return is_addressable(object->kind) == addressable && is_alive(*object, time) == alive;
        });
        return found != history.end() ? *found : nullptr;
      };
      std::pair<const Object*, Pointee::Flaw> expected = {nullptr, Pointee::Flaw::none};
      if (const Object* live = newest(true, true)) {
        const bool overruns = live->size != 0 && address - live->handle + range > live->size;
        expected = {live, overruns ? Pointee::Flaw::overrun : Pointee::Flaw::none};
      } else if (const Object* freed = newest(true, false)) {
        expected = {freed, Pointee::Flaw::freed};
      } else if (const Object* reservation = newest(false, true)) {
        expected = {reservation, Pointee::Flaw::unmapped};
      }
      const Pointee pointee = check_pointer({.process = &model.process}, address, range, time);
      ASSERT_EQ(std::pair(pointee.object, pointee.flaw()), expected);
      ++seen[expected.second];
    }
  }
  EXPECT_EQ(seen.size(), 4U) << "each flaw must occur";
}

TEST(Regions, FindTheTensorInItsSegmentAsAScanDoes) {
  int live = 0;
  int freed = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Story story;
    story.object(ObjectKind::device_memory, kBase, kAddressesUsed / 2);
    std::vector<Tensor> tensors;
    std::string bytes;
    for (Time made = Story::kStart + 1; made < Story::kStart + kLifeOfStory; made += number_below(random, 6)) {
      const Time end = number_below(random, 4) != 0 ? made + number_below(random, 30) : 0;
      tensors.push_back(
          {kBase + number_below(random, kAddressesUsed), 1 + number_below(random, 32), tensors.size() + 1, made, end});
      bytes += bytes_of(tensors.back());
    }
    const Time fault = Story::kStart + kLifeOfStory;
    const Time whole_since = Story::kStart + number_below(random, kLifeOfStory);
    story.writer.record(format::TensorList{fault, whole_since, tensors.size()}).item(ItemType::words, bytes);
    // These two are about other failures.
    for (const Time time : {fault - 1, fault + 1}) story.writer.record(format::TensorList{time});
    const Modelled model(story);
    const Failure failure{.process = &model.process, .time = fault, .result = result::kIllegalAddress};
    for (int query = 0; query < 100; ++query) {
      const uint64_t address = kBase + number_below(random, kAddressesUsed);
      const Time time = Story::kStart + number_below(random, kLifeOfStory);
      Tensor last;
      for (const Tensor& tensor : tensors) {
        const bool in_segment = address < kBase + kAddressesUsed / 2;
        if (in_segment && address - tensor.address < tensor.size && tensor.made <= time) last = tensor;
      }
      const bool is_live = is_alive(last, time);
      const Pointee pointee = check_pointer(failure, address, 0, time);
      ASSERT_EQ(pointee.tensor.value_or(Tensor()).serial, is_live ? last.serial : 0);
      ASSERT_EQ(pointee.freed_tensor.value_or(Tensor()).serial, !is_live && time > whole_since ? last.serial : 0);
      live += pointee.tensor && pointee.size == last.size && pointee.object->handle == kBase ? 1 : 0;
      freed += pointee.freed_tensor ? 1 : 0;
    }
  }
  EXPECT_GT(live, 100);
  EXPECT_GT(freed, 100);
}

TEST(Regions, DoubtAFreedPointerWhoseAddressTheHostHasMappedAgain) {
  for (const ObjectKind kind : {ObjectKind::pinned_memory, ObjectKind::registered_memory}) {
    const Object memory{.kind = kind};
    Pointee pointee{Pointee::State::freed, kBase, &memory};
    EXPECT_TRUE(pointee.is_surely_freed());
    pointee.host_readable = true;
    EXPECT_EQ(pointee.is_surely_freed(), kind == ObjectKind::registered_memory);
  }
}

}  // namespace
}  // namespace cudatrace

#include <gtest/gtest.h>

#include "analyzer/causes/job_rule.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

constexpr Cause kTestCause{"test-cause"};

std::optional<Diagnosis> multiple_of(int divisor, int number) {
  if (number % divisor != 0) return std::nullopt;
  return Diagnosis(kTestCause, Confidence::proven, "{}", divisor);
}

CUDATRACE_RULES(kNumberRules, Rule<int>, five, three, two);

std::optional<Diagnosis> two(const int& number) { return multiple_of(2, number); }
std::optional<Diagnosis> three(const int& number) { return multiple_of(3, number); }
std::optional<Diagnosis> five(const int& number) { return multiple_of(5, number); }

TEST(Rules, AreAskedInTheOrderOfTheirList) {
  const auto answer = [](int value) { return first_answer(kNumberRules, value).value().summary; };
  EXPECT_EQ(answer(2 * 3 * 5), "5");
  EXPECT_EQ(answer(2 * 3), "3");
  EXPECT_EQ(answer(2), "2");
  EXPECT_FALSE(first_answer(kNumberRules, 11));
}

std::optional<std::string> colour_of(const Process& process) {
  return std::optional<std::string>(process.host_fact("colour"));
}

std::vector<Judged> list_colours(const std::vector<Member<std::string>>& members) {
  Judged found(kTestCause, Confidence::likely, "");
  for (const Member<std::string>& member : members) {
    found.summary += member.summary;
    found.processes.push_back(member.index);
  }
  return {found};
}

std::vector<Judged> conclusions_on(const std::vector<std::string>& colours) {
  const JobRule rule(colour_of, list_colours);
  for (size_t i = 0; i < colours.size(); ++i) {
    Story story;
    story.start();
    if (!colours[i].empty()) story.fact("colour", colours[i]);
    rule.see(Modelled(story.exit(0)).process, i);
  }
  return rule.conclude();
}

TEST(JobRules, SeeASummaryOfEachProcessThatGaveOne) {
  const std::vector<Judged> found = conclusions_on({"red", "", "blue", ""});
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].summary, "redblue");
  EXPECT_EQ(found[0].processes, (std::vector<size_t>{0, 2}));
}

TEST(JobRules, DecideNothingWhereNoProcessGaveASummary) { EXPECT_TRUE(conclusions_on({"", ""}).empty()); }

}  // namespace
}  // namespace cudatrace

// A JSON report, with assertions: EXPECT_TRUE(box.diagnose().finds("double-free", "proven", {"cuMemFree"})).
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace cudatrace::test {

class Diagnosis {
 public:
  explicit Diagnosis(const std::string& json_text);

  // Patterns are POSIX extended regular expressions, matched without regard to case or digit grouping.
  using Patterns = std::vector<std::string>;

  // The only finding above a note has this cause, and its values hold every pattern.
  [[nodiscard]] testing::AssertionResult finds(const std::string& cause,
                                               const std::string& confidence = "proven|likely",
                                               const Patterns& states = {}) const;
  // Calls were recorded, and no finding is above a note.
  [[nodiscard]] testing::AssertionResult is_clean() const;
  [[nodiscard]] testing::AssertionResult lacks(const std::string& cause) const;
  // Anywhere in the report.
  [[nodiscard]] testing::AssertionResult states(const Patterns& patterns) const;

  [[nodiscard]] size_t process_count() const;
  [[nodiscard]] uint64_t calls() const;
  [[nodiscard]] const nlohmann::json& json() const { return *json_; }

 private:
  [[nodiscard]] testing::AssertionResult failure(const std::string& reason) const;
  [[nodiscard]] testing::AssertionResult holds(const nlohmann::json& node, const Patterns& patterns) const;

  std::shared_ptr<nlohmann::json> json_;
};

}  // namespace cudatrace::test

#include "tests/support/diagnosis.h"

#include <regex.h>

#include <cctype>
#include <nlohmann/json.hpp>

namespace cudatrace::test {
namespace {

using Json = nlohmann::json;

bool matches_pattern(const std::string& text, const std::string& pattern) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB | REG_NEWLINE) != 0) {
    throw std::invalid_argument("bad pattern: " + pattern);
  }
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

std::string without_digit_grouping(const std::string& text) {
  const auto is_digit = [&](size_t i) {
    return i < text.size() && std::isdigit(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!(text[i] == ',' && is_digit(i - 1) && is_digit(i + 1) && is_digit(i + 2) && is_digit(i + 3))) plain += text[i];
  }
  return plain;
}

std::string values_under(const Json& node) {
  if (!node.is_structured())
    return without_digit_grouping(node.is_string() ? node.get<std::string>() : node.dump()) + "\n";
  std::string values;
  for (const Json& child : node) values += values_under(child);
  return values;
}

std::vector<Json> alarms_in(const Json& report) {
  std::vector<Json> alarms;
  for (const Json& finding : report.at("findings")) {
    if (finding.at("severity") != "note") alarms.push_back(finding);
  }
  return alarms;
}

}  // namespace

Diagnosis::Diagnosis(const std::string& json_text)
    : json_(
          std::make_shared<Json>(Json::parse(json_text.empty() ? R"({"processes": [], "findings": []})" : json_text))) {
}

testing::AssertionResult Diagnosis::failure(const std::string& reason) const {
  return testing::AssertionFailure() << reason << ", in " << json_->dump().substr(0, 5000);
}

testing::AssertionResult Diagnosis::holds(const Json& node, const Patterns& patterns) const {
  const std::string values = values_under(node);
  for (const std::string& pattern : patterns) {
    if (!matches_pattern(values, pattern)) return failure("nothing matches " + pattern);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Diagnosis::finds(const std::string& cause, const std::string& confidence,
                                          const Patterns& states) const {
  const std::vector<Json> alarms = alarms_in(*json_);
  if (alarms.size() != 1 || alarms[0].at("cause") != cause) return failure("expected " + cause + " alone");
  if (!matches_pattern(alarms[0].at("confidence"), confidence)) return failure("expected it to be " + confidence);
  return holds(alarms[0], states);
}

testing::AssertionResult Diagnosis::is_clean() const {
  if (calls() == 0) return failure("no call was recorded");
  return alarms_in(*json_).empty() ? testing::AssertionSuccess() : failure("a false alarm");
}

testing::AssertionResult Diagnosis::lacks(const std::string& cause) const {
  if (process_count() == 0) return failure("no process was recorded");
  for (const Json& finding : json_->at("findings")) {
    if (finding.at("cause") == cause) return failure("did not expect " + cause);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Diagnosis::states(const Patterns& patterns) const { return holds(*json_, patterns); }

size_t Diagnosis::process_count() const { return json_->at("processes").size(); }

uint64_t Diagnosis::calls() const {
  uint64_t total = 0;
  for (const Json& process : json_->at("processes")) total += process.at("calls").get<uint64_t>();
  return total;
}

}  // namespace cudatrace::test

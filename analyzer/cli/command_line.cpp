#include "analyzer/cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>

#include "analyzer/support/error.h"
#include "analyzer/support/spelling.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// The parser reads "[a,b]" as a list and gives "", "{}" and "++" meanings of its own. A word that starts with
// this mark is plain to it.
constexpr char kLiteralMark = '\x01';

const Verb& find_verb(const std::vector<Verb>& verbs, const std::string& name) {
  const auto verb = std::ranges::find(verbs, name, &Verb::name);
  if (verb != verbs.end()) return *verb;
  std::vector<std::string> names;
  std::ranges::transform(verbs, std::back_inserter(names), &Verb::name);
  const std::vector<std::string> near = nearest_words(name, names, 1);
  if (!near.empty() && !contains(name, "/"))
    throw InputError("there is no verb '{}'. Did you mean '{}'?", name, near[0]);
  throw InputError("there is no verb '{}'. The verbs are: {}. To trace a program: cudatrace run -- {}", name,
                   joined(names, ", "), shell_quote(name));
}

bool flag_takes_value(const Verb& verb, std::string_view word) {
  return std::ranges::any_of(verb.options, [&](const Option& option) {
    return !std::holds_alternative<bool*>(option.target) && std::ranges::count(split(option.names, ','), word) != 0;
  });
}

// Marks every positional word, and so everything after `--`.
std::vector<std::string> mark_literals(const Verb& verb, std::span<const std::string> words) {
  const bool runs_command = std::ranges::any_of(verb.options, &Option::takes_rest);
  std::vector<std::string> marked = {verb.name};
  bool flags_ended = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (flags_ended || word.size() < 2 || word[0] != '-') {
      marked.push_back(kLiteralMark + word);
      flags_ended = flags_ended || runs_command;
    } else if (word == "--") {
      flags_ended = true;
    } else {
      marked.push_back(word);
      if (!flag_takes_value(verb, word)) continue;
      if (++i == words.size() || words[i] == "--") throw InputError("{} needs a value", word);
      marked.push_back(words[i]);
    }
  }
  return marked;
}

void unmark_literals(const Verb& verb) {
  const auto unmark = [](std::string& word) {
    if (word.starts_with(kLiteralMark)) word.erase(0, 1);
  };
  for (const Option& option : verb.options) {
    if (option.names.starts_with('-')) continue;
    if (auto* const* word = std::get_if<std::string*>(&option.target)) unmark(**word);
    if (auto* const* words = std::get_if<std::vector<std::string>*>(&option.target))
      std::ranges::for_each(**words, unmark);
  }
}

void declare(CLI::App& command, const Option& option) {
  CLI::Option* declared = nullptr;
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    declared = command.add_flag(option.names, **flag, option.help);
  } else if (std::string* const* value = std::get_if<std::string*>(&option.target)) {
    declared = command.add_option(option.names, **value, option.help);
  } else {
    declared = command.add_option(option.names, *std::get<std::vector<std::string>*>(option.target), option.help);
    // A repeated flag takes one value each time, and "[a,b]" is a word, not a list.
    if (option.names.starts_with('-')) declared->allow_extra_args(false);
  }
  declared->required(option.required);
  if (!option.choices.empty()) declared->check(CLI::IsMember(option.choices));
}

}  // namespace

int dispatch(std::vector<Verb> verbs, std::vector<std::string> words) {
  CLI::App app("Records what a program asks of CUDA, and names the cause of its failure.", "cudatrace");
  app.set_version_flag("--version", "cudatrace " CUDATRACE_VERSION);
  app.footer("Start with:  cudatrace run -- your-command\nEach verb has its own --help, with examples.");
  app.require_subcommand(0, 1);
  std::ranges::sort(verbs, {}, &Verb::name);
  for (const Verb& verb : verbs) {
    CLI::App* command = app.add_subcommand(verb.name, verb.summary);
    command->footer("Examples:\n  " + joined(verb.examples, "\n  "));
    for (const Option& option : verb.options) declare(*command, option);
  }
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const Verb* verb = words.empty() || words[0].starts_with('-') ? nullptr : &find_verb(verbs, words[0]);
  if (verb != nullptr) words = mark_literals(*verb, std::span(words).subspan(1));
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string message = error.what();
    std::erase(message, kLiteralMark);
    throw InputError("{}. See: cudatrace {}--help", message, verb == nullptr ? "" : verb->name + " ");
  }
  if (verb == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return kExitBadInput;
  }
  unmark_literals(*verb);
  return verb->run();
}

}  // namespace cudatrace

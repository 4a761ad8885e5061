#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "analyzer/cli/verb.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

std::vector<Verb>& all_verbs() {
  static std::vector<Verb> verbs;
  return verbs;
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

int dispatch(int argc, char** argv) {
  CLI::App app("Records what a program asks of CUDA, and names the cause of its failure.", "cudatrace");
  app.set_version_flag("--version", "cudatrace " CUDATRACE_VERSION);
  app.footer("Start with:  cudatrace run -- your-command\nEach verb has its own --help, with examples.");
  app.require_subcommand(0, 1);
  std::ranges::sort(all_verbs(), {}, &Verb::name);
  for (const Verb& verb : all_verbs()) {
    CLI::App* command = app.add_subcommand(verb.name, verb.summary);
    command->footer("Examples:\n  " + joined(verb.examples, "\n  "));
    for (const Option& option : verb.options) declare(*command, option);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitClean : kExitBadInput;
  }
  for (const Verb& verb : all_verbs()) {
    if (app.got_subcommand(verb.name)) return verb.run();
  }
  fmt::print(stderr, "{}", app.help());
  return kExitBadInput;
}

}  // namespace

bool add_verb(Verb (*make)()) {
  all_verbs().push_back(make());
  return true;
}

}  // namespace cudatrace

int main(int argc, char** argv) {
  try {
    return cudatrace::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cudatrace: %s\n", cudatrace::printable(error.what()).c_str());
    return cudatrace::kExitBadInput;
  }
}

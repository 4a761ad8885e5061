#include <fmt/core.h>

#include <memory>

#include "analyzer/cli/verb.h"
#include "analyzer/render/explanation.h"
#include "analyzer/support/error.h"
#include "analyzer/support/terminal.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

struct ExplainOptions {
  std::vector<std::string> words;
  bool markdown = false;
};

int run_explain(const ExplainOptions& options) {
  const bool colour = use_colour(stdout);
  if (options.words.empty()) {
    fmt::print("{}", options.markdown ? causes_page() : list_causes(colour));
  } else if (options.markdown) {
    throw InputError("--markdown prints all the causes, and takes no cause or code");
  } else {
    fmt::print("{}", explain(joined(options.words, " "), colour));
  }
  return kExitClean;
}

Verb explain_verb() {
  const auto options = std::make_shared<ExplainOptions>();
  return {
      .name = "explain",
      .summary = "Explain a cause or a CUDA error code; with no argument, list the causes",
      .examples = {"cudatrace explain arch-not-built", "cudatrace explain 209",
                   "cudatrace explain cudaErrorInvalidValue",
                   "cudatrace explain an illegal memory access was encountered"},
      .options =
          {{.names = "WHAT", .help = "A cause id, or an error's number, name or message", .target = &options->words},
           {.names = "--markdown", .help = "Print every cause as one Markdown page", .target = &options->markdown}},
      .run = [options] { return run_explain(*options); },
  };
}

const bool explain_added = add_verb(explain_verb);

}  // namespace
}  // namespace cudatrace

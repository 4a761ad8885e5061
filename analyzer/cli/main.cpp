#include <cerrno>
#include <cstdio>
#include <cstring>

#include "analyzer/cli/command_line.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

std::vector<Verb>& all_verbs() {
  static std::vector<Verb> verbs;
  return verbs;
}

}  // namespace

bool add_verb(Verb (*make)()) {
  all_verbs().push_back(make());
  return true;
}

}  // namespace cudatrace

#ifdef __SANITIZE_ADDRESS__
// The tests start `run` on a fake machine, which is a preload.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }
#endif

int main(int argc, char** argv) {
  try {
    const int status = cudatrace::dispatch(cudatrace::all_verbs(), {argv + 1, argv + argc});
    if (std::fflush(stdout) != 0) throw cudatrace::InputError("cannot write the output: {}", std::strerror(errno));
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cudatrace: %s\n", cudatrace::printable(error.what()).c_str());
    return cudatrace::kExitBadInput;
  }
}

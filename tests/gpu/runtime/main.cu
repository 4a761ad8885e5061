// With no argument, lists each program with its cause, its confidence and its company.
#include <atomic>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "program.cuh"

__global__ void bump(int* data) { ++data[threadIdx.x]; }
__global__ void bump_span(Span span) { ++span.data[threadIdx.x % span.size]; }
__global__ void bump_far(int* data, long far) { ++data[far]; }
__global__ void bump_maybe(int* data, int* optional) { data[0] = optional != nullptr ? *optional : 1; }

struct Program {
  const char* name;
  void (*run)();
  const char* cause;
  const char* confidence;
  Company company;
};

static std::vector<Program>& programs() {
  static std::vector<Program> all;
  return all;
}

bool add_program(const char* name, void (*run)(), const char* cause, const char* confidence, Company company) {
  programs().push_back({name, run, cause, confidence, company});
  return true;
}

static std::string_view ending;
static std::atomic<int> checks_left = -1;

void end_if_due() {
  if (ending.empty() || --checks_left != 0) return;
  if (ending == "exception") throw std::out_of_range("learning_rate");
  if (ending == "exit") std::exit(3);
  if (ending == "abort") std::abort();
  std::raise(SIGKILL);
}

int main(int argc, char** argv) {
  if (argc == 4) {
    ending = argv[2];
    checks_left = std::atoi(argv[3]);
  }
  for (const Program& program : programs()) {
    if (argc == 1) {
      std::printf("%s %s %s %s\n", program.name, program.cause, program.confidence,
                  program.company == kAlone ? "alone" : "together");
    } else if (std::strcmp(argv[1], program.name) == 0) {
      program.run();
      check(cudaGetLastError());
      check(cudaDeviceSynchronize());
    }
  }
}

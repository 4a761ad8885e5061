// frames HOW: stands in a function whose frame is found through the frame pointer, and whose locals are full of the
// records of calls that have returned. It is optimised, and keeps frame pointers.
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/attach/program.h"

// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc builds this program.
#define APART __attribute__((noipa))

static volatile int sink;
static void (*volatile litter_again)(int);

APART static void litter(int depth) {
  if (depth > 0) litter_again(depth - 1);
  ++sink;
}

#define WAIT_OVER(locals)               \
  REQUIRE(write(1, "ready\n", 6) == 6); \
  REQUIRE(read(0, locals, 1) == 0)

APART static void fixed(void) {
  char locals[3000];
  WAIT_OVER(locals);
}

APART static void variable(void) {
  char locals[3000 + sink];
  WAIT_OVER(locals);
}

APART static void aligned(void) {
  _Alignas(256) char locals[3000];
  WAIT_OVER(locals);
}

APART static void tail(void) { fixed(); }

// glibc's syscall() calls nothing, and so need not put its return address on the stack.
APART static void raw(void) {
  char byte;
  REQUIRE(write(1, "ready\n", 6) == 6);
  REQUIRE(syscall(SYS_read, 0, &byte, 1) == 0);
}

APART static void running(void) {
  REQUIRE(write(1, "ready\n", 6) == 6);
  for (;;) ++sink;
}

APART static void caller(const char* how) {
  void (*volatile indirect)(void) = fixed;
  litter_again = litter;
  litter(400);
  if (strcmp(how, "fixed") == 0) fixed();
  if (strcmp(how, "variable") == 0) variable();
  if (strcmp(how, "aligned") == 0) aligned();
  if (strcmp(how, "indirect") == 0) indirect();
  if (strcmp(how, "tail") == 0) tail();
  if (strcmp(how, "raw") == 0) raw();
  if (strcmp(how, "running") == 0) running();
  ++sink;
}

int main(int argc, char** argv) {
  caller(argc > 1 ? argv[1] : "");
  say("unharmed");
}

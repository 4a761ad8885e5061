// A program with no CUDA and no C++ runtime of its own, which prints what the dynamic loader tells it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>

#include "tests/arch/machine.h"

int layer(void);
int cuMemAlloc_v2(void) __attribute__((weak));
int cudaMalloc(void) __attribute__((weak));

// As a program that was built for glibc before 2.15 has them.
__typeof__(posix_spawn) old_spawn, old_spawnp;
__asm__(".symver old_spawn, posix_spawn@" FIRST_GLIBC_VERSION
        "\n.symver old_spawnp, posix_spawnp@" FIRST_GLIBC_VERSION);

static void* observe(const char* step, void* result) {
  const char* error = dlerror();
  printf("%s: %s, %s\n", step, error != NULL ? error : "no error", result != NULL ? "found" : "null");
  return result;
}

static void probe_errors(void) {
  observe("at start", NULL);
  observe("absent library", dlopen("libabsent.so", RTLD_NOW));
  observe("asked again", NULL);
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  observe("absent symbol", dlsym(libc, "cuInit"));
  observe("present symbol", dlsym(libc, "puts"));
  void* driver = observe("driver", dlopen("libcuda.so.1", RTLD_NOW));
  if (driver == NULL) return;
  observe("driver's symbol", dlsym(driver, "cuInit"));
  observe("symbol that the driver lacks", dlsym(driver, "cuFunctionThatNeverWas"));
  observe("wrapped symbol that the driver lacks", dlsym(driver, "cuTexRefCreate"));
}

static void probe_names(void) {
  const char* names[] = {"cuInit", "cuGetProcAddress_v2", "cudaMalloc", "__cudaRegisterFatBinary",
                         "nvrtcCompileProgram"};
  void* handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
  int found = 0;
  int errors = 0;
  for (int i = 0; i < 15; ++i) {
    found += dlsym(handles[i / 5], names[i % 5]) != NULL;
    errors += dlerror() != NULL;
  }
  printf("found %d, errors %d\n", found, errors);
}

static int spawn_with(__typeof__(posix_spawn) spawn, char** words) {
  pid_t child = 0;
  return spawn(&child, words[0], NULL, NULL, words, NULL);
}

static void probe_spawns(char** words) {
  printf("old %d %d, new %d %d\n", spawn_with(old_spawn, words), spawn_with(old_spawnp, words),
         spawn_with(posix_spawn, words), spawn_with(posix_spawnp, words));
}

// Each word is a flag for the libraries after it, or a library whose run() is called.
static int run_plugins(char** words) {
  int flags = RTLD_NOW;
  int closes = 0;
  void* previous = NULL;
  for (; *words != NULL; ++words) {
    if (strcmp(*words, "global") == 0) flags |= RTLD_GLOBAL;
    if (strcmp(*words, "deep") == 0) flags |= RTLD_DEEPBIND;
    if (strcmp(*words, "lazy") == 0) flags ^= RTLD_NOW | RTLD_LAZY;
    if (strcmp(*words, "close") == 0) closes = 1;
    if (strstr(*words, ".so") == NULL) continue;
    void* plugin = dlopen(*words, flags);
    if (plugin == NULL) return observe(*words, NULL) == NULL;
    void* run = dlsym(plugin, "run");
    if (run == previous) puts("same address");
    previous = run;
    if (run != NULL) ((void (*)(void))run)();
    if (closes && run != NULL) dlclose(plugin);
  }
  return 0;
}

int main(int argc, char** argv) {
  const char* probe = argc > 1 ? argv[1] : "";
  if (strcmp(probe, "layers") == 0) printf("layers give %d\n", layer());
  if (strcmp(probe, "errors") == 0) probe_errors();
  if (strcmp(probe, "names") == 0) probe_names();
  if (strcmp(probe, "spawn") == 0) probe_spawns(argv + 2);
  if (strcmp(probe, "weak") == 0) printf("driver %d, runtime %d\n", cuMemAlloc_v2 != NULL, cudaMalloc != NULL);
  return strcmp(probe, "plugins") == 0 ? run_plugins(argv + 2) : 0;
}

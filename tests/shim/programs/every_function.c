// Runs on refusing_driver.c. With a number, calls every function with that in each argument; with none, the echoes.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void call_echoes(void) {
  const int lower = 7;
  CUdeviceptr opened = 0;
  CUipcMemHandle handle;
  memset(handle.reserved, '.', sizeof handle.reserved);
  handle.reserved[0] = '<';
  handle.reserved[63] = '>';
  cuIpcOpenMemHandle(&opened, handle, 5);
  cuMemPrefetchAsync(1, 2, (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST_NUMA, 4}, 5, (CUstream)6);
  cuTexRefSetMipmapLevelClamp((CUtexref)1, 0.5F, -2.25F);
  cuTensorMapEncodeIm2col(NULL, 5, 6, NULL, NULL, NULL, &lower, NULL, 8, 9, NULL, 2, 3, 0, 1);
}

static void call_with(const char* name, size_t w) {
  const char* echoes =
      "cuIpcOpenMemHandle_v2 cuMemPrefetchAsync_v2 cuTexRefSetMipmapLevelClamp cuTensorMapEncodeIm2col";
  const char* echo = strstr(echoes, name);
  if (echo != NULL && (echo[strlen(name)] == ' ' || echo[strlen(name)] == '\0')) return;
  int (*function)(size_t, ...) = (int (*)(size_t, ...))dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  printf("%s %d\n", name, function(w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w, w));
}

int main(int argc, char** argv) {
  call_echoes();
  if (argc < 2) return 0;
  const size_t word = strtoull(argv[1], NULL, 0);
#define FUNCTION(name) #name,
  static const char* const names[] = {
#include "driver_functions.inc"
  };
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) call_with(names[i], word);
  return 0;
}

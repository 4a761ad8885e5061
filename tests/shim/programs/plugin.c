// Built several times, each with one of the macros below, into libraries for loader_probe.c.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(LAYER)

// Two layers define one name, as two interposers would.
int layer(void) {
  int (*next)(void) = (int (*)(void))dlsym(RTLD_NEXT, "layer");
  return LAYER + (next != NULL && next != layer ? next() : 0);
}

#elif defined(SELF_LOOKUP)

void run(void) { printf("found itself %d\n", dlsym(RTLD_DEFAULT, "run") == (void*)run); }

#elif defined(OWN_VARIABLE)

// Loaders such as cuew keep each driver function in a global variable of the same name.
int (*cuInit)(unsigned);

void run(void) {
  cuInit = (int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
  printf("variable gives %d\n", cuInit(0));
}

#elif defined(OWN_FUNCTION)

double cuInit(const char* text, double scale) { return atoi(text) * scale; }
void run(void) { printf("function gives %g\n", cuInit("21", 2.0)); }

#elif defined(LINKED_TO_DRIVER)

#include <cuda.h>

// The grid's width tells the trace's reader which plugin launched.
void run(void) {
  static const char text[] = ".version 7.0\n.target sm_75\n.entry step()\n{\nret;\n}\n";
  CUcontext context = NULL;
  CUmodule module = NULL;
  CUfunction step = NULL;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, text);
  cuModuleGetFunction(&step, module, "step");
  for (int i = 0; i < 3; ++i) {
    printf("launch %d\n", cuLaunchKernel(step, LINKED_TO_DRIVER, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
  }
  CUresult (*synchronize)(void) = (CUresult(*)(void))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSynchronize");
  printf("wait %d\n", synchronize());
}

#elif defined(STARTS_THREAD)

#include <cuda.h>
#include <pthread.h>

static void* start_cuda(void* unused) {
  printf("thread got %d\n", cuInit(0));
  return unused;
}

// The loader stays locked until this returns.
__attribute__((constructor)) static void wait_for_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, start_cuda, NULL);
  pthread_join(thread, NULL);
}

#elif defined(SLOW_PYTHON)

// It stands for libpython, and aborts when it is called before its constructor has ended or once its destructor has
// begun. The program's function runs CUDA on another thread meanwhile.
void while_half_loaded(void);
static int is_ready;

__attribute__((constructor)) static void load(void) {
  while_half_loaded();
  is_ready = 1;
}

__attribute__((destructor)) static void unload(void) {
  is_ready = 0;
  while_half_loaded();
}

static long checked(long answer) {
  if (!is_ready) abort();
  return answer;
}

const char* Py_GetVersion(void) { return (const char*)checked((long)"3.12.0 (main)"); }
long Py_IsInitialized(void) { return checked(1); }
long PyGILState_GetThisThreadState(void) { return checked(0); }
long PyCode_Addr2Line(void) { return checked(0); }

#elif defined(RESOLVER_LOOKS_UP)

// The loader runs this resolver while it is relocating the library, and has more to write afterwards.
static int answer(void) { return 42; }
static __typeof__(answer)* choose(void) { return dlsym(RTLD_DEFAULT, "puts") != NULL ? answer : NULL; }
static int chosen(void) __attribute__((ifunc("choose")));
static int chosen_too(void) __attribute__((ifunc("choose")));

void run(void) { printf("resolved %d\n", chosen() + chosen_too()); }

#elif defined(MONITOR)

// As NVML does, for nvidia-smi.
void run(void) {
  int version = 0;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver != NULL) {
    const void* table = NULL;
    const char id[16] = {0};
    ((int (*)(const void**, const void*))dlsym(driver, "cuGetExportTable"))(&table, id);
    ((int (*)(int*))dlsym(driver, "cuDriverGetVersion"))(&version);
  }
  printf("version %d, error %d\n", version, dlerror() != NULL);
}

#elif defined(PROBES)

#include <cuda.h>

void run(void) {
  CUdevice device = 0;
  cuInit(0);
  printf("probe %d\n", cuDeviceGet(&device, 99));
}

#elif defined(OPTIONAL_DRIVER)

int cuInit(unsigned flags) __attribute__((weak));

__attribute__((constructor)) static void look_for_gpu(void) {
  printf("has a GPU %d\n", cuInit != NULL && cuInit(0) == 0);
}

#elif defined(NEEDS_NEW_DRIVER)

#include <cuda.h>

void run(void) {
  cuInit(0);
  printf("parameter %d\n", cuFuncGetParamInfo(NULL, 0, NULL, NULL) != CUDA_SUCCESS);
}

#elif defined(NEEDS_NEW_RUNTIME)

// It is linked to the real runtime, and runs on the fake one, which lacks this function.
int cudaGraphDebugDotPrint(void* graph, const char* path, unsigned flags);

void run(void) { cudaGraphDebugDotPrint(NULL, "", 0); }

#elif defined(LINKED_TO_RUNTIME)

int cudaRuntimeGetVersion(int* version);
int cudaSetDevice(int device);
int cudaGetLastError(void);

void run(void) {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  const int result = cudaSetDevice(LINKED_TO_RUNTIME);
  printf("plugin %d has cudart %d: %d, then %d\n", LINKED_TO_RUNTIME, version / 1000, result, cudaGetLastError());
}

#endif

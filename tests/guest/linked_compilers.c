// linked_compilers CASE: uses NVRTC or nvJitLink as a linked library, and prints every result and log.
#include <nvJitLink.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char log_text[1 << 16];

static int compile(const char* text, const char* option) {
  const char* header = "#define SCALE 2\n";
  const char* header_name = "scale.h";
  char* source = strdup(text);
  nvrtcProgram program = NULL;
  nvrtcCreateProgram(&program, source, "force.cu", 1, &header, &header_name);
  memset(source, '?', strlen(source));
  free(source);
  const nvrtcResult result = nvrtcCompileProgram(program, 1, &option);
  nvrtcGetProgramLog(program, log_text);
  printf("result %d: %s\n", result, log_text);
  nvrtcDestroyProgram(&program);
  return result != NVRTC_SUCCESS;
}

static int link_ptx(const char* instruction, const char* option) {
  char ptx[256];
  snprintf(ptx, sizeof ptx, ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry run() {\n%s\nret;\n}\n",
           instruction);
  nvJitLinkHandle linker = NULL;
  nvJitLinkResult result = nvJitLinkCreate(&linker, 1, &option);
  if (result == NVJITLINK_SUCCESS) result = nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx, strlen(ptx) + 1, "run");
  if (result == NVJITLINK_SUCCESS) result = nvJitLinkComplete(linker);
  nvJitLinkGetErrorLog(linker, log_text);
  printf("result %d: %s\n", result, log_text);
  nvJitLinkDestroy(&linker);
  return result != NVJITLINK_SUCCESS;
}

// Far more source than the trace has room for.
static int autotune(void) {
  static char source[1 << 16];
  memset(source, ' ', sizeof source - 1);
  for (int i = 0; i < 3000; ++i) compile(source, "--no-such-option");
  return compile("#error the last one\n", "-arch=sm_90");
}

static int misuse(void) {
  nvrtcProgram program = NULL;
  printf("result %d", nvrtcCreateProgram(NULL, "", NULL, 0, NULL, NULL));
  printf(" %d", nvrtcCreateProgram(&program, "", NULL, -1, NULL, NULL));
  printf(" %d", nvrtcCompileProgram(NULL, 5, NULL));
  printf(" %d", nvrtcDestroyProgram(NULL));
  printf(" %d", nvJitLinkComplete(NULL));
  return 0;
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  const char* healthy = "#include \"scale.h\"\n__global__ void force(float* f) { f[0] = SCALE; }\n";
  if (strcmp(name, "undefined") == 0) return compile("__global__ void force(float* f) {\n f[0] = cutoff;\n}\n", "-w");
  if (strcmp(name, "old_gpu") == 0) return compile(healthy, "-arch=sm_52");
  if (strcmp(name, "no_header") == 0) return compile("#include <absent.h>\n", "-w");
  if (strcmp(name, "retry") == 0) return compile(healthy, "-arch=sm_52") && compile(healthy, "-arch=compute_90");
  if (strcmp(name, "bad_ptx") == 0) return link_ptx("bogus;", "-arch=sm_90");
  if (strcmp(name, "no_arch") == 0) return link_ptx("", "-O3");
  if (strcmp(name, "bad_option") == 0) return link_ptx("", "-no-such-option");
  if (strcmp(name, "autotune") == 0) return autotune();
  if (strcmp(name, "misuse") == 0) return misuse();
  return 2;
}

// Exports what an interpreter does, with the version that it is given and a thread state that must not be read.
#include <dlfcn.h>

static const char* version;

const char* Py_GetVersion(void) { return version; }
int Py_IsInitialized(void) { return 1; }
void* PyGILState_GetThisThreadState(void) { return (void*)8; }
int PyCode_Addr2Line(void) { return 1; }

int main(int argc, char** argv) {
  version = argv[argc - 1];
  int (*init)(unsigned) = 0;
  *(void**)&init = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
  return init(0);
}

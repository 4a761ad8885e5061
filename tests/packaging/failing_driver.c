// A libcuda.so.1 for a machine with no card, small enough to build against glibc 2.17 in the test.

enum { kSuccess = 0, kNoDevice = 100 };

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return kSuccess;
}

int cuInit(unsigned flags) { return kNoDevice; }

#include <gnu/libc-version.h>
#include <stdio.h>

int cuInit(unsigned flags);

int start_cuda(void) { return cuInit(0); }

int main(void) {
  printf("glibc %s, cuInit %d\n", gnu_get_libc_version(), start_cuda());
  return 3;
}

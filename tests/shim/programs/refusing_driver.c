// A libcuda with every function of cuda.h. Each returns 1 without reading its arguments, unless echo_driver.c has it.
#define FUNCTION(name) \
  __attribute__((weak)) int name(void) { return 1; }
#include "driver_functions.inc"

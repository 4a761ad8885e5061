#include "tests/scenarios/kernels.cuh"

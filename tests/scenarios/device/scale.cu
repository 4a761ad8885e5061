// The smallest useful image, for tests that need it built in many ways.
__global__ void scale(float* data, float factor) { data[threadIdx.x] *= factor; }

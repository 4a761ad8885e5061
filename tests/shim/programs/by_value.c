// Passes NVIDIA's own runtime the structs that are too large for registers, and takes one back.
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
  const struct cudaChannelFormatDesc format = cudaCreateChannelDesc(8, 16, 24, 32, cudaChannelFormatKindFloat);
  printf("format %d %d %d %d %d\n", format.x, format.y, format.z, format.w, format.f);
  cudaMemset3D((struct cudaPitchedPtr){(void*)11, 12, 13, 14}, 15, (struct cudaExtent){16, 17, 18});
  return 0;
}

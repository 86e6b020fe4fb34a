#include "launch.h"

__global__ void relu_kernel(const float* input, float* output, size_t count) {
  const size_t i = element_index();
  if (i < count) output[i] = input[i] > 0 ? input[i] : 0;
}

void relu(Floats& values) { launch(relu_kernel, values); }

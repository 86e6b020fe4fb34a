#include "launch.h"

__global__ void sigmoid_kernel(const float* input, float* output, size_t count) {
  const size_t i = element_index();
  // tanhf comes from ROCm's device libraries.
  if (i < count) output[i] = 0.5f + 0.5f * tanhf(0.5f * input[i]);
}

void sigmoid(Floats& values) { launch(sigmoid_kernel, values); }

#include "launch.h"

__global__ void square_kernel(const float* input, float* output, size_t count) {
  const size_t i = element_index();
  if (i < count) output[i] = input[i] * input[i];
}

void square(Floats& values) { launch(square_kernel, values); }

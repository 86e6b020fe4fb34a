#include "launch.h"

__global__ void prefix_sum_kernel(const float* input, float* output, size_t count) {
  const size_t i = element_index();
  if (i >= count) return;
  float sum = 0;
  for (size_t j = 0; j <= i; ++j) sum += input[j];
  output[i] = sum;
}

void prefix_sum(Floats& values) { launch(prefix_sum_kernel, values); }

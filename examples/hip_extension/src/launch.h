// Shared by the HIP files: runs a kernel over a copy of a vector.
#pragma once

#include <hip/hip_runtime.h>

#include <memory>
#include <stdexcept>

#include "operations.h"

constexpr unsigned kThreadsPerBlock = 256;

inline void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

__device__ inline size_t element_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

using Kernel = void (*)(const float* input, float* output, size_t count);

inline void launch(Kernel kernel, Floats& values) {
  const size_t count = values.size(), bytes = count * sizeof(float);
  if (count == 0) return;
  float* input = nullptr;
  check(hipMalloc(&input, 2 * bytes));
  const std::unique_ptr<float, hipError_t (*)(void*)> owner(input, hipFree);
  float* output = input + count;
  check(hipMemcpy(input, values.data(), bytes, hipMemcpyHostToDevice));
  kernel<<<(count + kThreadsPerBlock - 1) / kThreadsPerBlock, kThreadsPerBlock>>>(input, output, count);
  check(hipGetLastError());
  check(hipMemcpy(values.data(), output, bytes, hipMemcpyDeviceToHost));
}

// What the HIP files offer to the Python module. Failures are std::runtime_error.
#pragma once

#include <vector>

using Floats = std::vector<float>;

int device_count();
void prefix_sum(Floats& values);
void relu(Floats& values);
void sigmoid(Floats& values);
void square(Floats& values);

"""A few HIP kernels over lists of floats. All but `device_count` need a GPU."""

from hip_extension._native import device_count, prefix_sum, relu, sigmoid, square

__all__ = ["device_count", "prefix_sum", "relu", "sigmoid", "square"]

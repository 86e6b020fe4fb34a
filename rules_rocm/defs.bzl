"""The public rules, and the providers that a rule of your own can read from them."""

load("//rules_rocm/private:aotriton.bzl", _rocm_aotriton = "rocm_aotriton")
load("//rules_rocm/private:providers.bzl", _GpuTargetsInfo = "GpuTargetsInfo", _RocmWheelInfo = "RocmWheelInfo")
load("//rules_rocm/private:pytorch.bzl", _rocm_torch = "rocm_torch", _rocm_torch_package = "rocm_torch_package", _rocm_torch_set = "rocm_torch_set")
load("//rules_rocm/private:release.bzl", _rocm_release = "rocm_release")
load("//rules_rocm/private:test.bzl", _rocm_wheel_test = "rocm_wheel_test")
load("//rules_rocm/private:torch_deps.bzl", _rocm_torch_deps = "rocm_torch_deps")
load("//rules_rocm/private:wheel.bzl", _rocm_wheel = "rocm_wheel")
load("//rules_rocm/private/jax:wheels.bzl", _rocm_jax = "rocm_jax")

rocm_aotriton = _rocm_aotriton
rocm_jax = _rocm_jax
rocm_release = _rocm_release
rocm_torch = _rocm_torch
rocm_torch_deps = _rocm_torch_deps
rocm_torch_package = _rocm_torch_package
rocm_torch_set = _rocm_torch_set
rocm_wheel = _rocm_wheel
rocm_wheel_test = _rocm_wheel_test

GpuTargetsInfo = _GpuTargetsInfo
RocmWheelInfo = _RocmWheelInfo

"""The public rules."""

load("//rules_rocm/private:wheel.bzl", _rocm_wheel = "rocm_wheel")

rocm_wheel = _rocm_wheel

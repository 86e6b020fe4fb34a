"""The public module extension."""

load("//rules_rocm/private:extension.bzl", _rocm = "rocm")

rocm = _rocm

"""The Python programs ("drivers") that rules_rocm's Bazel actions run. Only the `rocm-wheels` command is public."""

"""The drivers behind rules_rocm. Only the `rocm-wheels` command is public."""

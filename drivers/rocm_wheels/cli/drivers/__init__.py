"""The programs that Bazel starts. Each reads one request, and can be rerun on it by hand."""

"""Spreads a build's compiles over separate Bazel actions ("shards"), whose results fill the build's compile cache."""

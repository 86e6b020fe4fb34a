"""The names that stacks, locks and flags agree on."""

load("//drivers:rocm_wheels/base/projects.bzl", "PROJECTS")
load("//drivers:rocm_wheels/stacks/library_table.bzl", "ROCM_LIBRARIES")

STACKS = ["debian", "local", "therock"]

SYSTEMS = ["linux", "windows"]

# Each is also the name of the repository that a checkout overrides.
SOURCES = sorted(PROJECTS)

# Debian's names for the sources of the libraries that its PyTorch links.
LIBRARIES = ["cpp-httplib", "cpuinfo", "fmtlib", "gloo", "onnx", "protobuf", "tensorpipe"]

# The layers that hold ROCm's libraries, or some of them.
MATH_LAYERS = ["math", "torch", "vision"] + list(ROCM_LIBRARIES)

# What Triton's build would download.
DOWNLOADS = ["json", "llvm"]

# What a lock may pin for a source besides: AOTriton's released images and its patches, and Python packages for the build.
OPTIONAL_PARTS = ["images", "patches", "wheels"]

# The folders that JAX's build takes from the user, each also overridden by its name.
JAX_CHECKOUTS = ["jax", "jax_clang", "xla"]

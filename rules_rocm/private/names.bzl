"""The names that stacks, locks and flags agree on."""

STACKS = ["debian", "local", "therock"]

# Each is also the name of the repository that a checkout overrides.
SOURCES = ["aotriton", "apex", "audio", "pytorch", "triton", "vision"]

# What Triton's build would download.
DOWNLOADS = ["json", "llvm"]

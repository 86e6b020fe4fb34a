"""What the rules tell each other."""

GpuTargetsInfo = provider(
    doc = "The GPUs to build for.",
    fields = {"targets": "list of str: sorted, canonical target IDs."},
)

RocmLayerInfo = provider(
    doc = "A set of locked packages, with the layers that it needs.",
    fields = {
        "archives": "depset of File: the packages, which Bazel never unpacks.",
        "manifests": "depset of File: one for each layer, the lowest first.",
    },
)

RocmToolchainInfo = provider(
    doc = "A ROCm SDK, and the base system that it runs in.",
    fields = {
        "base": "RocmLayerInfo: the compiler, the HIP runtime and Python.",
        "sdk": "dict: where the SDK's parts lie in the root; see rocm_wheels/sdk.py.",
    },
)

RocmWheelInfo = provider(
    doc = "A built wheel, as its dependants see it.",
    fields = {
        "layers": "list of RocmLayerInfo: what it and its dependencies need in order to load.",
        "wheels": "depset of File: it and its dependencies, with the files that hold built wheels' names.",
    },
)

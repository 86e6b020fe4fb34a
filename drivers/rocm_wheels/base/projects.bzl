"""The projects whose sources a stack locks. Starlark, projects.py and tools/overrides.sh all read this table."""

# A project's name is also that of its recipe, and of the repository that a checkout overrides. torch comes first, because
# its tree pins the others. The shell finds the names by their layout, so keep each on a line of its own.
#
# repository: where `lock` finds it by default.
# windows_repository: the same for Windows, if it differs.
# nightly_branch: the branch that goes with torch's nightly.
# package: its Python package, by which a checkout is recognised. `lock --source` takes this name too.
# debian_source: Debian's name for its source package, if Debian has it.
# cpu_minutes: a rough cost of its build, once and for each GPU target; see docs/guides/pytorch.md#cost.
# has_downloads: whether the lock pins files that its build would download. A checkout alone then cannot be built.
# linux_only: whether Windows cannot build it.
# precedes_torch: whether it is built without torch and without the GPU list.
PROJECTS = {
    "pytorch": {
        "cpu_minutes": [150, 70],
        "debian_source": "pytorch",
        "package": "torch",
        "repository": "ROCm/pytorch",
    },
    "vision": {
        "cpu_minutes": [9, 2],
        "debian_source": "pytorch-vision",
        "nightly_branch": "nightly",
        "package": "torchvision",
        "repository": "pytorch/vision",
    },
    "audio": {
        "cpu_minutes": [4, 0],
        "debian_source": "pytorch-audio",
        "nightly_branch": "nightly",
        "package": "torchaudio",
        "repository": "pytorch/audio",
    },
    "apex": {
        "cpu_minutes": [20, 30],
        "linux_only": True,
        "nightly_branch": "master",
        "package": "apex",
        "repository": "ROCm/apex",
    },
    "triton": {
        "cpu_minutes": [60, 0],
        "has_downloads": True,
        "precedes_torch": True,
        "repository": "ROCm/triton",
        "windows_repository": "triton-lang/triton-windows",
    },
    "aotriton": {
        "cpu_minutes": [30, 0],
        "repository": "ROCm/aotriton",
    },
}

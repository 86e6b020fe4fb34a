"""What PyTorch's hipify needs of the source, beside the files that it is to convert."""

# hipify fails without a few of Inductor's files and one of MSLK's, which it converts too.
HIPIFY_NEEDS = (
    "third_party/mslk/include/mslk/utils/tuning_cache.cuh",
    "tools/amd_build/*",
    "torch/_inductor/codegen/*.py",
    "torch/utils/hipify/*",
)

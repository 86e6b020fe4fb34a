"""What PyTorch's hipify needs of the source, beside the files that it is to convert."""

# hipify fails without a few of Inductor's files, which it converts too.
HIPIFY_NEEDS = ("tools/amd_build/*", "torch/_inductor/codegen/*.py", "torch/utils/hipify/*")

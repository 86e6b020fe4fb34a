"""Which of PyTorch's headers are precompiled for which of its files.

The launcher does not check a listed header. Add none that initialises a global variable at run time or declares a
device variable, since clang gets both wrong from a precompiled header.
"""

from rocm_wheels.compiling.launcher.settings import HeaderRule

# Macros that a file may define above its includes and still use the precompiled headers. The first only forbids some
# includes, and the others have no effect on Linux in C++17.
_HARMLESS = ["TORCH_ASSERT_ONLY_METHOD_OPERATORS", "_USE_MATH_DEFINES", "__STDC_FORMAT_MACROS"]
# A file with this macro must not see the operators' headers, so it gets precompiled headers without them.
_NO_OPERATORS = "TORCH_ASSERT_NO_OPERATORS"

_WITHOUT_OPERATORS = ["ATen/Dispatch.h", "ATen/Parallel.h", "ATen/TensorIterator.h", "ATen/core/TensorBase.h"]
_VECTORS = ["ATen/cpu/vec/vec.h"]
_ATEN = ["ATen/ATen.h", "ATen/Parallel.h", "ATen/TensorIterator.h", "torch/library.h"]
_TORCH = [*_ATEN, "torch/csrc/autograd/function.h", "torch/csrc/jit/api/module.h", "torch/csrc/jit/ir/ir.h"]
_PYTHON = [
    "torch/csrc/python_headers.h",
    *_TORCH,
    "torch/csrc/Exceptions.h",
    "torch/csrc/utils/pybind.h",
    "torch/csrc/utils/python_arg_parser.h",
]
_HIP = ["hip/hip_runtime.h", "ATen/AccumulateType.h", "ATen/Dispatch.h", "ATen/TensorIterator.h"]

_HIP_FILES = r"/torch_hip\.dir/.*\.hip\.o$"
# These run on processors that may lack AVX, so their headers must add no static constructor.
_CPU_KERNELS = r"/torch_cpu\.dir/.*\.(DEFAULT|AVX2|AVX512)\.cpp\.o$"
# Leaves out the generated registration files, which define what the headers declare and would gain little.
_ATEN_FILES = (
    r"/torch_(cpu|hip)\.dir/__/aten/src/ATen/(?!Register|Operators_)(?!.*\.(DEFAULT|AVX2|AVX512)\.).*\.cpp\.o$"
)
# These files of torch_python include none of Python's headers, so every Python can share their objects.
_WITHOUT_PYTHON = (
    r"/torch_python\.dir/csrc/(dynamo/cpp_shim|inductor/resize_storage_bytes|jit/frontend/tree_views"
    r"|jit/passes/onnx/(?!eval_peephole|fixup_onnx|shape_type|pattern_conversion/pattern_).*)\.cpp\.o$"
)

HEADER_RULES = [
    HeaderRule(objects=objects, includes=includes, harmless_macros=macros)
    for objects, includes, macros in (
        (_CPU_KERNELS, ["ATen/core/Tensor.h", *_WITHOUT_OPERATORS, *_VECTORS], _HARMLESS),
        (_CPU_KERNELS, [*_WITHOUT_OPERATORS, *_VECTORS], [*_HARMLESS, _NO_OPERATORS]),
        (_HIP_FILES, [*_HIP, "ATen/core/Tensor.h", "ATen/hip/HIPContext.h", "ATen/TensorUtils.h"], _HARMLESS),
        (_HIP_FILES, [*_HIP, "ATen/native/hip/Loops.cuh"], [*_HARMLESS, _NO_OPERATORS]),
        (_ATEN_FILES, _ATEN, _HARMLESS),
        (r"/torch_(cpu|hip)\.dir/__/torch/csrc/.*\.cpp\.o$", _TORCH, _HARMLESS),
        (_WITHOUT_PYTHON, _TORCH, _HARMLESS),
        (r"/(torch_python|functorch)\.dir/.*\.cpp\.o$", _PYTHON, _HARMLESS),
    )
]

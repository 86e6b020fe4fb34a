"""Builds PyTorch from Debian's source, which takes its third-party libraries from the system."""

from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.recipes.torch_headers import HEADER_RULES
from rocm_wheels.recipes.torch_hipify import HIPIFY_NEEDS
from rocm_wheels.sandbox import layout

DISK_GIB = 8
PREPARE_NEEDS = (*HIPIFY_NEEDS, "torch/csrc/jit/serialization/*.fbs")

VERSION = "2.6.0"
# Nearly all of these end up in a header that every file includes, so changing one recompiles everything.
# docs/guides/pytorch.md gives the reason for each feature that is off.
FEATURES_ON = ("ROCM", "OPENMP", "DISTRIBUTED", "GLOO", "TENSORPIPE", "SYSTEM_LIBS")
FEATURES_OFF = (
    "CUDA",
    "FBGEMM",
    "FLASH_ATTENTION",
    "ITT",
    "KINETO",
    "MAGMA",
    "MEM_EFF_ATTENTION",
    "MKLDNN",
    "MPI",
    "NNPACK",
    "NUMA",
    "PYTORCH_QNNPACK",
    "XNNPACK",
)

_LINKED_LIBRARIES = [
    f"lib{name}.so"
    for name in ("MIOpen", "gloo", "hipblaslt", "hipfft", "hipsolver", "hipsparse", "onnx", "openblas", "tensorpipe")
]
_LOAD_LIBRARIES = "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"


def prepare(sdk: Sdk, source: Path) -> Plan:
    schemas = "torch/csrc/jit/serialization"
    return Plan(
        commands=[
            # The header in the source tree insists on another FlatBuffers version than the system's.
            ["flatc", "--cpp", "--gen-mutable", "--scoped-enums", "-o", schemas, f"{schemas}/mobile_bytecode.fbs"],
            [sdk.python, "tools/amd_build/build_amd.py"],
        ]
    )


def build(project: Project) -> Plan:
    environment = {
        **{f"USE_{feature}": "1" for feature in FEATURES_ON},
        **{f"USE_{feature}": "0" for feature in FEATURES_OFF},
        **torch_common.rccl_settings(project),
        "BLAS": "OpenBLAS",
        "BUILD_TEST": "0",
        "USE_CCACHE": "0",
        "ONNX_NAMESPACE": "onnx",
        # Use the pybind11 of the layer `torch`, which suits this PyTorch. The build's Python packages have a newer one.
        "pybind11_ROOT": "/usr",
        "PYTORCH_BUILD_VERSION": VERSION,
        "PYTORCH_BUILD_NUMBER": "1",
        # PyTorch passes this flag only for HIP files. Host files must mangle names in the same way, or everything links
        # and the import then fails on undefined symbols.
        "CXXFLAGS": "-fclang-abi-compat=17",
    }
    # pyproject.toml asks for the cmake and ninja wheels, but the build environment has those programs already.
    plan = pep517.build(project, environment, check_requirements=False)
    # Load the libraries first. Otherwise a package that the lock lacks shows only at the final link, hours later.
    load_libraries = [layout.PYTHON, "-I", "-c", _LOAD_LIBRARIES, *_LINKED_LIBRARIES]
    return replace(plan, commands=[load_libraries, *plan.commands], header_rules=HEADER_RULES)

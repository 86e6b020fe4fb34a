"""The stand-ins of tests/stand_ins/windows.py, with Python modules that really load their DLLs."""

from tests.stand_ins import windows

# Python.h needs the headers of a C runtime, so this declares what it uses of Python's stable ABI.
_MODULE = """
#pragma comment(lib, "python312")
typedef struct { const char *name; void *function; int flags; const char *doc; } Method;
typedef struct { long long head[5]; const char *name, *doc; long long size; Method *methods; void *rest[4]; } Module;
__declspec(dllimport) void *PyModule_Create2(Module *, int), *PyLong_FromLong(long);
int answer(void);

static void *call(void *self, void *unused) { return PyLong_FromLong(answer()); }
static Method methods[] = {{"answer", call, /* METH_NOARGS */ 4}, {0}};
static Module module = {{1}, "_C", 0, -1, methods};
__declspec(dllexport) void *PyInit__C(void) { return PyModule_Create2(&module, 3); }
"""

_TORCH_INIT = """
import ctypes, os
os.add_dll_directory(libraries := os.path.join(os.path.dirname(__file__), "lib"))
hip = ctypes.CDLL(os.path.join(libraries, "torch_hip.dll"))
"""
TORCH = windows.TORCH | {
    "cpu.c": '#pragma comment(linker, "/export:answer")\n' + windows.TORCH["cpu.c"],
    "setup.py": windows.TORCH["setup.py"].replace('"libomp.lib"]', '"libomp.lib", "/include:answer", "msvcrt.lib"]'),
    "torch/__init__.py": windows.TORCH["torch/__init__.py"] + _TORCH_INIT,
}

VISION = windows.VISION | {
    "setup.py": windows.VISION["setup.py"].replace('_C.pyd")', '_C.pyd", "msvcrt.lib")'),
    "torchvision/__init__.py": """
import ctypes, os, torch
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_C.pyd"))
""",
}

_EXTENSION_SETUP = """
import os, shutil, subprocess, setuptools

targets = [f"--offload-arch={target}" for target in os.environ["PYTORCH_ROCM_ARCH"].split(";")]
subprocess.check_call(["hipcc", *targets, "-c", "kernel.hip", "-o", "kernel.obj"])
subprocess.check_call([os.environ["CC"], "/c", "empty.c"])
objects = [shutil.copy("empty.obj", os.path.abspath(f"fwd hdim{it}_bf16_\\u00e9.obj")) for it in range(1000)]
assert len(" ".join(objects)) > 32767
extension = setuptools.Extension("own._C", ["module.c"], libraries=["amdhip64"], extra_objects=["kernel.obj", *objects])
setuptools.setup(name="own", version="1.0", packages=["own"], ext_modules=[extension])
"""
# setuptools compiles and links this with its own code for MSVC. It answers how many kernels the HIP runtime was given.
EXTENSION = {
    "empty.c": "",
    "kernel.hip": windows.TORCH["kernel.hip"],
    "module.c": _MODULE + "int registered_kernels(void);\nint answer(void) { return registered_kernels(); }\n",
    "own/__init__.py": "from ._C import answer\n",
    "setup.py": _EXTENSION_SETUP,
}

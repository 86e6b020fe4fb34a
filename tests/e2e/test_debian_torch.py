"""What Debian's PyTorch is built on and comes with. PyTorch itself takes too long for a test."""

import json
import re
import zipfile

import pytest

from tests.support.bazel import GFX942
from tests.support.files import write_tree, write_wheel
from tests.support.projects import SCRIPT_BACKEND

LINKS_FMT = """load("//rules_rocm/private:wheel.bzl", "recipe_wheel")
layers = {"layers": ["//rules_rocm/private/libraries:fmtlib"]}
recipe_wheel("wheel", recipe = "pep517", source = {"srcs": glob(["*"], exclude = ["BUILD"])}, gpu_libraries = [],
    build = layers, finish = layers | {"imports": []})"""
FORMATS = """#include <fmt/core.h>
extern "C" void greet() { fmt::print("{:#x}\\n", 255); }
"""

HOLDS_TRITON = """load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:finish.bzl", "wheel_set")
wheel_set(name = "set", wheel = "//stock:set", wheels = ["@rocm_packages_triton"])
wheel_python(name = "python", wheel = ":set", packages = glob(["*.whl"]), gpu_targets = "//config:targets")"""
TRITON_KERNEL = """
import ctypes, triton, triton.language as tl
from triton.backends.amd.driver import HIPUtils
from triton.backends.compiler import GPUTarget

@triton.jit
def double(values):
    places = values + tl.arange(0, 64)
    tl.store(places, tl.load(places) * 2)

# Triton compiles its host module, and binds it to the HIP runtime that torch would have loaded.
ctypes.CDLL("libamdhip64.so")
HIPUtils()
source = triton.compiler.ASTSource(double, {"values": "*fp32"})
code = triton.compile(source, target=GPUTarget("hip", "gfx942", 64)).asm["hsaco"]
print(triton.__version__, code[1:4].decode(), b"amdgcn-amd-amdhsa--gfx942" in code)
"""


def test_a_built_library_is_bundled_and_serves_every_gpu_list_and_python(checkout):
    script = "c++ -shared -fPIC greet.cpp -lfmt -o out/greet.so"
    files = {**SCRIPT_BACKEND, "BUILD": LINKS_FMT, "greet.cpp": FORMATS, "build.sh": script}
    write_tree(checkout.workspace / "links_fmt", files)
    greet = "import ctypes, site; ctypes.CDLL(site.getsitepackages()[0] + '/greet.so').greet()"
    assert checkout.run("run", "//links_fmt:wheel.python", GFX942, "--", "-c", greet).stdout == "0xff\n"
    with zipfile.ZipFile(*checkout.wheels("links_fmt/wheel")) as wheel:
        names = "\n".join(wheel.namelist())
    assert re.search(r"/libfmt-[0-9a-f]+\.so$", names, re.M)
    assert re.search(r"fmtlib.*LICENSE\.rst$", names, re.M)

    def action_keys(*flags):
        actions = checkout.run("aquery", "deps(//rules_rocm/private/libraries:fmtlib)", *flags).stdout
        return sorted(re.findall(r"^  (?:ActionKey|Outputs): .*", actions, re.M))

    assert action_keys(GFX942) == action_keys("--//config:gfx=gfx1100", "--//config:python=3.10") != []


def test_a_lock_without_the_libraries_sources_is_refused_for_torch_alone(checkout):
    file = checkout.workspace / "third_party/debian/lock.json"
    whole = file.read_text()
    lock = json.loads(whole)
    del lock["sources"]["gloo"], lock["sources"]["onnx"]
    file.write_text(json.dumps(lock))
    try:
        log = checkout.run("build", "--nobuild", "//wheels:torch", GFX942, fails=True).stderr
        checkout.run("build", "--nobuild", "//examples/hip_extension", GFX942)
    finally:
        file.write_text(whole)
    assert re.search("needs the sources of gloo, onnx, which the `debian` lock lacks.*rocm-wheels lock", log)


@pytest.mark.parametrize("python", ["3.14", "3.14t"])
def test_a_python_that_is_too_new_is_refused(checkout, python):
    log = checkout.run("build", "--nobuild", "//wheels:torch", GFX942, f"--//config:python={python}", fails=True).stderr
    assert "builds for Python 3.10 to 3.13" in log


def test_the_stock_triton_compiles_a_kernel_with_no_variable_set(checkout):
    write_tree(checkout.workspace / "stock", {"BUILD": HOLDS_TRITON, "kernel.py": TRITON_KERNEL})
    # This Triton imports setuptools, and leaves it to torch to require that.
    write_wheel(checkout.workspace / "stock", "torch", {}, "2.6.0", ["setuptools"])
    assert checkout.run("run", "//stock:python", GFX942, "--", "stock/kernel.py").stdout == "3.2.0 ELF True\n"

"""A small AOTriton, with the build interface, the image formats and the failures of upstream's releases.

Its library has one function, `int aotriton_machine(const char* processor)`. That finds the processor's kernel in
the images beside the library, and returns the machine number of its code object, or -1.
"""

import re

VERSIONS = ("0.9.2b", "0.10b", "0.11.2b", "0.12b", "0.13b", "0.14.2b")
# From 0.12 the first belongs at third_party/aiter, and from 0.14 the second at third_party/flydsl.
AITER_FILES = {"hsa/kernels.csv": "name\n"}
FLYDSL_FILES = {"kernels/common/__init__.py": ""}

_TOP = r"""
cmake_minimum_required(VERSION 3.18)
project(AOTriton CXX)
set(AOTRITON_VERSION_MAJOR_INT 0)
set(AOTRITON_VERSION_MINOR_INT @MINOR@)
set(AOTRITON_VERSION_PATCH_INT @PATCH@)
set(SHA1 "$ENV{AOTRITON_CI_SUPPLIED_SHA1}")
if(@MINOR@ GREATER 10 AND NOT SHA1)
  message(FATAL_ERROR "stand-in: no git here, so define AOTRITON_CI_SUPPLIED_SHA1")
endif()
if(@MINOR@ GREATER 11 AND "$ENV{AOTRITON_GIT_TREESHA1}" STREQUAL "")
  message(FATAL_ERROR "stand-in: no git here, so define AOTRITON_GIT_TREESHA1")
endif()
if(@MINOR@ GREATER 9)
  find_program(CCACHE_FOUND ccache)
  if(CCACHE_FOUND)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_FOUND})
  endif()
endif()
if(NOT HIP_PLATFORM STREQUAL "amd" OR NOT CMAKE_GENERATOR STREQUAL "Ninja")
  message(FATAL_ERROR "stand-in: HIP_PLATFORM must be amd, and the generator Ninja")
endif()
find_package(Python3 3.10 COMPONENTS Interpreter REQUIRED)
list(APPEND CMAKE_PREFIX_PATH /opt/rocm)
find_package(hip REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(LZMA REQUIRED IMPORTED_TARGET liblzma)

set(VENV_DIR ${CMAKE_BINARY_DIR}/venv CACHE STRING "")
set(AOTRITON_GPU_BUILD_TIMEOUT 8.0 CACHE STRING "")
set(AOTRITON_NAME_SUFFIX "" CACHE STRING "")
option(AOTRITON_NO_PYTHON "" OFF)
option(AOTRITON_NOIMAGE_MODE "" OFF)
option(AOTRITON_ENABLE_FP32_INPUTS "" ON)
if(@MINOR@ EQUAL 9)
  set(TARGET_GPUS "MI200;MI300X" CACHE STRING "")
  set(TARGETS ${TARGET_GPUS})
elseif(DEFINED TARGET_GPUS)
  message(FATAL_ERROR "stand-in: TARGET_GPUS is obsolete")
else()
  set(AOTRITON_TARGET_ARCH "gfx90a;gfx942" CACHE STRING "")
  set(TARGETS ${AOTRITON_TARGET_ARCH})
endif()

if(NOT AOTRITON_NO_PYTHON)
  find_package(Python3 COMPONENTS Development.Module REQUIRED)
  if(@MINOR@ GREATER 10)
    option(AOTRITON_USE_TORCH "" ON)
    if(AOTRITON_USE_TORCH)
      execute_process(COMMAND ${Python3_EXECUTABLE} -c "import torch" COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endif()
endif()

set(PYTHON ${VENV_DIR}/bin/python)
execute_process(COMMAND ${Python3_EXECUTABLE} -m venv ${VENV_DIR})
execute_process(COMMAND ${PYTHON} -m pip install -r ${CMAKE_SOURCE_DIR}/requirements.txt)
if(@MINOR@ GREATER 12)
  execute_process(COMMAND ${PYTHON} -m pip install ${CMAKE_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  set(GENERATE ${PYTHON} -m aotriton_generator)
else()
  set(GENERATE ${PYTHON} ${CMAKE_SOURCE_DIR}/aotriton_generator.py)
endif()

if(NOT AOTRITON_NOIMAGE_MODE)
@TRITON@
  if(@MINOR@ GREATER 13)
    execute_process(COMMAND ${PYTHON} -m pip install -r ${CMAKE_SOURCE_DIR}/third_party/flydsl-compiler.txt
      COMMAND_ERROR_IS_FATAL ANY)
    find_package(Git REQUIRED)
    execute_process(COMMAND ${GIT_EXECUTABLE} clone --depth 1 --branch v0.3.1 https://github.com/ROCm/FlyDSL.git flydsl
      WORKING_DIRECTORY ${CMAKE_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
    file(READ ${CMAKE_BINARY_DIR}/flydsl/kernels/common/__init__.py unused)
  endif()
endif()
add_subdirectory(@SOURCES@)

if(NOT AOTRITON_NO_PYTHON)
  Python3_add_library(pyaotriton MODULE WITH_SOABI bindings/module.cc)
  target_link_libraries(pyaotriton PRIVATE aotriton_v2)
  set_target_properties(pyaotriton PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS pyaotriton LIBRARY DESTINATION lib)
endif()
"""

_BUILD_TRITON = r"""
  add_custom_target(aotriton_venv_triton ALL COMMAND ${{PYTHON}} {}
    WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}}/third_party/triton/{})
"""
_INSTALLED_TRITON = r"""
  if(NOT AOTRITON_INHERIT_SYSTEM_SITE_TRITON)
    message(FATAL_ERROR "stand-in: Triton would be built again")
  endif()
  execute_process(COMMAND ${PYTHON} -c "import triton; triton.__version__" COMMAND_ERROR_IS_FATAL ANY)
  add_custom_target(aotriton_venv_triton ALL)
"""

_SOURCES = r"""
set(HERE ${CMAKE_CURRENT_BINARY_DIR})
execute_process(COMMAND ${GENERATE} table ${HERE} ${TARGETS} COMMAND_ERROR_IS_FATAL ANY)
if(NOT AOTRITON_NOIMAGE_MODE)
  if(@MINOR@ GREATER 11)
    find_package(Git REQUIRED)
    file(STRINGS ${CMAKE_SOURCE_DIR}/third_party/aiter.txt TAG)
    execute_process(COMMAND ${GIT_EXECUTABLE} clone --depth 1 --branch ${TAG} https://github.com/ROCm/aiter.git
      WORKING_DIRECTORY ${HERE} COMMAND_ERROR_IS_FATAL ANY)
    file(READ ${HERE}/aiter/hsa/kernels.csv unused)
  endif()
  if(NOT AOTRITON_GPU_BUILD_TIMEOUT EQUAL 0)
    message(FATAL_ERROR "stand-in: a slow kernel would be shipped empty")
  endif()
  execute_process(COMMAND ${GENERATE} processors ${TARGETS} OUTPUT_VARIABLE PROCESSORS COMMAND_ERROR_IS_FATAL ANY)
  foreach(PROCESSOR ${PROCESSORS})
    add_custom_command(OUTPUT ${HERE}/${PROCESSOR}.hsaco DEPENDS aotriton_venv_triton
      COMMAND ${CMAKE_COMMAND} -E env TRITON_CACHE_DIR=${CMAKE_BINARY_DIR}/triton-cache ${PYTHON}
      ${CMAKE_SOURCE_DIR}/compile.py --kernel_name attn_fwd -o ${HERE}/${PROCESSOR}.hsaco --target ${PROCESSOR})
    list(APPEND KERNELS ${HERE}/${PROCESSOR}.hsaco)
  endforeach()
  add_custom_target(@IMAGES_TARGET@ ALL DEPENDS ${KERNELS}
    COMMAND ${GENERATE} images ${HERE} "${SHA1}" ${AOTRITON_ENABLE_FP32_INPUTS} ${TARGETS} VERBATIM)
  add_dependencies(@IMAGES_TARGET@ aotriton_venv_triton)
  install(DIRECTORY ${HERE}/aotriton.images DESTINATION lib PATTERN *.nsv EXCLUDE)
endif()

add_library(aotriton_v2 SHARED library.cc)
target_include_directories(aotriton_v2 PRIVATE ${HERE} INTERFACE $<INSTALL_INTERFACE:include>)
target_link_libraries(aotriton_v2 PRIVATE PkgConfig::LZMA hip::host ${CMAKE_DL_LIBS})
set_target_properties(aotriton_v2 PROPERTIES OUTPUT_NAME aotriton${AOTRITON_NAME_SUFFIX}_v2 VERSION 0.@MINOR@.@PATCH@)
file(WRITE ${HERE}/config.h "#define AOTRITON_VERSION_MINOR @MINOR@\n#define AOTRITON_GIT_SHA1 \"${SHA1}\"\n"
  "#define AOTRITON_FP32 \"${AOTRITON_ENABLE_FP32_INPUTS}\"\n"
  "#define LZMA_FOLDER \"${LZMA_LIBRARY_DIRS}\"\n")
install(FILES ${HERE}/config.h ${CMAKE_SOURCE_DIR}/include/aotriton/flash.h DESTINATION include/aotriton)
install(TARGETS aotriton_v2 EXPORT aotriton-config DESTINATION ${CMAKE_INSTALL_PREFIX}/lib)
install(EXPORT aotriton-config DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/cmake/aotriton)
"""

_GENERATOR = r"""
import importlib.metadata, json, lzma, pathlib, struct, sys, zipfile

MINOR = @MINOR@
TRADE_NAMES = {"MI200": "gfx90a", "MI300X": "gfx942", "Unidentified": "gfx950", "Navi31": "gfx1100",
               "Navi32": "gfx1101", "RX9070XT": "gfx1201"}
KNOWN = "gfx90a gfx942 gfx950 gfx1100 gfx1150 gfx1151 gfx1200 gfx1201".split()
KNOWN += "gfx1101 gfx1102 gfx1103 gfx1152 gfx1153".split() if MINOR > 10 else []
KNOWN += ["gfx1250"] if MINOR > 12 else []
FUNCTIONAL = "FONLY__\uff0abf16@16_128"

def processors(names):
    chosen = [TRADE_NAMES[name] for name in names] if MINOR == 9 else [name for name in names if name in KNOWN]
    return chosen or sys.exit("stand-in: argument --target_gpus: expected at least one argument")

def image(processor):
    pack = processor if processor.startswith(("gfx9", "gfx125")) else processor[:-1] + "x"
    pack = "gfx11xx" if MINOR in (10, 11) and pack.startswith("gfx11") else pack
    return f"amd-{pack}/flash/attn_fwd" + (".zip" if MINOR > 12 else f"/{FUNCTIONAL}___{pack}.aks2")

def aks2(kernels):
    directory = code = b""
    for name, blob in kernels.items():
        directory += struct.pack("<5I", 0, 64, len(code), len(blob), len(name) + 1) + name.encode() + b"\0"
        code += blob
    sizes = struct.pack("<3I", len(directory + code), len(kernels), len(directory))
    return b"AKS2" + sizes + lzma.compress(directory + code)

def table(folder, *names):
    for requirement in @REQUIREMENTS@:
        importlib.metadata.version(requirement)
    rows = "".join(f'{{"{name}", "{image(name)}"}},\n' for name in processors(names))
    pathlib.Path(folder, "table.inc").write_text(rows, encoding="utf-8")

def images(folder, sha1, fp32, *names):
    import triton
    files = {}
    for name in processors(names):
        kernel = pathlib.Path(folder, f"{name}.hsaco")
        assert json.loads(kernel.with_suffix(".json").read_text())["compile_status"] == "Complete"
        files.setdefault(image(name), {})[f"attn_fwd--Arch_{name}"] = kernel.read_bytes()
    for name, kernels in files.items():
        path = pathlib.Path(folder, "aotriton.images", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if MINOR > 12:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr(zipfile.ZipInfo(FUNCTIONAL), aks2(kernels))
            path.with_suffix(".nsv").write_text(f"{folder} {names}")
        else:
            path.write_bytes(aks2(kernels))
        if MINOR > 10:
            signature = {"AOTRITON_GIT_SHA1": sha1, "TRITON_VERSION": triton.__version__, "FP32": fp32,
                         "DB_SHA256": {"primary": {processor: {} for processor in names}}}
            pathlib.Path(folder, "aotriton.images", name.split("/")[0], "__signature__").write_text(
                json.dumps(signature))

if __name__ == "__main__":
    listed = lambda *names: print(*processors(names), sep=";", end="")
    {"table": table, "images": images, "processors": listed}[sys.argv[1]](*sys.argv[2:])
"""

# The SDK's clang takes the place of Triton.
_COMPILE = """
import argparse, os, pathlib, subprocess, triton

parser = argparse.ArgumentParser()
for option in "--kernel_name", "-o", "--target":
    parser.add_argument(option)
given = parser.parse_args()
clang = os.environ["ROCM_PATH"] + "/lib/llvm/bin/clang"
options = f"-x hip --offload-arch={given.target} --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib"
source = f"__attribute__((global)) void {given.kernel_name}(float* x) {{ *x += 1; }}"
subprocess.run([clang, *options.split(), "-cuid=0", "-o", given.o, "-"], check=True, input=source.encode())
pathlib.Path(given.o).with_suffix(".json").write_text('{"compile_status": "Complete"}')
"""

_LIBRARY = r"""
#include <dlfcn.h>
#include <hip/hip_version.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>

static const struct { const char *processor, *file; } rows[] = {
#include "table.inc"
};
static uint8_t file[1 << 16], content[1 << 18];
static uint32_t number(const uint8_t* at, int size = 4) { uint32_t value = 0; memcpy(&value, at, size); return value; }

extern "C" int aotriton_machine(const char* processor) {
  for (auto& row : rows) {
    if (strcmp(row.processor, processor)) continue;
    Dl_info library;
    dladdr(rows, &library);
    char text[1024];
    int folder = strrchr(library.dli_fname, '/') - library.dli_fname;
    snprintf(text, sizeof text, "%.*s/aotriton.images/%s", folder, library.dli_fname, row.file);
    FILE* image = fopen(text, "rb");
    if (!image) return -1;
    size_t size = fread(file, 1, sizeof file, image), from = 0, to = 0;
    fclose(image);
    const uint8_t* pack = file[0] == 'P' ? file + 30 + number(file + 26, 2) + number(file + 28, 2) : file;
    uint64_t limit = UINT64_MAX;
    size -= pack + 16 - file;
    if (lzma_stream_buffer_decode(&limit, 0, 0, pack + 16, &from, size, content, &to, number(pack + 4))) return -1;
    snprintf(text, sizeof text, "attn_fwd--Arch_%s", processor);
    const uint8_t* entry = content;
    for (uint32_t left = number(pack + 8); left; left--, entry += 20 + number(entry + 16))
      if (!strcmp((const char*)entry + 20, text)) return content[number(pack + 12) + number(entry + 8) + 48];
  }
  return -1;
}
"""

_BINDINGS = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pyaotriton"};
PyMODINIT_FUNC PyInit_pyaotriton() { return PyModule_Create(&definition); }
"""


def requirements(version):
    minor = _numbers(version)[0]
    names = ["filelock", "iniconfig", "packaging", "pluggy", "numpy", "setuptools", "wheel", "pybind11"]
    return names + ["pandas"] * (minor > 9) + ["pyyaml"] * (minor > 10)


def _numbers(version):
    minor, patch = re.fullmatch(r"0\.(\d+)\.?(\d*)b?", version).groups()
    return int(minor), int(patch or 0)


def aotriton_tree(version="0.11.2b"):
    """Returns the repository's own files. Triton is a submodule, at third_party/triton."""
    minor, patch = _numbers(version)
    sources = "v2src" if minor == 9 else "v3src"
    triton = {9: _BUILD_TRITON.format("setup.py develop", "python"), 10: _BUILD_TRITON.format("-m pip install .", "")}
    values = {
        "TRITON": triton.get(minor, _INSTALLED_TRITON),
        "MINOR": minor,
        "PATCH": patch,
        "SOURCES": sources,
        "IMAGES_TARGET": f"aotriton_kernel_storage_{sources[:2]}",
        "REQUIREMENTS": requirements(version),
    }
    files = {
        "CMakeLists.txt": _TOP,
        f"{sources}/CMakeLists.txt": _SOURCES,
        f"{sources}/library.cc": _LIBRARY,
        "aotriton_generator.py": _GENERATOR,
        "bindings/module.cc": _BINDINGS,
        "compile.py": _COMPILE,
        "include/aotriton/flash.h": 'extern "C" int aotriton_machine(const char* processor);\n',
        "requirements.txt": "".join(f"{name}\n" for name in requirements(version)),
    }
    if minor > 11:
        files["third_party/aiter.txt"] = "v0.1.11\n"
    if minor > 12:
        files["setup.py"] = 'import setuptools\nsetuptools.setup(name="aotriton", py_modules=["aotriton_generator"])\n'
    if minor > 13:
        files["third_party/flydsl-compiler.txt"] = "# The compiler.\nflydsl==0.3.1\n"
        files["third_party/flydsl-kernel.txt"] = "v0.3.1\n"
    return {path: re.sub(r"@([A-Z_]+)@", lambda match: str(values[match[1]]), text) for path, text in files.items()}

"""As much of a Windows machine as Linux can be: the real clang-cl, lld-link, CMake, ninja and ccache, in the rootfs.

Microsoft's linker is lld-link behind a check of Windows's limits. Nothing that is built here can be run.
"""

import itertools
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import from_plain, to_json
from rocm_wheels.base.requests import BuildRequest, PrepareRequest, RootfsRequest
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.sandbox.store import Archive, Layer
from tests.support import like_windows
from tests.support.files import REPOSITORY, tar_bytes, write_tree, write_wheel

VERSION = "7.13.0"
STUDIO = f"{layout.WORK}/Program Files/VC"
WORK = f"{layout.WORK}/rw"

_HIP = "--target=x86_64-pc-windows-msvc -xhip -O2 -nogpuinc -nogpulib"
_LIMITS = """#!/bin/sh
[ "$(printf '%s ' "$0" "$@" | wc -m)" -le 8191 ] || { echo "The command line is too long."; exit 1; }
"""
_ROCM_SDK = """
import glob, os

def initialize_process(*, preload_shortnames, check_version):
    site = os.path.dirname(os.path.dirname(__file__))
    for name in preload_shortnames:
        assert glob.glob(f"{site}/_rocm_sdk_*/bin/{name}*.dll"), name
"""
DIST_INFO = f"""
LibraryEntry("amdhip64", "core", "libamdhip64.so*", "amdhip64*.dll")
LibraryEntry("hipblas", "libraries", "libhipblas.so*", "*hipblas*.dll")
LibraryEntry("hipfft", "libraries", "libhipfft.so*", "hipfft*.dll")
LibraryEntry("rccl", "libraries", "librccl.so*", "")
__version__ = "{VERSION}"
"""
# There is no C runtime to link, and CMake must be told what it would see by itself on Windows.
_TOOLCHAIN = f"""
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_C_COMPILER_WORKS ON)
set(CMAKE_C_ABI_COMPILED ON)
set(CMAKE_C_STANDARD_LIBRARIES "" CACHE STRING "")
set(CMAKE_SHARED_LINKER_FLAGS_INIT /manifest:no)
set(CMAKE_LINKER "{STUDIO}/bin/Hostx64/x64/link" CACHE FILEPATH "")
"""
_LIBRARIES = """
dll() { name=$1; shift
  printf 'int %s(void) { return 0; }\\n' "$@" | clang --target=x86_64-pc-windows-msvc -w -xc -c - -o dll.obj
  lld-link /dll /noentry /out:$name.dll $(printf '/export:%s ' "$@") dll.obj; }
cd lib; : >empty.c; clang --target=x86_64-pc-windows-msvc -c empty.c -o empty.obj
dll amdhip64_7 hipLaunchKernel __hip{PopCallConfiguration,{Register,Unregister}FatBinary,Register{Function,Var}} atexit
dll libomp140.x86_64 omp_get_max_threads
mv amdhip64_7.lib amdhip64.lib; mv libomp140.x86_64.lib libomp.lib
mkdir -p ../Redist/x64; mv libomp140.x86_64.dll ../Redist/x64
"""


def windows_sdk(**changes):
    """Calls amd_sdk.bzl, which is also valid Python."""
    record = runpy.run_path(str(REPOSITORY / "rules_rocm/private/amd_sdk.bzl"))["windows_sdk"](VERSION, "")
    return from_plain(Sdk, record | changes, "windows_sdk")


def _sdk_layer(folder, llvm):
    programs = {
        "lib/llvm/bin/clang-cl.exe": f'{_LIMITS}exec {llvm}/clang --driver-mode=cl "$@"',
        "bin/hipcc.exe": f'{_LIMITS}exec {llvm}/clang++ {_HIP} "$@"',
    }
    links = {
        f"_rocm_sdk_devel/{name}": ("link", "../" * name.count("/") + f"../_rocm_sdk_core/{name}") for name in programs
    }
    package = {"PKG-INFO": "", "src/rocm_sdk/__init__.py": _ROCM_SDK, "src/rocm_sdk/_dist_info.py": DIST_INFO}
    sdist = folder / f"rocm-{VERSION}.tar.gz"
    sdist.write_bytes(tar_bytes({f"rocm-{VERSION}/{name}": text for name, text in package.items()}))
    parts = {
        "core": {f"_rocm_sdk_core/{name}": text for name, text in (programs | {"bin/amdhip64_7.dll": ""}).items()},
        "devel": {"rocm_sdk_devel/_devel.tar.xz": tar_bytes(links | {"_rocm_sdk_devel/__init__.py": ""})},
        "libraries": {"_rocm_sdk_libraries/bin/hipblas.dll": ""},
    }
    files = {write_wheel(folder, f"rocm_sdk_{name}", members, VERSION): "sdk-wheel" for name, members in parts.items()}
    archives = [Archive(file, sha256_of(file), 1, kind) for file, kind in (files | {sdist: "sdk-sdist"}).items()]
    return write_tree(folder, {"layer.json": to_json(Layer(archives, {}, {}))}) / "layer.json"


class WindowsMachine:
    def __init__(self, folder, rootfs_request, cache):
        """Bazel's files and the cache folder lie 120 characters deep, under a name with a space."""
        self.disk = folder / "disk"
        self.deep = folder / "My Projects".ljust(119 - len(str(folder)), "x")
        self.deep.mkdir()
        self.llvm = llvm = rootfs_request.sdk.llvm_bin
        self._numbers = itertools.count()
        tools = {
            "bin/Hostx64/x64/cl": f'{_LIMITS}exec {llvm}/clang --driver-mode=cl "$@"',
            "bin/Hostx64/x64/link": f'{_LIMITS}exec {llvm}/lld-link --rsp-quoting=windows /noentry /nodefaultlib "$@"',
            "bin/Hostx64/x64/cl0": '#!/bin/sh\n[ ${#1} -lt 260 -a ${#2} -lt 260 ] && exec cp "$LIB/empty.obj" "$2"',
            "lib/toolchain.cmake": _TOOLCHAIN,
        }
        write_tree(layout.on_host(self.disk, STUDIO), tools)
        programs = {
            "cmake": '#!/bin/sh\nCMAKE_TOOLCHAIN_FILE="$LIB/toolchain.cmake" exec /usr/bin/cmake "$@"',
            # Its faults are Windows's alone, and Debian's is 1.12.
            "ninja": '#!/bin/sh\n[ "$1" != --version ] || exec echo 1.13.1\nexec /usr/bin/ninja "$@"',
            "link": "#!/bin/sh\necho this is the link of Git for Windows; exit 1",
        }
        write_tree(self.disk / "tools", programs)
        self.sandbox = open_rootfs(rootfs_request, Host(cache), label="test", work_gib=0).plus(
            writable={layout.WORK: self.disk, str(self.deep): self.deep},
            read_only={str(path): Path(path) for path in (REPOSITORY, sys.base_prefix, sys.prefix)},
            environment={
                "PATH": f"{layout.WORK}/tools:{sys.base_prefix}/bin:/usr/bin:{llvm}",
                # The root has the front end `build`.
                "PYTHONPATH": f"{sysconfig.get_path('purelib')}:{layout.BUILD_TOOL_PACKAGES}",
                "INCLUDE": f"{STUDIO}/include",
                "LIB": f"{STUDIO}/lib",
                "LOCALAPPDATA": str(self.deep),
                "ROCM_WHEELS_BUILD_GIB": "1",
                "ROCM_WHEELS_JOBS": "2",
                "ROCM_WHEELS_WORK": WORK,
                "USERS_OWN": "must not reach a build",
                "VCToolsInstallDir": STUDIO,
                "VCToolsRedistDir": f"{STUDIO}/Redist",
                "VCToolsVersion": "14.44.35207",
                "VSCMD_ARG_TGT_ARCH": "x64",
            },
        )
        self.run(["bash", "-ec", _LIBRARIES], cwd=STUDIO)
        self.rootfs = RootfsRequest(windows_sdk(python="python3.13"), [_sdk_layer(self.deep, llvm)], "none")

    def run(self, argv, *, cwd=layout.WORK, fails=False, env=None):
        """Returns what it printed."""
        command = self.sandbox.plus(environment=env).command(list(map(str, argv)), cwd)
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        assert bool(result.returncode) == fails, result.stdout
        return result.stdout

    def new_file(self, suffix):
        return self.deep / f"{next(self._numbers)}{suffix}"

    def drive(self, step, request, *outputs, fails=False, env=None):
        (file := self.new_file(".request")).write_text(to_json(request))
        flags = [f"--step={step}", f"--request={file}", *(f"--output={output}" for output in outputs)]
        argv = [sys.executable, "-P", like_windows.__file__, "rocm_wheels.cli.step", *flags]
        return self.run(argv, fails=fails, env=env)

    def prepare(self, recipe, files):
        (archive := self.new_file(".tar.xz")).write_bytes(tar_bytes({f"top/{name}": it for name, it in files.items()}))
        request = PrepareRequest(f"//:{recipe}", recipe, self.rootfs, [archive], {}, "", [], [])
        self.drive("building.source.prepare_source", request, source := self.new_file(".tar"))
        return source

    def build(self, recipe, source, gfx, *, wheels=(), fails=False, env=None, **changes):
        """Returns the output, or the error."""
        request = BuildRequest(
            f"//:{recipe}", recipe, self.rootfs, source, gfx, {}, {}, wheels, compile_cache="ccache", **changes
        )
        printed = self.drive(
            "building.wheel.build_wheel", request, built := self.new_file(".zip"), fails=fails, env=env
        )
        return printed if fails else built

    def log(self, recipe):
        logs = self.deep.glob(f"rules_rocm/builds/{recipe}-*/build.log")
        return max(logs, key=lambda log: log.stat().st_mtime).read_text()

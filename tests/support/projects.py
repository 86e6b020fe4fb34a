"""Tiny projects that the real drivers build in the real root."""

import dataclasses
import functools
import itertools
import subprocess
import zipfile

from rocm_wheels.base.requests import BuildRequest, PrepareRequest, real_name
from rocm_wheels.building.source import prepare_source
from rocm_wheels.building.wheel import build_wheel
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import compiles, read_record
from rocm_wheels.compiling.tools import with_compilers
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.wheel.audit.findings import Code, Expected
from rocm_wheels.wheel.audit.report import audit_wheel
from tests.support.amd_sdk import debian_layer
from tests.support.files import write_tree

# With -nogpuinc, this compiles in a twentieth of the time that HIP's headers take.
KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" __attribute__((device)) float __ocml_sin_f32(float);
#ifndef V
#define V 0
#endif
__attribute__((global)) void kernel(float* x) { *x = __ocml_sin_f32(*x) + V; }
int host_value() { return V; }
"""

# A back end that runs build.sh, and packs what that leaves in out/.
SCRIPT_BACKEND = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": """
import json, os, pathlib, subprocess, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    os.mkdir("out")
    environment = os.environ | {"WHEELS": wheel_directory, "SETTINGS": json.dumps(config_settings)}
    if subprocess.call(["bash", "-e", "build.sh"], env=environment):
        raise SystemExit(1)
    name = "tiny-1.0-py3-none-any.whl"
    if not os.path.exists("no-wheel"):
        with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
            wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
            wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
            wheel.writestr("tiny-1.0.dist-info/RECORD", "")
            for path in sorted(pathlib.Path("out").rglob("*")):
                wheel.write(path, path.relative_to("out"))
    return name
""",
}
LIBRARY = "hipcc -nogpuinc -fPIC -c kernel.hip -o kernel.o $FLAGS; c++ -shared kernel.o -o out/gpu.so"
HIPCC = "hipcc -nogpuinc -c kernel.hip -o kernel.o"
CMAKE_HIP_LANGUAGE = """
project(tiny CXX HIP)
add_library(tiny STATIC host.cpp kernel.hip)
target_compile_options(tiny PRIVATE $<$<COMPILE_LANGUAGE:HIP>:-nogpuinc>)
"""
CMAKE_FIND_HIP = """
project(tiny CXX)
set(CMAKE_MODULE_PATH /opt/rocm/lib/cmake/hip)
find_package(HIP MODULE REQUIRED)
set_source_files_properties(kernel.hip PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(tiny host.cpp kernel.hip HIPCC_OPTIONS -nogpuinc)
"""
CMAKE = "cmake -GNinja -Bbuild $CMAKE_ARGS; ninja -C build"
# Starts clang as the hipcc of ROCm 7.13 does. Debian's is older.
LAUNCHING_HIPCC = """#!/bin/sh
exec ${HIP_CLANG_LAUNCHER:+"$HIP_CLANG_LAUNCHER"} "$HIP_CLANG_PATH/clang++" --driver-mode=g++ -O3 \\
  ${HCC_AMDGPU_TARGET:+--offload-arch=$HCC_AMDGPU_TARGET} "$@"
"""


@functools.cache
def sccache_layer(checkout):
    return debian_layer(checkout, "sccache")


@dataclasses.dataclass
class Built:
    wheel: object
    calls: list

    def read(self, member):
        with zipfile.ZipFile(self.wheel) as wheel:
            return wheel.read(member)

    def gpu_code(self):
        libraries = audit_wheel(self.wheel, real_name(self.wheel), Expected()).libraries
        return {it.name: {gfx: amount.code_objects for gfx, amount in it.tally.targets.items()} for it in libraries}

    def faults(self, gpu_libraries, gfx):
        """Leaves out what the finish step is yet to mend."""
        mended = (Code.RECORD, Code.METADATA, Code.PLATFORM_TAG, Code.RUNPATH, Code.MISSING_LIBRARY)
        report = audit_wheel(self.wheel, real_name(self.wheel), Expected(gfx, gpu_libraries))
        return "\n".join(it.message for it in report.findings if it.is_fault and it.code not in mended)

    def results(self, kind):
        return [call.result for call in self.calls if call.kind == kind]


class Builder:
    def __init__(self, folder, rootfs, host):
        self.folder = folder
        self.rootfs = rootfs
        self.host = host
        self.output = folder / "tiny.zip"
        self.compile_cache = "ccache"
        self._numbers = itertools.count()

    def using(self, compile_cache, checkout):
        self.compile_cache = compile_cache
        if compile_cache.startswith("sccache"):
            self.rootfs = dataclasses.replace(self.rootfs, layers=[*self.rootfs.layers, sccache_layer(checkout)])
        return self

    def prepare(self, files, /, **changes):
        tree = write_tree(self.folder / f"source-{next(self._numbers)}", files)
        request = PrepareRequest("//:tiny", "pep517", self.rootfs, [], {n: tree / n for n in files}, "", [], [])
        output = tree.with_suffix(".tar")
        prepare_source(dataclasses.replace(request, **changes), self.host, output)
        return output

    def request(self, script, files=None, **changes):
        source = self.prepare({**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": script, **(files or {})})
        request = BuildRequest(
            "//:tiny", "pep517", self.rootfs, source, ["gfx942"], {}, {}, [], compile_cache=self.compile_cache
        )
        return dataclasses.replace(request, **changes)

    def build(self, script, files=None, **changes):
        build_wheel(self.request(script, files, **changes), self.host, self.output)
        wheel = self.output.rename(self.folder / f"tiny-{next(self._numbers)}.zip")
        self.output.with_suffix(".name").rename(wheel.with_suffix(".name"))
        return Built(wheel, compiles(read_record(self.workspace().record)))

    def workspace(self):
        """Returns the workspace of the latest step."""
        workspaces = [Workspace(file.parent) for file in self.host.builds.glob("*/status.json")]
        return max(workspaces, key=lambda workspace: workspace.status().started)


class Shell:
    """Runs scripts with the wrappers, in one work folder."""

    def __init__(self, builder):
        self.builder = builder
        self.work = write_tree(builder.folder / "work", {"kernel.hip": KERNEL})
        self.sandbox = open_rootfs(builder.rootfs, builder.host, label="test", work_gib=0)
        self.runs = 0

    def run(self, script, *, rootfs=None, cached=True, sdk=None, header_rules=(), **options):
        """Returns the exit status, the compiles' results and kernel.o."""
        self.runs += 1
        record = self.builder.folder / f"record-{self.runs}"
        sandbox = with_compilers(
            dataclasses.replace(self.sandbox, rootfs=rootfs or self.sandbox.rootfs, writable={layout.WORK: self.work}),
            tools=self.builder.folder / f"tools-{self.runs}",
            record=record,
            sdk=sdk or self.builder.rootfs.sdk,
            host=self.builder.host,
            jobs=2,
            cache=self.builder.compile_cache if cached else "off",
            header_rules=header_rules,
            **options,
        ).plus(
            environment={"HCC_AMDGPU_TARGET": "gfx942", "HIP_DEVICE_LIB_PATH": self.builder.rootfs.sdk.device_libs},
        )
        output = self.work / "kernel.o"
        output.unlink(missing_ok=True)
        status = subprocess.call(sandbox.command(["bash", "-ec", script], layout.WORK))
        self.calls = read_record(record)
        return status, [call.result for call in compiles(self.calls)], output.exists() and output.read_bytes()

    def results(self, script, **options):
        status, results, _ = self.run(script, **options)
        assert status == 0
        return results

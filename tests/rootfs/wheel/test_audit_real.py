"""The audit on files that the real compiler and linkers made, and on a wheel from PyPI."""

import json
import zipfile

import pytest

from tests.support.audits import Audit, rocm_wheels
from tests.support.files import REPOSITORY, write_tree
from tests.support.gpu_files import aks2, kpack, wheel
from tests.support.projects import Shell
from tests.support.pypi import download_wheels

JAX_PLUGIN = "jax-rocm7-plugin==0.10.2"
JAX_PLUGIN_SHA256 = "fc6c3f6641d99916ea1896353a0c27187f1fcddb811768d4607d7e78834571a3"
GFX = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx11-generic"]
SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, __SIZE_TYPE__, void*);
template <class T> __attribute__((global)) void fill(T* x) { *x = 1; }
template __attribute__((global)) void fill(int*);
template __attribute__((global)) void fill(float*);
extern "C" __attribute__((global)) void NAME(float* x) { *x *= FACTOR; }
"""
TOOLS = f"""
PATH=/opt/rocm/llvm/bin:$PATH
hip() {{
  clang++ -x hip -O2 -nogpuinc -nogpulib -DFACTOR=3 -DNAME=scale {" ".join(f"--offload-arch={it}" for it in GFX)} \\
    source.hip "$@" 2>&1
}}
"""


@pytest.fixture
def made(builder):
    """Runs a script with LLVM's tools, and returns the files that it names."""
    shell = Shell(builder)
    write_tree(
        shell.work, {"source.hip": SOURCE, "counts.py": (REPOSITORY / "tests/support/llvm_counts.py").read_text()}
    )

    def run(script, *names):
        shell.results(TOOLS + script, cached=False)
        return {name: (shell.work / name).read_bytes() for name in names}

    run.folder = shell.work
    return run


def test_elf_libraries_and_files_of_every_form(made, tmp_path):
    files = made(
        """
        hip -fPIC -c -o a.o
        COMPRESSED_BUNDLE_FORMAT_VERSION=3 hip -fPIC -c -o b.o -UNAME -DNAME=b -Dfill=fill_b --offload-compress
        COMPRESSED_BUNDLE_FORMAT_VERSION=2 hip -fPIC -c -o c.o -UNAME -DNAME=c -Dfill=fill_c --offload-compress
        c++ -shared a.o b.o c.o -o bfd.so
        ld.lld -shared --strip-all c.o a.o -o lld.so
        hip --offload-device-only -c -o plain.co
        hip --offload-device-only --offload-compress -mcode-object-version=6 -c -o compressed.co
        python counts.py bfd.so lld.so >counts
        """,
        *("bfd.so", "lld.so", "plain.co", "compressed.co", "counts"),
    )
    by_llvm = json.loads(files.pop("counts"))
    assert by_llvm == {"bfd.so": dict.fromkeys(GFX, 9), "lld.so": dict.fromkeys(GFX, 6)}
    assert all(start in files["bfd.so"] for start in (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB\2", b"CCOB\3"))
    audit = Audit(wheel(tmp_path, files), "--gfx=MI250,gfx1100,gfx1151").has_faults()
    assert audit.kernels == by_llvm | {name: dict.fromkeys(GFX, 3) for name in ("plain.co", "compressed.co")}


def test_a_windows_library(made, tmp_path):
    files = made(
        """
        hip --target=x86_64-pc-windows-msvc -c -o a.obj
        hip --target=x86_64-pc-windows-msvc -c -o b.obj -UNAME -DNAME=b -Dfill=fill_b --offload-compress
        needs() { printf '%s\\n' EXPORTS "${@:2}" >def; llvm-dlltool -m i386:x86-64 -d def -D $1.dll -l $1.lib; }
        needs amdhip64_7 $(llvm-nm --undefined-only --just-symbol-name a.obj | grep hip)
        needs stub atexit
        lld-link /dll /noentry /force:unresolved /out:gpu.pyd a.obj b.obj amdhip64_7.lib stub.lib
        """,
        "gpu.pyd",
    )
    audit = Audit(wheel(tmp_path, files, tag="cp313-cp313-win_amd64"), "--gfx", ",".join(GFX))
    audit.has_faults("missing-library: Nothing here supplies stub.dll")
    assert audit.kernels == {"gpu.pyd": dict.fromkeys(GFX, 6)}
    assert audit.wheels[0]["binaries"][0]["needed"] == ["amdhip64_7.dll", "stub.dll"]


@pytest.mark.parametrize("version", [4, 5, 6])
def test_code_objects_alone_and_in_archives(made, tmp_path, version):
    options = f"--no-offload-arch=all --offload-arch=gfx942:sramecc+ -mcode-object-version={version}"
    (code,) = made(f"hip {options} --offload-device-only --no-gpu-bundle-output -c -o a", "a").values()
    members = {"a.hsaco": code, "a.aks2": aks2([code]), "a.kpack": kpack({("a#0", "gfx942:sramecc+"): code})}
    assert Audit(wheel(tmp_path, members)).has_faults().kernels == {name: {"gfx942:sramecc+": 3} for name in members}


def test_the_diff_names_the_kernel_that_was_edited(made, tmp_path):
    script = (
        "hip -fPIC -shared -no-hip-rt -cuid=a -o old; hip -fPIC -shared -no-hip-rt -cuid=a -UFACTOR -DFACTOR=5 -o new"
    )
    wheels = [wheel(tmp_path / name, {"a.so": content}) for name, content in made(script, "old", "new").items()]
    member = json.loads(rocm_wheels("diff", *wheels, "--json").out)["members"][-1]
    assert [(it["target"], it["changed"]) for it in member["targets"]] == [(gfx, ["scale"]) for gfx in GFX]


def test_a_cmake_extension_that_keeps_its_build_paths(made, tmp_path):
    """The audit reports a search path that names a folder of the build machine (ROCm/TheRock#968)."""
    project = """
        cmake_minimum_required(VERSION 3.20)
        project(extension C)
        add_library(extension MODULE extension.c)
        # The root's own glibc is newer than the baseline.
        target_link_libraries(extension ${STUB} /usr/lib/x86_64-linux-gnu/libc.so.6)
        install(TARGETS extension DESTINATION .)
    """
    source = "int stub(void), arc4random(void); int f(void) { return stub() + arc4random(); }"
    write_tree(made.folder, {"project/CMakeLists.txt": project, "project/extension.c": source})
    files = made(
        """
        mkdir stub; echo 'int stub(void) { return 1; }' | cc -shared -x c - -Wl,-soname,libstub.so -o stub/libstub.so
        cmake -GNinja -Sproject -Bb -DSTUB=$PWD/stub/libstub.so -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=ON
        ninja -Cb; cmake --install b --prefix old
        cmake b -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=OFF '-DCMAKE_INSTALL_RPATH=$ORIGIN/../stub'
        ninja -Cb; cmake --install b --prefix new
        """,
        *("old/libextension.so", "new/libextension.so", "stub/libstub.so"),
    )
    Audit(wheel(tmp_path, {"old.so": files.pop("old/libextension.so")})).has_faults(
        "runpath: old.so has absolute RUNPATH entries: /",
        "missing-library: Nothing here supplies libstub.so",
        "platform-tag: Its platform tag manylinux_2_28_x86_64 allows GLIBC_2.28 at most, and old.so needs GLIBC_2.36.",
    )
    audit = Audit(wheel(tmp_path, files, tag="py3-none-manylinux_2_36_x86_64")).has_faults()
    assert audit.notes == ["no-gpu-code: It has no GPU code."]


def test_the_audit_agrees_with_llvm_on_amds_jax_plugin(made, tmp_path):
    (plugin,) = download_wheels(tmp_path, {JAX_PLUGIN: JAX_PLUGIN_SHA256}, "3.11")
    with zipfile.ZipFile(plugin) as archive:
        archive.extractall(made.folder)
    by_llvm = json.loads(made("python counts.py jax_rocm7_plugin/*.so >counts", "counts")["counts"])

    # Each of its eight libraries really searches folders in /usr/local.
    audit = Audit(plugin).has_faults("runpath: jax_rocm7_plugin/_hybrid.so, ")
    assert audit.kernels == by_llvm
    assert [(len(counts), set(counts.values())) for counts in by_llvm.values()] == [(27, {7}), (27, {1}), (27, {13})]
    Audit(plugin, "--gfx=MI300X", "--allow=runpath").has_faults()

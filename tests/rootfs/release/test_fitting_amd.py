"""Wheels that were built against Debian's ROCm ask only for what AMD's has."""

import collections
import json
import re
import subprocess
import sys
import venv

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.amd_rocm import ROCM_7_SONAMES, UNVERSIONED_LIBRARIES, amds_other_soname, pip_folders
from rocm_wheels.release.finishing.build_rootfs import SYSTEM_LIBRARY_FOLDERS, BuildRootfs
from rocm_wheels.stacks.debian.bazel_modules import unpack_locked
from rocm_wheels.wheel.audit.wheel import read_wheel
from rocm_wheels.wheel.supplied import is_rocm_library
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import loading, members_of
from tests.support.pypi import download_wheels
from tests.support.rocm_stubs import NO_DEVICE, write_sources

AMDS_WHEELS = {
    "cupy-rocm-7-0==14.2.0": "4912fcd48491adc332ebc7ed6f1d7487545ee2b9cf6fcc906b7827dbe182fe7f",
    "jax-rocm7-pjrt==0.12.0": "4551d0714523355f2946ca1958c3f584e95661e467a641d36b726f718a1c7934",
    "jax-rocm7-plugin==0.12.1": "8eea4d7d333efb37c7c4a235c49bd55a43ee20934f8ed8b77121cf625aff5ffb",
}
LOCK = json.loads((REPOSITORY / "third_party/debian/lock.json").read_text())
PACKAGES = {package["name"]: package for layer in LOCK["layers"].values() for package in layer["packages"]}
# Of the math libraries, these are small. Only they and the compiler's layer are fetched.
SMALL_PACKAGES = (
    "libhipblas3",
    "libhipfft0",
    "libhiprand1",
    "libhipsolver1",
    "libhipsparse4",
    "libmiopen1",
    "libroctx64-4",
)
CALLS = {
    "libMIOpen.so.1": "miopenCreate",
    "libhipblas.so.3": "hipblasCreate",
    "libhipfft.so.0": "hipfftCreate",
    "libhiprand.so.1": "hiprandGetVersion",
    "libhipsolver.so.1": "hipsolverCreate",
    "libhipsparse.so.4": "hipsparseCreate",
    "libhsa-runtime64.so.1": "hsa_init",
    "libroctx64.so.4": "roctxMarkA",
}
SOURCE = f"""
#include <hip/hip_runtime_api.h>
__attribute__((global)) void twice(float* x) {{ *x *= 2; }}
extern "C" {{
int {", ".join(f"{name}()" for name in CALLS.values())};
int others() {{ return {" + ".join(f"{name}()" for name in CALLS.values())}; }}
int answer() {{
  int count;
  hipError_t status = hipGetDeviceCount(&count);
  if (count) twice<<<1, 1>>>(nullptr);
  return status;
}}
}}
"""
MIOPEN_USER = "'int miopenCreate(); int answer() { return miopenCreate(); }' -nostdlib"


def rocm_imports(linkages):
    """Returns the symbol versions that are needed of each of ROCm's libraries."""
    imports = collections.defaultdict(set)
    for linkage in linkages:
        for name in filter(is_rocm_library, [*linkage.needed, *linkage.versions]):
            imports[name] |= set(linkage.versions.get(name, ()))
    return dict(imports)


def external_requirements(wheel):
    (metadata,) = (content for name, content in members_of(wheel).items() if name.endswith("/METADATA"))
    return re.findall(r"^Requires-External: (.*)", metadata.decode(), re.M)


@pytest.fixture(scope="module")
def amds(tmp_path_factory):
    """What the loader reads in the libraries of AMD's wheels."""
    wheels = download_wheels(tmp_path_factory.mktemp("amds"), AMDS_WHEELS, "3.12")
    linkages = [linkage for wheel in wheels for linkage in read_wheel(wheel, wheel.name).linkages.values()]
    for wheel in wheels:
        wheel.unlink()
    return linkages


@pytest.fixture(scope="module")
def debians(tmp_path_factory, module_finisher):
    """A folder with real libraries of Debian's ROCm."""
    folder = tmp_path_factory.mktemp("debians")
    for name in SMALL_PACKAGES:
        unpack_locked(PACKAGES[name], LOCK["snapshots"], folder)
    rootfs, libraries = (
        BuildRootfs(module_finisher.rootfs, module_finisher.host, "test"),
        folder / "usr/lib/x86_64-linux-gnu",
    )
    for name in ("libamdhip64.so.7", "libhsa-runtime64.so.1"):
        (libraries / name).symlink_to(rootfs.sandbox.on_host(rootfs.find(name, SYSTEM_LIBRARY_FOLDERS)))
    return libraries


@pytest.fixture(scope="module")
def hip_wheel(module_finisher, debians):
    """A wheel with a kernel, linked against the real libraries."""
    script = f"""
        $CC -xhip source.hip -O2 -nogpuinc -nogpulib --offload-arch=gfx942 -D__HIP_PLATFORM_AMD__ -fPIC -c
        $CC -shared source.o -o ext.so -lamdhip64 {" ".join(CALLS)}"""
    library = module_finisher.compile(
        script, {"source.hip": SOURCE} | {it: (debians / it).read_bytes() for it in CALLS}
    )
    built = module_finisher.built("a", {"a/__init__.py": loading("ext.so"), "a/ext.so": library["ext.so"]})
    assert rocm_imports(read_wheel(built, built.name).linkages.values())["libMIOpen.so.1"] == {"MIOPEN_HIP_1"}
    return module_finisher.finish(built, gfx=["gfx942"], gpu_libraries=["a/ext.so"], manylinux=28)


def test_a_wheel_needs_only_the_sonames_and_versions_that_amds_wheels_need(hip_wheel, amds):
    ours, theirs = rocm_imports(read_wheel(hip_wheel, hip_wheel.name).linkages.values()), rocm_imports(amds)
    assert ours.keys() == {"libamdhip64.so.7", *CALLS}
    assert [(name, version) for name in ours for version in ours[name] - theirs[name]] == []
    # A version that AMD's libraries have is kept.
    assert {name for name in ours if ours[name]} == {name for name in ours if theirs[name]}
    assert not any(theirs[name] for name in UNVERSIONED_LIBRARIES)


def test_the_locks_sonames_are_amds_or_are_refused(amds):
    """Debian names a library's package after its soname."""
    theirs = {soname.partition(".so")[0]: soname for soname in rocm_imports(amds)}
    assert [it for it in ROCM_7_SONAMES if theirs.get(it.partition(".so")[0], it) != it] == []
    ours = {}
    for stem in {*theirs, *(it.partition(".so")[0] for it in ROCM_7_SONAMES)}:
        package = re.compile(rf"{stem.lower().replace('_', '-')}-?(\d+)")
        for match in filter(None, map(package.fullmatch, PACKAGES)):
            ours[stem] = f"{stem}.so.{match[1]}"
    shared = ours.keys() & theirs.keys()
    assert {"libamdhip64", "libhipblaslt", "libMIOpen", "librccl", "librocblas", "librocsolver"} <= shared
    assert {stem: ours[stem] for stem in shared} == {stem: theirs[stem] for stem in shared}
    assert [it for it in ours.values() if amds_other_soname(it, LOCK["versions"]["rocm"])] == ["librocm_smi64.so.7"]


def test_every_pip_package_that_amds_wheels_search_is_searched(amds):
    entries = [entry for linkage in amds for entry in linkage.search_paths.get("RUNPATH", ())]
    theirs = {match[0] for entry in entries if (match := re.search(r"_rocm_sdk_.*", entry))}
    needed = ["librocm_sysdeps_drm.so.2"]
    assert len(theirs) > 15
    assert theirs <= {*pip_folders(needed, with_math=True), *pip_folders(needed, with_math=False)}


def test_pip_installs_a_wheel_that_imports_outside_the_root_with_stubs_of_amds_packages(
    hip_wheel, debians, finisher, tmp_path
):
    venv.create(tmp_path / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--isolated", f"--python={tmp_path}/venv", "install", "--quiet", "--no-index"]
    subprocess.run([*pip, "--no-compile", hip_wheel], check=True)
    (sources := tmp_path / "sources").mkdir()
    commands = write_sources(debians, sources)
    stubs = finisher.compile(
        "\n".join([*commands, "rm *.s *.map"]), {it.name: it.read_bytes() for it in sources.iterdir()}
    )
    assert b"MIOPEN_HIP_1" not in stubs["libMIOpen.so.1"]
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    for name, stub in stubs.items():
        write_tree(
            site, {f"_rocm_sdk_{'core' if re.search('hip64|hsa|roctx', name) else 'libraries'}/lib/{name}": stub}
        )

    command = [tmp_path / "venv/bin/python", "-c", "import a; print(a.answer())"]
    result = subprocess.run(command, env={}, cwd=tmp_path, capture_output=True, text=True, check=False)
    # The loader would warn of a version that a library does not define.
    assert (result.stdout, result.stderr) == (f"{NO_DEVICE}\n", "")


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_file_that_lost_a_version_still_loads_and_links(finisher, linker):
    """MIOpen's record is the only one, the only one beside a version of the file's own, or one of several."""
    miopen = "library libMIOpen.so.1 'int miopenCreate() { return 7; }'"
    several = "'int miopenCreate(), getpid(), f(); int answer() { return getpid() ? miopenCreate() : f(); }'"
    files = finisher.compile(f"""
        CC="$CC -fuse-ld={linker}"
        for name in MIOPEN_HIP_1 OWN; do echo "$name {{ *; }};" > $name; done
        {miopen} -Wl,--version-script,MIOPEN_HIP_1
        library libf.so 'int f() {{ return 0; }}' -Wl,--version-script,OWN
        library only.so {MIOPEN_USER} ./libMIOpen.so.1
        library versioned.so {MIOPEN_USER} ./libMIOpen.so.1 -Wl,--version-script,OWN
        library several.so {several} ./libMIOpen.so.1 ./libf.so""")
    users = ("only.so", "versioned.so", "several.so")
    finished = members_of(finisher.finish(finisher.built("a", {f"a/{it}": files[it] for it in (*users, "libf.so")})))
    script = f"""
        mkdir with without
        (cd with; {miopen} -Wl,--version-script,../MIOPEN_HIP_1); (cd without; {miopen})
        for user in {" ".join(users)}; do
          readelf --all a/$user 2>&1 | grep -iE 'MIOPEN_HIP|warning|error' || true
          echo 'int answer(); int main() {{ return answer(); }}' |
            $CC -fuse-ld={linker} -xc - -xnone a/$user -o program -Wl,-rpath,$PWD/a,-rpath-link,without
          for rocm in with without; do LD_LIBRARY_PATH=$rocm ./program || echo $?; done
        done > printed 2>&1"""
    assert finisher.compile(script, finished | {"MIOPEN_HIP_1": files["MIOPEN_HIP_1"]})["printed"] == b"7\n" * 6


def test_a_soname_that_only_debian_has_is_refused_unless_it_is_declared(finisher):
    library = finisher.compile("library librocm_smi64.so.7 ''; library ext.so '' ./librocm_smi64.so.7")["ext.so"]
    built = finisher.built("a", {"a/ext.so": library})
    with pytest.raises(
        UserError, match=r"a/ext.so needs librocm_smi64.so.7, and AMD's own ROCm has librocm_smi64.so.1"
    ):
        finisher.finish(built)
    wheel = finisher.finish(built, external_libraries=["librocm_smi64.so.7"])
    assert rocm_imports(read_wheel(wheel, wheel.name).linkages.values()) == {"librocm_smi64.so.7": set()}


def test_the_metadata_names_the_rocm_that_a_wheel_links(finisher, hip_wheel):
    assert external_requirements(hip_wheel) == ["ROCm (>=7.2,<8)"]
    assert b"Requires-Dist" not in members_of(hip_wheel)["a-1.0.dist-info/METADATA"]
    files = finisher.compile("library hip.so '' -lamdhip64; library cpu.so '' -lomp")
    for library, requires, expected in [
        ("cpu.so", [], []),
        ("hip.so", ["ROCm[libraries]==7.13"], []),
        ("hip.so", ['rocm; extra == "with-rocm"'], ["ROCm (>=7.2,<8)"]),
    ]:
        wheel = finisher.finish(finisher.built("a", {"a/ext.so": files[library]}, requires=requires))
        assert external_requirements(wheel) == expected

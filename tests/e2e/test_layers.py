"""ROCm's libraries and conda-forge's, as names in `layers`."""

import io
import json
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import Client
from rocm_wheels.stacks.debian.mirrors import configured_mirrors, snapshot_mirror
from rocm_wheels.stacks.locking.libraries import lock_libraries
from rocm_wheels.stacks.rocm_libraries import ROCM_LIBRARIES
from tests.support.bazel import GFX942
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import members_of, record_in
from tests.support.projects import KERNEL, LIBRARY, SCRIPT_BACKEND

LOCK = json.loads((REPOSITORY / "third_party/debian/lock.json").read_text())
BUILD = """load("//rules_rocm:defs.bzl", "rocm_wheel", "rocm_wheel_test")
rocm_wheel(name = "wheel", srcs = glob(["*"], exclude = ["BUILD"]), imports = [], layers = {})
rocm_wheel_test(name = "test", wheel = ":wheel", srcs = ["test_old.py"])"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.30)
project(tiny CXX)
find_package(hipcub REQUIRED)
find_package(hipfft REQUIRED)
find_package(Boost REQUIRED COMPONENTS filesystem)
find_package(OpenSSL REQUIRED)
add_library(fft SHARED fft.cpp)
target_link_libraries(fft hip::hipfft hip::host)
add_executable(program program.cpp)
target_link_libraries(program Boost::filesystem OpenSSL::Crypto yaml)
"""
FFT = "#include <hipfft/hipfft.h>\nint plan(hipfftHandle* handle) { return hipfftCreate(handle); }"
PROGRAM = """
#include <boost/filesystem/operations.hpp>
#include <cstdio>
#include <openssl/crypto.h>
#include <yaml.h>
int main() {
  try { boost::filesystem::file_size("/absent"); } catch (const std::exception& error) { std::puts(error.what()); }
  return OPENSSL_version_minor() != OPENSSL_VERSION_MINOR || !yaml_get_version_string();
}
"""
# CMake loads Debian's OpenSSL, which the layer must leave in place.
SCRIPT = f"""{LIBRARY}
test "$(readlink -f /usr/lib/x86_64-linux-gnu/libssl.so.3)" = /usr/lib/x86_64-linux-gnu/libssl.so.3
cmake -GNinja -Bbuild $CMAKE_ARGS; ninja -C build; cp build/libfft.so build/program out"""
ON_THE_OLDEST_SYSTEM = """
import site, subprocess

def test_it():
    glibc = "/opt/baseline/x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [f"{glibc}/ld-linux-x86-64.so.2", "--library-path", f"{glibc}:/opt/baseline/lib"]
    output = subprocess.check_output([*loader, site.getsitepackages()[0] + "/program"], env={"LD_BIND_NOW": "1"})
    assert output.startswith(b"boost::filesystem::file_size: No such file")
"""


@pytest.fixture
def libraries_lock(checkout):
    module = checkout.workspace / "MODULE.bazel"
    before = module.read_text()
    module.write_text(f'{before}\nrocm.libraries(lock = "//:libraries.json")\n')
    yield checkout.workspace / "libraries.json"
    module.write_text(before)


def test_a_wheel_gets_only_the_libraries_that_it_names_and_runs_on_the_baseline(checkout, libraries_lock):
    layers = lock_libraries(["hipcub", "hipfft", "boost", "openssl", "yaml 0.2.*"], libraries_lock)
    files = {"CMakeLists.txt": CMAKE_LISTS, "fft.cpp": FFT, "program.cpp": PROGRAM, "test_old.py": ON_THE_OLDEST_SYSTEM}
    files |= {**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": SCRIPT, "BUILD": BUILD.format(layers)}
    write_tree(checkout.workspace / "layered", files)
    checkout.run("test", "//layered:all", GFX942, "--test_output=errors")

    (wheel,) = checkout.wheels("layered/wheel")
    assert int(re.search(r"manylinux_2_(\d+)_", wheel.name)[1]) <= 28
    provenance = record_in(wheel, "rocm_provenance.json")
    bundled = {it["soname"].partition(".")[0]: it["package"]["name"] for it in provenance["libraries"]["bundled"]}
    assert bundled.items() >= {("libboost_filesystem", "libboost"), ("libcrypto", "openssl"), ("libyaml-0", "yaml")}
    assert any("/licenses/bundled/openssl/" in name for name in members_of(wheel))
    archives = {name.partition("_")[0] for name in provenance["sdk"]["archives"]}
    assert {"librocprim-dev", "librocfft0"} <= archives
    assert not {"librocblas5", "librocrand1"} & archives

    libraries_lock.write_text(libraries_lock.read_text().replace('"linux-64/', '"../'))
    log = checkout.run("build", "//layered:wheel", GFX942, fails=True).stderr
    assert "libraries.json: layers.yaml[yaml].path is" in log


def depends_of(package):
    """Downloads only a package's control file, which is the second member of its archive."""
    for mirror in [*configured_mirrors(), *map(snapshot_mirror, LOCK["snapshots"][package["suite"]])]:
        try:
            with Client().open(f"{mirror}/{package['path']}") as deb:
                member = deb.read(int(deb.read(132)[120:130]))
        except UserError:
            continue
        with tarfile.open(fileobj=io.BytesIO(member)) as archive:
            depends = re.search(r"^Depends:(.*)|\Z", archive.extractfile("./control").read().decode(), re.M)[1]
        return re.findall(r"[\w.+-]+", depends or "")
    pytest.fail(f"no mirror has {package['path']}")


def test_each_of_rocms_libraries_brings_what_debian_says_that_it_depends_on():
    def brought_by(name):
        return {name}.union(*map(brought_by, ROCM_LIBRARIES[name].get("needs", [])))

    by_source = {row.get("debian_source", name): name for name, row in ROCM_LIBRARIES.items()}
    packages = [it for it in LOCK["layers"]["math"]["packages"] if it["path"].split("/")[3] in by_source]
    library_of = {it["name"]: by_source[it["path"].split("/")[3]] for it in packages}
    assert set(library_of.values()) == ROCM_LIBRARIES.keys()
    with ThreadPoolExecutor(8) as pool:
        depends = dict(zip(library_of, pool.map(depends_of, packages), strict=True))
    pairs = [(package, it) for package, names in depends.items() for it in names if it in library_of]
    assert ("libhiprand1", "librocrand1") in pairs
    assert [(package, it) for package, it in pairs if library_of[it] not in brought_by(library_of[package])] == []

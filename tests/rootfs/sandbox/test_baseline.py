"""What is built in a root runs on glibc 2.28 with GCC 7's C++ library, and shares that library's state."""

import re
import subprocess

import pytest

from rocm_wheels.sandbox import baseline, layout
from rocm_wheels.sandbox.rootfs import open_rootfs
from tests.support.files import write_tree
from tests.support.projects import KERNEL

HEADER = """
#include <atomic>
#include <charconv>
#include <filesystem>
#include <format>
#include <future>
#include <iostream>
#include <locale>
#include <memory_resource>
#include <sstream>
#include <system_error>

#define SHARED __attribute__((visibility("default")))
struct SHARED Shape { virtual ~Shape(); };
struct SHARED Square : Shape {};
SHARED Shape* new_square();
SHARED void print(double number);
SHARED std::string formatted(double number);
SHARED std::istream* new_stream();
SHARED void read_missing_file();
SHARED std::exception_ptr caught();
SHARED std::future<int> broken_promise();
SHARED std::pmr::memory_resource* default_resource();
SHARED void throw_from_noexcept(void (*thrower)()) noexcept;
"""
LIBRARY = """
#include "shared.h"
static const bool printed_early = bool(std::cout << "early\\n");
Shape::~Shape() {}
Shape* new_square() { return new Square; }
void print(double number) { std::cout << number; }
std::string formatted(double number) {
  std::stringstream text;
  text << number << ' ' << std::use_facet<std::numpunct<char>>(text.getloc()).decimal_point();
  return std::move(text).str() + std::format(" {:.2Lf} {}", number, std::stoi("7"));
}
std::istream* new_stream() { auto* stream = new std::stringstream; *stream << "12"; return stream; }
void read_missing_file() { (void)std::filesystem::file_size("/missing"); }
std::exception_ptr caught() {
  try { std::async(std::launch::async, [] { throw std::range_error("far"); }).get(); }
  catch (...) { return std::current_exception(); }
  return nullptr;
}
std::future<int> broken_promise() { return std::promise<int>().get_future(); }
std::pmr::memory_resource* default_resource() { return std::pmr::get_default_resource(); }
void throw_from_noexcept(void (*thrower)()) noexcept { std::string held(99, 'x'); thrower(); }
"""
PROGRAM = """
#include "shared.h"
struct Comma : std::numpunct<char> { char do_decimal_point() const override { return ','; } };
int main() {
  std::cout << std::boolalpha;
  std::ostringstream captured;
  auto* terminal = std::cout.rdbuf(captured.rdbuf());
  print(0.5);
  std::cout.rdbuf(terminal);
  std::cout << "streams " << captured.view() << '\\n';

  std::locale::global(std::locale(std::locale(), new Comma));
  std::cout << "locales " << formatted(1.5) << '\\n';

  auto* stream = dynamic_cast<std::stringstream*>(new_stream());
  bool is_square = dynamic_cast<Square*>(new_square());
  std::cout << "types " << (stream ? stream->str() : "none") << ' ' << is_square << '\\n';

  try { read_missing_file(); } catch (const std::filesystem::filesystem_error& error) {
    std::cout << "categories " << (error.code() == std::errc::no_such_file_or_directory) << '\\n';
  }
  try { broken_promise().get(); } catch (const std::future_error& error) {
    std::cout << "futures " << (error.code() == std::future_errc::broken_promise) << '\\n';
  }
  try { std::rethrow_exception(caught()); } catch (const std::runtime_error& error) {
    std::cout << "exceptions " << error.what() << ' ' << std::uncaught_exceptions() << '\\n';
  }
  std::pmr::set_default_resource(std::pmr::null_memory_resource());
  std::cout << "resources " << (default_resource() == std::pmr::null_memory_resource()) << '\\n';

  std::set_terminate([] { std::cout << "terminate" << std::endl; std::_Exit(0); });
  throw_from_noexcept([] { throw 1; });
}
"""
SHARED_STATE = """\
early
streams 0.5
locales 1,5 , 1,50 7
types 12 true
categories true
futures true
exceptions far 0
resources true
terminate
"""
ON_OLD_SYSTEM = f"{baseline.SYSROOT}/lib64/ld-linux-x86-64.so.2 --library-path {':'.join(baseline.LIBRARY_FOLDERS)}"


def run_in(builder, script, files=None):
    (work := builder.folder / "work").mkdir()
    write_tree(work, files or {})
    sandbox = open_rootfs(builder.rootfs, builder.host, label="test", work_gib=0).plus(writable={layout.WORK: work})
    command = sandbox.command(["bash", "-eo", "pipefail", "-c", script], layout.WORK)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("fixture", "compiler", "linkers"),
    [("builder", "/opt/rocm/llvm/bin/clang++", ["", "-fuse-ld=lld"]), ("amd_builder", "g++-13", [""])],
)
def test_libraries_share_the_cxx_runtime_on_an_old_and_a_new_system(request, fixture, compiler, linkers):
    files = {"shared.h": HEADER, "library.cpp": LIBRARY, "program.cpp": PROGRAM}
    script = [f"{compiler} -std=c++20 -O1 -fPIC -fvisibility=hidden -c library.cpp program.cpp"]
    for linker in linkers:
        script += [
            f"{compiler} {linker} -shared -Wl,-z,defs library.o -o libshared.so",
            f"{compiler} {linker} program.o -L. -lshared -Wl,-rpath,/build -o program",
            f"{ON_OLD_SYSTEM} ./program",
            "./program",
        ]
    assert run_in(request.getfixturevalue(fixture), "\n".join(script), files) == SHARED_STATE * 2 * len(linkers)


def test_the_supplement_has_no_data_of_the_old_library(builder):
    table = run_in(builder, f"nm --demangle --format=sysv {baseline.SUPPLEMENT}/{baseline.SUPPLEMENT_ARCHIVE}")
    writable = re.findall(r"^(.*?) *\|.*\|\.t?(?:bss|data)(?!\.rel\.ro).*$", table, re.M)
    # All of these belong to features that GCC 7's library lacks.
    new = r"DW\.ref\.|std::pmr::|tzdb|zoneinfo|__waiter_pool|char8_t|fast_float|futex_clock_monotonic"
    assert [name for name in writable if not re.search(new, name)] == []
    assert any("std::pmr::" in name for name in writable)


def test_threads_and_dlopen_link_without_their_old_flags(builder):
    source = """
    #include <dlfcn.h>
    #include <gnu/libc-version.h>
    #include <pthread.h>
    #include <stdio.h>
    static void* report(void* unused) { printf("%s 2.%d", gnu_get_libc_version(), __GLIBC_MINOR__); return 0; }
    int main(void) { pthread_t it; pthread_create(&it, 0, report, dlopen(0, RTLD_NOW)); return pthread_join(it, 0); }
    """
    assert run_in(builder, f"/opt/rocm/bin/amdclang main.c; {ON_OLD_SYSTEM} ./a.out", {"main.c": source}) == "2.28 2.28"


def test_debians_rocm_is_laid_out_as_amds(builder):
    files = {
        "main.cpp": "#include <hip/hip_runtime_api.h>\nint main() { int it; return hipRuntimeGetVersion(&it); }\n",
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.21)
            project(tiny CXX)
            foreach(package hip hiprtc amd_comgr hsa-runtime64 rocm-core)
              find_package(${package} REQUIRED PATHS /opt/rocm/lib/cmake NO_DEFAULT_PATH)
            endforeach()
            add_executable(tiny main.cpp)
            target_link_libraries(tiny hip::host)
        """,
    }
    script = """
    CXX=/opt/rocm/bin/amdclang++ cmake -GNinja -Bbuild -DCMAKE_PREFIX_PATH=/opt/rocm -DGPU_TARGETS=gfx942 >&2
    ninja -v -Cbuild
    build/tiny
    ls /opt/rocm/amdgcn/bitcode/ocml.bc /opt/rocm/llvm/bin/ld.lld
    cat /opt/rocm/.info/version
    """
    output = run_in(builder, script, files)
    assert "-isystem /opt/rocm/include" in output
    assert " /opt/rocm/lib/libamdhip64.so" in output
    assert not re.search("/usr/(include|lib/x86_64)", output)
    assert output.endswith(f"\n{builder.rootfs.sdk.rocm_version}\n")


@pytest.mark.parametrize("fixture", ["builder", "amd_builder"])
def test_a_build_can_call_git(request, fixture):
    script = "git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m one; git log --format=%s"
    assert run_in(request.getfixturevalue(fixture), f"{script}; git submodule update --init") == "one\n"


@pytest.mark.parametrize("fixture", ["builder", "amd_builder"])
def test_a_build_can_call_hipcc_by_amds_path(request, fixture):
    script = "/opt/rocm/bin/hipcc -nogpuinc -c a.hip -o out/a.o"
    assert b"gfx942" in request.getfixturevalue(fixture).build(script, {"a.hip": KERNEL}).read("a.o")


def test_a_build_finds_pythons_headers_without_asking_the_interpreter(builder):
    project = "cmake_minimum_required(VERSION 3.21)\nproject(a C)\n"
    project += "find_package(Python3 REQUIRED COMPONENTS Development.Module)\n"
    script = "cmake -GNinja -Bbuild; cc -M $(python3-config --includes) -xc /dev/null -include Python.h >out/read"
    assert b"/opt/python/include/python3.13/Python.h" in builder.build(script, {"CMakeLists.txt": project}).read("read")

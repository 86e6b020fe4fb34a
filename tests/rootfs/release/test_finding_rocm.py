"""Which ROCm a finished wheel loads, by the real loader, on a machine that has only stubs of it."""

import itertools
import posixpath
import re
import shutil
import subprocess

import pytest

from rocm_wheels.release.finishing.build_rootfs import SYSTEM_LIBRARY_FOLDERS, BuildRootfs
from rocm_wheels.release.finishing.policy import LOADER
from rocm_wheels.sandbox import baseline
from tests.support.files import write_tree
from tests.support.finishing import dynamic_of, members_of

HSA, HIP, BLAS = "libhsa-runtime64.so.1", "libamdhip64.so.7", "librocblas.so.5"
CORE, MATH, FAMILY = (f"/site/_rocm_sdk_{it}/lib" for it in ("core", "libraries", "libraries_gfx110X_all"))
OPT, CACHED, CHOSEN = "/opt/rocm/lib", "/cached", "/chosen"
C_LIBRARIES = ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1")
# The stubs find each other as AMD's libraries do. As Debian's, bare_hip has no search path.
SOURCES = f"""
    library {HSA} 'int hsa() {{ return 1; }}'
    echo 'hip_4.2 {{ hip; }};' > versions
    hip() {{ library {HIP} 'int hsa(); int hip() {{ return hsa(); }}' ./{HSA} -Wl,--version-script,versions "$@"; }}
    hip; mv {HIP} bare_hip
    hip '-Wl,--enable-new-dtags,-rpath,$ORIGIN'
    library {BLAS} 'int hip(); int blas() {{ return hip(); }}' ./{HIP} \\
      '-Wl,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../_rocm_sdk_core/lib'

    library libown.so 'int hip(); int own() {{ return hip(); }}' ./{HIP}
    library libplugin.so ''
    library plain.so 'int blas(), hip(); int answer() {{ return blas() + hip(); }}' ./{HIP} ./{BLAS}
    library mixed.so 'int blas(), hip(), own(); int answer() {{ return blas() + hip() * own(); }}' \\
      ./libown.so ./{HIP} ./{BLAS} '-Wl,-rpath,$ORIGIN/../_rocm_sdk_core/lib:$ORIGIN/../rocm/lib'
    library opens.so 'void* dlopen(); int hip(); int answer() {{ return !!dlopen("libplugin.so", 2) + hip(); }}' \\
      ./{HIP} -ldl '-Wl,-rpath,$ORIGIN/lib'
    library bundles.so 'int hip(), omp_in_parallel(); int answer() {{ return hip() + !omp_in_parallel(); }}' \\
      ./{HIP} -lomp
    cat > probe.c <<'END'
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** arguments) {{
  for (int i = 1; i < count; i++) {{
    void* library = dlopen(arguments[i], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    if (((int (*)(void))dlsym(library, "answer"))() != 2) return 1;
  }}
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int character; (character = getc(maps)) != EOF;) putchar(character);
}}
END
    $CC probe.c -o probe -ldl
    $CC probe.c -o tool -ldl -Wl,--no-as-needed ./{HIP} -Wl,-rpath-link,.
    $CC probe.c -o data_tool -ldl -Wl,--no-as-needed ./{HIP} ./libplugin.so '-Wl,-rpath-link,.,-rpath,$ORIGIN/../lib'
"""


class Machine:
    """A file system with a C library, a finished wheel at /site, and the stubs that a test adds."""

    def __init__(self, folder, parts, glibc):
        self.folder, self.parts = folder, parts
        write_tree(folder, parts.files | parts.glibcs[glibc])
        (folder / "proc").mkdir()
        for program in ("probe", "ldconfig", f"lib64/{LOADER}", "site/a.scripts/tool", "data/bin/data_tool"):
            (folder / program).chmod(0o755)

    def add(self, folder, *names):
        write_tree(self.folder / folder.lstrip("/"), {name: self.parts.built[name] for name in names})

    def add_rocms(self, *folders):
        for folder in folders:
            self.add(folder, *{CORE: [HSA, HIP], MATH: [BLAS], FAMILY: [BLAS]}.get(folder, [HSA, HIP, BLAS]))
        assert self.run("/ldconfig", "-X", CACHED).returncode == 0

    def run(self, *command, path=""):
        sandbox = ["bwrap", "--unshare-all", "--bind", self.folder, "/", "--proc", "/proc", "--clearenv"]
        sandbox += ["--setenv", "LD_LIBRARY_PATH", path] if path else []
        return subprocess.run([*sandbox, *command], capture_output=True, text=True, check=False)

    def load(self, *libraries, path="", program="/probe"):
        """Returns the folders from which each library was loaded."""
        result = self.run(program, *(f"/site/{library}" for library in libraries), path=path)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        files = sorted(map(posixpath.split, set(re.findall(r" (/\S+)$", result.stdout, re.M))), key=lambda it: it[::-1])
        return {name: [it[0] for it in group] for name, group in itertools.groupby(files, lambda it: it[1])}


class Parts:
    def __init__(self, finisher):
        rootfs = BuildRootfs(finisher.rootfs, finisher.host, "test")
        self.built = built = finisher.compile(SOURCES)
        members = {f"a/{name}": built[name] for name in ("plain.so", "mixed.so", "opens.so", "bundles.so")}
        members |= {f"a/lib/{name}": built[name] for name in ("libown.so", "libplugin.so")}
        members |= {"a-1.0.data/scripts/tool": built["tool"], "a-1.0.data/scripts/data_tool": built["data_tool"]}
        members |= {"a-1.0.data/data/lib/libplugin.so": built["libplugin.so"]}
        self.members = members_of(math := finisher.finish(finisher.built("a", members)))
        user = finisher.built("user", {"user/deep/er/mixed.so": built["mixed.so"]})
        runtime_only = finisher.built(
            "b", {"b/opens.so": built["opens.so"], "b/lib/libplugin.so": built["libplugin.so"]}
        )
        others = members_of(finisher.finish(user, math)) | members_of(finisher.finish(runtime_only))

        def installed(member):
            path = f"site/{member}".replace("site/a-1.0.data/scripts/", "data/bin/")
            return path.replace("site/a-1.0.data/data/", "data/")

        def from_root(name, folders):
            return rootfs.sandbox.on_host(rootfs.find(name, folders)).read_bytes()

        self.files = {installed(member): content for member, content in (self.members | others).items()}
        self.files["ldconfig"] = from_root("ldconfig", ["/usr/sbin"])
        # Each loader has its own idea of the system's folder.
        self.glibcs = {
            glibc: {f"{folder}/{name}": from_root(name, folders) for name in C_LIBRARIES}
            | {f"lib64/{LOADER}": from_root(LOADER, folders)}
            for glibc, folder, folders in [
                ("newest", "usr/lib/x86_64-linux-gnu", SYSTEM_LIBRARY_FOLDERS),
                ("baseline", "lib64", baseline.LIBRARY_FOLDERS),
            ]
        }
        self.files |= {"probe": built["probe"], "etc/ld.so.conf": "", "cached/empty": ""}


@pytest.fixture(scope="module")
def parts(module_finisher):
    return Parts(module_finisher)


@pytest.fixture(params=["newest", "baseline"])
def machine(request, tmp_path, parts):
    yield Machine(tmp_path / "machine", parts, request.param)
    shutil.rmtree(tmp_path / "machine")


@pytest.mark.parametrize(
    ("rocms", "path", "runtime", "math"),
    [
        ([CORE, MATH], "", CORE, MATH),
        ([CORE, FAMILY], "", CORE, FAMILY),
        ([OPT], "", OPT, OPT),
        ([CACHED], "", CACHED, CACHED),
        ([CORE, MATH, OPT, CACHED], "", CORE, MATH),
        ([OPT, CACHED], "", OPT, OPT),
        ([CORE, MATH, OPT, CACHED, CHOSEN], CHOSEN, CHOSEN, CHOSEN),
        # Without the math libraries, the pip packages are passed over as a whole.
        ([CORE, OPT], "", OPT, OPT),
        ([CORE, CACHED], "", CACHED, CACHED),
    ],
)
def test_all_of_rocm_comes_from_the_first_place_that_has_it(machine, rocms, path, runtime, math):
    machine.add_rocms(*rocms)
    for library in ("a/plain.so", "a/mixed.so", "user/deep/er/mixed.so"):
        loaded = machine.load(library, path=path)
        assert [loaded[name] for name in (HSA, HIP, BLAS)] == [[runtime], [runtime], [math]], library


def test_with_no_rocm_the_loader_names_its_library(machine):
    for library in ("plain.so", "mixed.so"):
        assert f"{HIP}: cannot open shared object file" in machine.run("/probe", f"/site/a/{library}").stdout


def test_a_wheel_that_needs_no_math_library_takes_the_runtime_package_alone(machine):
    machine.add_rocms(CORE, OPT)
    assert machine.load("b/opens.so")[HIP] == [CORE]


def test_a_place_that_the_project_searches_is_still_searched(machine):
    machine.add_rocms(own := "/site/rocm/lib", OPT)
    assert machine.load("a/mixed.so")[BLAS] == [own]


def test_a_chosen_rocm_with_no_search_paths_of_its_own_is_not_mixed_with_the_pip_packages(machine):
    machine.add_rocms(CORE, MATH, CHOSEN)
    write_tree(machine.folder, {f"chosen/{HIP}": machine.parts.built["bare_hip"]})
    assert machine.load("a/mixed.so", path=CHOSEN)[HSA] == [CHOSEN]


def test_the_variable_that_chooses_rocm_replaces_no_library_of_a_wheel(machine):
    (openmp,) = (posixpath.basename(it) for it in machine.parts.members if it.startswith("a.libs/libomp"))
    (finder,) = (it for it in dynamic_of(machine.parts.members["a/mixed.so"])["needed"] if "find_rocm" in it)
    machine.add_rocms(OPT, CHOSEN)
    machine.add(CHOSEN, "libown.so", "libplugin.so")
    write_tree(machine.folder / "chosen", {name: machine.parts.members[f"a.libs/{name}"] for name in (openmp, finder)})
    for library, name, folder in [
        ("a/mixed.so", "libown.so", "a/lib"),
        ("a/mixed.so", finder, "a.libs"),
        ("a/opens.so", "libplugin.so", "a/lib"),
        ("a/bundles.so", openmp, "a.libs"),
        ("user/deep/er/mixed.so", "libown.so", "a/lib"),
    ]:
        loaded = machine.load(library, path=CHOSEN)
        assert (loaded[name], loaded[HIP]) == ([f"/site/{folder}"], [CHOSEN])


def test_only_the_variable_gets_past_an_incomplete_rocm_in_an_earlier_place(machine):
    machine.add_rocms(CACHED)
    machine.add(OPT, BLAS)
    for path, math in [("", OPT), (CACHED, CACHED)]:
        loaded = machine.load("a/mixed.so", path=path)
        assert (loaded[HIP], loaded[BLAS]) == ([CACHED], [math])


def test_a_rocm_that_is_loaded_already_is_not_loaded_again(machine):
    machine.add_rocms(CORE, OPT)
    assert machine.load("a/plain.so", "b/opens.so")[HIP] == [OPT]


def test_programs_find_rocm_too(machine):
    machine.add_rocms(CORE, MATH, OPT)
    assert machine.load(program="/site/a.scripts/tool")[HIP] == [CORE]
    # It needs a library among the data, from where no fixed way leads to the packages.
    loaded = machine.load(program="/data/bin/data_tool")
    assert (loaded[HIP], loaded["libplugin.so"]) == ([OPT], ["/data/lib"])


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_program_links_against_a_library_that_reaches_rocm_through_a_finder(parts, finisher, linker):
    files = parts.members | {f"_rocm_sdk_core/lib/{name}": parts.built[name] for name in (HSA, HIP)}
    files |= {f"_rocm_sdk_libraries/lib/{BLAS}": parts.built[BLAS]}
    script = f"""
        echo 'int answer(); int main() {{ return answer(); }}' > main.c
        $CC -fuse-ld={linker} main.c a/mixed.so -o program -Wl,-rpath,$PWD/a,--no-allow-shlib-undefined
        strip a.libs/libfind_rocm*
        {{ readelf --all --enable-checks a.libs/libfind_rocm* > /dev/null; ./program || echo $?; }} > printed 2>&1"""
    assert finisher.compile(script, files)["printed"] == b"2\n"

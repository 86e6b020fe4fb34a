"""A hit gives what a compile would, and an entry rests on all that the compiler opens or looks for.

With ROCM_WHEELS_THOROUGH=1, every case runs in every language, with every cache and a longer series of edits.
"""

import dataclasses
import json
import os
import random
import re

import pytest

from rocm_wheels.compiling.launcher.settings import HeaderRule
from rocm_wheels.compiling.record import compiles
from tests.support.amd_sdk import debian_layer
from tests.support.compile_inputs import CASES, DIGIT, FIRST, SECOND
from tests.support.files import write_tree
from tests.support.leads import LARGE, LED_CASES
from tests.support.projects import KERNEL, Shell
from tests.support.thorough import THOROUGH

SEED = 1
BUILDERS = {"clang": "builder", "gcc": "amd_builder"}
HIP = "clang++ --offload-arch=gfx942 -nogpuinc"
COMPILERS = {"c": "cc", "cpp": "c++", "s": "cc", "S": "cc", "hip": HIP}


@dataclasses.dataclass
class Unit:
    name: str
    language: str

    @property
    def folder(self):
        return f"{self.name}.{self.language}"

    def edit(self, work, digit):
        case = CASES[self.name]
        files = {f"main.{self.language}": case.source, **case.files, **case.appearing}
        write_tree(work / self.folder, {name: text.replace(DIGIT, digit) for name, text in files.items()})
        for name in case.appearing if digit == FIRST else ():
            (work / self.folder / name).unlink()
        for output in ("main.o", "main.d", "main.su"):
            (work / self.folder / output).unlink(missing_ok=True)

    def command(self, digit):
        case = CASES[self.name]
        # The seed keeps one case from being a hit on another's entry.
        flags = f"{case.flags} -frandom-seed={self.name} -w -MD"
        compile_it = f"{case.before} $COMPILER {flags} -c main.{self.language}".replace(DIGIT, digit)
        return f"(cd {self.folder}; COMPILER='{COMPILERS[self.language]}'; {compile_it})"

    def outputs(self, work):
        return {file.name: file.read_bytes() for file in (work / self.folder).glob("main.*")}


def draw_units(family, chance):
    """HIP is clang's whichever compiler the host has."""
    units = []
    for name, case in CASES.items():
        languages = [it for it in case.languages if family == "clang" or it != "hip"]
        if languages and case.only in ("", family):
            units += [Unit(name, it) for it in (languages if THOROUGH else [chance.choice(languages)])]
    return units


def run_round(shell, units, digits, *, cached):
    """Returns each unit's outputs and result."""
    for unit, digit in zip(units, digits, strict=True):
        unit.edit(shell.work, digit)
    shell.results("\n".join(map(Unit.command, units, digits)), cached=cached)
    results = {call.source.split("/")[2]: call.result for call in compiles(shell.calls) if "/main." in call.source}
    return [(unit.outputs(shell.work), results[unit.folder]) for unit in units]


@pytest.mark.parametrize(
    ("family", "cache"),
    [("clang", "ccache"), ("gcc", "sccache"), *([("clang", "sccache"), ("gcc", "ccache")] if THOROUGH else [])],
)
def test_a_series_of_edits_gives_the_same_objects_with_the_cache_as_without(request, checkout, family, cache):
    chance = random.Random(f"{SEED} {family} {cache}")
    shell = Shell(request.getfixturevalue(BUILDERS[family]).using(cache, checkout))
    units = draw_units(family, chance)
    if family == "gcc":
        units.append(Unit("kernel-includes", "hip"))
    assert {unit.language for unit in units} >= {"c", "cpp", "hip", "S"}
    expected = {digit: run_round(shell, units, [digit] * len(units), cached=False) for digit in (FIRST, SECOND)}
    for unit, (first, _), (second, _) in zip(units, *expected.values(), strict=True):
        assert first["main.o"] != second["main.o"], f"the edit of {unit.folder} does not reach its object"

    orders = [chance.sample([FIRST, SECOND], 2) for _ in units]
    series = [order + chance.choices(order, k=3 if THOROUGH else 1) for order in orders]
    faults = []
    for number, digits in enumerate(zip(*series, strict=True)):
        for index, (outputs, result) in enumerate(run_round(shell, units, digits, cached=True)):
            unit = units[index]
            if outputs != expected[digits[index]][index][0]:
                faults.append(f"{unit.folder} is wrong in round {number}")
            elif result != ("uncacheable" if not CASES[unit.name].is_cacheable else "miss" if number < 2 else "hit"):
                faults.append(f"{unit.folder}: {result} in round {number}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("family", BUILDERS)
def test_a_header_is_precompiled_without_a_list_only_where_the_object_stays_the_same(request, family):
    shell = Shell(request.getfixturevalue(BUILDERS[family]))
    write_tree(shell.work, {"large.h": f"#pragma once\n{LARGE}"})
    script = "\n".join(
        f"(cd {name}; c++ -w {case.flags} -c /build/{name}/main.cpp)" for name, case in LED_CASES.items()
    )

    def build(digit, **options):
        for name, case in LED_CASES.items():
            write_tree(shell.work / name, {file: text.replace(DIGIT, digit) for file, text in case.files().items()})
        shell.results(script.replace(DIGIT, digit), **options)
        return {name: (shell.work / name / "main.o").read_bytes() for name in LED_CASES}

    is_gcc = family == "gcc"
    precompiled = [name for name, it in LED_CASES.items() if it.is_precompiled or (is_gcc and it.only_gcc_precompiles)]
    expected = {digit: build(digit, cached=False) for digit in (FIRST, SECOND)}
    assert not [name for name in LED_CASES if expected[FIRST][name] == expected[SECOND][name]]
    for digit, result in ((FIRST, "miss"), (SECOND, "miss"), (FIRST, "hit")):
        objects = build(digit, finds_headers=True)
        assert not [name for name in LED_CASES if objects[name] != expected[digit][name]]
        found = {name: (call.result, call.precompiled) for name, call in zip(LED_CASES, shell.calls, strict=True)}
        assert found == {name: (result, name in precompiled and result == "miss") for name in LED_CASES}


# Runs a compile as the launcher does, and prints the facts of the entries that it would store.
PRINT_FACTS = """
import json, sys
sys.path.insert(0, "/tools")
from rocm_wheels.compiling.launcher.cached import Cache, CachedCompile
from rocm_wheels.compiling.launcher.facts import Present
from rocm_wheels.compiling.launcher.key import Command

class Printer:
    def get(self, name): return None
    def put(self, name, content): print(json.dumps(json.loads(content.partition(b"\\n")[0])[0]))

settings = json.load(open("/tools/launcher.json"))
command = Command(sys.argv[1], sys.argv[2:], False, "main.o")
compile = CachedCompile(settings, Cache(Printer(), Printer()), command, None, [])
compile.take_shortcut(Present())
sys.exit(compile.run().result != "miss")
"""
MANY_INPUTS = """
#include <stdint.h>
#include "own.h"
#if __has_include(<absent/absent.h>) || __has_include("present.h")
__asm__(".include \\"late.inc\\"");
#endif
"""
# What the loader and the C library use for themselves, what tells of the machine, and the compile's own files.
NO_INPUT = re.compile(
    r"\.so(\.[\d.]+)?$|/glibc-hwcaps/|^/etc/ld\.so\.|^/lib/lib$|^/opt/rocm/lib(/rocm_sysdeps/lib|/host-math/lib)?$"
    r"|^/usr/(lib|share)/locale|/gconv/|^/(proc|sys|dev|tmp)(/|$)|^/build/main[-.\w]*\.o(\.tmp\w*)?$"
)


@pytest.mark.parametrize(
    ("family", "command"),
    [
        ("clang", "{llvm}/clang++ -x c++"),
        ("clang", "{llvm}/clang++ -x hip --offload-arch=gfx942 -nogpuinc -fuse-cuid=none"),
        ("gcc", "/usr/bin/gcc-13"),
    ],
    ids=["clang", "hip", "gcc"],
)
def test_the_entries_name_every_path_that_strace_sees(request, checkout, family, command):
    builder = request.getfixturevalue(BUILDERS[family])
    builder.rootfs = dataclasses.replace(
        builder.rootfs, layers=[*builder.rootfs.layers, debian_layer(checkout, "strace")]
    )
    shell = Shell(builder)
    files = {"main.c": MANY_INPUTS, "two/own.h": "", "two/present.h": "", "two/late.inc": "", "one/other.h": ""}
    write_tree(shell.work, files | {"facts.py": PRINT_FACTS})
    command = f"{command.format(llvm=builder.rootfs.sdk.llvm_bin)} -Ione -Itwo -Inone -c main.c -o main.o"
    shell.results(f"strace -fqq -e trace=%file -o trace {command}; /usr/bin/python3 facts.py {command} >facts")

    def whole(path):
        return os.path.normpath(os.path.join("/build", path))

    calls = re.findall(r'(?m)^\d+ +(\w+)\((?:AT_FDCWD, )?"([^"]+)"', (shell.work / "trace").read_text())
    facts = {name: value for line in (shell.work / "facts").open() for name, value in json.loads(line).items()}
    known = {whole(name[1:]) for name in facts if name[0] in "cklrp"}
    hashed = {whole(name[1:]) for name in facts if name[0] == "c"}
    # The C library follows a path link by link, and tries each folder of PATH.
    resolved = [*known, *(value for name, value in facts.items() if name[0] == "r")]
    programs = {name[1:] for name in facts if name[0] == "p"} | {command.split()[0]}
    unknown = {
        (call, path)
        for call, path in calls
        if whole(path) not in known
        and not NO_INPUT.search(whole(path))
        and not (call == "readlink" and any(f"{it}/".startswith(f"{whole(path)}/") for it in resolved))
        and not (call == "execve" and programs & {path, os.path.basename(path)})
    }
    assert not unknown, sorted(unknown)
    assert {"/build/one/own.h", "/build/one/late.inc", "/build/none"} <= {whole(path) for _, path in calls} & known
    assert {"/build/main.c", "/build/two/own.h", "/build/two/late.inc", "/usr/include/stdint.h"} <= hashed


def test_a_header_that_is_generated_in_mid_build_reaches_the_precompiled_ones(builder):
    shell = Shell(builder)
    rules = [HeaderRule(objects=r"\.o$", includes=["common.h"], harmless_macros=[])]
    files = {"old/common.h": "#pragma once\n#include <value.h>", "old/value.h": "constexpr int kValue = 1;"}
    write_tree(shell.work, files | {"a.cpp": "int value = kValue;"})
    compile_it = "c++ -I/build/new -I/build/old -c a.cpp -o kernel.o"
    generate = "mkdir -p new; echo 'constexpr int kValue = 2;' >new/value.h"
    status, results, compiled = shell.run(f"{compile_it}; {generate}; {compile_it}", header_rules=rules)
    assert (status, results) == (0, ["miss", "miss"])
    assert compiled == shell.run(compile_it, header_rules=rules, cached=False)[2]


def test_a_precompiled_header_that_the_assembler_reads_too_counts_whole(builder):
    shell = Shell(builder)
    rules = [HeaderRule(objects=r"\.o$", includes=["common.h"], harmless_macros=[])]
    for comment in ("the old comment", "the new comment"):
        write_tree(shell.work, {"common.h": f"// {comment}\n", "a.cpp": 'asm(".inc" "bin \\"common.h\\"");'})
        assert comment.encode() in shell.run("c++ -I/build -c a.cpp -o kernel.o", header_rules=rules)[2]


def test_an_edit_that_leaves_the_preprocessed_text_alone_still_hits(builder):
    shell = Shell(builder)
    rules = [HeaderRule(objects=r"kernel\.o$", includes=["common.h"], harmless_macros=[])]
    source = f'#include <common.h>\n{KERNEL}\nvoid pause() {{ asm volatile("nop"); }}'
    flags = "-O3 -fPIC -Wall -mllvm -openmp-opt-disable -fvisibility=hidden -I/build -MD -c -o kernel.o"
    script = f"{HIP} {flags} kernel.hip $MORE; c++ -fopenmp=libomp {flags} a.cpp $MORE"
    for header, more, result in (("// old", "", "miss"), ("// new\n#define UNUSED 1", "-Inew -DIDLE", "hit")):
        files = {"common.h": f"#pragma once\nint common(); {header}\n", "a.cpp": "#include <common.h>"}
        write_tree(shell.work, files | {"kernel.hip": source})
        assert shell.results(f"MORE='{more}'; {script}", header_rules=rules) == [result] * 2


def test_a_compile_whose_input_changes_under_it_is_not_stored(builder):
    shell = Shell(builder)
    wait = ": >/build/busy; until [ -e /build/edited ]; do /usr/bin/sleep 0.01; done"
    edit = f'case " $* " in *" -E "* | *" -shared "*) ;; *) {wait} ;; esac'
    stub = f'#!/bin/sh\n{edit}\nexec {builder.rootfs.sdk.llvm_bin}/clang "$@"\n'
    write_tree(shell.work, {"stub/clang": stub, "a.c": "int before;"})
    script = "cc -c a.c & until [ -e busy ]; do sleep 0.01; done; echo 'int after;' >a.c; mv busy edited; wait"
    assert shell.results(script, sdk=dataclasses.replace(builder.rootfs.sdk, llvm_bin="/build/stub")) == ["uncacheable"]
    assert shell.calls[0].uncached == "an input changed during the compile"


def test_files_with_similar_names_keep_their_own_kernels(builder):
    shell = Shell(builder)
    endings = ["", "32", "313", "3.13", "312"]
    count = 200 if THOROUGH else 2
    stems = [f"{'r' * (number // 8 + 1)}{('cp', 'python')[number // 4 % 2]}" for number in range(count)]
    pairs = [(f"{stem}{endings[number % 4]}", f"{stem}{endings[number % 4 + 1]}") for number, stem in enumerate(stems)]
    script = []
    for number, pair in enumerate(pairs):
        for side, name in enumerate(pair):
            write_tree(shell.work, {f"{number}/{name}.hip": KERNEL.replace("kernel(", f"side_{side}(")})
            script.append(f"(cd {number}; {HIP} -c {name}.hip -o {name}.o) &")
        script.append("wait")
    write_tree(shell.work, {"all.sh": "\n".join(script)})
    assert shell.results("bash all.sh") == ["miss"] * 2 * len(pairs)

    ids = set()
    for number, pair in enumerate(pairs):
        for side, name in enumerate(pair):
            compiled = (shell.work / f"{number}/{name}.o").read_bytes()
            assert set(re.findall(rb"side_(\d)Pf\.kd", compiled)) == {b"%d" % side}
            ids.add(re.search(rb"__hip_cuid_\w+", compiled)[0])
    assert len(ids) == 2 * len(pairs)


def test_two_objects_that_are_compiled_to_one_place_can_be_linked(builder):
    shell = Shell(builder)
    write_tree(shell.work, {"k.hip": KERNEL.replace("kernel(", "NAME(").replace("int host_", "static int host_")})
    script = f"for name in a b; do {HIP} -fPIC -DNAME=$name -c k.hip; mv k.o $name.o; done; c++ -shared a.o b.o"
    assert shell.results(script) == ["miss", "miss"]


def test_a_cache_that_cannot_be_written_costs_only_the_entries(builder):
    shell = Shell(builder)
    write_tree(shell.work, {"a.c": "int x;"})
    (folder := builder.folder / "read-only").mkdir()
    shell.sandbox = shell.sandbox.plus(read_only={"/cache/ccache": folder})
    assert shell.results("cc -c a.c; cc -c a.c") == ["miss", "miss"]


def test_what_facts_cannot_describe_is_compiled_and_says_why(builder):
    shell = Shell(builder)
    write_tree(shell.work, {"a.c": "int x;", "b.c": "int y = Y;", "own/as": '#!/bin/sh\nexec /usr/bin/as "$@"\n'})
    reasons = {
        "cc -g -gsplit-dwarf -c a.c": "it writes further files",
        "cc -Xclang -emit-pch -c a.c": "it writes no object",
        "cc -c a.c -o /dev/null": "its output is no file",
        "echo '#define Y 1' | cc -include /dev/stdin -c b.c": "it reads a pipe or a device",
        "cc -fno-integrated-as -Bown -c a.c": "it runs a program from outside the toolchain",
    }
    assert shell.results("; ".join(reasons)) == ["uncacheable"] * len(reasons)
    assert [call.uncached for call in shell.calls] == list(reasons.values())

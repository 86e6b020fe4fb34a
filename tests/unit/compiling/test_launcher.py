import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.compiling.launcher.arguments import find_source, is_hip
from rocm_wheels.compiling.launcher.header_rules import choose_rule
from rocm_wheels.compiling.launcher.plain_flags import keyed_flags
from rocm_wheels.compiling.launcher.preprocessed import summarise
from rocm_wheels.compiling.launcher.unit_id import place_of
from rocm_wheels.compiling.toolchain import fingerprint
from rocm_wheels.recipes.torch_headers import HEADER_RULES
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.files import write_tree

CPU = "caffe2/CMakeFiles/torch_cpu.dir/__/aten/src/ATen"
NO_OPERATORS = "#define TORCH_ASSERT_NO_OPERATORS\n#include <ATen/Dispatch.h>\n"


@pytest.mark.parametrize(
    ("command", "source", "hip"),
    [
        ("-c a.hip", "a.hip", True),
        ("-x hip -c a.cpp", "a.cpp", True),
        ("-xhip -c a.cu", "a.cu", True),
        ("-x c++ -c a.hip", "a.hip", False),
        ("-c a.cpp -x hip", "a.cpp", False),
        ("-include b.c -DNAME=c.c -S -o a.s a.c", "a.c", False),
        ("-shared a.hip.o -o a.so", "", False),
    ],
)
def test_a_command_is_told_by_its_source_and_language(command, source, hip):
    assert (find_source(command.split()), is_hip(command.split(), source)) == (source, hip)


@pytest.mark.parametrize(
    ("output", "text", "first_include"),
    [
        (f"{CPU}/native/Pow.cpp.o", "#include <a.h>\n#define BELOW 1\n", "ATen/ATen.h"),
        (f"{CPU}/native/Pow.cpp.o", "#define EIGEN_USE_THREADS\n#include <a.h>\n", None),
        (f"{CPU}/native/Pow.cpp.o", NO_OPERATORS, None),
        (f"{CPU}/RegisterCPU.cpp.o", "", None),
        (f"{CPU}/native/cpu/Pow.cpp.AVX2.cpp.o", "", "ATen/core/Tensor.h"),
        (f"{CPU}/native/cpu/Pow.cpp.AVX2.cpp.o", NO_OPERATORS, "ATen/Dispatch.h"),
        (f"{CPU}/native/cpu/Pow.cpp.AVX2.cpp.o", "#undef NDEBUG\n#include <a.h>\n", None),
        ("c10/CMakeFiles/c10.dir/core/Device.cpp.o", "", None),
    ],
)
def test_a_file_gets_only_headers_that_its_macros_cannot_change(tmp_path, output, text, first_include):
    write_tree(tmp_path, {"real.cpp": text, "wrapper.cpp": f'#include "{tmp_path}/real.cpp"\n'})
    for source in ("real.cpp", "wrapper.cpp"):
        rule = choose_rule(HEADER_RULES, output, str(tmp_path / source))
        assert (rule and rule["includes"][0]) == first_include


def test_a_fingerprint_follows_links_as_the_root_does_and_needs_only_one_match(tmp_path):
    rocm = write_tree(tmp_path / "rocm [1]", {"bin/clang-22": "one"})
    (rocm / "bin/clang").symlink_to("/opt/rocm/llvm/../bin/clang-22")
    (rocm / "llvm").symlink_to("bin")
    sandbox = Sandbox([], tmp_path / "root", {}, read_only={"/opt/rocm": rocm})
    patterns = ["/opt/rocm/llvm/clang", "/opt/rocm/lib/libLLVM*"]
    before = fingerprint(sandbox, patterns)
    assert before == fingerprint(sandbox, ["/opt/rocm/llvm/clang*"])
    write_tree(rocm, {"bin/clang-22": "two"})
    assert fingerprint(sandbox, patterns) != before
    with pytest.raises(UserError, match="the toolchain has no file /opt/rocm/lib/libLLVM"):
        fingerprint(sandbox, patterns[1:])


def test_only_the_builds_own_python_is_masked_in_a_place():
    def place(python, name):
        return place_of({"python_version": python}, f"{name}.hip", f"build/{name}.o")

    names = [f"{stem}{number}" for stem in ("rcp", "python", "cpython-") for number in ("", "3.13", *range(300, 400))]
    assert len({place("3.13", name) for name in names}) == len(names)
    assert place("3.13", "temp-cpython-313/a") == place("3.10", "temp-cpython-310/a")


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("#define A 1\nint x;", "#define B 2\nint x;\n#define C", True),
        ("int x;", '# 1 "empty.h" 1\n# 1 "a.c" 2\nint x;', True),
        ("int x;", "\nint x;", False),
        ("#define N M\n#define M 2\n#pragma unroll N", "#define N M\n#define M 4\n#pragma unroll N", False),
        ("#define N M##1\n#define M1 2\n#pragma pack(N)", "#define N M##1\n#define M1 4\n#pragma pack(N)", False),
        ('#define N 2\n#pragma message "N"', '#define N 4\n#pragma message "N"', True),
        ('R"x(\n#define N 2\n)x"', 'R"x(\n#define N 4\n)x"', False),
    ],
)
def test_the_digest_of_preprocessed_text_follows_what_the_compiler_sees(before, after, is_same):
    one, other = (summarise(f'# 1 "a.c"\n{text}\n'.encode()).digest for text in (before, after))
    assert (one == other) == is_same


@pytest.mark.parametrize(
    ("flags", "keyed"),
    [
        ("-O2 -DA -I x -isystem y -MD -MF a.d -o a.o", ["-O2"]),
        (
            "-mllvm -openmp-opt-disable --rocm-path=/opt/rocm",
            ["-mllvm", "-openmp-opt-disable", "--rocm-path=/opt/rocm"],
        ),
        ("-fsanitize=undefined", None),
        ("-fnot-yet-invented", None),
        ("-Wa,-I,folder", None),
        ("--rocm-path=/build/src/rocm", None),
    ],
)
def test_only_known_flags_get_the_key_that_rests_on_the_text(flags, keyed):
    assert keyed_flags(flags.split(), "a.c") == keyed

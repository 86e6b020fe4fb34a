import pytest

from rocm_wheels.compiling.toolchain import fingerprint
from rocm_wheels.errors import UserError
from rocm_wheels.launcher.arguments import find_source, is_hip
from rocm_wheels.launcher.header_rules import choose_rule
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

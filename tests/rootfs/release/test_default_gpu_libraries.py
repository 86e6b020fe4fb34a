"""What finishing requires of a wheel that does not declare its `gpu_libraries`."""

import pytest

from rocm_wheels.base.errors import UserError
from tests.support.audits import Audit

SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#ifdef EMPTY
__attribute__((device)) int variable;
#else
__attribute__((global)) void kernel(float* x) { *x = 1; }
#endif
"""
SCRIPT = """
hip() { $CC -xhip source.hip -nogpuinc -nogpulib -fPIC -shared -o "$@"; }
hip one.so --offload-arch=gfx942
hip two.so --offload-arch=gfx942,gfx1100
hip empty.so --offload-arch=gfx942 -DEMPTY
library host.so 'int x;'
"""


@pytest.fixture(scope="module")
def finish(module_finisher):
    libraries = module_finisher.compile(SCRIPT, {"source.hip": SOURCE})

    def run(members, gfx):
        built = module_finisher.built("a", {name: libraries[source] for name, source in members.items()})
        return module_finisher.finish(built, gfx=gfx, gpu_libraries=None)

    return run


def test_libraries_with_and_without_gpu_code_pass_and_a_later_audit_agrees(finish):
    wheel = finish({"a/gpu.so": "one.so", "a/host.so": "host.so"}, ["gfx942"])
    assert Audit(wheel).has_faults().kernels == {"a/gpu.so": {"gfx942": 1}}


@pytest.mark.parametrize(
    ("gfx", "message"),
    [
        (["gfx942"], r"a/two\.so holds code for gfx1100, which was not requested"),
        (["gfx1100", "gfx942"], r"a/one\.so lacks code for gfx1100\. It has gfx942: make the project's build take"),
    ],
)
def test_each_library_with_gpu_code_must_serve_exactly_the_requested_gpus(finish, gfx, message):
    with pytest.raises(UserError, match=message):
        finish({"a/one.so": "one.so", "a/two.so": "two.so"}, gfx)


@pytest.mark.parametrize(
    ("members", "way_out"),
    [
        ({}, "FORCE_CUDA"),
        ({"a/host.so": "host.so", "a/empty.so": "empty.so"}, "CMake option"),
        ({"a/librocrand.so.1": "one.so"}, "CMake option"),
        ({"a/hiprtc.so": "host.so"}, r"compiles all its kernels at run time, set gpu_libraries = \[\]"),
    ],
)
def test_a_wheel_with_no_kernel_of_its_own_gets_one_message(finish, members, way_out):
    with pytest.raises(UserError, match=rf"\A//:tiny: a-\S+\.whl holds no GPU code.*{way_out}.*\Z"):
        finish(members, ["gfx942"])

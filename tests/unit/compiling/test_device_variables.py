import pytest

from rocm_wheels.compiling.launcher.device_variables import first_device_variable

HIP = '\n# 1 "/usr/include/hip/hip_runtime_api.h" 1 3\nint hipMemcpyToSymbol(void*);\n# 2 "a.h" 2\n'


def has_one(code):
    text = HIP + code.replace("DEVICE", "__attribute__((device))").replace("CONSTANT", "__attribute__((constant))")
    return first_device_variable(text.encode()) < len(text)


@pytest.mark.parametrize(
    "code",
    [
        "static CONSTANT float table[4];",
        "DEVICE static int x = 1;",
        "static int x DEVICE;",
        "#define __device__ DEVICE\nstatic DEVICE int x;",
        "inline DEVICE __attribute__((aligned(8))) Pair<int, Box<void(int)>> x{};",
        "template <class T> DEVICE T x;",
        "static DEVICE int x(3);",
        "static DEVICE int x(kThree);",
        "static DEVICE void (*pointer)(int);",
        "static DEVICE const char* text;",
        "const int a = 1; static DEVICE int x;",
        "static DEVICE alignas(16) decltype(f(1)) x;",
        "static __attribute__((used, __device__)) int x;",
        'static DEVICE\n# 9 "a.h"\nint x;',
        "static const DEVICE int x = 1; void f() { hipGetSymbolAddress(&p, x); }",
        "static const CONSTANT int x = 1; void f() { (void)hipMemcpyFromSymbolAsync (&p, x); }",
    ],
)
def test_a_variable_is_found(code):
    assert has_one(code)


@pytest.mark.parametrize(
    "code",
    [
        "DEVICE float f(float);",
        "DEVICE inline __attribute((always_inline)) int f(Thing it, int b) { return 1; }",
        "DEVICE typename enable_if<(a >= 1 && b < 2), T>::type f(const T& a);",
        "struct A { DEVICE A& operator+=(A); DEVICE ~A(); DEVICE int operator[](int); };",
        "auto f = [=] DEVICE (int i) { return i; };",
        "static const DEVICE int table[2] = {1, 2}; int x = findSymbol(1);",
        "DEVICE constexpr tag seq;",
        "#define __device__ DEVICE\n#define COPY(x) hipMemcpyToSymbol(x)\nconst DEVICE int x = 1;",
    ],
)
def test_a_function_or_a_constant_is_not(code):
    assert not has_one(code)

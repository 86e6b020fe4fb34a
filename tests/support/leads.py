"""Folders of sources that start alike, each with a trap for a precompiled header."""

import dataclasses

from tests.support.compile_inputs import DIGIT

# Enough text that precompiling it pays.
LARGE = "".join(f"int declared_function_number_{number}(int first, long second);\n" for number in range(6000))
INCLUDE = '#include "common.h"\n'
# From a precompiled header, clang would set `last` first.
CHAIN = (
    f"extern int given; static int first = given + {DIGIT}; static int next = first + 1; static int last = next + 1;"
)


@dataclasses.dataclass(frozen=True)
class LedCase:
    """The test edits DIGIT, which must reach the object."""

    header: str = f"#define VALUE {DIGIT}"
    source: str = f"{INCLUDE}int value = VALUE;"
    flags: str = ""
    is_precompiled: bool = False
    only_gcc_precompiles: bool = False
    guard: str = "#pragma once"
    neighbours: int = 3

    def files(self):
        header = f'{self.guard}\n#include "../large.h"\n{self.header}\n'
        return {"common.h": header, **{f"{name}.cpp": self.source for name in ["main", *range(self.neighbours)]}}


LED_CASES = {
    "plain": LedCase(is_precompiled=True),
    "template": LedCase(
        f"template <class T> struct Box {{ static const T n = {DIGIT}; }}; const int VALUE = Box<int>::n;",
        is_precompiled=True,
    ),
    "counter": LedCase(f"enum {{ kFirst = __COUNTER__ }};\n#define VALUE {DIGIT} + __COUNTER__", is_precompiled=True),
    "own-macro": LedCase("", flags=f"-DVALUE={DIGIT}", is_precompiled=True),
    "headers-macro": LedCase("const int VALUE = GIVEN;", flags=f"-DGIVEN={DIGIT}", is_precompiled=True),
    "later-overload": LedCase(
        "struct A {}; template <class T> int pick(T, long) { return 9; }\n"
        "template <class T> int call(T it) { return pick(it, 0); } inline int early() { return call(A()); }",
        f"{INCLUDE}int pick(A, int) {{ return {DIGIT}; }} int value() {{ return early(); }}",
        flags="-O1",
        is_precompiled=True,
    ),
    "few-users": LedCase(neighbours=1),
    "pasted-macro": LedCase("#define JOIN(a, b) a##b\nconst int VALUE = JOIN(GI, VEN);", flags=f"-DGIVEN={DIGIT}"),
    "unguarded": LedCase(
        f"#ifdef VALUE\n#undef VALUE\n#define VALUE 9\n#else\n#define VALUE {DIGIT}\n#endif\nint other();", guard=""
    ),
    "asks-early": LedCase(
        f"#define READY\nconst int VALUE = {DIGIT};",
        f"#ifdef READY\n#define VALUE 9\n#endif\n{INCLUDE}int value = VALUE;",
    ),
    "base-file": LedCase(f"const char* file = __BASE_FILE__;\n#define VALUE {DIGIT}"),
    "pushed-macro": LedCase(
        f'#define VALUE {DIGIT}\n#pragma push_macro("VALUE")\n#undef VALUE\n#define VALUE 9\nint other();',
        f'{INCLUDE}int first();\n#pragma pop_macro("VALUE")\nint value = VALUE;',
    ),
    "visibility": LedCase(f"#pragma GCC visibility push(hidden)\n#define VALUE {DIGIT}"),
    "pack": LedCase(
        f"#pragma pack(1)\n#define VALUE {DIGIT}", f"{INCLUDE}struct S {{ char c; int i; }} value = {{0, VALUE}};"
    ),
    "initialisers": LedCase(CHAIN, f"{INCLUDE}int value() {{ return last; }}", only_gcc_precompiles=True),
    "system-initialisers": LedCase(
        f"#pragma GCC system_header\n{CHAIN}",
        f"{INCLUDE}int value() {{ return last; }}",
        flags="-Werror -fdiagnostics-color",
        only_gcc_precompiles=True,
    ),
    "silenced-initialisers": LedCase(
        f'#pragma clang diagnostic ignored "-Wglobal-constructors"\n{CHAIN}',
        f"{INCLUDE}int value() {{ return last; }}",
        only_gcc_precompiles=True,
    ),
    "renamed": LedCase(
        f"#pragma redefine_extname value renamed\n#define VALUE {DIGIT}",
        f'{INCLUDE}extern "C" {{ int value = VALUE; }}',
    ),
}

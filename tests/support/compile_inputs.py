"""Small compiles whose objects each hang on one input that a compile cache could overlook."""

from typing import NamedTuple

# In a file's text or in a command, this stands for the digit that the edits change.
DIGIT = "§"
FIRST, SECOND = "2", "4"

C_FAMILY = ("c", "cpp", "hip")
_GLOBAL = "__attribute__((used))"
_DATA = f"{_GLOBAL} static const char data[] = "
_SHOWS_VALUE = f"{_DATA}{{VALUE}};\n"
_VALUE = f"#define VALUE {DIGIT}\n"
_LOOP = f"{_GLOBAL} static void loop(volatile int* x, int n) {{\n#pragma unroll STEP\nfor (int i = 0; i < n; i++) *x;}}"
_KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void kernel(int* x) { %s }
"""


class Case(NamedTuple):
    languages: tuple[str, ...]
    source: str
    files: dict[str, str] = {}  # noqa: RUF012 (a NamedTuple's default)
    flags: str = ""
    # These files are there only for the second digit.
    appearing: dict[str, str] = {}  # noqa: RUF012
    # Shell text that stands in front of the compiler. It may use $COMPILER.
    before: str = ""
    # "clang" or "gcc", if only one of them takes it.
    only: str = ""
    is_cacheable: bool = True


CASES = {
    "header": Case(C_FAMILY, f'#include "v.h"\n{_SHOWS_VALUE}', {"v.h": _VALUE}),
    "header-of-assembly": Case(("S",), '#include "v.h"\n.byte VALUE\n', {"v.h": _VALUE}),
    "shadow": Case(
        C_FAMILY, f"#include <v.h>\n{_SHOWS_VALUE}", {"b/v.h": "#define VALUE 0"}, "-Ia -Ib", {"a/v.h": _VALUE}
    ),
    "has-include": Case(C_FAMILY, f'#if __has_include("new.h")\n{_DATA}"";\n#endif', appearing={"new.h": ""}),
    "linked-folder": Case(
        C_FAMILY,
        f"#include <v.h>\n{_SHOWS_VALUE}",
        {"2/v.h": "#define VALUE 2", "4/v.h": "#define VALUE 4"},
        "-Inow",
        before=f"ln -sfn {DIGIT} now;",
    ),
    "variable": Case(
        C_FAMILY,
        f"#include <v.h>\n{_SHOWS_VALUE}",
        {"2/v.h": "#define VALUE 2", "4/v.h": "#define VALUE 4"},
        before=f"CPATH={DIGIT}",
    ),
    "response-file": Case(C_FAMILY, _SHOWS_VALUE, {"flags": f"-DVALUE={DIGIT}"}, "@flags"),
    "embed": Case(C_FAMILY, '#include "e.ipp"', {"e.ipp": f'{_DATA}{{\n#embed "d"\n}};', "d": DIGIT}, only="clang"),
    "raw-string": Case(("cpp", "hip"), f'{_DATA}R"(\n#define VALUE {DIGIT}\n)";'),
    "macro-in-pragma": Case(C_FAMILY, _LOOP, flags=f"-O2 -DSTEP={DIGIT}", only="clang"),
    "popped-macro-in-pragma": Case(
        C_FAMILY,
        '#define STEP 2\n#pragma push_macro("STEP")\n#undef STEP\n#define STEP 4\n'
        f'#if WANTED == 2\n#pragma pop_macro("STEP")\n#endif\n{_LOOP}',
        flags=f"-O2 -DWANTED={DIGIT}",
        only="clang",
    ),
    "comment-with-debug-information": Case(C_FAMILY, f"{_DATA}{{1}}; // {DIGIT}", flags="-g", only="clang"),
    "macro-with-debug-information": Case(
        ("c", "cpp"), f"{_DATA}{{1}};", flags=f"-g3 -grecord-gcc-switches -DUNUSED={DIGIT}"
    ),
    "column": Case(
        ("cpp",),
        '#include "l.h"',
        {"l.h": ""},
        before='printf "template <class T> auto name(T) { return __PRETTY_FUNCTION__; }'
        f'%{DIGIT}s auto it = name([] {{}});" "" >l.h;',
        only="clang",
    ),
    "incbin": Case(C_FAMILY, '__asm__(".data\\n.inc" "bin \\"d\\"\\n.text");', {"d": DIGIT}),
    "incbin-in-macro": Case(("s", "S"), '.macro put file\n.incbin "\\file"\n.endm\n.data\nput d\n', {"d": DIGIT}),
    "incbin-of-a-header": Case(C_FAMILY, '#include "v.h"\n__asm__(".incbin \\"v.h\\"");', {"v.h": f"// {DIGIT}\n"}),
    "assembler-shadow": Case(("s", "S"), '.include "v.inc"\n', {"b/v.inc": "nop\n"}, "-Ia -Ib", {"a/v.inc": "ret\n"}),
    "assembler-path": Case(
        ("c", "cpp"), '__asm__(".include \\"v.inc\\"");', {"2/v.inc": "nop\n", "4/v.inc": "ret\n"}, f"-I{DIGIT}"
    ),
    "kernel-includes": Case(("hip",), _KERNEL % 'asm volatile(".include \\"v.inc\\"");', {"v.inc": f"s_nop {DIGIT}\n"}),
    "whole-kernel": Case(("hip",), f'#include "v.h"\n{_KERNEL % "*x = VALUE;"}', {"v.h": _VALUE}, "-fgpu-rdc"),
    "module": Case(
        ("cpp",),
        "import m;\nint shown = value;",
        {"m.cppm": f"export module m; export constexpr int value = {DIGIT};"},
        "-std=c++20 -fmodule-file=m=m.pcm",
        before="$COMPILER -std=c++20 --precompile m.cppm -o m.pcm;",
        only="clang",
    ),
    "own-precompiled-header": Case(
        ("c",),
        f'#include "v.h"\n{_SHOWS_VALUE}',
        {"v.h": "#define VALUE 0", "w.h": _VALUE},
        before=f"[ -e {DIGIT}.gch ] || $COMPILER -x c-header w.h -o {DIGIT}.gch; cp {DIGIT}.gch v.h.gch;",
        only="gcc",
    ),
    "file-for-llvm": Case(
        ("c",),
        "int f2(void) { return 0; }\nint f4(void) { return 1; }",
        {"list": f"v1\nf f{DIGIT}\nc 0\n"},
        "-fbasic-block-sections=list=list",
        only="clang",
    ),
    "file-of-flags": Case(("c",), _SHOWS_VALUE, {"f.cfg": f"-DVALUE={DIGIT}"}, "--config=./f.cfg", only="clang"),
    "file-for-the-assembler": Case(
        ("c",), '__asm__(".byte VALUE");', {"flags": f"--defsym VALUE={DIGIT}"}, "-Wa,@flags", only="gcc"
    ),
    "variable-of-flags": Case(
        ("c",), f"{_DATA}{{1}};", before=f"CCC_OVERRIDE_OPTIONS='#+-gdwarf-{DIGIT}'", only="clang"
    ),
    "further-output": Case(("c",), f"int f(void) {{ return {DIGIT}; }}", flags="-fstack-usage", is_cacheable=False),
}

"""A stand-in for Visual Studio: LLVM's programs under MSVC's names, and just enough of a C runtime to link."""

import subprocess
from pathlib import Path

from tests.support.files import write_tree
from tests.wine.support.installing import ZIG
from tests.wine.support.wine import PYTHON

_TOP = r"C:\Program Files (x86)\Microsoft Visual Studio"
STUDIO = rf"{_TOP}\2022\BuildTools"
_TOOLS = rf"{STUDIO}\VC\Tools\MSVC\14.44.35207"
_BIN = rf"{_TOOLS}\bin\Hostx64\x64"
_LIB = rf"{_TOOLS}\lib\x64"
_REDIST = rf"{STUDIO}\VC\Redist\MSVC\14.44.35112"
# What vcvars64.bat sets. As in the real one, the folders of Visual Studio end in a backslash.
VARIABLES = {
    "INCLUDE": rf"{_TOOLS}\include",
    "LIB": _LIB,
    "VCToolsInstallDir": f"{_TOOLS}\\",
    "VCToolsRedistDir": f"{_REDIST}\\",
    "VCToolsVersion": "14.44.35207",
    "VSCMD_ARG_TGT_ARCH": "x64",
}

ZIG_PROGRAM = rf"{ZIG}\zig.exe"
CLANG_CL = [ZIG_PROGRAM, "clang", "--driver-mode=cl", "--target=x86_64-pc-windows-msvc"]
LLD_LINK = [ZIG_PROGRAM, "lld-link"]
LLVM_LIB = [ZIG_PROGRAM, "lib"]

_KERNEL32 = "CreateProcessW ExitProcess GetCommandLineW GetExitCodeProcess GetStdHandle WaitForSingleObject WriteFile"
_SOURCES = {
    "forward.c": Path(__file__).with_name("forward.c").read_text(),
    "kernel32.def": "\n".join(["LIBRARY kernel32.dll", "EXPORTS", *_KERNEL32.split()]),
    "program.c": "int main(void);\nvoid ExitProcess(int);\nvoid mainCRTStartup(void) { ExitProcess(main()); }\n",
    "library.c": """
#pragma section(".CRT$XCA", read)
#pragma section(".CRT$XCZ", read)
__declspec(allocate(".CRT$XCA")) void (*volatile first)(void);
__declspec(allocate(".CRT$XCZ")) void (*volatile last)(void);
// Runs the constructors, with which HIP registers a library's GPU code.
int _DllMainCRTStartup(void *library, unsigned reason, void *unused) {
  for (void (*volatile *it)(void) = &first; reason == 1 && it != &last; it++) if (*it) (*it)();
  return 1;
}
""",
    "common.c": """
int _fltused;
unsigned long long __security_cookie;
__attribute__((naked)) void __security_check_cookie(void) { __asm__("ret"); }
int atexit(void (*function)(void)) { return 0; }
""",
}
# CMake and clang-cl name these in every link.
_EMPTY_LIBRARIES = "advapi32 comdlg32 gdi32 oldnames ole32 oleaut32 shell32 user32 uuid winspool"
_SCRIPTS = {
    # For CMake's checks of the compiler, these write a resource file with no entries, and embed no manifest.
    rf"{_BIN}\rc.exe": """
import struct, sys
for output in sys.argv[sys.argv.index("/fo") + 1:][:1] if "/fo" in sys.argv else []:
    open(output, "wb").write(struct.pack("<4I16x", 0, 32, 0xFFFF, 0xFFFF))
""",
    rf"{_BIN}\mt.exe": "",
    rf"{_TOP}\Installer\vswhere.exe": f"""
import sys
assert sys.argv[1:4] == ["-latest", "-products", "*"] and sys.argv[-2:] == ["-property", "installationPath"], sys.argv
print({STUDIO!r})
""",
}


class VisualStudio:
    def __init__(self, wine):
        self._wine = wine
        write_tree(libraries := wine.path(_LIB), _SOURCES)
        self._run(*CLANG_CL, "/c", "/GS-", "/Zl", *(name for name in _SOURCES if name.endswith(".c")))
        self._run(*LLVM_LIB, "/machine:x64", "/def:kernel32.def", "/out:kernel32.lib")
        self._run(*LLVM_LIB, "program.obj", "library.obj", "common.obj", "/out:msvcrt.lib")
        self._run(*LLD_LINK, "/entry:start", "/subsystem:console", "forward.obj", "kernel32.lib")
        write_tree(libraries, dict.fromkeys(["libcmt.lib", "msvcrtd.lib"], (libraries / "msvcrt.lib").read_bytes()))
        write_tree(libraries, {f"{name}.lib": "!<arch>\n" for name in _EMPTY_LIBRARIES.split()})
        programs = {"cl.exe": CLANG_CL, "lib.exe": LLVM_LIB, "link.exe": LLD_LINK}
        write_tree(wine.path(_BIN), {name: self.program(command) for name, command in programs.items()})
        for path, script in _SCRIPTS.items():
            self.write_python_program(path, script)
        openmp = self.library("libomp140.x86_64", "libomp", "int omp_get_max_threads(void) { return 1; }")
        write_tree(wine.path(_REDIST), {"debug_nonredist/x64/libomp140.x86_64.dll": openmp})
        settings = "".join(f'@set "{name}={value}"\r\n' for name, value in VARIABLES.items())
        write_tree(wine.path(STUDIO), {"VC/Auxiliary/Build/vcvars64.bat": f"@echo A banner.\r\n{settings}"})

    def _run(self, *argv):
        self._wine.run(argv, cwd=_LIB, env=VARIABLES)

    def program(self, command):
        """Returns an .exe that starts the command, followed by its own arguments."""
        template, marker = self._wine.path(rf"{_LIB}\forward.exe").read_bytes(), "THE COMMAND".encode("utf-16-le")
        start, line = template.index(marker), f"{subprocess.list2cmdline(command)}\0".encode("utf-16-le")
        return template[:start] + line + template[start + len(line) :]

    def write_python_program(self, path, script):
        file = self._wine.path(path)
        program = self.program([PYTHON, "-I", "-B", "-X", "utf8", f"{path}.py"])
        write_tree(file.parent, {file.name: program, f"{file.name}.py": script})

    def library(self, name, import_library, source):
        """Returns a DLL that exports each function of the source. Its import library is put where links find it."""
        source = source.replace("int ", "__declspec(dllexport) int ")
        write_tree(self._wine.path(_LIB), {f"{name}.c": source})
        self._run(*CLANG_CL, "/c", f"{name}.c")
        self._run(*LLD_LINK, "/dll", f"/out:{name}.dll", f"/implib:{import_library}.lib", f"{name}.obj")
        return self._wine.path(rf"{_LIB}\{name}.dll").read_bytes()

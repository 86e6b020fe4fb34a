"""Answers a user's first question: will this wheel run on my GPU, and with which ROCm, glibc and Python?"""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_wheels.wheel.audit.code_objects import SPIRV
from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.rocm_versions import rocm_text
from rocm_wheels.wheel.audit.targets import modes_of, modes_of_all
from rocm_wheels.wheel.audit.wheel import Library

_LACKS = {
    Code.MISSING_TARGET: "{} no code for it",
    Code.MISSING_KERNELS: "{} only some kernels for it",
}
_OBSTACLES = {
    Code.NO_GPU_CODE: "GPU code is missing",
    Code.MISSING_IMAGES: "flash attention's kernels are missing",
    Code.MISSING_KPACK: "its device wheels are missing",
    Code.MISSING_LIBRARY: "a library that it needs is missing",
    Code.UNLOADABLE: "glibc refuses one of its libraries",
    Code.PIN: "the wheels do not meet its requirements",
    Code.MIXED_ROCM: "no one ROCm suits all the libraries",
}


@dataclass(frozen=True)
class Answer:
    target: str
    runs: bool
    # Why not, or on what condition.
    reason: str = ""


@dataclass(frozen=True)
class Fit:
    # For each GPU that was asked about, or else for each that the wheel has code for.
    answers: Sequence[Answer] = ()
    # See RocmNeed.versions.
    rocm: str = ""
    links_rocm: bool = False
    # The oldest glibc that it runs on. Empty if it needs none.
    glibc: str = ""
    python: str = ""
    code_object_versions: Sequence[int] = ()
    uses_hiprtc: bool = False

    def needs(self) -> Iterator[tuple[str, str]]:
        """Yields headings with their texts."""
        unknown = "needed, in a version that it does not tell" if self.links_rocm else "none"
        yield "ROCm", rocm_text(self.rocm) or unknown
        if self.glibc:
            yield "glibc", f"{self.glibc} and later"
        yield "Python", self.python or "none"
        code = [f"code object version {' and '.join(map(str, self.code_object_versions))}"]
        code = code * bool(self.code_object_versions) + ["compiles kernels at run time with hiprtc"] * self.uses_hiprtc
        if code:
            yield "GPU code", "; ".join(code)


def answer(target: str, libraries: Sequence[Library], findings: Sequence[Finding], uses_hiprtc: bool) -> Answer:
    modes = modes_of(target)
    about_it = [it for it in findings if not it.targets or modes & modes_of_all(it.targets)]
    if fatal := [it for it in about_it if it.is_fault and it.is_fatal]:
        return Answer(target, False, _reason(sorted(fatal, key=lambda it: not it.targets)))
    found = {it for library in libraries for it in library.tally.targets}
    is_served = modes <= modes_of_all(found)
    if SPIRV in found and not is_served:
        return Answer(target, True, "if ROCm can compile its SPIR-V for this GPU")
    if gaps := [it for it in about_it if it.targets and it.code in _LACKS]:
        return Answer(target, True, f"but {_reason(gaps)}")
    if is_served:
        return Answer(target, True)
    if uses_hiprtc:
        return Answer(target, True, "if ROCm supports this GPU: it compiles its kernels at run time")
    return Answer(target, True, "it needs no code of its own for this GPU")


def _reason(findings: Sequence[Finding]) -> str:
    code = findings[0].code
    if code not in _LACKS:
        return _OBSTACLES.get(code, f"see the fault {code}")
    names = [
        it.member if it.member.endswith("*") else posixpath.basename(it.member) for it in findings if it.code == code
    ]
    names = list(dict.fromkeys(names))
    return _LACKS[code].format(f"{listed(names, 1)} {'has' if len(names) == 1 else 'have'}")

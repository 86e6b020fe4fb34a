"""Sums up GPU code as it is read, so that memory does not grow with the number of kernels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rocm_wheels.wheel.audit.code_objects import SPIRV, Group
from rocm_wheels.wheel.audit.targets import Mode, modes_choosing
from rocm_wheels.wheel.regions import FormatError

MAX_TARGETS = 256
MAX_TARGET_SETS = 4096
_EXAMPLES = 3
# In a mangled C++ name, N starts a nested name, and each part has its length in front.
_MANGLED = re.compile(r"_Z(N?)")
_LENGTH = re.compile(r"L?([1-9][0-9]{0,5})")


@dataclass
class Amount:
    code_objects: int = 0
    kernels: int = 0
    # The size of the code objects, uncompressed.
    bytes: int = 0

    def add(self, other: "Amount") -> None:
        self.code_objects += other.code_objects
        self.kernels += other.kernels
        self.bytes += other.bytes


@dataclass
class Share:
    """The code objects and kernels that one set of GPUs has and no other GPU has."""

    code_objects: int = 0
    kernels: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Tally:
    targets: dict[str, Amount] = field(default_factory=dict)
    shares: dict[frozenset[Mode], Share] = field(default_factory=dict)
    wrong_labels: Counter[str] = field(default_factory=Counter)
    code_object_versions: set[int] = field(default_factory=set)

    def add_group(self, group: Group) -> None:
        kernels: dict[str, list[str]] = {}
        for code in group.objects:
            self.targets.setdefault(code.target, Amount()).add(Amount(1, len(code.kernels), code.data.size))
            if code.target != SPIRV:
                self.code_object_versions.add(code.version)
                kernels.setdefault(code.target, []).extend(code.kernels)
        self.wrong_labels.update(group.wrong_labels)
        self.compare(kernels, dict.fromkeys(kernels, 1))
        if max(len(self.targets), len(self.wrong_labels)) > MAX_TARGETS or len(self.shares) > MAX_TARGET_SETS:
            raise FormatError(f"it is over the limit of {MAX_TARGETS} targets or {MAX_TARGET_SETS} sets of them")

    def add_amounts(self, other: "Tally") -> None:
        for target, amount in other.targets.items():
            self.targets.setdefault(target, Amount()).add(amount)
        self.wrong_labels.update(other.wrong_labels)
        self.code_object_versions |= other.code_object_versions

    def compare(self, kernels: Mapping[str, Sequence[str]], code_objects: Mapping[str, int]) -> None:
        """Records which GPUs get each kernel, among code that should be the same for all."""
        for holders, count in _layers(code_objects):
            self.shares.setdefault(modes_choosing(holders, kernels), Share()).code_objects += count
        lists = [sorted(names) for names in kernels.values()]
        if lists and all(names == lists[0] for names in lists):
            self._add_kernels(modes_choosing(kernels, kernels), len(lists[0]), map(plain_name, lists[0][:_EXAMPLES]))
            return
        # Compare how many instances each template has, since rocPRIM's names include the GPU's wavefront size.
        plain = {name: plain_name(name) for name in set().union(*lists)}
        counts: dict[str, dict[str, int]] = {}
        for target, names in kernels.items():
            for name, count in Counter(map(plain.__getitem__, names)).items():
                counts.setdefault(name, {})[target] = count
        for name in sorted(counts):
            for holders, count in _layers(counts[name]):
                self._add_kernels(modes_choosing(holders, kernels), count, [name])

    def _add_kernels(self, modes: frozenset[Mode], count: int, names: Iterable[str]) -> None:
        share = self.shares.setdefault(modes, Share())
        share.kernels += count
        share.examples = list(dict.fromkeys([*share.examples, *names]))[:_EXAMPLES]


def plain_name(symbol: str) -> str:
    """Returns a C++ function's qualified name, without its template arguments and parameters."""
    start = _MANGLED.match(symbol)
    parts: list[str] = []
    offset = start.end() if start else 0
    while start and (length := _LENGTH.match(symbol, offset)) and (start[1] or not parts):
        offset = length.end() + int(length[1])
        parts.append(symbol[length.end() : offset])
    return "::".join(parts) or symbol


def _layers(counts: Mapping[str, int]) -> Iterable[tuple[frozenset[str], int]]:
    """Splits counts by who shares them: {a: 3, b: 1} yields ({a, b}, 1) and ({a}, 2)."""
    below = 0
    for level in sorted(set(counts.values())):
        yield frozenset(target for target, count in counts.items() if count >= level), level - below
        below = level

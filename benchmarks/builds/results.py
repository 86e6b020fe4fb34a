"""The benchmark's rows: kept as each is measured, and shown as a table and a plot."""

import html
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.builds.measure import Cost
from rocm_wheels.base.files import GIB, write_atomically
from rocm_wheels.compiling.report import duration

_FORMAT = 2
# In the plot's own units.
_LABEL_WIDTH, _BASELINE_WIDTH, _ROW_HEIGHT = 400, 200, 28


@dataclass(frozen=True)
class Case:
    title: str
    # The ratio of our time to the baseline's that is aimed at.
    aim: float


HIT = Case("one cache hit, against bare ccache", 3)
COLD_LLAMA = Case("llama-cpp-python, a sample: cold, one target", 0.85)
COLD_TORCH = Case("torch, a sample: cold, one target", 0.70)
COLD_SCATTER = Case("torch-scatter: cold, one target", 0.60)
THIRD_TARGET = Case("llama-cpp-python, a sample: add a third target", 0.40)
EACH_BUILT = Case("llama-cpp-python, a sample: three targets, each built before", 0.15)
WARM_TORCH = Case("torch: a new tree with every compile cached", 0.80)
FRESH_CLONE = Case("torch: a fresh clone, with a remote cache", 0.10)
PYTHON_EDIT = Case("torch: edit one Python file", 0.35)
HIP_EDIT = Case("torch: edit one HIP file, in development mode", 1.10)
TWO_WORKERS = Case("two one-core workers against one", 0.56)
SERIAL_PATH = Case("torch's steps on a single worker, against an older commit", 0.50)
_CASES = (
    *(HIT, COLD_LLAMA, COLD_TORCH, COLD_SCATTER, THIRD_TARGET, EACH_BUILT),
    *(WARM_TORCH, FRESH_CLONE, PYTHON_EDIT, HIP_EDIT, TWO_WORKERS, SERIAL_PATH),
)


@dataclass(frozen=True)
class Row:
    case: Case
    ours: Cost
    baseline: Cost

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.baseline.seconds


class Results:
    """The cases take hours, so a run adds to what earlier ones measured. Both sides of a row come from one run."""

    def __init__(self, file: Path) -> None:
        self._file = file
        saved = json.loads(file.read_bytes()) if file.exists() else {}
        self._costs = saved["costs"] if saved.get("format") == _FORMAT else {}

    def add(self, row: Row) -> None:
        self._costs[row.case.title] = [asdict(row.ours), asdict(row.baseline)]
        write_atomically(self._file, json.dumps({"format": _FORMAT, "costs": self._costs}, indent=1))

    def rows(self) -> list[Row]:
        measured = [case for case in _CASES if case.title in self._costs]
        return [Row(case, *(Cost(**cost) for cost in self._costs[case.title])) for case in measured]


def as_table(rows: list[Row]) -> str:
    lines = [["Case", "Ratio", "Aim", "Wall time", "CPU time", "Peak memory, GiB"], ["---"] * 6]
    for row in rows:
        sides = (row.ours, row.baseline)
        lines.append(
            [
                row.case.title,
                f"**{row.ratio:.2f}**",
                f"{row.case.aim:.2f}" + ", missed" * (round(row.ratio, 2) > row.case.aim),
                " / ".join(_duration(side.seconds) for side in sides),
                " / ".join(_duration(side.cpu_seconds) for side in sides),
                " / ".join(f"{side.peak_bytes / GIB:.2f}" for side in sides),
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else duration(seconds)


def as_plot(rows: list[Row]) -> str:
    def x(ratio: float) -> int:
        return round(_LABEL_WIDTH + ratio * _BASELINE_WIDTH)

    bottom = (len(rows) + 1) * _ROW_HEIGHT
    width = x(max(1, *(max(row.ratio, row.case.aim) for row in rows))) + 50
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{x(0)}" y="18">our time; the mark is the aim</text>',
        f'<text x="{x(1)}" y="18" text-anchor="middle">baseline</text>',
        f'<path d="M{x(1)} 24V{bottom}" stroke="#999" stroke-dasharray="3"/>',
    ]
    for number, row in enumerate(rows, 1):
        top = number * _ROW_HEIGHT
        shapes += [
            f'<text x="{x(0) - 8}" y="{top + 17}" text-anchor="end">{html.escape(row.case.title)}</text>',
            f'<rect x="{x(0)}" y="{top + 4}" width="{x(row.ratio) - x(0)}" height="18" fill="#4c78a8"/>',
            f'<path d="M{x(row.case.aim)} {top + 1}v24" stroke="black" stroke-width="2"/>',
            f'<text x="{x(max(row.ratio, row.case.aim)) + 6}" y="{top + 17}">{row.ratio:.2f}</text>',
        ]
    size = f'width="{width}" height="{bottom + 6}"'
    top_line = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([top_line, *shapes, "</svg>\n"])

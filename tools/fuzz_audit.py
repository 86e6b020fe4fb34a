"""Fuzzes the audit's parsers with atheris, starting from the unit tests' samples.

usage: pip install atheris . && python tools/fuzz_audit.py {parsers,member,metadata,wheel} FOLDER [OPTIONS]

`parsers` is the fast mode. The others go through the whole audit and the diff. The options are libFuzzer's.
"""

import contextlib
import json
import lzma
import sys
from pathlib import Path

import atheris

sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in ("drivers", ".")]

with atheris.instrument_imports(include=["rocm_wheels"]):
    from rocm_wheels.wheel import regions
    from rocm_wheels.wheel.audit.code_objects import kernel_digests
    from rocm_wheels.wheel.audit.diff import explain
    from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE, UnreadableError
    from rocm_wheels.wheel.audit.json_report import as_json
    from rocm_wheels.wheel.audit.members import read_content
    from rocm_wheels.wheel.audit.page import as_page
    from rocm_wheels.wheel.audit.report import audit_set
    from rocm_wheels.wheel.audit.tally import Tally
    from rocm_wheels.wheel.audit.text import as_text
    from tests.support.gpu_files import samples, wheel, zipped

MODE, FOLDER = sys.argv[1], Path(sys.argv[2])
SAMPLES = samples()
# Each name in turn takes the input.
METADATA = {
    "{info}/METADATA": "Name: p\nVersion: 1.0\nRequires-Dist: q[a]==1+b; python_version > '3' and extra == 'x'\n",
    "{info}/WHEEL": "Wheel-Version: 1.0\nTag: py2.py3-none-any\n",
    "{info}/RECORD": 'a.so,sha256=abc,1\n"b",,\n',
    f"{{info}}/{PROVENANCE_FILE}": json.dumps(
        {"version": 1, "gfx": ["gfx942:xnack+"], "gpu_libraries": ["*.so"], "features": [{"name": "a"}], "sdk": {}}
    ),
}
SOUND = wheel(FOLDER / "sound", {"p/aotriton.images/a.so": SAMPLES["elf"], "p/a_gfx942.kpack": SAMPLES["kpack"]}, "q")
SEEDS = {
    "parsers": [it[:16] + lzma.decompress(it[16:]) if name == "aks2" else it for name, it in SAMPLES.items()],
    "member": list(SAMPLES.values()),
    "metadata": [bytes([index]) + text.encode() for index, text in enumerate(METADATA.values())],
    "wheel": [SOUND.read_bytes(), zipped({"p-1.dist-info/METADATA": "Name: p", "é.so": SAMPLES["elf"]})],
}


def parse(data):
    if data.startswith(b"AKS2"):
        # No mutation of an xz stream gets past its checksum.
        data = data[:16] + lzma.compress(data[16:], preset=0)
    with contextlib.suppress(regions.FormatError):
        tally = Tally()
        for group in read_content("a.dll", regions.Region.of_bytes(data, regions.Budget(0))).groups:
            tally.add_group(group)
            for code in group.objects:
                list(kernel_digests(code))


def audit(data):
    if MODE == "metadata":
        name = list(METADATA)[sum(data[:1]) % len(METADATA)]
        path = wheel(FOLDER, {"a.so": SAMPLES["elf"]}, tampered={name: data[1:]})
    elif MODE == "member":
        path = wheel(FOLDER, {"p/aotriton.images/a.so": data})
    else:
        (path := FOLDER / "p-1-py3-none-any.whl").write_bytes(data)
    reports = audit_set([path, SOUND], ["gfx942"] if len(data) % 2 else [])
    assert (as_text(reports[0]) + as_page(reports) + as_json(reports)).replace("\n", "").expandtabs().isprintable()
    with contextlib.suppress(UnreadableError):
        explain(SOUND, path)


if __name__ == "__main__":
    # So that a loop which only the budget ends takes no seconds.
    regions.FREE_WORK_BYTES = 16 << 20
    (corpus := FOLDER / "corpus").mkdir(exist_ok=True)
    for index, seed in enumerate(SEEDS[MODE]):
        (corpus / str(index)).write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], str(corpus), f"-artifact_prefix={FOLDER}/", *sys.argv[3:]], parse if MODE == "parsers" else audit
    )
    atheris.Fuzz()

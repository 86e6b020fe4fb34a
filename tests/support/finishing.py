"""Finishes tiny wheels with the real drivers, and reads what came of them."""

import io
import itertools
import json
import os
import subprocess
import zipfile

from elftools.elf.elffile import ELFFile

from rocm_wheels.base.records import to_json
from rocm_wheels.release.finishing.finish import finish_wheel
from rocm_wheels.release.finishing.requests import FinishRequest, ImportRequest
from rocm_wheels.release.finishing.stamp import settle_versions
from rocm_wheels.release.finishing.summary import Summary
from rocm_wheels.release.importing.step import check_imports
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.wheel.draft import Draft
from tests.support.files import write_tree, write_wheel

# `library NAME CODE FLAGS...` links C code. What the flags name is needed, whether it is used or not.
_LIBRARY = 'library() { echo "$2" | $CC -shared -fPIC -w -xc - -xnone -o $1 -Wl,--no-as-needed,-soname,$1 "${@:3}"; }'


def loading(library, function="answer"):
    """Returns a module that loads a library beside it, and whose `answer` calls one of its functions."""
    return f"import ctypes, os\nanswer = ctypes.CDLL(os.path.dirname(__file__) + '/{library}').{function}\n"


def members_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record_in(wheel, name):
    (content,) = (content for member, content in members_of(wheel).items() if member.endswith(f".dist-info/{name}"))
    return json.loads(content)


def dynamic_of(content):
    """Returns the texts of an ELF file's dynamic section, by their kind."""
    tags = list(ELFFile(io.BytesIO(content)).get_section_by_name(".dynamic").iter_tags())
    kinds = ("needed", "rpath", "runpath", "soname")
    return {kind: [getattr(tag, kind) for tag in tags if hasattr(tag, kind)] for kind in kinds}


def stamped(folder, wheel, stamp, siblings=None, name=None, suppliers=()):
    """`siblings` maps each finished wheel to the one that it was built as."""
    (output := folder / f"{wheel.name}.finished").mkdir()
    with zipfile.ZipFile(wheel) as built:
        draft = Draft(built, name or wheel.name, output)
        siblings = [Summary(new.name, old.name, {}) for new, old in (siblings or {}).items()]
        settle_versions(draft, stamp, siblings, [Summary(it.name, it.name, {}) for it in suppliers], "3.13")
        return draft.write(output, jobs=1, compress=True)


class Finisher:
    def __init__(self, folder, rootfs, host):
        self.folder = folder
        self.rootfs = rootfs
        self.host = host
        self._numbers = itertools.count()

    def _new_folder(self):
        (folder := self.folder / f"step-{next(self._numbers)}").mkdir()
        return folder

    def compile(self, script, files=None):
        """Returns the files that a script leaves in a folder that starts with `files`."""
        work = write_tree(self._new_folder(), files or {})
        compiler = self.rootfs.sdk.gcc.get("cc") or f"{self.rootfs.sdk.llvm_bin}/clang"
        sandbox = open_rootfs(self.rootfs, self.host, label="test", work_gib=0)
        sandbox = sandbox.plus(environment={"CC": compiler}, writable={layout.WORK: work})
        subprocess.run(sandbox.command(["bash", "-ec", f"{_LIBRARY}\n{script}"], layout.WORK), check=True)
        return {file.name: file.read_bytes() for file in work.iterdir() if file.is_file()}

    def built(self, name, members, requires=()):
        return write_wheel(self._new_folder(), name, members, requires=requires)

    def finish(self, built, *dependencies, gfx=(), gpu_libraries=(), **changes):
        """Returns the finished wheel, with its summary beside its folder."""
        summaries = [it.parent.with_suffix(".json") if it.parent.name == "finished" else it for it in dependencies]
        request = FinishRequest(
            "//:tiny", built, self.rootfs, "debian", gfx, gpu_libraries, "3.13", dependencies=summaries, **changes
        )
        folder = self._new_folder() / "finished"
        summary = finish_wheel(request, self.host, folder).summary
        folder.with_suffix(".json").write_text(to_json(summary))
        assert os.listdir(folder) == [summary.name]
        return folder / summary.name

    def check(self, wheel, *offered, modules=None, script=None, output=None, **changes):
        """Returns the import check's report."""
        folder = self._new_folder()
        file = write_tree(folder, {"script.py": script}) / "script.py" if script else None
        request = ImportRequest("//:tiny", self.rootfs, "3.13", [wheel], offered, modules, file, **changes)
        return check_imports(request, self.host, output or folder)

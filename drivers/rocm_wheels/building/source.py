"""Turns a project's archives, files and patches into one prepared tree."""

import lzma
import shutil
import tarfile
import zlib
from pathlib import Path

from rocm_wheels.building.patches import apply_patches, read_series
from rocm_wheels.building.runner import carry_out
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.errors import UserError
from rocm_wheels.host import Host
from rocm_wheels.recipes.plan import load_recipe
from rocm_wheels.requests import PrepareRequest
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.root import open_root

MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_ARCHIVE_BYTES = 32 << 30


def prepare_source(request: PrepareRequest, host: Host, output: Path) -> None:
    recipe = load_recipe(request.recipe)
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("unpacking the toolchain")
        sandbox = open_root(request.root, host, label=request.label, work_gib=recipe.DISK_GIB)
        sandbox = sandbox.plus(writable={layout.WORK: workspace.work})
        workspace.report("preparing the source")
        _assemble(request, workspace.source)
        series = read_series(workspace.source / request.series, request.skip_series_patches) if request.series else []
        revision = request.archives[0].name if request.archives else f"the sources of {request.label}"
        apply_patches(sandbox, [*series, *request.patches], revision)
        carry_out(recipe.prepare(request.root.sdk), sandbox, workspace)
        _pack(workspace.source, output)


def _assemble(request: PrepareRequest, tree: Path) -> None:
    for number, archive in enumerate(request.archives):
        _unpack(archive, tree)
        entries = list(tree.iterdir())
        if number == 0 and len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
            project = entries[0].rename(tree.with_name("project"))
            tree.rmdir()
            project.rename(tree)
    for name, file in request.files.items():
        path = tree / name
        if file.is_dir():
            for member in filter(Path.is_file, file.rglob("*")):
                _copy(member, path / member.relative_to(file))
        else:
            _copy(file, path)


def _copy(file: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(file, path)
    # Bazel's keys leave out a file's mode, so the content must decide it.
    with path.open("rb") as content:
        path.chmod(0o755 if content.read(4).startswith((b"#!", b"\x7fELF")) else 0o644)


def _unpack(archive: Path, tree: Path) -> None:
    try:
        with tarfile.open(archive) as tar:
            size = 0
            for count, member in enumerate(tar, 1):
                size += member.size
                if count > MAX_ARCHIVE_MEMBERS or size > MAX_ARCHIVE_BYTES:
                    raise tarfile.TarError(f"it is over {MAX_ARCHIVE_MEMBERS} members or {MAX_ARCHIVE_BYTES >> 30} GiB")
                tar.extract(member, tree, filter="data")
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UserError(
            f"cannot unpack {archive.name}: {reason}. Give a tar archive whose members and links stay inside it."
        ) from error


def _pack(tree: Path, output: Path) -> None:
    """Writes the same bytes for the same tree, so the build that follows stays cached."""

    def normalised(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(mtime=layout.FIXED_TIME, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(output, "w") as tar:
        tar.add(tree, ".", filter=normalised)

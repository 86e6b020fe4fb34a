"""Finds the ROCm torch that an extension is built against."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError, without_login
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client, shown
from rocm_wheels.cli.declaring.answers import recall, remember
from rocm_wheels.cli.declaring.indexes import (
    Release,
    UnreachableError,
    installs_on,
    is_pinned,
    matching,
    places,
    releases,
)
from rocm_wheels.cli.declaring.locks import Place
from rocm_wheels.cli.declaring.options import Options, read_requirement
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Pages, as_url, below, project_of
from rocm_wheels.wheel.reader import open_wheel

FROM_SOURCE = "source"
WAYS_TO_NAME = (
    "Pass --torch with the wheel of your ROCm torch, or with a requirement and --torch-index URL. "
    "--torch source builds PyTorch first, which takes about 200 CPU-minutes."
)


@dataclass(frozen=True)
class PrebuiltTorch:
    file: Path
    file_name: str
    # Where it and its own companions, such as Triton, are published. None stands for pip's indexes.
    place: Place | None

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.file_name)[1])

    def requires(self, python: str) -> Sequence[str]:
        with open_wheel(self.file, self.file_name) as wheel:
            return [str(it) for it in wheel.read_metadata().requirements_for(python)]


def find_torch(options: Options, host: Host) -> PrebuiltTorch | None:
    """Returns None if the options name no torch, or the one from source."""
    if options.torch == FROM_SOURCE and options.torch_index:
        raise UserError("--torch source takes no --torch-index. Leave one of them out.")
    if options.torch == FROM_SOURCE or not (options.torch or options.torch_index):
        return None
    if options.torch_index != without_login(options.torch_index):
        raise UserError("--torch-index has a login, which would be written into a lock. Put the login in ~/.netrc.")
    index = as_url(options.torch_index, "--torch-index") if options.torch_index else ""
    if "://" in options.torch:
        raise UserError(f"--torch is the URL {shown(options.torch)}. Download that wheel, or use --torch-index.")
    if options.torch.endswith(".whl"):
        return _from_file(Path(options.torch).expanduser().absolute(), index, options.python, host)
    return _from_index(options.torch or "torch", index, options.python, host)


def _from_file(file: Path, index: str, python: str, host: Host) -> PrebuiltTorch:
    if not file.is_file():
        raise UserError(f"--torch: there is no file at {file}. Check the path.")
    if not (project_of(file.name) == "torch" and installs_on(file.name, python)):
        raise UserError(f"--torch: {file.name} is not a wheel of torch for Python {python} on Linux. Check --python.")
    # Its companions often lie beside it.
    place = _place(index, host) if index else Place(file.parent.as_uri(), is_index=False)
    return PrebuiltTorch(file, file.name, place)


def _from_index(text: str, index: str, python: str, host: Host) -> PrebuiltTorch:
    requirement = read_requirement(f"torch=={text}" if text[0].isdigit() else text, "--torch")
    if canonicalize_name(requirement.name) != "torch":
        raise UserError(f"--torch is {text!r}. Give a wheel's path, a requirement such as torch==2.9.1, or `source`.")
    question = ("torch", str(requirement), index or places(), python)
    last = recall(PrebuiltTorch, question, host)
    if last := last if last and last.file.exists() else None:
        use(last.file)
        if is_pinned(requirement):
            return last
    urls = [index] if index else places().all
    try:
        found = list(releases(client := Client(), "torch", urls, "Check the network and --torch-index."))
    except UnreachableError as error:
        return error.fall_back_on(last)
    usable = [it for it in found if installs_on(it.link.name, python) and "rocm" in (it.version.local or "")]
    # A torch that was built here carries no label until it is released.
    usable = usable or [it for it in found if index and installs_on(it.link.name, python) and not it.version.local]
    if not (wanted := matching(requirement, usable)):
        raise _not_found(str(requirement), index, python, usable)
    link = wanted[0].link
    torch = PrebuiltTorch(Downloads(client, host).get(link), link.name, _place(index, host) if index else None)
    return remember(torch, question, host)


def _place(url: str, host: Host) -> Place:
    """An index has a page for each project. Anything else is taken as one page of links."""
    if known := recall(Place, question := ("place", url), host):
        return known
    return remember(Place(url, is_index=bool(Pages(Client()).links(below(url, "torch/")))), question, host)


def _not_found(requirement: str, index: str, python: str, usable: Sequence[Release]) -> UserError:
    versions = ", ".join(map(str, sorted({it.version for it in usable})[-5:]))
    way_out = f"Its newest are {versions}." if versions else "Name an index of ROCm wheels with --torch-index."
    where = f"{shown(index)} has" if index else "pip's indexes have"
    return UserError(f"{where} no ROCm build of {requirement} for Python {python} on Linux. {way_out}")

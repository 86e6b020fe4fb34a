"""Pins every file of a stack: Debian's packages, or AMD's SDK and the sources of the PyTorch packages."""

import argparse
import os
import re
import shlex
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.host import Host
from rocm_wheels.base.projects import projects_with
from rocm_wheels.base.web import check_login, shown
from rocm_wheels.cli.declaring.rules import find_rules
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.stacks.debian import lock as debian_lock
from rocm_wheels.stacks.debian.manifest import read_manifest
from rocm_wheels.stacks.debian.mirrors import configured_mirrors, snapshot_mirror
from rocm_wheels.stacks.lock_file import write_lock
from rocm_wheels.stacks.locking.amd_indexes import NIGHTLY, STABLE
from rocm_wheels.stacks.locking.build_wheels import SharedList
from rocm_wheels.stacks.locking.defaults import with_defaults
from rocm_wheels.stacks.locking.git import check_ref, repository_name
from rocm_wheels.stacks.locking.gpus import read_gpu_list
from rocm_wheels.stacks.locking.index import as_url, local_path
from rocm_wheels.stacks.locking.locate import INDEX_VARIABLE
from rocm_wheels.stacks.locking.lock import AUTO, Order, make_lock
from rocm_wheels.stacks.locking.pins import REPOSITORIES, Pin, default_repository
from rocm_wheels.stacks.locking.releases import Wishes
from rocm_wheels.stacks.locking.systems import SYSTEMS, WINDOWS, System

_DEFAULT_MANIFEST = "third_party/debian/stack.toml"
_SHARED_LIST = "third_party/python/build.txt"
_DEFAULT_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_SDK_FORMS = ("index-url", "find-links", "tarball")
_SDK_CHOICES = ("rocm-version", "pre", "extras", "gfx")
_SOURCE_OPTIONS = ("torch-ref", "torch-repository", "source", "skip-source")
_OPTIONS = {
    "debian": ("manifest", "mirror", "keyring"),
    "therock": ("system", "nightly", *_SDK_FORMS, *_SDK_CHOICES, *_SOURCE_OPTIONS),
    "local": _SOURCE_OPTIONS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stack", type=str.lower, choices=_OPTIONS, default="debian", help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, help="the lock to write (default: third_party/STACK/lock.json, or beside --manifest)"
    )

    debian = parser.add_argument_group("the debian stack")
    debian.add_argument("--manifest", type=Path, help=f"what to lock (default: {_DEFAULT_MANIFEST})")
    debian.add_argument(
        "--mirror",
        action="append",
        metavar="URL",
        help="a Debian mirror (default: this machine's, then Debian's snapshot archive)",
    )
    debian.add_argument(
        "--keyring", type=Path, help=f"the keys that may sign the indexes (default: {_DEFAULT_KEYRING})"
    )

    sdk = parser.add_argument_group(
        "the SDK of the therock stack",
        "With no option, AMD's newest stable SDK and the newest release of torch for it are locked. "
        "Otherwise, what the options do not name is kept from the old lock.",
    )
    sdk.add_argument("--nightly", action="store_true", default=None, help="lock the nightly SDK and torch's nightly")
    sdk.add_argument(
        "--system",
        type=str.lower,
        choices=SYSTEMS,
        help="what the wheels are for (default: linux); the lock for windows is third_party/windows/lock.json",
    )
    form = sdk.add_mutually_exclusive_group()
    form.add_argument("--index-url", metavar="URL", help="an index with AMD's rocm wheels (default: AMD's own)")
    form.add_argument("--find-links", metavar="FOLDER_OR_URL", help="a folder of those wheels, or a page of links")
    form.add_argument("--tarball", metavar="URL_OR_FILE", help="a therock-dist-linux tarball")
    sdk.add_argument("--rocm-version", metavar="SPECIFIER", help="such as 7.13.0 or '>=7.12,<8' (default: the newest)")
    sdk.add_argument(
        "--pre",
        action=argparse.BooleanOptionalAction,
        help="take pre-releases (default: if --rocm-version names one, or nothing else matches)",
    )
    sdk.add_argument("--extras", action="append", metavar="A,B", help="extras of rocm beside libraries and devel")
    sdk.add_argument("--gfx", action="append", metavar="LIST", help="the GPUs to lock packages for (default: all)")

    sources = parser.add_argument_group("the sources of the therock and local stacks")
    sources.add_argument(
        "--torch-ref",
        metavar="REF",
        help=f"a branch, tag or commit, whose tree pins the other sources; {AUTO} is the newest release for the SDK",
    )
    sources.add_argument(
        "--torch-repository", metavar="REPOSITORY", help="default: ROCm/pytorch, or pytorch/pytorch for nightly"
    )
    sources.add_argument(
        "--source", action="append", metavar="NAME=[REPOSITORY@]REF", help=f"pin one of {', '.join(REPOSITORIES)}"
    )
    sources.add_argument("--skip-source", action="append", metavar="NAME", help="leave one out")


def run(arguments: argparse.Namespace) -> None:
    given = {name.replace("_", "-") for name, value in vars(arguments).items() if value is not None}
    for stack, options in _OPTIONS.items():
        for option in options:
            if option in given and option not in _OPTIONS[arguments.stack]:
                raise UserError(f"--{option} is not for the {arguments.stack} stack. Drop it, or pass --stack {stack}.")
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ""))
    if arguments.stack == "debian":
        _lock_debian(arguments, workspace)
        return
    folder = "windows" if arguments.system == "windows" else arguments.stack
    output = arguments.output or workspace / "third_party" / folder / "lock.json"
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give --output a file, such as {output / 'lock.json'}.")
    order = _order(arguments, given)
    if arguments.stack == "therock":
        is_bare = not (given - {"system"}) & set(_OPTIONS["therock"])
        anew = NIGHTLY if arguments.nightly else STABLE if is_bare else ""
        order = with_defaults(order, output, anew=anew, sdk_option=next((it for it in _SDK_CHOICES if it in given), ""))
    rules = find_rules(Host.from_environment(os.environ))
    shared = SharedList((rules.folder / _SHARED_LIST).read_text(encoding="utf-8"), rules.pythons())
    text, places = make_lock(order, output, shared)
    write_lock(output, text)
    for name, pin in order.pins.items():
        if re.match(r"https?://[^/]*@", pin.repository):
            print(f"The lock leaves out {name}'s login. To fetch it, put that in ~/.netrc or a git credential helper.")
    if places:
        _say_how_to_fetch(places, has_secret=any(shown(url) != url for url in [*places, _sdk_place(arguments)[1]]))


def _lock_debian(arguments: argparse.Namespace, workspace: Path) -> None:
    require_linux("lock --stack debian", "For Windows, pass --stack therock --system windows.")
    manifest = arguments.manifest or workspace / _DEFAULT_MANIFEST
    if not manifest.is_file():
        raise UserError(f"there is no manifest at {manifest}. Run this in rules_rocm's checkout, or pass --manifest.")
    mirrors = [url.rstrip("/") for url in arguments.mirror or [*configured_mirrors(), snapshot_mirror()]]
    for mirror in mirrors:
        check_login(mirror, "--mirror" if arguments.mirror else "the list of Debian's mirrors")
    text = debian_lock.make_lock(read_manifest(manifest), mirrors, arguments.keyring or _DEFAULT_KEYRING)
    write_lock(arguments.output or manifest.with_name("lock.json"), text)


def _say_how_to_fetch(places: list[str], has_secret: bool) -> None:
    def spelt(url: str) -> str:
        path = str(local_path(url) or "")
        # Bazel takes a backslash in an rc file for an escape, even between quotes.
        return path if re.fullmatch(r"[^\s,\\]+", path) else shown(url).replace(",", "%2C")

    print("The lock names no host. So that any machine can fetch the SDK, put this line in user.bazelrc:")
    print("  common " + shlex.quote(f"--repo_env={INDEX_VARIABLE}={','.join(map(spelt, places))}"))
    if has_secret:
        print("It leaves out the URL's login and query. Put a login in ~/.netrc.")


def _sdk_place(arguments: argparse.Namespace) -> tuple[str, str]:
    for form in _SDK_FORMS:
        if (place := getattr(arguments, form.replace("-", "_"))) is not None:
            if not place.strip():
                raise UserError(f"--{form} is empty. Give it a URL or a path.")
            return form, as_url(place, f"--{form}")
    return "", ""


def _order(arguments: argparse.Namespace, given: set[str]) -> Order:
    form, url = _sdk_place(arguments)
    system = SYSTEMS[arguments.system or "linux"]
    if form == "tarball" and system == WINDOWS:
        raise UserError("on Windows, torch finds ROCm only through AMD's wheels. Use --index-url or --find-links.")
    if form == "tarball" and "extras" in given:
        raise UserError("a tarball has no extras. Drop --extras.")
    if arguments.stack == "local" and not given & set(_SOURCE_OPTIONS):
        raise UserError("there is nothing to lock. Pass --torch-ref or --source.")
    pins = _pins(arguments, system)
    skipped = [_source_name(name, "--skip-source") for name in _words(arguments.skip_source)]
    for name in skipped:
        if name in pins:
            raise UserError(f"{name} is both pinned and skipped. Drop one of the two options.")
    return Order(arguments.stack, form, url, _wishes(arguments, system), pins, skipped)


def _words(values: list[str] | None) -> list[str]:
    return re.findall(r"[^\s,;\[\]]+", " ".join(values or []).lower())


def _wishes(arguments: argparse.Namespace, system: System) -> Wishes:
    text = (arguments.rocm_version or "").strip()
    try:
        versions = SpecifierSet(f"=={text}" if re.match(r"v?\d", text) else text)
    except InvalidSpecifier:
        raise UserError(f"--rocm-version is {text!r}. Give a version (7.13.0) or a specifier ('>=7.12,<8').") from None
    extras = _words(arguments.extras)
    devices = [extra.removeprefix("device-") for extra in extras if extra.startswith("device-")]
    names = [*(arguments.gfx or []), *devices]
    processors = read_gpu_list(",".join(names)) if names else []
    extras = [extra for extra in extras if not extra.startswith("device-")]
    pre = arguments.nightly if arguments.pre is None else arguments.pre
    return Wishes(versions, pre, extras, processors, system)


def _source_name(text: str, option: str) -> str:
    """Returns a source's name. A wheel's name, such as torchvision, is accepted for its source too."""
    name = text.strip().lower()
    name = {package: source for source, package in projects_with("package").items()}.get(name, name)
    if name not in REPOSITORIES:
        raise UserError(f"{option}: {shown(text)!r} is not a source. {did_you_mean(name, REPOSITORIES)}")
    return name


def _pins(arguments: argparse.Namespace, system: System) -> dict[str, Pin]:
    asked = []
    if arguments.torch_ref is not None:
        asked.append(("pytorch", arguments.torch_repository or "", arguments.torch_ref))
    elif arguments.torch_repository is not None:
        raise UserError("--torch-repository needs a branch, tag or commit. Pass --torch-ref too.")
    for text in arguments.source or []:
        name, equals, place = text.partition("=")
        if not equals or "://" in name:
            raise UserError("--source names no source. Give NAME=REF or NAME=REPOSITORY@REF.")
        repository, _, ref = place.rpartition("@")
        check_login(repository, "--source")
        if "://" in repository and repository.count("/") < 3:
            raise UserError(f"--source {shown(text)} names no ref. Give NAME=REPOSITORY@REF.")
        asked.append((_source_name(name, "--source"), repository, ref))
    pins = {}
    for name, repository, typed in asked:
        if name in pins:
            raise UserError(f"{name} is pinned twice. Keep one.")
        if name in system.lacks:
            raise UserError(f"{name} cannot be built on {system.name}. Drop its --source.")
        ref = check_ref(typed.strip())
        pins[name] = Pin(repository_name(repository) if repository else default_repository(name, ref, system), ref)
    return pins

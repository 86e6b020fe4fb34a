"""Reads single commits of remote repositories with the host's git."""

import contextlib
import os
import posixpath
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable, without_login
from rocm_wheels.base.processes import run
from rocm_wheels.base.web import check_login, shown
from rocm_wheels.stacks.checkouts.listing import git_environment

HOST_VARIABLE = "ROCM_WHEELS_GIT_HOST"
_GITHUB = "https://github.com"
_ON_GITHUB = re.compile(r"(?:(?:https?|git|ssh)://(?:[^/]*@)?(?:www\.)?github\.com/|git@github\.com:)(.+)", re.I)
_WHOLE = re.compile(r"(?:https?|git|ssh|file)://(?!-)|\w[\w.-]*@\w[\w.-]*:(?!-)")
_WITH_LOGIN = re.compile(r"ssh://|https?://[^/]*@|[\w.-]+@")
_ON_HOST = re.compile(r"\w[\w.-]*(/(?!\.\.?(/|$))[\w.-]+)*", re.ASCII)
_REF = re.compile(r"(?![-+])[^\s:*?^~\[\\\x00-\x1f]+")


def _host() -> str:
    host = os.environ.get(HOST_VARIABLE, "").strip() or _GITHUB
    host = Path(host).as_uri() if Path(host).is_absolute() else host
    check_login(host, HOST_VARIABLE)
    if not _WHOLE.match(host):
        raise UserError(f"{HOST_VARIABLE} is {shown(host)!r}. Give it a URL, such as {_GITHUB}, or an absolute path.")
    return host if host.endswith(":") else host.rstrip("/") + "/"


def repository_name(url: str, parent: str = "") -> str:
    """Returns a repository's path on the git host, or its whole URL if it lies elsewhere or needs its login.

    Args:
      url: as a user or a tree gives it.
      parent: the name of the repository whose tree gives it.
    """
    url = url.strip().rstrip("/")
    if not parent:
        check_login(url, "a repository's option")
    is_relative = bool(parent) and url.startswith(("./", "../"))
    if is_relative:
        server = re.match(r"\w+://[^/]*/|[^/]*:|", parent)
        assert server
        url = server[0] + posixpath.normpath(f"{parent[server.end() :]}/{url}")
    elif url.startswith(("/", "./", "../", "~")) or Path(url).drive:
        url = Path(url).expanduser().resolve().as_uri()
    elif url.startswith("github.com/"):
        url = f"https://{url}"
    # A public tree may name its submodules by ssh, and those must not need a key.
    may_be_private = not parent or is_relative or _ON_GITHUB.fullmatch(parent)
    if not (may_be_private and _has_own_login(url)):
        url = _without_host(url)
    if _ON_HOST.fullmatch(url):
        return url.removesuffix(".git")
    if not _WHOLE.match(url):
        raise UserError(
            f"{shown(url)!r} is not a repository. Give OWNER/NAME, a URL, or a path that starts with / or ./"
        )
    if parent and url.startswith("file:") and not url_of(parent).startswith("file:"):
        raise UserError(f"{shown(parent)} names the repository {url} on this machine. Pin a commit that does not.")
    return url


def _has_own_login(url: str) -> bool:
    return bool(_WITH_LOGIN.match(url)) and not url.startswith(_host())


def _without_host(url: str) -> str:
    host = without_login(_host())
    if without_login(url).startswith(host):
        return without_login(url).removeprefix(host)
    on_github = _ON_GITHUB.fullmatch(url)
    return on_github[1] if on_github else url


def url_of(repository: str) -> str:
    return repository if _WHOLE.match(repository) else _host() + repository


def for_the_lock(repository: str) -> str:
    """Returns the repository without secrets. An ssh user name stays, but an HTTP one goes, as it may be a token."""
    if repository.startswith("ssh:"):
        return re.sub(r"(?<=://)([^/:]*):[^/]*@", r"\1@", repository)
    url = shown(repository)
    path = _without_host(url) if url.startswith(("http:", "https:")) else ""
    return path.removesuffix(".git") if _ON_HOST.fullmatch(path) else url


def check_ref(ref: str) -> str:
    if not _REF.fullmatch(ref):
        raise UserError(f"{shown(ref)!r} is not a git ref. Give a branch, a tag or a commit.")
    return ref


@dataclass(frozen=True)
class Entry:
    mode: int
    object: str
    path: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == 0o160000


class Commit:
    """A commit in a bare repository of its own. Without `blobs`, a file is fetched when it is read."""

    def __init__(self, folder: Path, repository: str, ref: str, blobs: bool) -> None:
        self.repository = repository
        self._folder = folder
        self._what = f"{ref} of {shown(url_of(repository))}"
        self._environment = _environment()
        self._run("init", "--quiet", "--bare", "--template=")
        self.id = self._fetch(check_ref(ref), [] if blobs else ["--filter=blob:none"])
        rows = (row.partition("\t") for row in self._run("ls-tree", "-r", "-z", self.id).split("\0") if row)
        self.entries = {path: Entry(int(fields.split()[0], 8), fields.split()[2], path) for fields, _, path in rows}

    def _fetch(self, ref: str, options: list[str]) -> str:
        fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options]
        try:
            self._run(*fetch, "--depth=1", "--", "origin", ref)
            ref = "FETCH_HEAD"
        except UserError:
            if not re.fullmatch("[0-9a-fA-F]{7,40}", ref):
                raise
            # No server fetches an abbreviated commit, and some fetch no commit by hash at all, so fetch every ref.
            self._run(*fetch, "--", "origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        return self._run("rev-parse", "--verify", f"{ref}^{{commit}}").strip()

    def _command(self, *arguments: str) -> list[str]:
        # Passing the URL with -c keeps its login out of any file. The speed limit ends a transfer that stalls.
        settings = [f"remote.origin.url={url_of(self.repository)}", "http.lowSpeedLimit=1", "http.lowSpeedTime=300"]
        settings += ["gc.auto=0", "maintenance.auto=false"]
        return ["git", f"--git-dir={self._folder}", *(word for item in settings for word in ("-c", item)), *arguments]

    def _run(self, *arguments: str) -> str:
        result = run(self._command(*arguments), environment=self._environment)
        if result.status:
            lines = shown(result.errors).splitlines()
            reason = "it has no such commit" if arguments[0] == "rev-parse" else " ".join(lines[:3]).strip()
            raise UserError(
                f"cannot fetch {self._what}: {printable(reason)}\n"
                f"Check the ref, the repository, git's login for it, and {HOST_VARIABLE}."
            )
        return result.output

    def text(self, path: str) -> str:
        """Returns a file's text without the space around it. It is empty if there is no such file."""
        return self.exact_text(path).removeprefix("\ufeff").strip()

    def exact_text(self, path: str) -> str:
        entry = self.entries.get(path)
        return self._run("cat-file", "blob", entry.object) if entry and not entry.is_submodule else ""

    def tags(self) -> list[str]:
        """Returns the names of the server's tags that lead to this commit."""
        rows = (row.split("\t") for row in self._run("ls-remote", "--tags", "origin").splitlines())
        return [ref.removeprefix("refs/tags/").removesuffix("^{}") for id, ref in rows if id == self.id]

    def submodules(self) -> Iterator[tuple[Entry, str]]:
        """Yields each submodule with its repository. Like git, it skips those that .gitmodules omits."""
        links = [entry for entry in self.entries.values() if entry.is_submodule]
        if not links or ".gitmodules" not in self.entries:
            return
        self.text(".gitmodules")
        listing = self._run("config", "-z", "--list", "--no-includes", f"--blob={self.entries['.gitmodules'].object}")
        settings = dict(row.partition("\n")[::2] for row in listing.split("\0"))
        sections = {
            path.rstrip("/"): key.removesuffix("path") for key, path in settings.items() if key.endswith(".path")
        }
        for entry in links:
            section = sections.get(entry.path)
            if section and settings.get(f"{section}url") and settings.get(f"{section}update") != "none":
                yield entry, repository_name(settings[f"{section}url"], self.repository)

    def read_objects(self) -> subprocess.Popen[bytes]:
        """Starts `git cat-file --batch`."""
        command = self._command("cat-file", "--batch")
        return subprocess.Popen(command, env=self._environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _environment() -> dict[str, str]:
    if not shutil.which("git"):
        raise UserError("sources come from git, and there is no git on PATH. Install it.")
    environment = git_environment()
    if "GIT_SSH" not in environment:
        configured = run(["git", "config", "--global", "core.sshCommand"], environment=environment).output
        ssh = environment.get("GIT_SSH_COMMAND") or configured.strip() or "ssh"
        environment["GIT_SSH_COMMAND"] = f"{ssh} -o BatchMode=yes"
    return environment | {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


@contextlib.contextmanager
def open_commit(repository: str, ref: str, *, blobs: bool = False, scratch: Path | None = None) -> Iterator[Commit]:
    with tempfile.TemporaryDirectory(prefix="git-", dir=scratch) as folder:
        yield Commit(Path(folder).absolute(), repository, ref, blobs)

"""Repositories in a folder that stands for the git host."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from tests.support.servers import on_loopback

_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Submodule:
    url: str
    commit: str


class GitHost:
    def __init__(self, folder):
        self.folder = folder
        self.url = folder.as_uri()

    def git(self, repository, *arguments, input=None):
        command = ["git", f"--git-dir={self.folder / repository}", *arguments]
        return subprocess.check_output(command, input=input, env=_ENVIRONMENT).decode().strip()

    def commit(self, repository, tree, branch="main"):
        """Makes `tree` the branch's next commit, and returns its ID. The same calls give the same IDs.

        Each value is text, bytes, ("link", target) or a Submodule. A file that starts with #! is executable.
        """
        if not (self.folder / repository).exists():
            (self.folder / repository).mkdir(parents=True)
            self.git(repository, "init", "--quiet", "--bare", "--template=")
            self.git(repository, "config", "uploadpack.allowFilter", "true")
        modules = "".join(
            f'[submodule "{path}"]\n\tpath = {path}\n\turl = {value.url}\n'
            for path, value in tree.items()
            if isinstance(value, Submodule)
        )
        ref = f"refs/heads/{branch}"
        script = f"commit {ref}\ncommitter Test <test@example.test> 1700000000 +0000\ndata 0\n"
        script += f"from {ref}^0\ndeleteall\n" if (self.folder / repository / ref).exists() else ""
        changes = (_change(*item) for item in (({".gitmodules": modules} if modules else {}) | tree).items())
        self.git(repository, "fast-import", "--quiet", input=b"".join([script.encode(), *changes]))
        return self.git(repository, "rev-parse", ref)


@contextlib.contextmanager
def serve_git(host, authorization):
    """Yields a URL at which git's own HTTP back end serves the host, to those who send this header."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != authorization:
                self.wfile.write(b'HTTP/1.0 401 \r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            request = {
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROJECT_ROOT": str(host.folder),
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
            }
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            answer = subprocess.check_output(["git", "http-backend"], input=body, env=_ENVIRONMENT | request)
            status = answer[8:11] if answer.startswith(b"Status: ") else b"200"
            self.wfile.write(b"HTTP/1.0 %b \r\n%b" % (status, answer))

        do_POST = do_GET

    with on_loopback(Handler) as url:
        yield url


def _change(path, value):
    if isinstance(value, Submodule):
        return f"M 160000 {value.commit} {path}\n".encode()
    is_link = isinstance(value, tuple)
    content = value[1] if is_link else value
    content = content if isinstance(content, bytes) else content.encode()
    mode = "120000" if is_link else "100755" if content.startswith(b"#!") else "100644"
    return f"M {mode} inline {path}\ndata {len(content)}\n".encode() + content + b"\n"


def commit_all(folder):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "advice.addEmbeddedRepo=false"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"], ["rev-parse", "HEAD"]):
        output = subprocess.check_output(["git", *identity, *arguments], cwd=folder, env=environment, text=True)
    return output.strip()

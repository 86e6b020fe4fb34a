"""Servers on loopback."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.parse
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rocm_wheels.base.files import created_once
from rocm_wheels.stacks.debian.bazel_modules import unpack_locked
from tests.support.files import REPOSITORY

_JSON = "application/vnd.pypi.simple.v1+json"


@dataclass
class Site:
    files: dict
    url: str = ""
    requests: list = field(default_factory=list)
    logins: list = field(default_factory=list)


@contextlib.contextmanager
def serve(pages):
    """Serves {path: content}: a Path, which is streamed; bytes; a dict as JSON; or (bytes, the length to claim)."""
    site = Site(pages)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urllib.parse.unquote(self.path.partition("?")[0])
            site.requests.append(path)
            site.logins.append(self.headers["Authorization"])
            content = site.files.get(path)
            if content is None:
                is_folder = f"{path}/" in site.files
                self.send_response(301 if is_folder else 404)
                self.send_header("Location", f"{path}/")
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            self.send_response(200)
            self.send_header("Content-Type", _JSON if isinstance(content, dict) else "text/html")
            content = json.dumps(content).encode() if isinstance(content, dict) else content
            content = (content, len(content)) if isinstance(content, bytes) else content
            is_file = isinstance(content, Path)
            self.send_header("Content-Length", str(content.stat().st_size if is_file else content[1]))
            self.end_headers()
            if self.command == "HEAD":
                return
            with content.open("rb") if is_file else io.BytesIO(content[0]) as body:
                shutil.copyfileobj(body, self.wfile)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with on_loopback(Handler) as site.url:
        yield site


@contextlib.contextmanager
def on_loopback(handler):
    """Yields the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def _nginx_command():
    """Returns the command for the nginx that the stack's lock pins."""
    lock = json.loads((REPOSITORY / "third_party/drivers/lock.json").read_text())
    packages = lock["layers"]["nginx"]["packages"]
    root = Path(
        os.environ["ROCM_WHEELS_CACHE"], "nginx", hashlib.sha256(json.dumps(packages).encode()).hexdigest()[:32]
    )
    with created_once(root) as partial:
        for package in packages if partial else ():
            unpack_locked(package, lock["snapshots"], partial)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / "usr/sbin/nginx"]


def self_signed(folder):
    """Returns the files of a certificate for 127.0.0.1 and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


@dataclass
class Nginx:
    url: str
    data: Path
    process: subprocess.Popen

    def stored(self):
        return {file: file.read_bytes() for file in sorted(self.data.rglob("*")) if file.is_file()}


@contextlib.contextmanager
def nginx_cache(folder, directives="", tls=None):
    """Runs nginx as a Bazel HTTP cache that keeps its files in folder/data. `tls` is what self_signed returns."""
    command = [*_nginx_command(), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder / "data").mkdir(parents=True)
    temporary = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    secure = f" ssl; ssl_certificate {tls[0]}; ssl_certificate_key {tls[1]}" if tls else ""
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
          access_log off; log_not_found off; {temporary}
          server {{
            listen 127.0.0.1:{port}{secure};
            {directives}
            location / {{ root data; dav_methods PUT; create_full_put_path on; client_max_body_size 0; }}
          }}
        }}"""
    )
    with subprocess.Popen(command) as nginx:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or nginx.poll() is not None)
            assert nginx.poll() is None, "nginx did not start"
            yield Nginx(f"http{'s' if tls else ''}://127.0.0.1:{port}", folder / "data", nginx)
        finally:
            nginx.kill()


@contextlib.contextmanager
def webdav_cache(folder):
    """Yields only the URL."""
    with nginx_cache(folder) as nginx:
        yield nginx.url

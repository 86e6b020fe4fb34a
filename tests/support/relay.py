"""Stands between a client and the S3 server, to see its requests or to change them."""

import contextlib
import http.client
import threading
import urllib.parse
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    # Set one of these to have the server's answer changed, or never sent.
    rewrite: object = None
    loses_answer: bool = False
    answer_headers: dict = field(default_factory=dict)


@dataclass
class Relay:
    url: str = ""
    requests: list = field(default_factory=list)


@contextlib.contextmanager
def relay(endpoint, edit=lambda request: None):
    result = Relay()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            request = Request(self.command, self.path, {name.lower(): it for name, it in self.headers.items()})
            edit(request)
            result.requests.append(request)
            with contextlib.closing(http.client.HTTPConnection(urllib.parse.urlsplit(endpoint).netloc)) as server:
                server.request(request.method, request.path, body, request.headers)
                answer = server.getresponse()
                content = (request.rewrite or bytes)(answer.read())
            if request.loses_answer:
                self.close_connection = True
                return
            self.send_response_only(answer.status)
            for name, value in (dict(answer.getheaders()) | request.answer_headers).items():
                if self.command == "HEAD" or name.lower() not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            if self.command != "HEAD":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        result.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield result
        finally:
            server.shutdown()

"""An HTTP proxy on loopback in front of an S3 server. It stands in for gateways and for features of AWS."""

import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    key: str
    query: str
    headers: dict  # The names are in lower case, here and in a reply.
    body: bytes


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), {"x-amz-request-id": "1"})


class S3Proxy(ThreadingHTTPServer):
    """`answer(request, forward)` returns the reply. `forward()` gets the server's own."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = lambda _, forward: forward()
        self.port, self.target = self.server_port, port
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, unquote(path[1:].partition("/")[2]), query, headers, body)
        reply = self.server.answer(request, lambda: self._forward(request))
        self.send_response(reply.status)
        for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
            if value is not None and name not in ("connection", "transfer-encoding", "date", "server"):
                self.send_header(name, value)
        self.send_header("connection", "close")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _forward(self, request):
        with closing(HTTPConnection("127.0.0.1", self.server.target)) as connection:
            connection.request(request.method, self.path, request.body, request.headers)
            reply = connection.getresponse()
            return Reply(
                reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()}
            )

    def log_message(self, *_):
        pass


class ArchiveClasses:
    """An `answer` that makes objects look archived as on AWS, since MinIO has no archive classes."""

    def __init__(self, storage_class):
        self.archived, self.requested, self.restored = set(), [], set()
        self.restores_at_once = True
        self._class = storage_class

    def __call__(self, request, forward):
        key, is_tiering = request.key, self._class == "INTELLIGENT_TIERING"
        if key not in self.archived or (is_tiering and key in self.restored):
            return forward()
        if request.query.startswith("restore"):
            if (b"<Days>" in request.body) == is_tiering:
                return s3_error(400, "InvalidArgument")
            self.requested.append(key)
            self.restored.update([key] if self.restores_at_once else [])
            return Reply(202)
        if request.method == "GET" and key not in self.restored:
            return s3_error(403, "InvalidObjectState")
        reply = forward()
        reply.headers["x-amz-storage-class"] = self._class
        if is_tiering:
            reply.headers["x-amz-archive-status"] = "ARCHIVE_ACCESS"
        if key in self.requested:
            reply.headers["x-amz-restore"] = f'ongoing-request="{str(key not in self.restored).lower()}"'
        return reply

"""What the agent and the extender share as programs: logging, stopping, and a small HTTP server."""

from __future__ import annotations

import gzip
import json
import logging
import os
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, NamedTuple

# The API server takes objects of 3 MiB, and a review of an update holds two.
MOST_BYTES = 8 * 1024 * 1024
# Few calls are larger than this, and only so many of those are read at once.
LARGE_BYTES, MOST_LARGE_CALLS = 256 * 1024, 4

log = logging.getLogger(__name__)


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


class NotNow(Exception):
    """The call is fine, but cannot be answered yet."""


def begin() -> threading.Event:
    """The event is set when the program must stop: on a signal, or because one of its threads has died."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    def thread_died(failure: threading.ExceptHookArgs) -> None:
        log.critical("stopping, as %s failed", failure.thread, exc_info=failure.exc_value)
        stopping.set()

    threading.excepthook = thread_died
    return stopping


def probe(healthy: Callable[[], bool]) -> Callable[[], Reply]:
    return lambda: Reply(HTTPStatus.OK if healthy() else HTTPStatus.SERVICE_UNAVAILABLE)


class Server(ThreadingHTTPServer):
    """`pages` answer GET. `calls` answer POST, JSON to JSON. An empty host is every address of the pod."""

    request_queue_size = 512
    # If any are given, a page is served only under these names.
    hosts: Collection[str] = ()

    def __init__(
        self,
        address: tuple[str, int],
        pages: Mapping[str, Callable[[], Reply]] | None = None,
        calls: Mapping[str, Callable[[Any], Any]] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        if not address[0] and ":" in os.environ.get("POD_IP", ""):
            self.address_family = socket.AF_INET6
        super().__init__(address, _Request)
        self.pages, self.calls, self._tls = pages or {}, calls or {}, tls
        # One at a time, so that many large bodies cannot be unpacked at once.
        self.parsing = threading.Lock()
        self.large_calls = threading.Semaphore(MOST_LARGE_CALLS)

    def start(self) -> Server:
        threading.Thread(target=self.serve_forever, args=(5,), name="http", daemon=True).start()
        return self

    def server_bind(self) -> None:
        """The base class would look up our own name, which stalls where DNS is down."""
        TCPServer.server_bind(self)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = super().get_request()
        if self._tls:
            # The handshake is left to the connection's own thread, where a silent client holds up nobody.
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, peer

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("a call from %s failed", client_address[0])


class _Request(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Longer than Go's clients keep an idle connection, so that we never close one that they are about to use.
    timeout = 100

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path.partition("?")[0])
        is_ours = not self.server.hosts or self.headers.get("Host", "").partition(":")[0] in self.server.hosts
        reply = page() if page and is_ours else Reply(HTTPStatus.NOT_FOUND)
        if "Content-Encoding" in reply.headers and "gzip" not in self.headers.get("Accept-Encoding", ""):
            headers = {name: value for name, value in reply.headers.items() if name != "Content-Encoding"}
            reply = reply._replace(body=gzip.decompress(reply.body), headers=headers)
        self._reply(reply)

    def do_POST(self) -> None:
        call, length = self.server.calls.get(self.path.partition("?")[0]), self.headers.get("Content-Length", "")
        if not call:
            self._reply(Reply(HTTPStatus.NOT_FOUND))
        elif not (length.isascii() and length.isdigit()):
            self._reply(Reply(HTTPStatus.LENGTH_REQUIRED))
        elif len(length) > 10 or int(length) > MOST_BYTES:
            self._reply(Reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"a call may have %d bytes\n" % MOST_BYTES))
        elif int(length) <= LARGE_BYTES:
            self._reply(self._answer(call, self.rfile.read(int(length))))
        elif self.server.large_calls.acquire(timeout=1):
            try:
                self._reply(self._answer(call, self.rfile.read(int(length))))
            finally:
                self.server.large_calls.release()
        else:
            self._reply(Reply(HTTPStatus.SERVICE_UNAVAILABLE, b"too many large calls at once\n"))

    def _answer(self, call: Callable[[Any], Any], body: bytes) -> Reply:
        try:
            with self.server.parsing:
                request = json.loads(body)
            return Reply(HTTPStatus.OK, json.dumps(call(request)).encode(), "application/json")
        except NotNow as reason:
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            complaint = f"not a valid call to {self.path[:40]}: {error!r:.200}"
            log.warning("%s", complaint)
            return Reply(HTTPStatus.BAD_REQUEST, f"{complaint}\n".encode(errors="replace"))

    def _reply(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.status != HTTPStatus.OK:
            # What is left of the request must not be read as the next one.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_: object) -> None:
        """Kubelet's probes would drown the log."""

"""The stand-in's HTTP server, which can break a connection on purpose."""

import contextlib
import socket
import socketserver
import struct
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from jev_tidy.sim.stand_in.contract import MAX_BODY_BYTES
from jev_tidy.sim.stand_in.faults import Fault, Response

_DRIP_S = 0.05
"""A byte this often never trips a read timeout, so only a total deadline ends it."""

Respond = Callable[[str, dict[str, str], bytes | None], tuple[Response, Fault | None]]
"""From "METHOD /path", lower-case headers and the body (None if it is too long), to a response and its fate."""


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, respond: Respond) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.stopping = threading.Event()
        self.connections: set[socket.socket] = set()
        self.crash: Exception | None = None

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self.stopping.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            if not self.server.stopping.is_set():
                super().handle()
        except OSError:
            pass  # The client hung up.
        except Exception as error:
            self.server.crash = error
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length) if length <= MAX_BODY_BYTES else None
        if body is None or len(body) < length:
            self.close_connection = True
            if body is not None:
                return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._deliver(*self.server.respond(f"{self.command} {self.path}", headers, body))

    do_GET = do_POST

    def _deliver(self, response: Response, fault: Fault | None) -> None:
        if fault is Fault.RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        if fault is Fault.STALL or self.server.stopping.is_set():
            self._stall()
            return
        self.send_response(response.status)
        for name, value in (*response.headers, ("Content-Length", str(len(response.body)))):
            self.send_header(name, value)
        self.end_headers()
        if fault is Fault.STALL_MID_BODY:
            self.wfile.write(response.body[: len(response.body) // 2])
            self._stall()
        elif fault is Fault.SLOW_DRIP:
            for byte in response.body:
                self.server.stopping.wait(_DRIP_S)
                self.wfile.write(bytes([byte]))
        else:
            self.wfile.write(response.body)

    def _stall(self) -> None:
        """Until the client hangs up or the server stops, so that a long run piles up no threads."""
        self.close_connection = True
        self.rfile.read(1)

    def log_message(self, format: str, *args: Any) -> None:
        pass

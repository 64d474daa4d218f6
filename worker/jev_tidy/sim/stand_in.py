"""A stand-in for Jev on loopback. Its answers are random, so it proves the wire, not Jev's judgment."""

import enum
import gzip
import itertools
import json
import math
import random
import socket
import socketserver
import struct
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self

_HTML = ("Content-Type", "text/html")
_PADDING = b" " * 2**24
"""Several times what a client should accept."""

_DRIP_S = 0.05
"""A byte this often never trips a read timeout, so only a total deadline ends it."""


class Response(NamedTuple):
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = (("Content-Type", "application/json"),)


def _typed(error_type: str, message: str) -> dict[str, str]:
    return {"error_type": error_type, "message": message}


class Fault(enum.Enum):
    """A member's value is what it sends in place of an answer, if anything: a response, or a status and a detail."""

    # Errors that Jev is known to send.
    MAX_TOKENS = 400, {"error_type": "max_tokens_exceeded"}
    BAD_REQUEST = 400, _typed("api_usage_error", "Invalid request.")
    BAD_REQUEST_TEXT = 400, "Too many choices."
    UNKNOWN_MODEL = 400, _typed("api_usage_error", "Unknown model: X")
    INVALID_UNICODE = 400, _typed("api_usage_error", "Request contains invalid Unicode text.")
    BAD_KEY = 401, _typed("authentication_error", "Wrong key.")
    BILLING = 402, _typed("billing_error", "No credits.")
    MISSING_KEY = 403, _typed("authentication_error", "No key.")
    FIREWALL = Response(403, b"<!DOCTYPE html><title>Blocked</title>", (_HTML, ("cf-ray", "0000000000000000")))
    NOT_FOUND = 404, "Not Found"
    REQUEST_TIMEOUT = 408, "Request Timeout"
    TOO_LARGE = 413, "Content Too Large"
    BAD_ENCODING = 415, "Unsupported Content-Encoding"
    VALIDATION = 422, [{"loc": ["body"], "msg": "Invalid value", "type": "value_error"}]
    RATE_LIMIT = 429, _typed("rate_limit_error", "Slow down.")
    REGION = Response(451, b'{"title":"Typesafe is not available in your region.","status":451}')
    SERVER_ERROR = 500, "Internal Server Error"
    BAD_GATEWAY = Response(502, b"<html>Bad Gateway</html>", (_HTML,))
    OVERLOADED = 529, _typed("system_overloaded", "Try again later.")
    # Replies that are no answer.
    REDIRECT = Response(307, b"", (("Location", "/elsewhere/v1/systemone"),))
    NOT_JSON = Response(200, b"<html>Sign in to this network</html>", (_HTML,))
    OVERSIZED = "oversized"
    GZIP_BOMB = "gzip bomb"
    # Broken connections.
    STALL = "stall"
    STALL_MID_BODY = "stall mid body"
    RESET = "reset"
    SLOW_DRIP = "slow drip"
    # Bad answers: to every second question, from the first on.
    PARTIAL = "partial"
    OUT_OF_RANGE = "out of range"
    REFUSAL = "refusal"


Delivery = tuple[Response, Fault | None]
"""A response, and any fault that breaks its connection."""


def _spoil(answers: dict[str, Any], fault: Fault | None) -> None:
    for name, bad in zip(list(answers)[::2], itertools.cycle((-1, 1.01, None, "0.1", False))):
        if fault is Fault.PARTIAL:
            del answers[name]
        elif fault is Fault.OUT_OF_RANGE:
            answers[name]["noul"] = bad
        elif fault is Fault.REFUSAL:
            answers[name] = {"type": "refusal"}


class Request(NamedTuple):
    body: Any
    headers: dict[str, str]
    """Names are in lower case."""
    path: str


class StandIn(socketserver.ThreadingTCPServer):
    """Serves on a free port of 127.0.0.1, from a thread, inside a `with` block. The tests derive a strict one from it.

    `rate_limit` is requests a second. `fault` gets each request's number, from 1, and its parsed body.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self, latency_s: float, rate_limit: float | None, fault: Callable[[int, Any], Fault | None] | None
    ) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.stopping = threading.Event()
        self.latency_s = latency_s
        self.fault = fault
        self.requests: list[Request] = []
        self.request_count = 0
        self.input_tokens = 0
        self.peak_concurrency = 0
        """The most requests that were waiting out `latency_s` or being answered at once."""
        self._rate_limit = rate_limit
        self._busy_until = 0.0
        self._active = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Otherwise the client hung up.
            super().handle_error(request, client_address)

    def respond(self, request: Request) -> Delivery:
        """The request's body is not parsed yet."""
        due = time.monotonic() + self.latency_s
        with self._lock:
            self.request_count += 1
            number = self.request_count
            self._active += 1
            self.peak_concurrency = max(self.peak_concurrency, self._active)
        try:
            return self.reply(number, request)
        finally:
            self.stopping.wait(max(0, due - time.monotonic()))
            with self._lock:
                self._active -= 1

    def reply(self, number: int, request: Request) -> Delivery:
        body = json.loads(request.body)
        self.requests.append(request._replace(body=body))
        return self.ask(number, body)

    def ask(self, number: int, body: Any) -> Delivery:
        with self._lock:
            wait_s = self._rate_wait_s()
            fault = self.fault(number, body) if self.fault and not wait_s else None
        if wait_s:
            limited = self.refusal(Fault.RATE_LIMIT)
            return limited._replace(headers=(*limited.headers, ("Retry-After", str(math.ceil(wait_s))))), None
        if fault and isinstance(fault.value, tuple):
            return self.refusal(fault, body), None
        return self._answer(body, fault), fault

    def refusal(self, fault: Fault, body: Any = None) -> Response:
        value: Any = fault.value
        return value if isinstance(value, Response) else Response(value[0], json.dumps({"detail": value[1]}).encode())

    def billed_tokens(self, body: Any) -> int:
        return len(json.dumps(body)) // 4

    def answer(self, question: Any, state: Any) -> dict[str, Any]:
        """Jev's published scores are close to log-normal, with a median of 0.25 and none over 0.76."""
        return {"type": "noul", "noul": min(0.25 * random.Random(str(question)).lognormvariate(0, 0.5), 0.76)}

    def _rate_wait_s(self) -> float:
        """A leaky bucket that holds one second's worth of requests."""
        if self._rate_limit is None:
            return 0
        now = time.monotonic()
        busy_until = max(self._busy_until, now) + 1 / self._rate_limit
        wait_s = busy_until - now - max(1, 1 / self._rate_limit)
        if wait_s > 1e-6:
            return wait_s
        self._busy_until = busy_until
        return 0

    def _answer(self, body: Any, fault: Fault | None) -> Response:
        tokens = self.billed_tokens(body)
        with self._lock:
            self.input_tokens += tokens
        answers = {name: self.answer(question, body["state"]) for name, question in body["questions"].items()}
        _spoil(answers, fault)
        usage = {"input_tokens": tokens, "output_tokens": len(answers)}
        reply = json.dumps({"model": "jev-stand-in", "answers": answers, "usage": usage}).encode()
        # Padded with blanks, the reply stays valid: only a limit on size refuses it.
        if fault is Fault.OVERSIZED:
            return Response(200, _PADDING + reply)
        if fault is Fault.GZIP_BOMB:
            return Response(200, gzip.compress(_PADDING + reply, 1), (("Content-Encoding", "gzip"),))
        return Response(200, reply)


class Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) == length:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.deliver(*self.server.respond(Request(body, headers, self.path)))

    def deliver(self, response: Response, fault: Fault | None) -> None:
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

"""A strict stand-in for Jev on loopback. Its answers are hashes, so it proves the wire, not Jev's judgment."""

import contextlib
import functools
import gzip
import hashlib
import itertools
import json
import math
import re
import socket
import socketserver
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from statistics import NormalDist
from typing import Any, NamedTuple, Self

from jev_tidy.sim.stand_in.contract import MAX_BODY_BYTES, Fault, Refused, Response, Score, Service, invalid

__all__ = ["Fault", "StandIn", "default_score"]

# The 193 keep scores of Jev 1.13 that fsmiamoto/pi-jev-prune published are close to log-normal:
# median 0.25, first and last deciles 0.13 and 0.49, range 0.10 to 0.76.
_LOG_SCORE = NormalDist(math.log(0.25), 0.5)
_LOWEST, _HIGHEST = 0.10, 0.76
_REFERENCE = re.compile(r"`candidates\.(\w+)")

_Delivery = tuple[Response, Fault | None]
"""A response, and any fault that breaks its connection."""
_MODELS = b'{"models": [{"name": "jev-latest", "description": "A stand-in", "release_date": "2026-10-14"}]}'
_PADDING_BYTES = 16 * 2**20
"""Several times what a client should accept."""

_DRIP_S = 0.05
"""A byte this often never trips a read timeout, so only a total deadline ends it."""


def default_score(question: dict[str, Any], state: Any = None) -> float:
    """Returns the same score for the same words, whichever request holds them and wherever."""
    words = _REFERENCE.sub("", json.dumps(question, sort_keys=True))
    quantile = (int.from_bytes(hashlib.blake2s(words.encode(), digest_size=4).digest()) + 0.5) / 2**32
    return round(min(max(math.exp(_LOG_SCORE.inv_cdf(quantile)), _LOWEST), _HIGHEST), 2)


def _spoil(answers: dict[str, Any], fault: Fault | None) -> None:
    for name, bad in zip(list(answers)[::2], itertools.cycle((-1, 1.01, None, "0.1", False))):
        if fault is Fault.PARTIAL:
            del answers[name]
        elif fault is Fault.OUT_OF_RANGE:
            answers[name]["noul"] = bad
        elif fault is Fault.REFUSAL:
            answers[name] = {"type": "refusal"}


class Recorded(NamedTuple):
    body: Any
    """The parsed JSON, or None if there was none."""
    headers: dict[str, str]
    """Names are in lower case."""
    path: str


class StandIn(socketserver.ThreadingTCPServer):
    """Serves on a free port of 127.0.0.1, from a thread, inside a `with` block.

    `key=None` asks for none. `rate_limit` is requests a second. `service` has the models, limits and error shapes.
    `fault` gets each request's number, from 1, and its parsed body.
    `latency_s`, `score` and `fault` may be changed while it runs. What a callback raises is raised on leaving.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        key: str | None = "k",
        latency_s: float = 0,
        rate_limit: float | None = None,
        score: Score = default_score,
        fault: Callable[[int, Any], Fault | None] | None = None,
        service: Service | None = None,
        record: bool = True,
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.stopping = threading.Event()
        self._connections = weakref.WeakSet[socket.socket]()
        self._crash: BaseException | None = None
        self.key = key
        self.latency_s = latency_s
        self.score = score
        self.fault = fault
        self.requests: list[Recorded] = []
        self.request_count = 0
        self.input_tokens = 0
        self.peak_concurrency = 0
        """The most requests that were waiting out `latency_s` or being answered at once."""
        self._service = service or Service()
        self._record = record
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
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._crash:
            raise self._crash

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Otherwise the client hung up.
            self._crash = sys.exception()

    def respond(self, method: str, path: str, headers: dict[str, str], raw: bytes | None) -> _Delivery:
        """The names in `headers` are in lower case, and `raw` is None if the body is too long."""
        due = time.monotonic() + self.latency_s
        with self._lock:
            self.request_count += 1
            number = self.request_count
            self._active += 1
            self.peak_concurrency = max(self.peak_concurrency, self._active)
        try:
            body = self._receive(path, headers, raw)
            if self.key is not None and headers.get("authorization") != f"Bearer {self.key}":
                raise Refused(Fault.BAD_KEY if "authorization" in headers else Fault.MISSING_KEY)
            if (method, path) == ("GET", "/v1/models"):
                return Response(200, _MODELS), None
            if (method, path) != ("POST", "/v1/systemone"):
                raise Refused(Fault.NOT_FOUND)
            if not headers.get("content-type", "").startswith("application/json"):
                raise invalid(None, "The body is not marked as JSON")
            return self._ask(number, body)
        except Refused as refused:
            return self._refusal(refused.fault, refused.detail), None
        finally:
            self.stopping.wait(max(0, due - time.monotonic()))
            with self._lock:
                self._active -= 1

    def _receive(self, path: str, headers: dict[str, str], raw: bytes | None) -> Any:
        """Returns the parsed body. Even a request that is refused is recorded."""
        body = None
        try:
            if raw is None:
                raise Refused(Fault.TOO_LARGE)
            if headers.get("content-encoding", "identity") != "identity":
                raise Refused(Fault.BAD_ENCODING)
            body = self._service.parse(raw) if raw else None
        finally:
            if self._record:
                self.requests.append(Recorded(body, headers, path))
        return body

    def _refusal(self, fault: Fault, detail: Any = None) -> Response:
        value: Any = fault.value
        return value if isinstance(value, Response) else self._service.error(value[0], detail or value[1])

    def _ask(self, number: int, body: Any) -> _Delivery:
        with self._lock:
            wait_s = self._rate_wait_s()
            fault = self.fault(number, body) if self.fault and not wait_s else None
        if wait_s:
            limited = self._refusal(Fault.RATE_LIMIT)
            return limited._replace(headers=(*limited.headers, ("Retry-After", str(math.ceil(wait_s))))), None
        if fault is Fault.VALIDATION:
            raise invalid(body, "Invalid value")
        if fault and isinstance(fault.value, tuple):
            raise Refused(fault)
        return self._answer(body, fault), fault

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
        tokens = self._service.billed_tokens(body)
        with self._lock:
            self.input_tokens += tokens
        questions, state = body["questions"], body["state"]
        answers = {name: self._service.answer(question, state, self.score) for name, question in questions.items()}
        _spoil(answers, fault)
        usage = {"input_tokens": tokens, "output_tokens": len(answers)}
        reply = json.dumps({"model": "jev-stand-in", "answers": answers, "usage": usage}).encode()
        # Padded with blanks, the reply stays valid: only a limit on size refuses it.
        if fault is Fault.OVERSIZED:
            return Response(200, b" " * _PADDING_BYTES + reply)
        if fault is Fault.GZIP_BOMB:
            return Response(200, _gzipped_padding() + gzip.compress(reply), (("Content-Encoding", "gzip"),))
        return Response(200, reply)


@functools.cache
def _gzipped_padding() -> bytes:
    return gzip.compress(b" " * _PADDING_BYTES)


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length) if length <= MAX_BODY_BYTES else None
        if body is None or len(body) < length:
            self.close_connection = True
            if body is not None:
                return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._deliver(*self.server.respond(self.command, self.path, headers, body))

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

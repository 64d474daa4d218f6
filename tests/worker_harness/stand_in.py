"""The stand-in for Jev that the tests use: that of `jev-tidy load`, made as strict as Jev is said to be."""

import contextlib
import hashlib
import json
import math
import re
import socket
import sys
import weakref
from statistics import NormalDist
from typing import Any

from jev_tidy.sim import stand_in
from jev_tidy.sim.stand_in import Fault, Response
from worker_harness.contract import MAX_BODY_BYTES, Refused, Service, invalid

__all__ = ["Fault", "StandIn", "default_score"]

# The 193 keep scores of Jev 1.13 that fsmiamoto/pi-jev-prune published are close to log-normal:
# median 0.25, first and last deciles 0.13 and 0.49, range 0.10 to 0.76.
_LOG_SCORE = NormalDist(math.log(0.25), 0.5)
_LOWEST, _HIGHEST = 0.10, 0.76
_REFERENCE = re.compile(r"`candidates\.(\w+)")
_MODELS = b'{"models": [{"name": "jev-latest", "description": "A stand-in", "release_date": "2026-10-14"}]}'


def default_score(question: dict[str, Any], state: Any = None) -> float:
    """Returns the same score for the same words, whichever request holds them and wherever."""
    words = _REFERENCE.sub("", json.dumps(question, sort_keys=True))
    quantile = (int.from_bytes(hashlib.blake2s(words.encode(), digest_size=4).digest()) + 0.5) / 2**32
    return round(min(max(math.exp(_LOG_SCORE.inv_cdf(quantile)), _LOWEST), _HIGHEST), 2)


class StandIn(stand_in.StandIn):
    """`key=None` asks for none. `service` has the models, limits and error shapes.

    `latency_s`, `score` and `fault` may be changed while it runs. What a callback raises is raised on leaving.
    """

    def __init__(
        self, key="k", latency_s=0, rate_limit=None, score=default_score, fault=None, service=None, record=True
    ):
        super().__init__(latency_s, rate_limit, fault)
        self.RequestHandlerClass = _Handler
        self.key = key
        self.score = score
        self._service = service or Service()
        self._record = record
        self._connections = weakref.WeakSet()
        self._crash = None

    def __exit__(self, *_):
        super().__exit__()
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

    def reply(self, number, request):
        """The body is None if it is too long. A GET has its method before its path."""
        raw, headers, path = request
        try:
            body = self._receive(path.removeprefix("GET "), headers, raw)
            if self.key is not None and headers.get("authorization") != f"Bearer {self.key}":
                raise Refused(Fault.BAD_KEY if "authorization" in headers else Fault.MISSING_KEY)
            if path == "GET /v1/models":
                return Response(200, _MODELS), None
            if path != "/v1/systemone":
                raise Refused(Fault.NOT_FOUND)
            if not headers.get("content-type", "").startswith("application/json"):
                raise invalid(None, "The body is not marked as JSON")
            return self.ask(number, body)
        except Refused as refused:
            return self._refusal(refused.fault, refused.detail), None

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
                self.requests.append(stand_in.Request(body, headers, path))
        return body

    def _refusal(self, fault: Fault, detail: Any = None) -> Response:
        value: Any = fault.value
        return value if isinstance(value, Response) else self._service.error(value[0], detail or value[1])

    def refusal(self, fault, body=None):
        return self._refusal(fault, invalid(body, "Invalid value").detail if fault is Fault.VALIDATION else None)

    def billed_tokens(self, body):
        return self._service.billed_tokens(body)

    def answer(self, question, state):
        return self._service.answer(question, state, self.score)


class _Handler(stand_in.Handler):
    def do_POST(self):
        if int(self.headers.get("Content-Length", 0)) <= MAX_BODY_BYTES:
            super().do_POST()
            return
        self.close_connection = True
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.deliver(*self.server.respond(stand_in.Request(None, headers, self.path)))

    def do_GET(self):
        self.path = f"GET {self.path}"
        self.do_POST()

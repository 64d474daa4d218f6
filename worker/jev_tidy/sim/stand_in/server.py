"""The stand-in's handling of a request, from the key to the answers, with its counters."""

import functools
import gzip
import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from jev_tidy.sim.stand_in import contract
from jev_tidy.sim.stand_in.answers import Score, answer_all, default_score
from jev_tidy.sim.stand_in.connections import Server
from jev_tidy.sim.stand_in.faults import ERRORS, Fault, Refused, Response, error_response

_MODELS = {"models": [{"name": "jev-latest", "description": "A stand-in", "release_date": "2026-10-14"}]}
_PADDING_BYTES = 16 * 2**20
"""Several times what a client should accept."""


class Recorded(NamedTuple):
    body: Any
    """The parsed JSON, or None if there was none."""
    headers: dict[str, str]
    """Names are in lower case."""
    path: str


class StandIn:
    """Serves on a free port of 127.0.0.1, from a thread, inside a `with` block.

    `key=None` asks for none. `rate_limit` is requests a second. `route` picks the models, limits and error shapes:
    typesafe, openrouter, vercel, opencode or local. `fault` gets each request's number, from 1, and its parsed body.
    `latency_s`, `score` and `fault` may be changed while it runs. What a callback raises is raised on leaving.
    """

    def __init__(
        self,
        key: str | None = "k",
        latency_s: float = 0,
        rate_limit: float | None = None,
        score: Score = default_score,
        fault: Callable[[int, Any], Fault | None] | None = None,
        *,
        route: str = "typesafe",
        record: bool = True,
    ) -> None:
        self.key = key
        self.latency_s = latency_s
        self.score = score
        self.fault = fault
        self.requests: list[Recorded] = []
        self.request_count = 0
        self.input_tokens = 0
        self.peak_concurrency = 0
        """The most requests that were waiting out `latency_s` or being answered at once."""
        self._route = route
        self._record = record
        self._rate_limit = rate_limit
        self._busy_until = 0.0
        self._active = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = Server(self._respond)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        if self._server.crash:
            raise self._server.crash

    def _respond(self, line: str, headers: dict[str, str], raw: bytes | None) -> tuple[Response, Fault | None]:
        due = time.monotonic() + self.latency_s
        with self._lock:
            self.request_count += 1
            number = self.request_count
            self._active += 1
            self.peak_concurrency = max(self.peak_concurrency, self._active)
        try:
            return self._handle(number, line, headers, raw)
        except Refused as refused:
            return error_response(refused.fault, self._route, refused.detail), None
        finally:
            self._server.stopping.wait(max(0, due - time.monotonic()))
            with self._lock:
                self._active -= 1

    def _handle(
        self, number: int, line: str, headers: dict[str, str], raw: bytes | None
    ) -> tuple[Response, Fault | None]:
        body = None
        try:
            if raw is None:
                raise Refused(Fault.TOO_LARGE)
            if raw:
                body = contract.parse(raw, headers.get("content-encoding", "identity"), self._route)
        finally:
            if self._record:
                self.requests.append(Recorded(body, headers, line.partition(" ")[2]))
        if self.key is not None and headers.get("authorization") != f"Bearer {self.key}":
            raise Refused(Fault.BAD_KEY if "authorization" in headers else Fault.MISSING_KEY)
        if line == "GET /v1/models":
            return Response(200, json.dumps(_MODELS).encode()), None
        if line != "POST /v1/systemone":
            raise Refused(Fault.NOT_FOUND)
        if not headers.get("content-type", "").startswith("application/json"):
            raise contract.invalid(None, "The body is not marked as JSON")
        with self._lock:
            wait_s = self._rate_wait_s()
            fault = self.fault(number, body) if self.fault and not wait_s else None
        if wait_s:
            limited = error_response(Fault.RATE_LIMIT, self._route)
            return limited._replace(headers=(*limited.headers, ("Retry-After", str(math.ceil(wait_s))))), None
        if fault is Fault.VALIDATION:
            raise contract.invalid(body, "Invalid value")
        if fault in ERRORS:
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
        tokens = contract.billed_tokens(body, self._route)
        with self._lock:
            self.input_tokens += tokens
        answers = answer_all(body, self.score, fault)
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

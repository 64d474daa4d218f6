"""What a load test counts as it goes."""

import math
import re
from collections import Counter

import msgspec

from jev_tidy_protocol.replies import Reply

_PASS_OUTCOMES = ("applied", "skipped", "failed")


class Waits(msgspec.Struct, frozen=True):
    count: int
    p50: float
    p99: float
    worst: float

    @classmethod
    def in_ms(cls, waits_s: list[float]) -> "Waits | None":
        ordered = sorted(waits_s)
        if not ordered:
            return None
        return cls(len(ordered), *(round(1000 * ordered[math.ceil(q * len(ordered)) - 1], 1) for q in (0.5, 0.99, 1)))


class _Logged(msgspec.Struct):
    event: str
    requests: int = 0


class Tally(msgspec.Struct, rename="camel"):
    """Also the output of `--json`. None is what could not be measured."""

    judge: str
    seconds: float = 0
    turns: int = 0
    events: int = 0
    events_per_second: int = 0
    wait_ms: Waits | None = None
    passes: int = 0
    outcomes: Counter[str] = msgspec.field(default_factory=Counter)
    passes_with_requests: int = 0
    summaries: int = 0
    debounced_runs: int = 0
    requests: int = 0
    jev_tokens: int = 0
    peak_concurrency: int | None = None
    peak_memory_bytes: int | None = None
    faults: Counter[str] = msgspec.field(default_factory=Counter)
    mishaps: Counter[str] = msgspec.field(default_factory=Counter)
    failures: Counter[str] = msgspec.field(default_factory=Counter)
    broken_promises: list[str] = []
    folds: int = 0

    def count_reply(self, reply: Reply) -> None:
        self.jev_tokens += reply.spend.input_tokens if reply.spend else 0
        self.passes += reply.outcome in _PASS_OUTCOMES
        self.folds += reply.fold is not None
        if reply.outcome != "idle":
            self.outcomes[reply.outcome] += 1
        if reply.failure and reply.outcome != "skipped":
            cause = reply.failure.removeprefix("jev-tidy: ").partition("; the rules finished")[0]
            self.failures[re.sub(r".*\((not asking again) for \d+ s\)", r"\1 after earlier failures", cause)] += 1

    def count_log(self, log: bytes) -> None:
        """From a worker's diagnostics. A killed worker may have left its last line unfinished."""
        for line in log.split(b"\n")[:-1]:
            logged = msgspec.json.decode(line, type=_Logged)
            self.debounced_runs += logged.event in ("scored ahead", "scoring ahead failed")
            self.passes_with_requests += logged.event == "pass" and logged.requests > 0
            self.requests += logged.requests

    def count_memory(self, peak_bytes: int | None) -> None:
        self.peak_memory_bytes = max(self.peak_memory_bytes or 0, peak_bytes or 0) or None

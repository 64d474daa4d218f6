"""What a load test is to do, and what it counts as it goes."""

import enum
import math
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from jev_tidy.sim.stand_in import Fault
from jev_tidy.sim.synthetic import USUAL_OUTPUT_TOKENS
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.replies import Reply

T = TypeVar("T")

_PASS_OUTCOMES = ("applied", "skipped", "failed")


class Mishap(enum.Enum):
    """What can go wrong on pi's side, around a pass."""

    SPLIT = enum.auto()
    DUPLICATE = enum.auto()
    CUT_SHORT = enum.auto()
    DEAF_READER = enum.auto()
    CANCEL = enum.auto()
    BRANCH_CHANGE = enum.auto()
    FULL_DISK = enum.auto()
    KILL_WORKER = enum.auto()
    KILL_PI = enum.auto()
    KILL_AT_COMMIT = enum.auto()
    OVERFLOW = enum.auto()


class Scenario(msgspec.Struct, frozen=True, kw_only=True):
    """The flags of `jev-tidy load` say what each field means."""

    seed: int = 1
    preset: str = "tidy"
    sessions: int = 3
    turns: int = 160
    passes: int | None = None
    rate: float = 50
    burst: int = 4
    output_tokens: int = USUAL_OUTPUT_TOKENS
    window: int = 64_000
    deadline_ms: int | None = None
    latency_s: float = 0.05
    rate_limit: float | None = None
    fault_share: float = 0
    faults: tuple[Fault, ...] = tuple(Fault)
    mishap_share: float = 0
    mishaps: tuple[Mishap, ...] = tuple(Mishap)
    live_jev: bool = False
    stream: Path | None = None

    @property
    def model(self) -> Model:
        """pi's reserve and recent window shrink with a small window, or nothing would be left to cut."""
        usual = Model("load", self.window)
        reserve_tokens = min(usual.reserve_tokens, self.window // 4)
        return Model(usual.id, self.window, reserve_tokens, min(usual.keep_recent_tokens, self.window // 8))


def dealt(seed: str, share: float, kinds: Sequence[T]) -> Iterator[T | None]:
    """That share of the draws is one of `kinds`. Each comes up before any comes again, so a short run meets all."""
    source = random.Random(seed)
    while True:
        for kind in source.sample(kinds, len(kinds)):
            while source.random() >= share:
                yield None
            yield kind


def name_of(kind: enum.Enum) -> str:
    return kind.name.lower().replace("_", "-")


class Waits(msgspec.Struct, frozen=True):
    count: int
    p50: float
    p99: float
    worst: float

    @classmethod
    def in_ms(cls, waits_s: list[float]) -> "Waits | None":
        if not (ordered := sorted(waits_s)):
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

    @property
    def finished_by_rules(self) -> int:
        """The number of passes that were applied although Jev failed."""
        return self.failures.total() - self.outcomes["failed"]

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
        """Counts what is in a worker's diagnostics. A killed worker may have left the last line unfinished."""
        for line in log.split(b"\n")[:-1]:
            logged = msgspec.json.decode(line, type=_Logged)
            self.debounced_runs += logged.event in ("scored ahead", "scoring ahead failed")
            self.passes_with_requests += logged.event == "pass" and logged.requests > 0
            self.requests += logged.requests

    def count_memory(self, peak_bytes: int | None) -> None:
        self.peak_memory_bytes = max(self.peak_memory_bytes or 0, peak_bytes or 0) or None

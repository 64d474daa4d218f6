"""What a load test is to do."""

import enum
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from jev_tidy.sim.stand_in import Fault
from jev_tidy.sim.synthetic import USUAL_OUTPUT_TOKENS
from jev_tidy_protocol.events import Model

T = TypeVar("T")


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

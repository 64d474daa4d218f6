"""The figures of a run of `eval`."""

from collections.abc import Mapping, Sequence

import msgspec

from jev_tidy.runtime.timeline import Miss
from jev_tidy.sim.hindsight.loss import ratio_interval
from jev_tidy.sim.hindsight.tally import Tally
from jev_tidy_protocol.prices import Prices

Tallies = Mapping[str, Tally]
"""By the session's path."""


class Ratio(msgspec.Struct, frozen=True):
    value: float | None
    """None where the other side lost nothing."""
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, losses: Sequence[tuple[int, int]]) -> "Ratio":
        """From each session's two losses."""
        other = sum(other for _, other in losses)
        return cls(sum(own for own, _ in losses) / other if other else None, ratio_interval(losses))

    def __str__(self) -> str:
        interval = " ({:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return "-" if self.value is None else f"{self.value:.2f}{interval}"


class Replayed(msgspec.Struct, frozen=True, rename="camel"):
    """What a session was played at, and what it lost."""

    model: str
    window: int
    window_source: str
    prices: Prices | None
    lost: tuple[Miss, ...] = ()
    lost_alone: tuple[Miss, ...] = ()


class JudgeFigures(msgspec.Struct, frozen=True, rename="camel"):
    judge: str
    total: Tally
    names_ratio: Ratio
    names_ratio_exact: Ratio
    anchors_ratio: Ratio
    names_ratio_to_rules: Ratio
    sessions: Tallies
    replays: Mapping[str, Replayed] = {}

    @classmethod
    def of(cls, judge: str, sessions: Tallies, by_rules: Tallies) -> "JudgeFigures":
        tallies = sessions.values()
        return cls(
            judge,
            sum(tallies, Tally()),
            Ratio.of([(it.pruned.names_lost, it.baseline.names_lost) for it in tallies]),
            Ratio.of([(it.pruned.names_lost, it.exact_baseline.names_lost) for it in tallies]),
            Ratio.of([(it.pruned.anchors_lost, it.baseline.anchors_lost) for it in tallies]),
            Ratio.of([(it.pruned.names_lost, by_rules[path].pruned.names_lost) for path, it in sessions.items()]),
            sessions,
        )


class Figures(msgspec.Struct, frozen=True, rename="camel"):
    """What `--json` prints."""

    version: int
    window: int
    """The largest that a session was played at."""
    judges: list[JudgeFigures]
    unreadable: list[str]

"""What happened in a session, as tables, JSON lines and the HTML report tell it."""

from typing import Literal

import msgspec

from jev_tidy.runtime.passes import Pass
from jev_tidy_protocol.prices import Prices


class Point(msgspec.Struct, frozen=True, gc=False):
    """The context at the end of a turn, before any pass or summary there, on the provider's scale."""

    turn: int
    tokens: int
    tokens_alone: int
    """Without jev-tidy."""
    bill: float | None = None
    """Dollars so far, Jev's included. None without prices."""
    bill_alone: float | None = None


class Miss(msgspec.Struct, frozen=True, gc=False):
    """Something that the recorded model had in sight, and the replayed request lacked."""

    turn: int
    kind: Literal["name", "line", "prompt"]
    """A name that a call used, a line that an edit quoted, or a line that the user wrote before `turn`."""
    text: str
    call: str = ""
    id: str = ""
    """The id of the tool call, or of the entry that holds the user's message."""


class Losses(msgspec.Struct, frozen=True, rename="camel"):
    """What one course of a session could no longer see."""

    prompts: int = 0
    """The number that could have been lost."""
    misses: tuple[Miss, ...] = ()

    @property
    def blind_turns(self) -> int:
        return len({miss.turn for miss in self.misses if miss.kind != "prompt"})

    @property
    def blind_edits(self) -> int:
        return len({miss.turn for miss in self.misses if miss.kind == "line"})

    @property
    def prompts_lost(self) -> int:
        return len({miss.id for miss in self.misses if miss.kind == "prompt"})

    @property
    def lines_lost(self) -> int:
        return sum(miss.kind == "prompt" for miss in self.misses)


class Timeline(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    line: int | None
    """Where pi summarises, on the provider's scale."""
    curve: tuple[Point, ...] = ()
    passes: tuple[Pass, ...]
    summary_turns: tuple[int, ...] = ()
    summary_turns_alone: tuple[int, ...] = ()
    uncached_tokens: int = 0
    """What edits and summaries made the provider read again, because the prompt cache ends at the first change."""
    uncached_tokens_alone: int = 0
    losses: Losses | None = None
    """None unless the session was played anew: a model that met the passes did not use what they took."""
    losses_alone: Losses | None = None
    basis: str = ""
    """The model and the window that it was played at, and where the window came from."""
    prices: Prices | None = None
    """Those of a replay's bills. A live session may have had several."""

    @property
    def bill(self) -> float | None:
        return self.curve[-1].bill if self.curve else None

    @property
    def bill_alone(self) -> float | None:
        return self.curve[-1].bill_alone if self.curve else None


def saving(bill: float | None, bill_alone: float | None) -> str:
    """Returns the verdict on money, in one sentence."""
    if bill is None or not bill_alone:
        return "No prices were recorded, so there is no bill; --prices gives one."
    places = 2 if bill_alone >= 0.1 else 4
    ours, alone, gap = (f"${dollars:,.{places}f}" for dollars in (bill, bill_alone, abs(bill_alone - bill)))
    if ours == alone:
        return f"jev-tidy would have saved nothing: {ours} with it or with pi alone."
    change = f"saved {gap}" if bill < bill_alone else f"cost {gap} more"
    return f"jev-tidy would have {change} ({abs(1 - bill / bill_alone):.0%}): {ours}, against {alone} with pi alone."


def caveats(*hosts: str) -> list[str]:
    """Returns what a reader must know about replays of these hosts' sessions."""
    text = "A model of pi stands in for {}, with folds only in place of summaries; its real bill will differ"
    return [text.format(host) for host in hosts if host != "pi"]

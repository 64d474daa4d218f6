"""What happened in a session, as tables, JSON lines and the HTML report tell it."""

from typing import Literal

import msgspec

from jev_tidy.context.slot import Slot
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.case import Decision, Scores
from jev_tidy.runtime.wording import counted
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Kept, PassKind, PassTrigger


class Pass(msgspec.Struct, frozen=True, kw_only=True):
    """One pass, whatever came of it. Token counts are pi's estimate."""

    outcome: Literal["applied", "skipped", "failed"]
    preset: str
    judge: str
    before: int
    after: int
    turn: int = 0
    """The number of model responses before it."""
    reason: str = ""
    """Why it was skipped."""
    failure: str | None = None
    """Why it failed, or why the rules finished it."""
    decisions: tuple[Decision, ...] = ()
    """One for each candidate. They took effect only if the pass was applied."""
    scores: Scores = {}
    questions: dict[str, tuple[str, ...]] = {}
    """By kind of candidate, the short name of each score."""
    threshold: float | None = None
    prose_threshold: float | None = None
    flat_scores: bool = False
    edits: tuple[Edit, ...] = ()
    task: str = ""
    """As Jev was given it."""
    exchanges: tuple[Exchange, ...] = ()
    seconds: float = 0
    kind: PassKind = "cut"
    trigger: PassTrigger | None = None
    fold: FoldDraft | None = None
    """With a fold, `decisions` and `edits` are the cuts within its recent window."""
    folded: int = 0
    """The number of messages that the fold took out of the context."""
    kept: tuple[Kept, ...] = ()
    """What the fold holds of each message and call. One that is not here was left out."""
    folded_slots: tuple[Slot, ...] = ()
    """Those messages, for the report to say what became of each call."""
    scale: float = 1
    """What the provider counted then for each token of the estimate. Sizes that people read are multiplied by it."""
    cost_usd: float | None = None
    """What it adds to the next request. None without prices."""
    saved_usd: float | None = None
    """Until then, against pi alone."""
    judge_failed: bool = False
    is_preview: bool = False

    def count(self, action: str) -> int:
        return sum(decision.action == action for decision in self.decisions) if self.outcome == "applied" else 0

    @property
    def headline(self) -> str:
        if self.outcome != "applied":
            return f"{self.outcome}: {self.reason or self.failure}"
        done = f"{self.count('cut')} cut, {self.count('drop')} dropped, {self.count('keep')} kept"
        if self.kind == "fold":
            done = f"{counted(self.folded, 'message')} folded" + f", {self.count('cut')} cut" * bool(self.edits)
        elif self.threshold is None:
            done = f"{counted(self.count('cut'), 'old output')} cut"
        judged = f", judged by {self.judge}" * (self.threshold is not None)
        return f"{shrinking(self.before, self.after, self.scale)}: {done}{judged}"


def shrinking(before: int, after: int, scale: float) -> str:
    """On the provider's scale."""
    return f"{before * scale:,.0f} → {after * scale:,.0f} tokens ({1 - after / (before or 1):.0%} smaller)"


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
    """A name that a call used, a line that an edit quoted, or the opening of what the user said before `turn`."""
    text: str
    call: str = ""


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
    """The model and the window that `eval` played it at, and where the window came from."""

    @property
    def bill(self) -> float | None:
        return self.curve[-1].bill if self.curve else None

    @property
    def bill_alone(self) -> float | None:
        return self.curve[-1].bill_alone if self.curve else None


def saving(bill: float | None, bill_alone: float | None) -> str:
    """The verdict on money, in one sentence."""
    if bill is None or not bill_alone:
        return "No prices were recorded, so there is no bill; --prices gives one."
    places = 2 if bill_alone >= 0.1 else 4
    ours, alone, gap = (f"${dollars:,.{places}f}" for dollars in (bill, bill_alone, abs(bill_alone - bill)))
    if ours == alone:
        return f"jev-tidy would have saved nothing: {ours} with it or with pi alone."
    change = f"saved {gap}" if bill < bill_alone else f"cost {gap} more"
    return f"jev-tidy would have {change} ({abs(1 - bill / bill_alone):.0%}): {ours}, against {alone} with pi alone."


class LiveTimeline(Timeline, frozen=True, kw_only=True):
    """A running worker's passes, with what it takes to draw the curve."""

    entries: tuple[Entry, ...]
    """The whole branch, or else those still in the context, a summary first."""
    earlier_turns: int
    model: Model
    scale: float

"""What happened in a session, as tables, JSON lines and the HTML report tell it."""

from typing import Literal

import msgspec

from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.case import Decision, Scores
from jev_tidy.runtime.wording import counted
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import PassKind, PassTrigger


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

    def count(self, action: str) -> int:
        return sum(decision.action == action for decision in self.decisions) if self.outcome == "applied" else 0

    @property
    def headline(self) -> str:
        if self.outcome != "applied":
            return f"{self.outcome}: {self.reason or self.failure}"
        done = f"{self.count('cut')} cut, {self.count('drop')} dropped, {self.count('keep')} kept"
        if self.kind == "fold":
            done = f"{counted(self.folded, 'message')} folded" + f", {self.count('cut')} cut" * bool(self.edits)
        sizes = f"{self.before:,} → {self.after:,} tokens ({1 - self.after / self.before:.0%} smaller)"
        return f"{sizes}: {done}, judged by {self.judge}"


class Point(msgspec.Struct, frozen=True, gc=False):
    """The context at the end of a turn, before any pass or summary there, on the provider's scale."""

    turn: int
    tokens: int
    tokens_alone: int
    """Without jev-tidy."""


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


class LiveTimeline(Timeline, frozen=True, kw_only=True):
    """A running worker's passes, with what it takes to draw the curve."""

    entries: tuple[Entry, ...]
    """Those still in the context, a summary first."""
    earlier_turns: int
    model: Model
    scale: float

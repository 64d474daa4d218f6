"""What a preset is made of."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.trigger import Trigger

Destination = Literal["commit", "pending", "summary", "task", "new_session", "preview"]
"""Into the session: now, at the next boundary, or in place of pi's summary. Into requests until the next task. Into a
new session. Or nowhere."""


class Evidence(msgspec.Struct, frozen=True):
    """What Jev is asked, and where."""

    questions: dict[str, tuple[str, ...]]
    """By kind of candidate, the names of the questions in jev/questions.py."""
    judged_once: bool = False
    """A score stands for the whole session, for any candidate with the same content."""
    shows_conversation: bool = False
    """With full evidence, Jev also sees the system prompt and the conversation's text."""
    without_jev: Literal["rules", "fail", "idle"] = "fail"
    proxy: bool = False
    model_variable: str | None = None


class Decider(msgspec.Struct, frozen=True):
    """From scores to decisions, with the limits that its plans are checked against."""

    decide: Callable[[Case], list[Decision]]
    by_threshold: bool = True
    results_only: bool = False
    at_most_half: bool = False
    folds: bool = False
    """Where its plan is not enough, a fold may take its place."""


class Delivery(msgspec.Struct, frozen=True):
    destination: Destination = "commit"
    record_type: str = "jev-tidy"
    lists_removals: str = ""
    """If set, each removal gets its own entry in the transcript, and this opens a line with the total."""
    explains_skips: bool = False
    """A pass that asked Jev and frees too little leaves a line on stderr."""


class OwnSettings(msgspec.Struct, frozen=True):
    """A preset's defaults, and the places that its original package read settings from."""

    defaults: dict[str, Any] = {}
    ceilings: dict[str, float] = {}
    section: str | None = None
    variables: dict[str, str] = {}
    """With the setting that each stands for."""
    on_flag: str = ""
    """`--no-` before it turns the preset off."""
    file_flag: str = ""


class OwnCommand(msgspec.Struct, frozen=True):
    """The slash command of a preset's original package."""

    name: str
    description: str
    words: dict[str, str]
    """With what each does."""
    settings: dict[str, str] = {}
    """The words that change a setting, with its name."""
    starts_pass: bool = False
    """Its words are options of that pass."""


class Preset(msgspec.Struct, frozen=True, kw_only=True):
    description: str
    when: Trigger
    candidates: Callable[[Projection, Scope], list[Candidate]]
    evidence: Evidence
    decision: Decider
    delivery: Delivery = Delivery()
    settings: OwnSettings = OwnSettings()
    command: OwnCommand | None = None

    @property
    def trigger(self) -> str:
        return self.when.name

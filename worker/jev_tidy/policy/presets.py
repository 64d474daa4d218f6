"""The five presets, as data over one engine."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from jev_tidy.context.projection import Projection
from jev_tidy.policy import candidates, selection, thresholds
from jev_tidy.policy.case import Candidate, Case, Decision
from jev_tidy.policy.options import Options

Delivery = Literal["commit", "task", "new_session"]


class Preset(msgspec.Struct, frozen=True, kw_only=True):
    trigger: Literal["line", "pressure", "cadence", "manual"]
    """See trigger.py."""
    candidates: Callable[[Projection, candidates.Scope], list[Candidate]]
    questions: dict[str, tuple[str, ...]]
    """By kind of candidate, the names of the questions in jev/questions.py."""
    decide: Callable[[Case], list[Decision]]
    delivery: Delivery = "commit"
    """Into the session, into outgoing requests until the next task, or into a new session."""
    defaults: dict[str, Any] = {}
    ceilings: dict[str, float] = {}
    """Settings whose range is narrower here."""

    by_threshold: bool = True
    results_only: bool = False
    """Nothing that the user or the model wrote may change."""
    at_most_half: bool = False
    after_interruption: bool = False
    """Whether a pass may follow an aborted or errored turn."""
    before_summary: bool = False
    """Whether a pass may run when pi is about to summarise between turns, as after a switch to a smaller model."""
    judged_once: bool = False
    """A score stands for the whole session, for any candidate with the same content."""
    shows_conversation: bool = False
    """With full evidence, Jev also sees the system prompt and the conversation's text."""
    without_jev: Literal["rules", "fail", "idle"] = "fail"
    proxy: bool = False
    """Jev is behind the ComChatX proxy."""

    record_type: str = "jev-tidy"
    lists_removals: bool = False
    """Each removal gets its own entry in the transcript."""
    explains_skips: bool = False
    """A pass that asked Jev and frees too little leaves a line on stderr."""
    command: str | None = None
    section: str | None = None
    """The member of pi's settings that the original package reads."""
    variables: dict[str, str] = {}
    """The original package's environment variables, with the setting that each stands for."""
    model_variable: str | None = None


PRESETS = {
    "tidy": Preset(
        trigger="line",
        candidates=candidates.old_outputs,
        questions={"call": ("needed",)},
        decide=selection.select,
        by_threshold=False,
        results_only=True,
        at_most_half=True,
        after_interruption=True,
        before_summary=True,
        without_jev="rules",
    ),
    "cx": Preset(
        trigger="line",
        candidates=candidates.old_calls,
        questions={"call": ("call", "result")},
        decide=thresholds.stub_oldest_first,
        at_most_half=True,
        proxy=True,
        record_type="cx-jev-tidy",
        explains_skips=True,
    ),
    "compact": Preset(
        trigger="manual",
        candidates=candidates.older_calls_and_prose,
        questions={"call": ("call", "result"), "prose": ("prose",)},
        decide=thresholds.cut_or_drop,
        delivery="new_session",
        defaults={"maxStateTokens": 25_000, "maxRequestTokens": 30_000, "deadlineMs": 120_000},
        command="jev-compact",
    ),
    "prune": Preset(
        trigger="pressure",
        candidates=candidates.older_unpaid_calls,
        questions={"call": ("relevance", "evidence")},
        decide=thresholds.drop_whole,
        delivery="task",
        defaults={
            "keepThreshold": 0.2,
            "minReductionRatio": 0,
            "evidence": "full",
            "pinPaths": ("**/AGENTS.md", "**/.env", "**/.env.*"),
        },
        ceilings={"keepThreshold": 0.5},
        shows_conversation=True,
        without_jev="idle",
        command="jev-prune",
        section="jevCompact",
    ),
    "curator": Preset(
        trigger="cadence",
        candidates=candidates.units,
        questions={"unit": ("essential",)},
        decide=thresholds.drop_whole,
        defaults={"minReductionRatio": 0, "evidence": "excerpt"},
        judged_once=True,
        without_jev="idle",
        lists_removals=True,
        command="jev-context-curator",
        variables={
            "CURATOR_JEV_THRESHOLD": "keepThreshold",
            "CURATOR_JEV_MIN_TOKENS": "minTokens",
            "CURATOR_JEV_FREQUENCY": "frequency",
            "CURATOR_JEV_ENABLED": "enabled",
            "CURATOR_JEV_DEBUG": "debug",
        },
        model_variable="JEV_MODEL",
    ),
}


def preset_of(options: Options) -> Preset:
    return PRESETS[options.preset]

"""pi-jev-context-curator: every few turns, whole messages that Jev finds unneeded are removed."""

from collections import defaultdict

from jev_tidy.context.messages import calls_of, first_line, own_words, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.candidates import Scope, calls_before, label_of
from jev_tidy.policy.case import Candidate
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.parts import Decider, Delivery, Evidence, OwnCommand, OwnSettings, Preset
from jev_tidy.policy.presets.thresholds import drop_whole
from jev_tidy.policy.trigger import Moment, Progress, Reason, Trigger
from jev_tidy_protocol.events import Boundary, Model


class EveryFewTurns(Trigger):
    """At the end of every `frequency`th turn, or of the turn after a first failure, above `minTokens`."""

    name = "cadence"

    def why(self, boundary: Boundary, moment: Moment, options: Options, progress: Progress) -> Reason | None:
        is_due = progress.turns >= options.frequency or progress.failures == 1
        in_time = boundary.kind == "turn_end" and boundary.outcome == "completed"
        return "cadence" if in_time and is_due and moment.tokens > options.min_tokens else None

    def wake_tokens(self, model: Model) -> int | None:
        return 0

    def next_pass(self, model: Model, options: Options, progress: Progress) -> str:
        turns = max(1, options.frequency - progress.turns)
        return (
            f"in {turns:,} turn{'s' * (turns > 1)} (every {options.frequency}),"
            f" above {options.min_tokens:,} tokens, keeping from {options.keep_threshold:g}"
        )


def units(view: Projection, scope: Scope) -> list[Candidate]:
    """Each message of the user or the model with its results, except the first, the latest and the current request."""
    pairs: defaultdict[int, list[Pair]] = defaultdict(list)
    for pair in view.pairs:
        pairs[pair.call_position].append(pair)
    free = {call.id for call in calls_before(view, scope, len(view.slots)) if not call.paid_files}
    openers = [position for position in view.spoken if view.slots[position].role in ("user", "assistant")]
    request, found = view.latest("user"), []
    for position in openers[1:-1]:
        slot, own = view.slots[position], tuple(pairs[position])
        whole = len(own) == len(calls_of(slot.message))
        words = own_words(slot.message)
        protected = position == request or slot.id in scope.pinned_ids or words != text_of(slot.message)
        if whole and not protected and all(pair.result.id in free for pair in own):
            slots = (slot, *(pair.result for pair in own))
            label = label_of(own[0]) if own else f"{slot.role}: {first_line(words)}"
            found.append(Candidate(slot.id, "unit", label, position, slots, sum(s.tokens for s in slots), own))
    return found


PRESET = Preset(
    description="Behave as pi-jev-context-curator",
    when=EveryFewTurns(),
    candidates=units,
    evidence=Evidence({"unit": ("essential",)}, judged_once=True, without_jev="idle", model_variable="JEV_MODEL"),
    decision=Decider(drop_whole),
    delivery=Delivery(lists_removals="curated context — cumulative removed"),
    settings=OwnSettings(
        {"minReductionRatio": 0, "evidence": "excerpt"},
        variables={
            "CURATOR_JEV_THRESHOLD": "keepThreshold",
            "CURATOR_JEV_MIN_TOKENS": "minTokens",
            "CURATOR_JEV_FREQUENCY": "frequency",
            "CURATOR_JEV_ENABLED": "enabled",
            "CURATOR_JEV_DEBUG": "debug",
        },
    ),
    command=OwnCommand(
        "jev-context-curator",
        "Remove context that Jev finds unneeded",
        {
            "status": "State, settings, key and savings",
            "on": "Turn curation on for this session",
            "off": "Turn curation off for this session",
            "stats": "Removals and cost in detail",
            "cost": "What Jev has cost in this session",
            "removed": "List the removed units",
            "reset": "Restore the removed units and judge them anew",
            "threshold": "Keep a unit from this score up",
            "min-tokens": "Curate only above this many tokens",
            "frequency": "Ask Jev at every Nth request",
        },
        settings={"threshold": "keepThreshold", "min-tokens": "minTokens", "frequency": "frequency"},
    ),
)

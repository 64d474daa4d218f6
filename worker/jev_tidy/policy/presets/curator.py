"""pi-jev-context-curator: every few turns, whole messages that Jev finds unneeded are removed."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jev_tidy.context.actions import call_input
from jev_tidy.context.messages import blocks_of, calls_of, first_line, own_words, text_of
from jev_tidy.context.projection import Pair
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import calls_before, label_of
from jev_tidy.policy.job import Candidate, Decision, Job, Verdicts
from jev_tidy.policy.presets.base import OwnCommand, Preset
from jev_tidy.policy.presets.thresholds import drop_whole
from jev_tidy.policy.timing import Moment, Reason
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.records import RECORD_VERSION, REMOVED_TYPE, Custom, Record, Removed

_REMOVED_CHARS = 20_000
"""The transcript shows this much of a removed unit. All of it is still in the session."""


class Curator(Preset):
    description = "Behave as pi-jev-context-curator"
    questions = {"unit": ("essential",)}
    without_jev = "idle"
    route_arguments = {"model_variable": "JEV_MODEL"}
    defaults = {"minReductionRatio": 0, "evidence": "excerpt"}
    variables = {
        "CURATOR_JEV_THRESHOLD": "keepThreshold",
        "CURATOR_JEV_MIN_TOKENS": "minTokens",
        "CURATOR_JEV_FREQUENCY": "frequency",
        "CURATOR_JEV_ENABLED": "enabled",
        "CURATOR_JEV_DEBUG": "debug",
    }
    command = OwnCommand(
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
    )

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        """At the end of every `frequency`th turn, or of the turn after a first failure, above `minTokens`."""
        is_due = now.since.turns >= now.options.frequency or now.since.failures == 1
        in_time = boundary.kind == "turn_end" and boundary.outcome == "completed"
        return "cadence" if in_time and is_due and now.tokens > now.options.min_tokens else None

    def wake_tokens(self, now: Moment) -> int:
        return 0

    def next_pass(self, now: Moment) -> str:
        options, turns = now.options, max(1, now.options.frequency - now.since.turns)
        return (
            f"in {turns:,} {'turn' if turns == 1 else 'turns'} (every {options.frequency}),"
            f" above {options.min_tokens:,} tokens, keeping from {options.keep_threshold:g}"
        )

    def candidates(self, job: Job) -> list[Candidate]:
        """Returns each message with its results, except the first, the latest and the current request."""
        view = job.view
        pairs: defaultdict[int, list[Pair]] = defaultdict(list)
        for pair in view.pairs:
            pairs[pair.call_position].append(pair)
        free = {call.id for call in calls_before(job, len(view.slots)) if not call.paid_files}
        openers = [position for position in view.spoken if view.slots[position].role in ("user", "assistant")]
        request = view.latest("user")
        found = []
        for position in openers[1:-1]:
            slot, own = view.slots[position], tuple(pairs[position])
            whole = len(own) == len(calls_of(slot.message))
            protected = (
                position == request or slot.id in job.pinned_ids or own_words(slot.message) != text_of(slot.message)
            )
            if whole and not protected and all(pair.result.id in free for pair in own):
                found.append(_unit(slot, position, own))
        return found

    def score_key(self, job: Job, candidate: Candidate) -> str:
        """A score stands for the whole session, for any unit with the same content."""
        blocks = [(slot.role, replace(block, id="")) for slot in candidate.slots for block in blocks_of(slot.message)]
        has_image = any(block.type == "image" for _, block in blocks)  # Its data never reaches the worker.
        content = hashlib.blake2b(msgspec.json.encode(blocks), digest_size=12).hexdigest()
        return f"{job.resets} {candidate.id if has_image else content}"

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return drop_whole(job, verdicts.scores)

    def records(self, record: Record, decisions: Sequence[Decision]) -> tuple[Custom, ...]:
        """Each removal gets its own entry in the transcript."""
        units = [decision.candidate for decision in decisions if decision.action != "keep"]
        removed = [Removed(RECORD_VERSION, unit.id, unit.label, unit.tokens, _transcript(unit)) for unit in units]
        return (*super().records(record, decisions), *(Custom(REMOVED_TYPE, each) for each in removed))

    def comment(self, saved: str) -> str:
        return f"curated context — cumulative removed: {saved}"


def _unit(slot: Slot, position: int, pairs: tuple[Pair, ...]) -> Candidate:
    slots = (slot, *(pair.result for pair in pairs))
    label = label_of(pairs[0]) if pairs else f"{slot.role}: {first_line(own_words(slot.message))}"
    return Candidate(slot.id, "unit", label, position, slots, sum(each.tokens for each in slots), pairs)


def _transcript(unit: Candidate) -> str:
    lines = []
    for slot in unit.slots:
        parts = [f"{b.name} {call_input(b)}" if b.type == "toolCall" else b.text for b in blocks_of(slot.message)]
        lines.append(f"{slot.role}: " + "\n".join(filter(None, parts)))
    return "\n".join(lines)[:_REMOVED_CHARS]

"""From scores to a checked plan of edits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import blocks_of
from jev_tidy.context.projection import Projection
from jev_tidy.policy.case import Case, Decision
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Edit, Omit, Replace


class Plan(msgspec.Struct, frozen=True):
    decisions: tuple[Decision, ...]
    edits: tuple[Edit, ...]
    freed_tokens: int


def make_plan(case: Case) -> Plan:
    """What has no score stays, so a bad or missing answer never causes a cut. Raises InvalidPlan."""
    preset = preset_of(case.options)
    scored = [c for c in case.candidates if len(case.scores.get(c.id, ())) == len(preset.evidence.questions[c.kind])]
    decided = {decision.candidate.id: decision for decision in preset.decision.decide(replace(case, candidates=scored))}
    decisions = tuple(decided.get(c.id) or Decision(c, "keep", "not scored") for c in case.candidates)
    edits = tuple(_edits(case.view, decisions))
    freed_tokens = case.view.tokens - validated(case.view, edits, preset.decision.results_only).tokens
    if preset.decision.at_most_half and freed_tokens > case.most_tokens:
        raise InvalidPlan("the plan would remove more than half of the context")
    return Plan(decisions, edits, freed_tokens)


def most_freeable_tokens(case: Case) -> int:
    """An upper bound that needs no judge."""
    preset = preset_of(case.options)
    tokens = sum(
        Decision(c, "cut" if preset.decision.results_only else "drop", "").freed_tokens for c in case.candidates
    )
    return min(tokens, case.most_tokens) if preset.decision.at_most_half else tokens


def shortfall(case: Case, freed_tokens: int) -> str | None:
    """Why freeing this much is not worth a pass, if it is not."""
    least = case.options.min_reduction_ratio
    if not case.candidates:
        return "everything in the context is recent, short, pinned, already cut or not a tool's output"
    if freed_tokens <= 0:
        return "nothing can be freed"
    if freed_tokens < least * case.view.tokens:
        return f"only {freed_tokens * 100 // case.view.tokens}% can be freed, and a pass needs {least:.0%}"
    if freed_tokens < case.needed_tokens:
        return "the context would still be too full"
    return None


def _edits(view: Projection, decisions: Sequence[Decision]) -> Iterator[Edit]:
    leaving: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for decision in decisions:
        candidate = decision.candidate
        match decision.action, candidate.kind:
            case "cut", _:
                yield Replace(candidate.id, (decision.text,))
            case "drop", "unit":
                yield from (Omit(slot.id) for slot in candidate.slots)
            case "drop", "call":
                leaving[candidate.position][candidate.pairs[0].block_index] = decision.text
                yield Omit(candidate.id)
            case "drop", "prose":
                blocks = blocks_of(candidate.slots[0].message)
                leaving[candidate.position] |= {at: "" for at, block in enumerate(blocks) if block.type == "text"}
    for position, stubs in leaving.items():
        slot = view.slots[position]
        blocks = blocks_of(slot.message)
        parts = [part for index in range(len(blocks)) if (part := stubs.get(index, index)) != ""]
        speaks = any(isinstance(p, str) or blocks[p].type == "toolCall" or blocks[p].text.strip() for p in parts)
        yield Replace(slot.id, tuple(parts)) if speaks else Omit(slot.id)

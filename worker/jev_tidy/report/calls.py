"""One row for each call, however many passes judged it."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import call_input, image_count, own_words, text_of
from jev_tidy.policy.case import Candidate, Decision
from jev_tidy.report.excerpts import Excerpt, Excerpts
from jev_tidy.runtime.timeline import Pass

MOST_OTHER_VERDICTS = 3


class Verdict(msgspec.Struct, frozen=True):
    """What one pass made of one call."""

    number: int
    of: Pass
    decision: Decision

    @property
    def outcome(self) -> str:
        if self.decision.action == "keep":
            return "kept"
        if self.of.outcome != "applied":
            return "unapplied"
        return "cut" if self.decision.action == "cut" else "dropped"

    @property
    def freed_tokens(self) -> int:
        return self.decision.freed_tokens if self.outcome in ("cut", "dropped") else 0

    @property
    def scores(self) -> list[tuple[str, float]]:
        """Each with the name of its question. The rules' scores mean something only against a threshold."""
        if self.of.judge == "rules" and self.of.threshold is None:
            return []
        candidate = self.decision.candidate
        names = iter(self.of.questions.get(candidate.kind, ()))
        return [(next(names, "score"), score) for score in self.of.scores.get(candidate.id, ())]

    @property
    def threshold(self) -> float | None:
        return self.of.prose_threshold if self.decision.candidate.kind == "prose" else self.of.threshold


class Call(msgspec.Struct, frozen=True):
    verdict: Verdict
    others: list[Verdict]
    tool: str
    subject: str
    arguments: Excerpt | None
    """Only where `subject` does not say it all."""
    images: int
    original: Excerpt
    digest: Excerpt | None


def verdicts_by_call(passes: Sequence[Pass]) -> list[list[Verdict]]:
    """The verdict that counts comes last: the latest that changed the call, or else the latest."""
    found = defaultdict(list)
    for number, one in enumerate(passes, 1):
        for decision in one.decisions:
            found[decision.candidate.id].append(Verdict(number, one, decision))
    return [sorted(all_, key=lambda verdict: verdict.outcome in ("cut", "dropped")) for all_ in found.values()]


def call_of(verdicts: list[Verdict], excerpts: Excerpts) -> Call:
    *others, verdict = verdicts
    candidate, digest = verdict.decision.candidate, verdict.decision.text
    original = "\n\n".join(filter(None, (text_of(slot.message) for slot in candidate.slots)))
    tool, subject = _name(candidate)
    arguments = [pair.call.arguments for pair in candidate.pairs]
    said = not arguments or (excerpts.line(subject) == subject and _values(arguments) == [subject])
    return Call(
        verdict=verdict,
        others=others[-MOST_OTHER_VERDICTS:],
        tool=excerpts.line(tool, 40),
        subject=excerpts.line(subject),
        arguments=None if said else excerpts.add("\n".join(map(_listed, arguments))),
        images=sum(image_count(slot.message) for slot in candidate.slots),
        original=excerpts.add(original),
        digest=excerpts.add_digest(digest, original if verdict.decision.action == "cut" else subject)
        if digest
        else None,
    )


def _name(candidate: Candidate) -> tuple[str, str]:
    """The candidate's label is the last resort: it is already shortened, perhaps in the middle of a secret."""
    if candidate.pairs:
        return candidate.pairs[0].call.name, call_input(candidate.pairs[0].call)
    if words := own_words(candidate.slots[0].message):
        return candidate.slots[0].role, words
    tool, _, subject = candidate.label.partition(" ")
    return tool, subject


def _values(arguments: list[object]) -> list[object]:
    return [value for one in arguments if isinstance(one, dict) for value in one.values()]


def _listed(arguments: object) -> str:
    """Strings stand unescaped, for the reader and for the patterns of redaction."""
    if not isinstance(arguments, dict):
        return as_json(arguments)
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else as_json(value)}" for name, value in arguments.items()
    )

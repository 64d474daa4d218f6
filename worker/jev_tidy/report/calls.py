"""One row for each call, however many passes judged it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.estimate import as_json, block_chars, text_tokens, tokens_of
from jev_tidy.context.messages import call_input, call_paths, image_count, own_words, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.calls import file_lines
from jev_tidy.policy.candidates import candidate_of
from jev_tidy.policy.job import Candidate, Decision
from jev_tidy.report.excerpts import Excerpt, Excerpts
from jev_tidy.runtime.passes import Pass
from jev_tidy_protocol.records import Kept

MOST_OTHER_CHOICES = 3
_CHANGES = ("cut", "dropped", "folded")
_FATES = {
    "whole": "quoted whole",
    "part": "quoted in part",
    "file": "lines of its file are quoted",
    "named": "named",
    "counted": "counted with its repeats",
    "out": "left out; the model can recall it",
}


class Choice(msgspec.Struct, frozen=True):
    """What one pass made of one call."""

    number: int
    of: Pass
    decision: Decision
    folded_tokens: int | None = None
    """Where a fold took it, how much of the context it filled until then."""
    latest: tuple[int, str] | None = None
    """Each fold is made anew, so a later one may hold less of the call: the last one's number, and what it holds."""

    @property
    def outcome(self) -> str:
        if self.folded_tokens is not None:
            return "folded"
        if self.decision.action == "keep":
            return "kept"
        if self.of.outcome != "applied":
            return "unapplied"
        return "cut" if self.decision.action == "cut" else "dropped"

    @property
    def freed_tokens(self) -> int:
        """On the provider's scale."""
        if self.folded_tokens is not None:
            return round(self.of.scale * max(0, self.folded_tokens - text_tokens(self.decision.text)))
        return round(self.of.scale * self.decision.freed_tokens) if self.outcome in _CHANGES else 0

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
    choices: list[Choice]
    """Those that changed it, or else the latest."""
    others: list[Choice]
    tool: str
    subject: str
    is_path: bool
    arguments: Excerpt | None
    """Only where `subject` does not say it all."""
    images: int
    original: Excerpt
    first_line: int
    """The number that the marks in a digest give to the original's first line."""
    remains: list[tuple[Choice, Excerpt]]


def choices_by_call(passes: Sequence[Pass]) -> list[list[Choice]]:
    """In the order of the passes."""
    found = defaultdict(list)
    numbered = list(enumerate(passes, 1))
    applied = [(number, one) for number, one in numbered if one.fold and one.outcome == "applied"]
    folds = {number: {kept.id: kept for kept in one.kept} for number, one in applied}
    for number, one in numbered:
        folded = _folded(number, one, folds) if number in folds else ()
        for choice in (*folded, *(Choice(number, one, decision) for decision in one.decisions)):
            found[choice.decision.candidate.id].append(choice)
    return list(found.values())


def _folded(number: int, one: Pass, folds: dict[int, dict[str, Kept]]) -> Iterator[Choice]:
    shown_tokens, last = {slot.id: slot.tokens for slot in one.folded_slots}, max(folds)
    for pair in Projection([Slot.of(slot.entry) for slot in one.folded_slots]).pairs:
        call, kept = candidate_of(pair), folds[number].get(pair.result.id)
        text = one.fold.summary[kept.start : kept.stop] if one.fold and kept and kept.fate != "out" else ""
        latest = (last, _fate(folds[last], call.id)) if last > number else None
        tokens = shown_tokens[call.id] + tokens_of(block_chars(pair.call))
        yield Choice(number, one, Decision(call, "drop", _fate(folds[number], call.id), text), tokens, latest)


def _fate(fold: dict[str, Kept], call_id: str) -> str:
    if not fold:
        return "folded by a release that did not record what it kept"
    return _FATES[fold[call_id].fate if call_id in fold else "out"]


def call_of(choices: list[Choice], excerpts: Excerpts) -> Call:
    changes = list({choice.outcome: choice for choice in choices if choice.outcome in _CHANGES}.values())
    counting = changes or choices[-1:]
    candidate = counting[-1].decision.candidate
    original = "\n\n".join(filter(None, (text_of(slot.message) for slot in candidate.slots)))
    tool, subject = _name(candidate)
    arguments = [pair.call.arguments for pair in candidate.pairs]
    shown = excerpts.subject(subject)
    said = not arguments or (shown == subject and _values(arguments) == [subject])
    is_path = bool(candidate.pairs) and subject in call_paths(candidate.pairs[0].call)
    numbers = file_lines(candidate.pairs[0]) if candidate.kind == "call" and candidate.pairs else None

    def remains(choice: Choice) -> Excerpt:
        text = choice.decision.text
        if choice.outcome == "folded":
            return excerpts.add(text)
        return excerpts.add_digest(text, original if choice.decision.action == "cut" else subject)

    return Call(
        choices=counting,
        others=[choice for choice in choices if not any(choice is it for it in counting)][-MOST_OTHER_CHOICES:],
        tool=excerpts.line(tool, 40),
        subject=shown,
        is_path=is_path,
        arguments=None if said else excerpts.add("\n".join(map(listed, arguments))),
        images=sum(image_count(slot.message) for slot in candidate.slots),
        original=excerpts.add(original),
        first_line=numbers.start if numbers else 1,
        remains=[(choice, remains(choice)) for choice in counting if choice.decision.text],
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


def listed(arguments: object) -> str:
    """Strings stand unescaped, for the reader and for the patterns of redaction."""
    if not isinstance(arguments, dict):
        return as_json(arguments)
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else as_json(value)}" for name, value in arguments.items()
    )

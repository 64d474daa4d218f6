"""One row for each call or message, however many passes judged it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.actions import call_input
from jev_tidy.context.estimate import as_json, block_chars, text_tokens, tokens_of
from jev_tidy.context.messages import image_count, is_fold, own_words, shown_text, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import candidate_of
from jev_tidy.policy.job import Candidate, Decision
from jev_tidy.report.excerpts import Excerpt, Excerpts
from jev_tidy.runtime.passes import Pass

_FATES = {
    "whole": ("folded", "quoted whole"),
    "part": ("folded", "quoted in part"),
    "file": ("folded", "lines of its file are quoted"),
    "counted": ("counted", "with its repeats"),
    "named": ("named", "without its output"),
    "out": ("left out", "the model can recall it"),
    "unknown": ("folded", "by a release that did not record what it kept"),
}
"""Each fate in a fold has an outcome, and the words that follow it."""
_SPEAKERS = {"user": "you", "assistant": "the model", "bashExecution": "you ran"}


class Choice(msgspec.Struct, frozen=True):
    """What one pass made of one call or message."""

    number: int
    of: Pass
    decision: Decision
    fate: str = ""
    """Only of a fold."""

    @property
    def outcome(self) -> str:
        if self.fate:
            return _FATES[self.fate][0]
        if self.decision.action == "keep":
            return "kept"
        if self.of.outcome != "applied":
            return "unapplied"
        return "cut" if self.decision.action == "cut" else "dropped"

    @property
    def tokens(self) -> int:
        """The size of the original with its calls, on the provider's scale."""
        candidate = self.decision.candidate
        input_chars = sum(block_chars(pair.call) for pair in candidate.pairs if candidate.kind == "call")
        return round(self.of.scale * (candidate.tokens + tokens_of(input_chars)))

    @property
    def scores(self) -> list[tuple[str, float]]:
        """Each comes with the name of its question. The rules' scores mean something only against a threshold."""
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
    tool: str
    subject: str
    arguments: Excerpt | None
    """Only where `subject` does not say it all."""
    images: int
    original: Excerpt
    remains: list[tuple[Choice, Excerpt]]


def choices_by_call(passes: Sequence[Pass]) -> list[list[Choice]]:
    """Returns each call's choices, in the order of the passes."""
    found = defaultdict(list)
    folded: dict[str, Decision] = {}
    for number, one in enumerate(passes, 1):
        by_fold = _folded(number, one, folded) if one.fold and one.outcome == "applied" else ()
        for choice in (*by_fold, *(Choice(number, one, decision) for decision in one.decisions)):
            found[choice.decision.candidate.id].append(choice)
    return list(found.values())


def _folded(number: int, one: Pass, folded: dict[str, Decision]) -> Iterator[Choice]:
    """Yields what this fold changes. Each is made anew, so `folded` follows what last became of every item."""
    folded.update((item.id, Decision(item, "keep", "")) for item in _items(one.folded_slots))
    by_id = {kept.id: kept for kept in one.kept}
    otherwise = "out" if by_id else "unknown"
    for last in folded.values():
        item = last.candidate
        kept = by_id.get(item.id)
        fate = kept.fate if kept else otherwise
        if fate == "whole" and image_count(item.slots[0].message):
            fate = "part"
        text = one.fold.summary[kept.start : kept.stop] if one.fold and kept else ""
        now = Decision(item, "drop", _FATES[fate][1], text)
        # A line of names changes with the other calls on it, which is no news of this one.
        if now.reason != last.reason or (fate == "part" and text != last.text):
            folded[item.id] = now
            yield Choice(number, one, now, fate)


def _items(slots: Sequence[Slot]) -> Iterator[Candidate]:
    """Yields each call and each message with words, as it was before any cut."""
    originals = Projection([Slot.of(slot.entry) for slot in slots])
    pairs = {pair.result.id: pair for pair in originals.pairs}
    for slot in originals.slots:
        if pair := pairs.get(slot.id):
            yield candidate_of(pair)
        elif _text(slot).strip() and not is_fold(slot.entry):
            tokens = text_tokens(_text(slot)) if slot.role == "assistant" else slot.tokens
            yield Candidate(slot.id, "prose", "", 0, (slot,), tokens)


def _text(slot: Slot) -> str:
    return text_of(slot.message) if slot.role in ("assistant", "toolResult") else shown_text(slot.message)


def call_of(choices: list[Choice], excerpts: Excerpts) -> Call:
    counting = [choice for choice in choices if choice.outcome not in ("kept", "unapplied")] or choices[-1:]
    candidate = counting[-1].decision.candidate
    original = "\n\n".join(filter(None, map(_text, candidate.slots)))
    tool, subject = _name(candidate)
    shown = excerpts.subject(subject)
    arguments = _arguments(candidate, shown)

    def remains(choice: Choice) -> Excerpt:
        text = choice.decision.text
        if choice.fate:
            return excerpts.add(text)
        return excerpts.add_digest(text, original if choice.decision.action == "cut" else subject)

    return Call(
        choices=counting,
        tool=excerpts.line(tool, 40),
        subject=shown,
        arguments=excerpts.add(arguments) if arguments else None,
        images=sum(image_count(slot.message) for slot in candidate.slots),
        original=excerpts.add(original),
        remains=[(choice, remains(choice)) for choice in counting if choice.decision.text],
    )


def _arguments(candidate: Candidate, heading: str) -> str:
    """Returns the arguments of its calls, unless the row's heading says it all."""
    arguments = [pair.call.arguments for pair in candidate.pairs]
    values = [value for one in arguments if isinstance(one, dict) for value in one.values()]
    return "" if values == [heading] else "\n".join(map(listed, arguments))


def _name(candidate: Candidate) -> tuple[str, str]:
    """The candidate's label is the last resort: it is already shortened, perhaps in the middle of a secret."""
    if candidate.pairs:
        return candidate.pairs[0].call.name, call_input(candidate.pairs[0].call)
    slot = candidate.slots[0]
    if slot.role != "toolResult" and (words := own_words(slot.message) or _text(slot)):
        return f"{_SPEAKERS.get(slot.role, 'a note')}:", words.strip()
    tool, _, subject = candidate.label.partition(" ")
    return tool, subject


def listed(arguments: object) -> str:
    """Strings stand unescaped, for the reader and for the patterns of redaction."""
    if not isinstance(arguments, dict):
        return as_json(arguments)
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else as_json(value)}" for name, value in arguments.items()
    )

"""The texts that compete for the room that is left in a fold, each with how much it counts."""

import math
from collections.abc import Iterator, Mapping, Sequence

from jev_tidy.context.messages import call_input, calls_of, text_of
from jev_tidy.context.projection import Pair
from jev_tidy.policy.digest.appraisal import shown_text
from jev_tidy.policy.digest.draft import Source, Title
from jev_tidy.policy.digest.source import files_shown, strings_in
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.fold.calls import path_label
from jev_tidy.policy.fold.past import Past
from jev_tidy.policy.fold.quoting import closing_rows, label
from jev_tidy.policy.ranking import Ranked, Tier

_HALF_MESSAGES, _FADE = 30, 0.5
"""Names fade slowly: a third of their worth is left after 240 messages."""
_FAR_MESSAGES = 300
"""Past this age a text is most likely of a finished task, and fades fast."""
_OUTPUT_CARE, _TYPED_CARE = 1.5, 3
"""Beside 1 for a file or for prose."""
_LANDMARKS, _OF_A_FAILURE = 0.08, 8
"""Beside 1 in a cut, where the digest is all that tells how a call went."""
_USUAL_CHARS, _MOST_OUTPUT_CHARS = 3000, 3000
_OF_WHOLE = 4
"""For what would be kept whole if it fitted."""
_PROSE_HEAT = 150
_REPORT_MESSAGES, _REMARK_MESSAGES = 60, 6
"""The ages at which they are worth half."""
_TITLES = {
    "assistant": "said",
    "compactionSummary": "pi's summary of what came before",
    "branchSummary": "pi's summary of a branch that was left",
    "custom": "a note from an extension",
}
_TIER_FACTORS = {Tier.SPENT: 0.3, Tier.ORDINARY: 1, Tier.WANTED_BY_JEV: 3, Tier.ASKED_FOR: 1}


def _care(past: Past, position: int, factor: float) -> int:
    faded = math.pow(1 + past.age(position) / _HALF_MESSAGES, _FADE)
    return math.ceil(100 * factor * _nearness(past, position) / faded)


def _nearness(past: Past, position: int) -> float:
    return 1 / (1 + (past.age(position) / _FAR_MESSAGES) ** 2)


def _judged(ranked: Ranked | None) -> float:
    return ranked.jev_factor * _TIER_FACTORS[ranked.tier] if ranked else 1


def _of_bulk(text: str) -> float:
    """The model does not use ten times as much of a listing that is ten times as long."""
    return math.pow(_USUAL_CHARS / max(len(text), _USUAL_CHARS), 0.7)


def is_report(past: Past, position: int) -> bool:
    """What the model says when it stops tells what it did; a remark between calls only what it is about to do."""
    slot = past.slots[position]
    if slot.role == "assistant":
        return not calls_of(slot.message)
    return slot.role in _TITLES


def spoken(past: Past, position: int) -> Source | None:
    """The model's prose, a summary, an extension's note, or a command that the user ran."""
    slot = past.slots[position]
    message = slot.message
    if message is None or message.role in ("user", "toolResult"):
        return None
    text = "\n".join(filter(None, (text_of(message), message.summary, message.output))).strip("\n")
    if not (text.strip() or message.command):
        return None
    what = _TITLES.get(message.role) or f"the user ran {label(message.command, 160)}"
    lately = 1 / (1 + past.age(position) / (_REPORT_MESSAGES if is_report(past, position) else _REMARK_MESSAGES))

    def heat(lines: Sequence[str], _: object) -> float:
        """A report opens with what was done, and closes with what the user's next message answers."""
        is_end = text.startswith(lines[0]) or text.rstrip().endswith(lines[-1])
        return _PROSE_HEAT * lately * (3 if is_end else 1) * sum(map(len, lines))

    return Source(
        text,
        _care(past, position, 1),
        path="" if message.command else "said.md",
        command=message.command,
        landmarks=_LANDMARKS,
        heat=None if message.command else heat,
        withheld=closing_rows(text),
        title=Title(f"- {what} id={slot.id}"),
    )


def of_call(past: Past, pair: Pair, title: Title, ranked: Ranked | None) -> Iterator[Source]:
    """Its input, where the title leaves some out, and its output."""
    result, position, failed = pair.result.message, pair.result_position, pair.failed
    if pair.result.id in past.whole.outdated:
        return
    typed = "\n".join(text for _, text in strings_in(pair.call.arguments))
    if call_input(pair.call).strip() not in title.text and not failed:
        care = _care(past, position, 1)
        yield Source(typed, care, path="input", landmarks=0, withheld=closing_rows(typed), title=title)
    else:
        yield Source("", 1, landmarks=0, title=title)
    stands = failed and not (ranked and ranked.tier == Tier.SPENT)
    is_whole = pair.result.id in past.whole.kinds
    text = shown_text(result).rstrip("\n")
    yield Source(
        text,
        _care(past, position, _OUTPUT_CARE * _judged(ranked) * (_OF_WHOLE if is_whole else _of_bulk(text))),
        path=next(iter(files_shown(pair)), ""),
        command=call_input(pair.call),
        most_chars=len(text) * 2 if is_whole else int(_MOST_OUTPUT_CHARS * _judged(ranked)) + _USUAL_CHARS,
        landmarks=_LANDMARKS * (_OF_A_FAILURE if stands else 1),
        heat=(lambda lines, _: _PROSE_HEAT * sum(map(len, lines))) if is_whole else None,
        withheld=closing_rows(text) + past.outdated.rows(text, pair),
        title=title,
    )


def of_file(past: Past, file: File, ranking: Mapping[str, Ranked]) -> Iterator[Source]:
    """One for each stretch of it that is known."""
    text = file.text()
    ranked, ids = ranking.get(text.read_id), text.source_ids[:1] + text.source_ids[1:][-1:]
    doubt = "; may have changed since" * text.unsure
    title = Title(f"### {path_label(file)} (id={', '.join(ids)}{doubt})")
    judged = ranked.jev_factor * (3 if ranked.tier == Tier.WANTED_BY_JEV else 1) if ranked else 1
    judged = max(judged, 1) if file.changes else judged
    judged *= _OF_WHOLE if text.read_id in past.whole.kinds else 1
    heat, nearness = past.heat.of(file), _nearness(past, file.used_at)
    for region in text.regions:
        first, body = region.first_line, region.text.removesuffix("\n")
        yield Source(
            body,
            _care(past, file.used_at, judged),
            path=file.path,
            numbers=range(first, first + region.length) if first else None,
            landmarks=_LANDMARKS,
            heat=lambda lines, names: heat(lines, names) * judged * nearness,
            changed=text.edited_at if past.age(file.used_at) < _FAR_MESSAGES else (),
            withheld=closing_rows(body),
            title=title,
        )


def typed(past: Past, start: int) -> Iterator[tuple[str, int]]:
    for position in range(start, past.end):
        if past.slots[position].role == "assistant":
            yield shown_text(past.slots[position].message), _care(past, position, _TYPED_CARE)

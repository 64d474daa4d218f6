"""Spends one budget on the lines of all the outputs of a pass, the most telling for their length first."""

import heapq
from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.digest.excerpt import Excerpt
from jev_tidy.policy.digest.landmarks import landmarks
from jev_tidy.policy.digest.names import names_of, spaced, unchained, weight
from jev_tidy.policy.digest.source import file_lines, files_shown, strings_in

_REACH_CHARS = 2_000_000
"""How much text is weighed at once. It bounds memory, and a pass over a million-token context still fits."""
_LEAST_WEIGHT = 30
"""A line with a new word or two is a scrap. Its room is better spent on joining the lines that say more."""


class Output(msgspec.Struct, frozen=True, gc=False):
    """A result that is to be cut."""

    pair: Pair
    most_chars: int
    care: int
    """How much its lines count beside another output's, from 1 up."""
    outlined: bool
    """Whether its definitions count: not where a later output has taken its place."""


_Offer = tuple[float, int, int, int, tuple[bytes, ...]]
"""A line on the heap: its value for its length, negated; its excerpt and index; its value as a landmark; its names."""


def digests(view: Projection, outputs: Sequence[Output], budget_chars: int) -> Iterator[tuple[str, int]]:
    """For each output its digest, and how many of the output's characters that holds."""
    known = _names_that_stay(view, {output.pair.result.id for output in outputs})
    room_chars = sum(output.most_chars for output in outputs)
    for batch in _batches(outputs):
        batch_chars = sum(output.most_chars for output in batch)
        share_chars = budget_chars * batch_chars // max(room_chars, 1)
        excerpts = [Excerpt(text_of(output.pair.result.message), file_lines(output.pair)) for output in batch]
        left_chars = _keep_telling_lines(batch, excerpts, known, share_chars)
        for output, excerpt in zip(reversed(batch), reversed(excerpts), strict=True):
            left_chars -= excerpt.narrow_gaps(min(left_chars, output.most_chars - excerpt.chars))
        budget_chars -= share_chars - left_chars
        room_chars -= batch_chars
        yield from map(Excerpt.render, excerpts)


def _names_that_stay(view: Projection, cut_ids: set[str]) -> set[bytes]:
    """Thinking does not count: most providers drop it after its turn."""
    texts: list[str] = []
    chars = 0
    for slot in reversed(view.slots):
        if (message := slot.message) and slot.id not in cut_ids and not message.exclude_from_context:
            typed = [text for block in blocks_of(message) for _, text in strings_in(block.arguments)]
            texts.append("\n".join([text_of(message), message.summary, message.command, message.output, *typed]))
            if (chars := chars + len(texts[-1])) > _REACH_CHARS:
                break
    return names_of(spaced("\n".join(texts)))


def _batches(outputs: Sequence[Output]) -> Iterator[Sequence[Output]]:
    start = chars = 0
    for end, output in enumerate(outputs, 1):
        chars += len(text_of(output.pair.result.message))
        if chars > _REACH_CHARS or end == len(outputs):
            yield outputs[start:end]
            start, chars = end, 0


def _keep_telling_lines(outputs: Sequence[Output], excerpts: list[Excerpt], known: set[bytes], left_chars: int) -> int:
    """Greedy cover. A name counts once, so a line only loses value, and is weighed anew when it comes to the top."""
    offers, values = _offers(outputs, excerpts, known)
    heapq.heapify(offers)
    while offers:
        offered, which, index, landmark, names = heapq.heappop(offers)
        output, excerpt = outputs[which], excerpts[which]
        value = landmark + sum(map(values.__getitem__, names))
        if value < _LEAST_WEIGHT * output.care:
            continue
        if (now := -value / (excerpt.sizes[index] + excerpt.gap_chars)) != offered:
            heapq.heappush(offers, (now, which, index, landmark, names))
        elif (cost := excerpt.cost(index)) <= min(left_chars, output.most_chars - excerpt.chars):
            excerpt.keep(index)
            left_chars -= cost
            for name in names:
                values[name] = 0
    return left_chars


def _offers(
    outputs: Sequence[Output], excerpts: list[Excerpt], known: set[bytes]
) -> tuple[list[_Offer], dict[bytes, int]]:
    """The lines that tell something, and the value of each name: more where several outputs hold it."""
    texts = [spaced("\n".join(excerpt.lines)) for excerpt in excerpts]
    cares: dict[bytes, int] = {}
    for output, text in zip(outputs, texts, strict=True):
        for name in names_of(text) - known:
            cares[name] = cares.get(name, 0) + output.care
    values = {name: value * care for name, care in cares.items() if (value := weight(name))}
    among_new = frozenset(values).intersection
    offers = []
    for which, (output, excerpt, text) in enumerate(zip(outputs, excerpts, texts, strict=True)):
        marks = landmarks(excerpt.lines, bool(files_shown(output.pair)), output.outlined)
        for index, (chains, words) in enumerate(zip(text.split(b"\n"), unchained(text).split(b"\n"), strict=True)):
            names = among_new(chains.split() if chains == words else chains.split() + words.split())
            if names or index in marks:
                landmark = marks.get(index, 0) * output.care
                value = landmark + sum(map(values.__getitem__, names))
                offers.append((-value / (excerpt.sizes[index] + excerpt.gap_chars), which, index, landmark, (*names,)))
    return offers, values

"""Spends one budget on the lines of all the outputs of a pass, the most telling for their length first."""

import heapq
from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.digest.appraisal import REACH_CHARS, Appraiser
from jev_tidy.policy.digest.excerpt import Excerpt
from jev_tidy.policy.digest.landmarks import Landmarks
from jev_tidy.policy.digest.names import spaced, unchained
from jev_tidy.policy.digest.source import file_lines, files_shown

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
    """For each output its digest, and how many of its characters that holds. The last gets spare room first."""
    appraiser = Appraiser(view, {output.pair.result.id for output in outputs})
    room_chars = sum(output.most_chars for output in outputs)
    for batch in _batches(outputs):
        batch_chars = sum(output.most_chars for output in batch)
        share_chars = budget_chars * batch_chars // max(room_chars, 1)
        drafts = [_Draft(output) for output in batch]
        values = appraiser.values([draft.chains for draft in drafts], [output.care for output in batch])
        left_chars = _keep_telling_lines(drafts, values, share_chars)
        for draft in reversed(drafts):
            left_chars -= draft.excerpt.narrow_gaps(min(left_chars, draft.room_chars))
        budget_chars -= share_chars - left_chars
        room_chars -= batch_chars
        yield from (draft.excerpt.render() for draft in drafts)
        del drafts, values  # Or two batches would be in memory at once.


class _Draft:
    """An output whose digest is being chosen."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.excerpt = Excerpt(text_of(output.pair.result.message), file_lines(output.pair))
        self.chains = spaced("\n".join(self.excerpt.lines))
        self._landmarks = Landmarks(self.excerpt.lines, bool(files_shown(output.pair)), output.outlined)

    @property
    def room_chars(self) -> int:
        return self.output.most_chars - self.excerpt.chars

    def offers(self, which: int, values: dict[bytes, int], new_names: frozenset[bytes]) -> Iterator[_Offer]:
        excerpt, care = self.excerpt, self.output.care
        lines = zip(self.chains.split(b"\n"), unchained(self.chains).split(b"\n"), strict=True)
        for index, (chains, words) in enumerate(lines):
            names = new_names.intersection(chains.split() if chains == words else chains.split() + words.split())
            landmark = self._landmarks.weight(index, bool(names)) * care
            if (value := landmark + sum(map(values.__getitem__, names))) >= _LEAST_WEIGHT * care:
                yield -value / (excerpt.sizes[index] + excerpt.gap_chars), which, index, landmark, (*names,)

    def keep(self, index: int, left_chars: int) -> int | None:
        """Keeps a line with its header, and returns their cost, or None if they do not fit."""
        excerpt, header = self.excerpt, self._landmarks.header_of(index)
        lines = [at for at in (header, index) if at is not None and not excerpt.kept[at]]
        if sum(map(excerpt.cost, lines)) > min(left_chars, self.room_chars):
            return None
        return sum(map(excerpt.keep, lines))


def _batches(outputs: Sequence[Output]) -> Iterator[Sequence[Output]]:
    start = chars = 0
    for end, output in enumerate(outputs, 1):
        chars += len(text_of(output.pair.result.message))
        if chars > REACH_CHARS or end == len(outputs):
            yield outputs[start:end]
            start, chars = end, 0


def _keep_telling_lines(drafts: Sequence[_Draft], values: dict[bytes, int], left_chars: int) -> int:
    """Greedy cover. A name counts once, so a line only loses value, and is weighed anew when it comes to the top."""
    new_names = frozenset(values)
    offers = [offer for which, draft in enumerate(drafts) for offer in draft.offers(which, values, new_names)]
    heapq.heapify(offers)
    while offers:
        offered, which, index, landmark, names = heapq.heappop(offers)
        draft = drafts[which]
        value = landmark + sum(map(values.__getitem__, names))
        if value < _LEAST_WEIGHT * draft.output.care:
            continue
        if (now := -value / (draft.excerpt.sizes[index] + draft.excerpt.gap_chars)) != offered:
            heapq.heappush(offers, (now, which, index, landmark, names))
        elif (cost := draft.keep(index, left_chars)) is not None:
            left_chars -= cost
            values.update(dict.fromkeys(names, 0))
    return left_chars

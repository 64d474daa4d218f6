"""Shares out a fold's room among the parts of the story, in the order of docs/folds.md."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from jev_tidy.context.actions import is_recall
from jev_tidy.context.estimate import IMAGE_CHARS
from jev_tidy.policy.excerpt import MARK_CHARS
from jev_tidy.policy.fold.page import Page
from jev_tidy.policy.fold.pieces import Call, Piece, Prompt
from jev_tidy.policy.fold.standing import standing
from jev_tidy.policy.sizes import (
    BINDING_SHARE,
    DONE_SHARE,
    GIVEN_SHARE,
    LINE_CHARS,
    PASTE_CHARS,
    PREFERENCE,
    SAID_SHARE,
    SHORT_CHARS,
    STANDING_SHARE,
)
from jev_tidy_protocol.entries import Image


def with_story(page: Page, most_chars: int, most_images: int, is_handoff: bool) -> Page:
    """Returns the page with parts 1 to 5. With its images, it is within `most_chars` unless its opening is not."""

    def room(share: float, later_share: float = 0) -> int:
        """Where little is left, a part shares it with the next."""
        return int(min(most_chars * share, (most_chars - page.chars) * share / (share + later_share)))

    page = _fitted(page, most_chars, room(GIVEN_SHARE), partial(_add_given, most_images=most_images))
    if is_handoff:
        page = _fitted(page, most_chars, room(STANDING_SHARE), _add_standing)
    page = _fitted(page, most_chars, room(BINDING_SHARE), _add_binding)
    page = _fitted(page, most_chars, room(SAID_SHARE, STANDING_SHARE), _add_said)
    if is_handoff:
        return _fitted(page, most_chars, room(DONE_SHARE), _add_done)
    # Part 4 is written last, so that it need not repeat part 5, but its room is set aside first.
    standing_chars = len(standing(page.story, room(STANDING_SHARE, DONE_SHARE), ()))
    page = _fitted(page, most_chars - standing_chars, room(DONE_SHARE), _add_done)
    return _fitted(page, most_chars, room(STANDING_SHARE), _add_standing)


def with_outputs(page: Page, most_chars: int, weights: Mapping[str, float]) -> Page:
    """Returns the page with part 6. `weights` are Jev's, by the id of an output, and move nothing else."""
    return _fitted(page, most_chars, most_chars, partial(_add_outputs, weights=weights))


def _fitted(page: Page, most_chars: int, room_chars: int, add: Callable[[Page, int], None]) -> Page:
    """Returns the page after `add`. What the marks between pieces take is known only then, so it may try again."""
    left_chars = most_chars - page.chars
    room_chars = min(room_chars, left_chars)
    while room_chars > 0:
        fuller = page.copy()
        add(fuller, room_chars)
        fuller.measure()
        if fuller.chars <= most_chars:
            return fuller
        room_chars = room_chars * left_chars // (fuller.chars - page.chars) - LINE_CHARS
    return page


def _add_whole(page: Page, piece: Piece, room_chars: int) -> int:
    """Writes it whole, with each later call that may have changed its file, or not at all. Returns the room used."""
    lengths = {}
    cost = 0
    for each, length in page.story.whole_lengths(piece):
        lengths[each] = length
        cost += page.cost(each, length)
        if cost > room_chars:
            return 0
    return sum(page.write(each, length) for each, length in lengths.items())


def _add_given(page: Page, room_chars: int, most_images: int) -> None:
    """Part 1. The running request and the pins come first, then what was typed, and then pastes and images."""
    story = page.story
    room = _GivenRoom(page, room_chars, most_images)
    # The first message usually sets the task and its rules, so it outlasts the later ones.
    first, later = story.given[:1], story.given[1:][::-1]
    firm = [piece for piece in first + later if piece in story.pinned or piece.index >= story.request_index]
    firm.sort(key=lambda piece: (not isinstance(piece, Prompt), piece.is_divisible))

    for piece in firm:
        if room.take(story.whole_lengths(piece)):
            room.take_images(piece)
    room.admit(firm)
    for piece in firm:
        room.lengthen(piece, PASTE_CHARS)

    room.admit(first)
    room.admit(later)
    for piece in later + first:
        room.lengthen(piece, PASTE_CHARS)
    for piece in firm + later + first:
        room.take_images(piece)
        room.lengthen(piece, piece.size)
    room.write()


class _GivenRoom:
    """Holds the length and the images that each piece has won. They only grow, and are written at the end."""

    def __init__(self, page: Page, chars: int, images: int) -> None:
        self._page = page
        self._left_chars, self._left_images = chars, images
        self._lengths: Counter[Piece] = Counter()
        self._images: Counter[Piece] = Counter()

    def take(self, lengths: Iterable[tuple[Piece, int]]) -> bool:
        """Gives room for all of the lengths or for none, and returns which."""
        added = {}
        cost = 0
        for piece, length in lengths:
            added[piece] = max(0, length - self._lengths[piece])
            cost += added[piece]
            if cost > self._left_chars:
                return False
        self._lengths.update(added)
        self._left_chars -= cost
        return True

    def admit(self, pieces: Iterable[Piece]) -> None:
        """Gives each piece the least that it can stand in, and stops at the first that does not fit."""
        for piece in pieces:
            if not self.take([(piece, piece.least)]):
                break

    def lengthen(self, piece: Piece, most_chars: int) -> None:
        """An admitted piece grows by as much as fits. One that cannot be divided becomes whole, or stays as it is."""
        if piece not in self._lengths:
            return
        if piece.is_divisible:
            self.take([(piece, min(piece.size, most_chars, self._lengths[piece] + self._left_chars))])
        elif piece.size <= most_chars:
            self.take(self._page.story.whole_lengths(piece))

    def take_images(self, piece: Piece) -> None:
        """An admitted piece gets as many of its images as fit."""
        if piece in self._lengths:
            wanted = self._page.story.images.get(piece, 0) - self._images[piece]
            count = min(wanted, self._left_images, self._left_chars // IMAGE_CHARS)
            self._images[piece] += count
            self._left_images -= count
            self._left_chars -= count * IMAGE_CHARS

    def write(self) -> None:
        """Writes each piece at its length. Where only some of its images fit, the last ones are shown."""
        page = self._page
        page.images = []
        for piece, total in page.story.images.items():
            page.images += [Image(piece.id, index) for index in range(total - self._images[piece], total)]
            if isinstance(piece, Prompt):
                piece.shown_images = self._images[piece]
        for piece, length in self._lengths.items():
            page.write(piece, length)


def _add_binding(page: Page, room_chars: int) -> None:
    """Part 2. An instruction is whole, or named with the word to read it again."""
    story = page.story
    for call in reversed(story.instructions):
        if call.least < call.size and call.least <= room_chars:
            room_chars -= page.write(call, call.least)
    reports_chars = min(sum(report.size for report in story.reports), room_chars // PREFERENCE)
    for call in reversed(story.instructions):
        room_chars -= _add_whole(page, call, room_chars - reports_chars)
    _share(page, story.reports, room_chars)


def _add_said(page: Page, room_chars: int) -> None:
    """Part 3."""
    story = page.story
    room_chars -= _share(page, [it for it in story.said if it in story.answers], int(room_chars * GIVEN_SHARE))
    _share(page, [it for it in story.said if it not in story.answers], room_chars)


def _add_standing(page: Page, room_chars: int) -> None:
    """Part 4."""
    page.standing = standing(page.story, room_chars, page.whole)


def _add_done(page: Page, room_chars: int) -> None:
    """Part 5. The latest calls that only look are named first, and the others if room is left."""
    room_chars -= _name(page, page.story.brief, room_chars // PREFERENCE**2)
    room_chars -= _share(page, page.story.done, room_chars, 2 * SHORT_CHARS)
    _name(page, page.story.brief, room_chars)


def _add_outputs(page: Page, room_chars: int, weights: Mapping[str, float]) -> None:
    """Part 6. What is pinned or binds, and has not yet found room, comes before any output."""
    story = page.story
    pinned = [piece for piece in story.given if piece in story.pinned]
    for piece in reversed([*story.instructions, *pinned]):
        room_chars -= _add_whole(page, piece, room_chars)
    newest_first = story.outputs[::-1]
    undoubted = [call for call in newest_first if weights.get(call.id, call.weight) >= 1]
    running = [call for call in undoubted if call.index >= story.request_index]
    recalled = [call for call in running if is_recall(call.name)]
    room_chars -= _add_each(page, [*reversed(story.reports), *recalled, *running], room_chars)
    # Jev may be wrong, so what it wants takes at most half of the room that the newest would have.
    room_chars -= _add_each(page, [call for call in undoubted if weights.get(call.id, 1) > 1], room_chars // 2)
    _add_each(page, [*undoubted, *newest_first], room_chars)


def _add_each(page: Page, pieces: Sequence[Piece], room_chars: int) -> int:
    """Writes whole each that fits, unless the same long text stands already. Returns the room used."""
    seen = {piece.text for piece in page.whole if len(piece.text) > SHORT_CHARS}
    used_chars = 0
    for piece in pieces:
        if piece not in page.texts and used_chars + len(piece.text) + MARK_CHARS > room_chars:
            continue  # This is quicker to see than its size, and a full page says it of nearly all.
        cost = page.cost(piece, piece.size) + MARK_CHARS  # It may part a stretch in two.
        if used_chars + cost <= room_chars and piece not in page.whole and piece.text not in seen:
            page.write(piece, piece.size)
            used_chars += cost
            if len(piece.text) > SHORT_CHARS:
                seen.add(piece.text)
    return used_chars


def _share(page: Page, pieces: Sequence[Piece], room_chars: int, most_chars: float = float("inf")) -> int:
    """Writes each piece at a length that goes with its weight and falls with its age. Returns the room used.

    Age is counted in what came since: a piece has half the claim once later ones could fill the room by themselves.
    """
    claims = []
    later_chars = least_chars = 0
    for piece in reversed(pieces):
        if least_chars >= room_chars * PREFERENCE**2:  # No weight could win room for anything older.
            break
        size = int(min(piece.size, most_chars))
        claims.append((piece, size, piece.least, piece.weight * room_chars / (room_chars + later_chars)))
        later_chars += size
        least_chars += min(size, piece.least)

    def lengths(level: int) -> list[int]:
        return [min(size, int(level * claim)) if level * claim >= least else 0 for _, size, least, claim in claims]

    highest = max((int(max(size, least) / claim) + 2 for _, size, least, claim in claims), default=1)
    level = bisect_right(range(highest), room_chars, key=lambda level: sum(lengths(level))) - 1
    return sum(page.write(claim[0], length) for claim, length in zip(claims, lengths(level), strict=True))


def _name(page: Page, calls: Sequence[Call], room_chars: int) -> int:
    """Names the newest first. Returns the room used."""
    used_chars = 0
    for call in (call for call in reversed(calls) if call not in page.named):
        cost = len(call.name) + len(call.subject) + 3
        if used_chars + cost > room_chars:
            break
        page.named.add(call)
        used_chars += cost
    return used_chars

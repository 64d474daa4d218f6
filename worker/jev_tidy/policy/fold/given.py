"""Part 1 of a fold: shares out its room among the user's messages, pastes, images, answers and pins."""

from collections import Counter
from collections.abc import Iterable

from jev_tidy.context.estimate import IMAGE_CHARS
from jev_tidy.policy.fold.page import Page
from jev_tidy.policy.fold.pieces import Piece, Prompt
from jev_tidy.policy.sizes import PASTE_CHARS
from jev_tidy_protocol.entries import Image


def add_given(page: Page, room_chars: int, most_images: int) -> None:
    """The running request and the pins come first, then what was typed, and then pastes and images."""
    story = page.story
    room = _Room(page, room_chars, most_images)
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


class _Room:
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

"""Part 1 of a fold: shares out its room among the user's messages, pastes, images, answers and pins."""

from collections import Counter
from collections.abc import Iterable

from jev_tidy.context.estimate import IMAGE_CHARS
from jev_tidy.policy.fold.items import Item, Prompt
from jev_tidy.policy.fold.page import Page
from jev_tidy.policy.sizes import PASTE_CHARS
from jev_tidy_protocol.entries import Image


def add_given(page: Page, room_chars: int, most_images: int) -> None:
    """The running request and the pins come first, then what was typed, and then pastes and images."""
    story, room = page.story, _Room(page, room_chars, most_images)
    # The first message usually sets the task and its rules, so it outlasts the later ones.
    first, later = story.given[:1], story.given[1:][::-1]
    firm = [item for item in first + later if item in story.pinned or item.index >= story.request_index]
    firm.sort(key=lambda item: (not isinstance(item, Prompt), item.is_divisible))

    for item in firm:
        if room.take(story.whole_lengths(item)):
            room.take_images(item)
    room.admit(firm)
    for item in firm:
        room.lengthen(item, PASTE_CHARS)

    room.admit(first)
    room.admit(later)
    for item in later + first:
        room.lengthen(item, PASTE_CHARS)
    for item in firm + later + first:
        room.take_images(item)
        room.lengthen(item, item.size)
    room.write()


class _Room:
    """Holds the length and the images that each item has won. They only grow, and are written at the end."""

    def __init__(self, page: Page, chars: int, images: int) -> None:
        self._page = page
        self._left_chars, self._left_images = chars, images
        self._lengths: Counter[Item] = Counter()
        self._images: Counter[Item] = Counter()

    def take(self, lengths: Iterable[tuple[Item, int]]) -> bool:
        """Gives room for all of the lengths or for none, and returns which."""
        added, cost = {}, 0
        for item, length in lengths:
            added[item] = max(0, length - self._lengths[item])
            cost += added[item]
            if cost > self._left_chars:
                return False
        self._lengths.update(added)
        self._left_chars -= cost
        return True

    def admit(self, items: Iterable[Item]) -> None:
        """Gives each item the least that it can stand in, and stops at the first that does not fit."""
        for item in items:
            if not self.take([(item, item.least)]):
                break

    def lengthen(self, item: Item, most_chars: int) -> None:
        """An admitted item grows by as much as fits. One that cannot be divided becomes whole, or stays as it is."""
        if item not in self._lengths:
            return
        if item.is_divisible:
            self.take([(item, min(item.size, most_chars, self._lengths[item] + self._left_chars))])
        elif item.size <= most_chars:
            self.take(self._page.story.whole_lengths(item))

    def take_images(self, item: Item) -> None:
        """An admitted item gets as many of its images as fit."""
        if item in self._lengths:
            wanted = self._page.story.images.get(item, 0) - self._images[item]
            count = min(wanted, self._left_images, self._left_chars // IMAGE_CHARS)
            self._images[item] += count
            self._left_images -= count
            self._left_chars -= count * IMAGE_CHARS

    def write(self) -> None:
        """Of an item's images, the last ones are shown."""
        page = self._page
        page.images = []
        for item, total in page.story.images.items():
            page.images += [Image(item.id, index) for index in range(total - self._images[item], total)]
            if isinstance(item, Prompt):
                item.shown_images = self._images[item]
        for item, length in self._lengths.items():
            page.write(item, length)

"""Splits an answer into pages that join again to exactly what it was."""

from collections.abc import Iterable

from jev_tidy.context.estimate import IMAGE_CHARS, char_count
from jev_tidy.recall.tool import PAGE_CHARS
from jev_tidy_protocol.entries import Image

Page = list[str | Image]


def paginate(parts: Iterable[str | Image]) -> list[Page]:
    """Returns the pages that extension/pi/recall/alone.ts does, since the worker may die between two of them."""
    pages: list[Page] = [[]]
    room = PAGE_CHARS
    for part in parts:
        while part:
            head: str | Image = part
            if isinstance(part, str):
                head = _fitting(part, room)
                part = part[len(head) :]
                room -= char_count(head)
            elif room < IMAGE_CHARS:
                head = ""
            else:
                part = ""
                room -= IMAGE_CHARS
            if head:
                pages[-1].append(head)
            if part:
                pages.append([])
                room = PAGE_CHARS
    return pages


def _fitting(text: str, room: int) -> str:
    """Returns the start that takes `room` UTF-16 units at most. It ends with a line, if one ends in its second half."""
    head = text[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")
    lines = head[: head.rfind("\n") + 1]
    return lines if head != text and char_count(lines) > room / 2 else head

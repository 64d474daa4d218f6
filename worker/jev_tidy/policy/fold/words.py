"""The user's messages in a fold. They stay whole while they can, and long pastes give way first."""

import re
from collections.abc import Sequence

from jev_tidy.context.estimate import char_count
from jev_tidy.context.messages import SKILL_OPENING, image_count, own_words, text_of
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.marks import gap_mark

USER, MODEL = "## User", "## Assistant"
_PASTE_CHARS = 3000
"""Few people type more than this in one message."""
_SHORT_CHARS, _LEAST_CHARS = 480, 324
"""Both ends of a message, and its first 300 characters alone."""
_HEAD_CHARS, _TAIL_CHARS = 320, 80
"""What is asked for usually stands at one end of a message."""
_MARK_CHARS = 24
_FRAME_CHARS = len(f"\n{USER}\n\n{MODEL}\n\n")
_SENTENCE = re.compile(r"[^\W\d_]|[ ,.'?!]")


def users_words(messages: Sequence[Slot], easy_chars: int, most_chars: int) -> list[str | None]:
    """For each message its section of the fold, or None where even a part of it has no room.

    Pastes are shortened to get within `easy_chars`, and the rest only to get within `most_chars`. The first message
    and the latest give way last.
    """
    texts = _texts(messages)
    sizes = [char_count(text) for text in texts]
    ends = {0, len(texts) - 1} if texts else set()
    middle = [size for at, size in enumerate(sizes) if at not in ends]
    end_sizes = [sizes[at] for at in ends]
    half_cap = _cap(end_sizes, most_chars // 2, 0)
    # One that cannot be whole anyway is a paste, and pushes no other message out.
    least_cap = max([min(half_cap, _PASTE_CHARS), *(size for size in end_sizes if size <= half_cap)])
    end_cap = _cap(end_sizes, most_chars - _total(middle, _SHORT_CHARS), least_cap)
    end_chars = _total(end_sizes, end_cap)
    cap = min(_cap(middle, easy_chars - end_chars, _PASTE_CHARS), _cap(middle, most_chars - end_chars, _LEAST_CHARS))
    sections: list[str | None] = [None] * len(texts)
    left_chars, said = most_chars - end_chars, set()
    is_tight = _total(middle, cap) > left_chars
    for at in reversed(range(len(texts))):
        if at not in ends:
            if is_tight and (texts[at] in said or _total([sizes[at]], cap) > left_chars):
                continue
            left_chars -= _total([sizes[at]], cap)
        said.add(texts[at])
        text, slot = _fitted(texts[at], end_cap if at in ends else cap), messages[at]
        is_whole = text == text_of(slot.message)
        sections[at] = f"{USER}\n{text}" if is_whole else f"{USER} (in part; id={slot.id})\n{text}"
    return sections


def needed_chars(messages: Sequence[Slot]) -> int:
    """The least in which every message has a place."""
    sizes = [char_count(text_of(slot.message)) for slot in messages]
    return _total(sizes[1:-1], _SHORT_CHARS) + _total(sizes[:1] + sizes[1:][-1:], _PASTE_CHARS)


def _texts(messages: Sequence[Slot]) -> list[str]:
    """pi puts a skill's text inside the user's message. Only its newest copy stays."""
    texts, skills = [], set()
    for slot in reversed(messages):
        text = text_of(slot.message)
        if skill := SKILL_OPENING.search(text):
            text = f"{skill[0]}{gap_mark()}\n{own_words(slot.message)}" if skill[0] in skills else text
            skills.add(skill[0])
        images = image_count(slot.message)
        texts.append(f"{text}\n{gap_mark(f'{images} image' + 's' * (images > 1))}" if images else text)
    return texts[::-1]


def _total(sizes: Sequence[int], cap: int) -> int:
    return sum(min(size, cap) + _FRAME_CHARS + _MARK_CHARS * (size > cap) for size in sizes)


def _cap(sizes: Sequence[int], room_chars: int, least: int) -> int:
    """The longest that any one may be, for all to fit."""
    low, high = least, max([least, *sizes])
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if _total(sizes, middle) <= room_chars else (low, middle - 1)
    return low


def _fitted(text: str, most_chars: int) -> str:
    """A skill's text gives way before what the user typed after it."""
    skill, closing, typed = text.rpartition("\n</skill>")
    if not SKILL_OPENING.match(skill):
        return _shortened(text, most_chars)
    typed = _shortened(typed, most_chars)
    return _shortened(skill + closing, max(0, most_chars - char_count(typed))) + typed


def _shortened(text: str, most_chars: int) -> str:
    """Both ends, then the lines that read as typed, then more of the start."""
    if char_count(text) <= most_chars:
        return text
    most_chars = most_chars * len(text) // char_count(text)
    head_chars = min(_HEAD_CHARS, max(0, most_chars - _MARK_CHARS))
    tail_chars = max(0, min(max(_TAIL_CHARS, most_chars // 6), most_chars - head_chars - 2 * _MARK_CHARS))
    left_chars = most_chars - head_chars - tail_chars - 2 * _MARK_CHARS
    typed, start, fenced = [], 0, False
    for line in text[: len(text) - tail_chars].split("\n")[:-1]:
        fenced ^= line.startswith("```")
        fits = start > head_chars and len(line) + _MARK_CHARS < left_chars
        if fits and not fenced and _reads_as_typed(line):
            typed.append((start, start + len(line)))
            left_chars -= len(line) + _MARK_CHARS
        start += len(line) + 1
    parts, end = [], head_chars + max(0, left_chars)
    parts.append(text[:end])
    for start, stop in [*typed, (len(text) - tail_chars, len(text))]:
        if start > end + _MARK_CHARS:
            parts.append(f"\n{gap_mark(f'{start - end} chars')}\n")
            end = start
        parts.append(text[end:stop])
        end = max(end, stop)
    return "".join(parts)


def _reads_as_typed(line: str) -> bool:
    return len(line) >= 16 and not line[0].isspace() and len(_SENTENCE.findall(line)) >= 0.92 * len(line)

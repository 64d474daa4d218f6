"""Reading the parts of a message."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

from jev_tidy_protocol.entries import Block, Entry, Message
from jev_tidy_protocol.marks import FOLD_OPENING

_FIELD_NAMES = ("reasoning_content", "reasoning", "reasoning_text")
"""In place of a signature, pi notes which field a provider's unsigned thinking came in."""
_SKILL_OPENING = re.compile(r'<skill name="[^"]+" location="[^"]+">\n')


def blocks_of(message: Message | None) -> tuple[Block, ...]:
    content = message.content if message else None
    return (Block("text", content),) if isinstance(content, str) else content or ()


def calls_of(message: Message | None) -> list[Block]:
    return [block for block in blocks_of(message) if block.type == "toolCall"]


def text_of(message: Message | None) -> str:
    """The text blocks alone: no thinking, no calls."""
    return "\n".join([block.text for block in blocks_of(message) if block.type == "text"])


def image_count(message: Message | None) -> int:
    return sum(block.type == "image" for block in blocks_of(message))


def own_words(message: Message | None) -> str:
    """What the user or the model wrote in a message. pi puts a skill's text inside the user's: that is left out."""
    if message is None or message.role not in ("user", "assistant"):
        return ""
    text = text_of(message)
    if message.role == "user" and (opening := _SKILL_OPENING.search(text)):
        _, closed, rest = text.rpartition("\n</skill>")
        return (text[: opening.start()] + (rest if closed else "")).strip()
    return text


def is_answer(message: Message) -> bool:
    """Whether it shows that the provider accepted the request. Some providers report no usage, so that cannot tell."""
    if message.role != "assistant" or message.stop_reason == "error":
        return False
    return message.stop_reason != "aborted" or bool(message.content)


def is_fold(entry: Entry) -> bool:
    return entry.type == "compaction" and entry.summary.startswith(FOLD_OPENING)


def time_of(stamp: str | float | None) -> float | None:
    """Returns an entry's timestamp in milliseconds since the epoch."""
    try:
        return 1000 * datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else stamp
    except (ValueError, OverflowError, OSError):
        return None


def local_time(stamp: str | float | None) -> str:
    return _formatted(stamp, "%Y-%m-%d %H:%M") or "no date"


def utc_date(stamp: str | float | None) -> str:
    return _formatted(stamp, "%Y-%m-%d", UTC)


def _formatted(stamp: str | float | None, form: str, zone: tzinfo | None = None) -> str:
    """Returns an empty string where there is no date."""
    with suppress(ValueError, OverflowError, OSError):
        if time_ms := time_of(stamp):
            return datetime.fromtimestamp(time_ms / 1000, zone).strftime(form)
    return ""


def is_signed(message: Message | None) -> bool:
    """Providers refuse a signed message that comes back with a part missing."""
    return any(
        b.thought_signature or b.text_signature or (b.thinking_signature and b.thinking_signature not in _FIELD_NAMES)
        for b in blocks_of(message)
    )


def strings_in(arguments: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a call's arguments, after the name of its field."""
    if isinstance(arguments, str):
        yield field, arguments
    elif isinstance(arguments, dict):
        for name, value in arguments.items():
            yield from strings_in(value, name)
    elif isinstance(arguments, list):
        for value in arguments:
            yield from strings_in(value, field)


def shown_text(message: Message | None) -> str:
    """All of a message's text, its calls' too. Thinking does not count: most providers drop it after its turn."""
    if message is None or message.exclude_from_context:
        return ""
    typed = [text for block in blocks_of(message) for _, text in strings_in(block.arguments)]
    return "\n".join(filter(None, [text_of(message), message.summary, message.command, message.output, *typed]))


def first_line(text: str, most_chars: int = 120) -> str:
    line = text.lstrip()[: most_chars + 1].partition("\n")[0].rstrip()
    return line if len(line) <= most_chars else line[: most_chars - 1] + "…"

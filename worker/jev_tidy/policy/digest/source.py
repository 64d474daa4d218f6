"""What a call tells about its output: which files it shows, and from which line."""

import re
from collections.abc import Iterator
from typing import Any

from jev_tidy.context.messages import call_input, call_paths, image_count, text_of
from jev_tidy.context.projection import Pair

READ_TOOL = "read"
_COMMAND_CHARS = 2000
"""A longer command holds a script, not the names of files to print."""
_PRINTER = re.compile(r"(?:^|[;&\n])[ \t]*(?:cat|sed -n|head|nl|bat|type|Get-Content) ([^;&|<>\n]*)")
_FILE = re.compile(r"\.(?!(?:log|out)$)[A-Za-z]\w*$")
MORE_TO_READ = re.compile(r"[\[.].{0,200} Use offset=\d+ to continue.{0,12}$")
"""The last line of a read that stops short. pi puts a blank line before it."""


def files_shown(pair: Pair) -> list[str]:
    """The files whose text is the output, whether the read tool or a shell command printed them. Logs are not files."""
    if pair.failed:
        return []
    if pair.call.name == READ_TOOL:
        return [path for path in call_paths(pair.call) if not path.endswith((".log", ".out"))]
    printed = " ".join(_PRINTER.findall(call_input(pair.call)[:_COMMAND_CHARS]))
    return [word for word in printed.replace('"', " ").replace("'", " ").split() if _FILE.search(word)]


def file_lines(pair: Pair) -> range | None:
    """The numbers of the lines that a read shows."""
    result, arguments = pair.result.message, pair.call.arguments
    if pair.call.name != READ_TOOL or not isinstance(arguments, dict) or result is None:
        return None
    offset = arguments.get("offset") or 1
    if result.is_error or result != pair.result.original or image_count(result) or not isinstance(offset, int):
        return None
    text, first = text_of(result), min(max(offset, 1), 10**9)
    return range(first, first + text.count("\n") + 1 - 2 * _stops_short(text))


def is_whole_read(pair: Pair) -> bool:
    """Whether the model still sees the file from its first line to its last."""
    numbers = file_lines(pair)
    if numbers is None or numbers.start > 1 or _stops_short(pair.text):
        return False
    limit = pair.call.arguments.get("limit")
    return not isinstance(limit, int | float) or len(numbers) < limit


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


def _stops_short(text: str) -> bool:
    return MORE_TO_READ.match(text, text.rfind("\n") + 1) is not None

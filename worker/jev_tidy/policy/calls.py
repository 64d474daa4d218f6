"""What a call and its result tell together: which files were shown or changed, and how much of them."""

import re

from jev_tidy.context.actions import Edit, Read, Shell, Write, action_of
from jev_tidy.context.messages import image_count
from jev_tidy.context.projection import Pair
from jev_tidy.context.shell import PLAIN_PRINT
from jev_tidy_protocol.entries import Block

_FILE = re.compile(r"\.[A-Za-z]\w*$")
_MORE_TO_READ = re.compile(r"[\[.].{0,200} Use offset=\d+ to continue.{0,12}$")
"""The last line of a read that stops short. pi puts a blank line before it."""


def shows_text(pair: Pair) -> bool:
    """Returns whether the output shows what was there, so that a part of it could be taken for the whole."""
    return pair.action.only_looks or bool(files_shown(pair))


def files_changed(pair: Pair) -> list[str]:
    """Returns the files that the call edited or wrote, by itself or by the calls that it made."""
    nested = pair.result.message and pair.result.message.nested_calls
    made = nested.calls if nested else ()
    actions = [action_of(Block("toolCall", name=it.name, arguments=it.arguments)) for it in made if it.status == "ok"]
    if not pair.failed:
        actions.append(pair.action)
    return list(dict.fromkeys(path for it in actions if isinstance(it, Edit | Write) for path in it.paths))


def files_shown(pair: Pair) -> list[str]:
    """Returns the files whose text is the output, whether a read or a command printed them. Logs are not files."""
    action = pair.action
    if pair.failed or not isinstance(action, Read | Shell):
        return []
    paths = filter(_FILE.search, action.printed) if isinstance(action, Shell) else action.printed
    return [path for path in paths if not path.endswith((".log", ".out"))]


def file_lines(pair: Pair) -> range | None:
    """Returns the numbers of the lines that a read shows."""
    action, result = pair.action, pair.result.message
    if not (isinstance(action, Read) and action.first_line):
        return None
    if pair.failed or result != pair.result.original or image_count(result):
        return None
    length = pair.text.count("\n") + 1
    if _stops_short(pair.text):
        length -= 2
    return range(action.first_line, action.first_line + length)


def is_whole_read(pair: Pair) -> bool:
    """Returns whether the model still sees the file from its first line to its last."""
    match pair.action:
        case Shell(command=command) if PLAIN_PRINT.fullmatch(command):
            return "Full output: " not in pair.text.rpartition("\n")[2]  # pi keeps only the end of a long output.
        case Read(first_line=1, most_lines=most_lines) if numbers := file_lines(pair):
            return (most_lines is None or len(numbers) < most_lines) and not _stops_short(pair.text)
    return False


def _stops_short(text: str) -> bool:
    return _MORE_TO_READ.match(text, text.rfind("\n") + 1) is not None

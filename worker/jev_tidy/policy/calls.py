"""What a call tells about itself: whether it only looks, which files it shows, and from which line."""

import re

from jev_tidy.context.messages import call_paths, command_of, image_count, name_words, text_of
from jev_tidy.context.projection import Pair
from jev_tidy_protocol.entries import Block

READ_TOOL = "read"
COMMAND_CHARS = 2000
"""A longer command holds a script, not the names of files to print."""
_PRINTER = re.compile(r"(?:^|[;&\n])[ \t]*(?:cat|sed -n|head|nl|bat|type|Get-Content) ([^;&|<>\n]*)")
_FILE = re.compile(r"\.(?!(?:log|out)$)[A-Za-z]\w*$")
_MORE_TO_READ = re.compile(r"[\[.].{0,200} Use offset=\d+ to continue.{0,12}$")
"""The last line of a read that stops short. pi puts a blank line before it."""

_LOOKING_TOOLS = {"read", "view", "grep", "find", "ls", "glob", "search", "recall"}
_LOOKING_COMMAND = re.compile(
    r"(?:cat|head|tail|nl|bat|sed -n|awk|rg|grep|find(?!.* -(?:delete|exec))|fd|ls|tree|wc|sort|uniq|cut|jq|stat|file"
    r"|diff|cd|pwd|which|echo|printf|true|Get-Content|git (?:-C \S+ |--no-pager )?"
    r"(?:status|diff|log|show|blame|grep|ls-files|rev-parse))(?: |$)"
)
_HARMLESS = re.compile(r"""'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*"|\\.|\d?>&\d|\d?> ?/dev/null""", re.DOTALL)
"""Quoted words, and redirections that write no file."""


def only_looks(call: Block) -> bool:
    """Whether it is known to be a read, a search or a listing. Anything unknown may act."""
    command = command_of(call)
    if command is None:
        return not _LOOKING_TOOLS.isdisjoint(name_words(call.name)) and "replace" not in name_words(call.name)
    if len(command) > COMMAND_CHARS or re.search(r"[>`]|\$\(", bare := _HARMLESS.sub("_", command)):
        return False
    return all(_LOOKING_COMMAND.match(part.strip()) for part in re.split(r"[;&|\n]", bare) if part.strip())


def files_shown(pair: Pair) -> list[str]:
    """The files whose text is the output, whether the read tool or a shell command printed them. Logs are not files."""
    if pair.failed:
        return []
    if pair.call.name == READ_TOOL:
        return [path for path in call_paths(pair.call) if not path.endswith((".log", ".out"))]
    printed = " ".join(_PRINTER.findall((command_of(pair.call) or "")[:COMMAND_CHARS]))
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
    return range(first, first + text.count("\n") + 1 - 2 * stops_short(text))


def reads_to_the_end(pair: Pair) -> bool:
    numbers = file_lines(pair)
    if numbers is None or stops_short(pair.text):
        return False
    limit = pair.call.arguments.get("limit")
    return not isinstance(limit, int | float) or len(numbers) < limit


def is_whole_read(pair: Pair) -> bool:
    """Whether the model still sees the file from its first line to its last."""
    return reads_to_the_end(pair) and 1 in (file_lines(pair) or ())


def stops_short(text: str) -> bool:
    return _MORE_TO_READ.match(text, text.rfind("\n") + 1) is not None

"""What a call tells about itself: whether it only looks, and which files it shows or changes."""

import re

from jev_tidy.context.actions import arguments_of, call_paths, command_of, name_words
from jev_tidy.context.messages import image_count, strings_in, text_of
from jev_tidy.context.projection import Pair
from jev_tidy_protocol.entries import Block

READ_TOOL = "read"
COMMAND_CHARS = 2000
"""A longer command holds a script, not the names of files to print."""
_PRINTER = re.compile(
    r"(?:^|[;&|(\n]|\bdo|\bthen)[ \t]*(?:cat|sed(?! +-i)|awk|head|tail|nl|bat|less|more|type|Get-Content|git show) "
    r"([^;&|>\n]*)(?=[;&|\n]|$|(?<=2)>)"
)
_FILE = re.compile(r"\.[A-Za-z]\w*$")
_MORE_TO_READ = re.compile(r"[\[.].{0,200} Use offset=\d+ to continue.{0,12}$")
"""The last line of a read that stops short. pi puts a blank line before it."""

_PLAIN_PRINT = re.compile(r"cat [^\s;&|<>*]+")
_WRITER = re.compile(r"write|create", re.IGNORECASE)
_EDITOR = re.compile(r"edit|patch|replace|insert", re.IGNORECASE)
_CONTENT = {"content", "file_text", "contents"}
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(.+)$", re.MULTILINE)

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
    return command == "view" or command_only_looks(command)  # An editor's tool takes that as its command.


def command_only_looks(command: str) -> bool:
    if len(command) > COMMAND_CHARS or re.search(r"[>`]|\$\(", bare := _HARMLESS.sub("_", command)):
        return False
    return all(_LOOKING_COMMAND.match(part.strip()) for part in re.split(r"[;&|\n]", bare) if part.strip())


def shows_text(pair: Pair) -> bool:
    """Whether the output shows what was there, so that a part of it could be taken for the whole."""
    return only_looks(pair.call) or bool(files_shown(pair))


def is_write(call: Block) -> bool:
    """Whether its arguments hold all of a file's new text."""
    arguments = arguments_of(call)
    is_writer = _WRITER.search(call.name) or arguments.get("command") == "create"
    return bool(is_writer) and not _CONTENT.isdisjoint(arguments) and len(call_paths(call)) == 1


def is_change(call: Block) -> bool:
    return is_write(call) or (bool(_EDITOR.search(call.name)) and arguments_of(call).get("command") != "view")


def files_changed(pair: Pair) -> list[str]:
    """The files that the call edited or wrote, by itself or by the calls that it made."""
    nested = pair.result.message and pair.result.message.nested_calls
    made = nested.calls if nested else ()
    calls = [Block("toolCall", name=it.name, arguments=it.arguments) for it in made if it.status == "ok"]
    if not pair.failed:
        calls.append(pair.call)
    return list(dict.fromkeys(path for call in calls if is_change(call) for path in _paths_changed(call)))


def _paths_changed(call: Block) -> list[str]:
    patched = (path.strip() for _, text in strings_in(call.arguments) for path in _PATCHED.findall(text))
    return call_paths(call) or list(patched)


def files_shown(pair: Pair) -> list[str]:
    """The files whose text is the output, whether the read tool or a shell command printed them. Logs are not files."""
    paths = call_paths(pair.call) if pair.call.name == READ_TOOL else filter(_FILE.search, words_printed(pair.call))
    return [] if pair.failed else [path for path in paths if not path.endswith((".log", ".out"))]


def words_printed(call: Block) -> list[str]:
    """Returns the arguments of each command in it that prints files."""
    printed = " ".join(_PRINTER.findall((command_of(call) or "")[:COMMAND_CHARS]))
    return [word.strip("'\"") for word in printed.split()]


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


def is_whole_read(pair: Pair) -> bool:
    """Whether the model still sees the file from its first line to its last."""
    if _PLAIN_PRINT.fullmatch(command_of(pair.call) or ""):
        return "Full output: " not in pair.text.rpartition("\n")[2]  # pi keeps only the end of a long output.
    numbers, limit = file_lines(pair) or (), arguments_of(pair.call).get("limit")
    is_limited = isinstance(limit, int | float) and len(numbers) >= limit
    return 1 in numbers and not is_limited and not stops_short(pair.text)


def stops_short(text: str) -> bool:
    return _MORE_TO_READ.match(text, text.rfind("\n") + 1) is not None

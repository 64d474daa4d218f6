"""What one call does to a file: shows it, writes it, or changes a part of it."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from jev_tidy.context.messages import call_input, call_paths, first_text, image_count
from jev_tidy.context.projection import Pair
from jev_tidy.policy.digest.source import READ_TOOL, file_lines, files_shown, is_whole_read, strings_in

_OLD, _NEW = ("oldText", "old_string", "old_str", "oldString"), ("newText", "new_string", "new_str", "newString")
_EVERYWHERE = ("replace_all", "replaceAll", "all")
_CONTENT = ("content", "file_text", "contents")
_WRITER = re.compile(r"write|create", re.IGNORECASE)
_EDITOR = re.compile(r"edit|patch|replace|insert", re.IGNORECASE)
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ (?:b/)?)(.+)$", re.MULTILINE)
_HEREDOC = re.compile(
    r"(?:cat *>|tee) *['\"]?([^\s'\">]+)['\"]? *<<-? *['\"]?(\w+)['\"]?\n"
    r"|cat *<<-? *['\"]?(\w+)['\"]? *> *([^\s'\">]+)\n"
)
_PLAIN_PRINT = re.compile(r"(cat|sed -n ['\"]?(\d{1,9}),\d+p['\"]?|head(?: -n)? -?\d+) [^\s;&|<>*]+")
_REWRITER = re.compile(r"(?:^|[;&|\n] *)(?:sed +-\w*i|perl +-\w*i|rm |mv |git (?:checkout|restore|rm|mv) )([^\n]*)")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_TARGET = re.compile(
    r"(?:(?<![=>-])>>? *|(?:^|[;&] *)(?:cp|mv|sed -i)[^;&|>]* )([\w~./-]+\.[A-Za-z]\w*) *(?=$|[;&|<]|2>)"
)
_RANGE = re.compile(r":(\d{1,9})(?:-\d{1,9})?$")
_COMMAND_CHARS = 2000


class Shown(msgspec.Struct, frozen=True, gc=False):
    path: str
    text: str
    first_line: int | None
    whole: bool

    @property
    def is_one_line(self) -> bool:
        """Such an answer may only say that the file is unchanged."""
        return self.whole and "\n" not in self.text.strip()


class Written(msgspec.Struct, frozen=True, gc=False):
    path: str
    text: str


class Edited(msgspec.Struct, frozen=True, gc=False):
    path: str
    old: str
    new: str
    everywhere: bool = False


class Altered(msgspec.Struct, frozen=True, gc=False):
    """Changed in a way that cannot be followed, as by `sed -i`."""

    path: str
    certainly: bool = True


Effect = Shown | Written | Edited | Altered


def is_sure_change(effect: Effect) -> bool:
    return effect.certainly if isinstance(effect, Altered) else not isinstance(effect, Shown)


def effects_of(pair: Pair) -> list[Effect]:
    """A call that failed has none."""
    call, result = pair.call, pair.result.message
    if result is None or result.is_error or not isinstance(call.arguments, dict):
        return []
    paths = call_paths(call)
    if call.name == READ_TOOL:
        return _read(pair) if len(paths) == 1 and files_shown(pair) and not image_count(result) else []
    if len(paths) == 1:
        if edits := [Edited(paths[0], *replacement) for replacement in _replacements(call.arguments)]:
            return [*edits]
        is_writer = _WRITER.search(call.name) or call.arguments.get("command") == "create"
        if is_writer and (text := first_text(call.arguments, _CONTENT)) is not None:
            return [Written(paths[0], text)]
    if _EDITOR.search(call.name) and call.arguments.get("command") != "view":
        hunks = [hunk for _, text in strings_in(call.arguments) for hunk in _hunks(text)]
        return [*hunks] or [Altered(path) for path in paths]
    return list(_in_shell(pair)) if isinstance(call.arguments.get("command"), str) else []


def _read(pair: Pair) -> list[Effect]:
    text, numbers = pair.text, file_lines(pair)
    if numbers and len(numbers) <= text.count("\n"):
        text = text.rsplit("\n", 2)[0]  # pi's notice of where to go on is not the file's text.
    path = call_paths(pair.call)[0]
    if part := _RANGE.search(path):
        return [Shown(path[: part.start()], text, int(part[1]), False)]
    return [Shown(path, text, numbers.start if numbers else None, is_whole_read(pair))]


def _replacements(arguments: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    edits = arguments.get("edits")
    if isinstance(edits, str):  # Some models send the list as JSON text, which pi accepts.
        try:
            edits = msgspec.json.decode(edits)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            edits = None
    for edit in [arguments, *(edits if isinstance(edits, list) else [edits])]:
        if isinstance(edit, dict) and (old := first_text(edit, _OLD)) and (new := first_text(edit, _NEW)) is not None:
            yield old, new, any(edit.get(name) is True for name in _EVERYWHERE)


def _hunks(patch: str) -> Iterator[Edited]:
    parts = _PATCHED.split(patch)
    for path, body in zip(parts[1::2], parts[2::2], strict=True):
        for hunk in re.split(r"^@@.*$", body, flags=re.MULTILINE):
            lines = [line for line in hunk.split("\n") if line[:1] in (" ", "+", "-") and not line.startswith("--- ")]
            if lines:
                old, new = ("\n".join(line[1:] for line in lines if line[0] != other) for other in "+-")
                yield Edited(path.strip(), old, new)


def _in_shell(pair: Pair) -> Iterator[Effect]:
    command = call_input(pair.call).strip()
    folder = ""
    if moved := re.match(r"cd ([^\s;&]+) && ", command):
        folder, command = moved[1], command[moved.end() :]
    if (printer := _PLAIN_PRINT.fullmatch(command)) and (paths := files_shown(pair)):
        text = pair.text
        if "Full output: " not in text[-300:]:  # pi keeps only the end of a long output.
            yield Shown(posixpath.join(folder, paths[0]), text, int(printer[2] or 1), printer[1] == "cat")
    elif heredoc := _HEREDOC.search(command, 0, _COMMAND_CHARS):
        while heredoc:
            closing = re.compile(rf"^\t*{heredoc[2] or heredoc[3]}$", re.MULTILINE).search(command, heredoc.end())
            end = closing.start() if closing else len(command)
            body = command[heredoc.end() : end].removesuffix("\n")
            yield Written(posixpath.join(folder, heredoc[1] or heredoc[4]), body)
            heredoc = _HEREDOC.search(command, end, end + _COMMAND_CHARS)
    else:
        command = command[:_COMMAND_CHARS]
        words = " ".join(_REWRITER.findall(command)).split()
        yield from (Altered(posixpath.join(folder, word.strip("'\";")), False) for word in words if "." in word)
        targets = _TARGET.findall(_QUOTED.sub("''", command).partition("\n")[0])
        yield from (Altered(posixpath.join(folder, target)) for target in targets)

"""What one call does to a file: shows it, writes it, or changes a part of it. Shell writes are left to the disk."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from jev_tidy.context.messages import arguments_of, call_paths, command_of, first_text, image_count, strings_in
from jev_tidy.context.projection import Pair
from jev_tidy.policy.calls import READ_TOOL, file_lines, files_shown, reads_to_the_end, stops_short
from jev_tidy_protocol.entries import Block

_OLD, _NEW = ("oldText", "old_string", "old_str", "oldString"), ("newText", "new_string", "new_str", "newString")
_EVERYWHERE = ("replace_all", "replaceAll", "all")
_CONTENT = ("content", "file_text", "contents")
_WRITER = re.compile(r"write|create", re.IGNORECASE)
_EDITOR = re.compile(r"edit|patch|replace|insert", re.IGNORECASE)
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ (?:b/)?)(.+)$", re.MULTILINE)
_PLAIN_PRINT = re.compile(r"(cat|sed -n ['\"]?(\d{1,9}),\d+p['\"]?|head(?: -n)?(?: -?\d+)?) [^\s;&|<>*]+")
_RANGE = re.compile(r":(\d{1,9})(?:-\d{1,9})?$")


class Shown(msgspec.Struct, frozen=True, gc=False):
    path: str
    text: str
    first_line: int | None
    is_end: bool

    @property
    def is_whole(self) -> bool:
        return self.is_end and self.first_line == 1


class Written(msgspec.Struct, frozen=True, gc=False):
    path: str
    text: str


class Edited(msgspec.Struct, frozen=True, gc=False):
    path: str
    old: str
    new: str
    everywhere: bool = False


class Altered(msgspec.Struct, frozen=True, gc=False):
    """Changed in a way that cannot be followed, so that nothing known of it before still counts."""

    path: str
    on_disk: bool = False
    """The disk says so, and not a call."""


Effect = Shown | Written | Edited | Altered


def effects_of(pair: Pair) -> list[list[Effect]]:
    """For the call, and then for each call that it made. A call that failed has none."""
    result = pair.result.message
    if result is None:
        return []
    own = [] if result.is_error else (pair.call.name != READ_TOOL and _changes(pair.call)) or _shown(pair)
    if not result.nested_calls:
        return [own] if own else []
    nested = [it for it in result.nested_calls.calls if it.status == "ok" and it.name != READ_TOOL]
    inner = [_changes(Block("toolCall", name=it.name, arguments=it.arguments)) for it in nested]
    return [effects for effects in (own, *inner) if effects]


def lost_changes(pair: Pair) -> bool:
    """Whether it made an edit or a write that pi's record of its calls leaves out, as it does with a long one."""
    nested = pair.result.message.nested_calls if pair.result.message else None
    if nested is None or nested.complete:
        return False
    unknown = [call.name for call in nested.calls if call.arguments is None or call.status == "unfinished"]
    return not unknown or any(_WRITER.search(name) or _EDITOR.search(name) for name in unknown)


def _changes(call: Block) -> list[Effect]:
    arguments, paths = arguments_of(call), call_paths(call)
    if len(paths) == 1:
        if edits := [Edited(paths[0], *replacement) for replacement in _replacements(arguments)]:
            return [*edits]
        is_writer = _WRITER.search(call.name) or arguments.get("command") == "create"
        if is_writer and (text := first_text(arguments, _CONTENT)) is not None:
            return [Written(paths[0], text)]
    if _EDITOR.search(call.name) and arguments.get("command") != "view":
        hunks = [hunk for _, text in strings_in(arguments) for hunk in _hunks(text)]
        return [*hunks] or [Altered(path) for path in paths]
    return []


def _shown(pair: Pair) -> list[Effect]:
    printer = _PLAIN_PRINT.fullmatch((command_of(pair.call) or "").strip())
    paths = files_shown(pair) if printer or pair.call.name == READ_TOOL else []
    if len(paths) != 1 or image_count(pair.result.message):
        return []
    path, text = paths[0], pair.text
    if printer:
        is_cut = "Full output: " in text.rpartition("\n")[2]  # pi keeps only the end of a long output.
        return [] if is_cut else [Shown(path, text.removesuffix("\n"), int(printer[2] or 1), printer[1] == "cat")]
    if stops_short(text):
        text = text.rsplit("\n", 2)[0]  # pi's notice of where to go on is not the file's text.
    if part := _RANGE.search(path):
        return [Shown(path[: part.start()], text, int(part[1]), False)]
    numbers = file_lines(pair)
    return [Shown(path, text, numbers.start if numbers else None, reads_to_the_end(pair))]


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

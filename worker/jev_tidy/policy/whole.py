"""What a pass keeps whole: instructions, answers, the plan, the list of tasks, reports and pins."""

import posixpath
import re
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum

import msgspec

from jev_tidy.context.actions import Read, Shell
from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair
from jev_tidy.context.slot import once

_INSTRUCTION_FILE = re.compile(
    r"(?:^|[/:])(?:(?:agents?|claude|gemini|qwen|codex|skill|system|append_system|conventions)(?:\.\w+)?\.md"
    r"|[^/]*instructions\.md|\.\w+rules|(?:\.\w+/rules|\.clinerules)/.+|skills?/(?:[^/]+/)?[^/]+\.md)$",
    re.IGNORECASE,
)
_PLAN_FILE = re.compile(
    r"(?:^|[/_.-])(?:plans?|planning|todos?|tasks)(?:[/_.-][^/]*)?\.(?:md|markdown|txt|org|rst)$|(?:^|/)(?:PLAN|TODO)$",
    re.IGNORECASE,
)
_OPENING_CHARS = 100


class Kind(IntEnum):
    """Where they do not all fit, the last give way first."""

    PIN = 0
    ANSWER = 1
    INSTRUCTIONS = 2
    TASKS = 3
    PLAN = 4
    REPORT = 5
    RECEIPT = 6


REASONS = (
    "pinned",
    "your answer",
    "instructions",
    "the latest list of tasks",
    "the plan",
    "a subagent's report",
    "a paid answer",
)
"""By kind."""


class Whole(msgspec.Struct, frozen=True):
    """By result id."""

    kinds: dict[str, Kind]
    outdated: set[str]
    """Earlier copies, of which only the newest is kept."""


def kept_whole(pairs: Sequence[Pair], is_pinned: Callable[[Pair], bool] = lambda _: False) -> Whole:
    kinds: dict[str, Kind] = {}
    outdated = set()
    newer: dict[object, str] = {}
    for pair in reversed(pairs):
        result = pair.result.source
        if result is None:
            continue
        if is_pinned(pair):
            kinds[pair.result.id] = Kind.PIN
        elif not result.is_error and (found := _kind_of(pair)):
            kind, subject = found
            # A line such as "unchanged" or "task 3 is done" is no copy of what it speaks of.
            text = text_of(result).strip()
            later = newer.get(found)
            if subject is None or later is None or ("\n" not in later and len(later) * 4 < len(text)):
                kinds[pair.result.id] = kind
                newer[found] = text
            else:
                outdated.add(pair.result.id)
    return Whole(kinds, outdated)


def is_plan(path: str) -> bool:
    return _PLAN_FILE.search(path.replace("\\", "/")[-200:]) is not None


@once
def _kind_of(pair: Pair) -> tuple[Kind, Hashable] | None:
    """Returns its kind with what two copies have in common, or None where each result stands by itself."""
    call, action = pair.call, pair.action
    for path in action.printed:
        path = posixpath.normpath(path.replace("\\", "/"))
        if _INSTRUCTION_FILE.search(path[-200:]):
            return Kind.INSTRUCTIONS, (path, _part_shown(pair))
        if is_plan(path):
            return Kind.PLAN, (path, _part_shown(pair))
    match action.brings:
        case "instructions":
            return Kind.INSTRUCTIONS, (call.name, as_json(call.arguments))
        case "answer":
            return Kind.ANSWER, None
        case "tasks":
            return Kind.TASKS, call.name
        case "report":
            # Asking again may bring the same report, grown, or that of another agent.
            return Kind.REPORT, (call.name, as_json(call.arguments), text_of(pair.result.source)[:_OPENING_CHARS])
    return None


def _part_shown(pair: Pair) -> Hashable:
    """Returns the same for two calls that show the same part of a file, and None for all of it."""
    match pair.action:
        case Read(first_line=1, most_lines=None):
            return None
        case Read(first_line=first_line, most_lines=most_lines):
            return first_line, most_lines
        case Shell(command=command):
            return None if command.split()[:-1] == ["cat"] else command
    return as_json(pair.call.arguments)

"""Part 4 of a fold, where the work stands: one list of the files, commits, commands and failures."""

import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import starmap
from typing import NamedTuple

from msgspec.structs import replace

from jev_tidy.context.estimate import char_count
from jev_tidy.context.shell import PUBLISHING, TRIMMING
from jev_tidy.context.slot import once
from jev_tidy.policy.excerpt import ERROR, MARK_CHARS
from jev_tidy.policy.fold.pieces import FAILED, Call, Piece
from jev_tidy.policy.fold.quoting import label
from jev_tidy.policy.fold.story import NO_RESULT, Story
from jev_tidy.policy.sizes import LINE_CHARS, SHORT_CHARS
from jev_tidy_protocol.marks import gap_mark

HEADING = "## Where the work stands, at the end of this record"
_FILES = "Files edited or written, the latest first (commands may have changed others):"
_COMMITS = "Commands that commit, push or release, the latest first:"
_COMMANDS = "Commands run most, however their output was trimmed, each as it last ran:"
_FAILURES = "Short outputs that failed or name an error, those that recurred first (it may be mended by now):"


class _List(NamedTuple):
    title: str
    length: int
    entries: Iterator[str]


def standing(story: Story, most_chars: int, whole: Container[Piece]) -> str:
    """Returns the list, or nothing. A failure that came once is not repeated if it is `whole` above."""
    runs = [run for call in story.done for run in (call, *call.repeats) if isinstance(run, Call)]
    runs.sort(key=lambda call: -call.index)
    lists = [_files(story), _commits(runs), _commands(runs), _failures(runs, whole)]
    lines = []
    for each, entries in zip(lists, _shared_out(lists, most_chars - len(HEADING) - 2), strict=True):
        if entries:
            lines += [each.title, *entries]
        if 0 < len(entries) < each.length:
            lines.append(gap_mark(f"{each.length - len(entries)} more"))
    return "\n".join(["", HEADING, *lines]) if lines else ""


def _files(story: Story) -> _List:
    files = sorted(story.changed_files(), key=lambda file: -file[1][-1].index)
    return _List(_FILES, len(files), starmap(_file_line, files))


def _commits(runs: list[Call]) -> _List:
    commits = [(call, found.start(1)) for call in runs if (found := _publishing(call))]
    return _List(_COMMITS, len(commits), starmap(_commit_lines, commits))


def _commands(runs: list[Call]) -> _List:
    groups = _groups([call for call in runs if call.is_command], _untrimmed)
    repeated = [replace(last, repeats=earlier) for last, *earlier in groups if earlier]
    return _List(_COMMANDS, len(repeated), (call.title(label(call.input, 2 * LINE_CHARS)) for call in repeated))


def _failures(runs: list[Call], whole: Container[Piece]) -> _List:
    groups = _groups(filter(_is_short_failure, runs), _without_numbers)
    groups = [group for group in groups if len(group) > 1 or group[0] not in whole]
    return _List(_FAILURES, len(groups), map(_failure_lines, groups))


@once
def _publishing(call: Call) -> re.Match[str] | None:
    return PUBLISHING.search(call.input)


_untrimmed = once(lambda call: TRIMMING.sub("", call.input))
_without_numbers = once(lambda call: re.sub(r"\d+", "", call.text) or call.input)


def _shared_out(lists: list[_List], left_chars: int) -> list[list[str]]:
    """Returns the entries that fit, for each list. The lists take one each in turn."""
    taken: list[list[str]] = [[] for _ in lists]
    waiting = list(zip(lists, taken, strict=True))
    while waiting:
        each, entries = waiting.pop(0)
        entry = next(each.entries, "")
        cost = char_count(entry) + 1 + (0 if entries else len(each.title) + MARK_CHARS)
        if entry and cost <= left_chars:
            entries.append(entry)
            left_chars -= cost
            waiting.append((each, entries))
    return taken


def _groups(calls: Iterable[Call], likeness: Callable[[Call], Hashable]) -> list[list[Call]]:
    """Returns the largest group first, and otherwise keeps the order."""
    groups: dict[Hashable, list[Call]] = {}
    for call in calls:
        groups.setdefault(likeness(call), []).append(call)
    return sorted(groups.values(), key=lambda group: -len(group))


@once
def _is_short_failure(call: Call) -> bool:
    """A search that finds nothing exits with a failure too, so a look must name an error."""
    has_failed = call.outcome.startswith((FAILED, NO_RESULT)) and not call.is_look
    return len(call.text) <= SHORT_CHARS and (has_failed or ERROR.search(call.text) is not None)


def _failure_lines(group: list[Call]) -> str:
    """The others may have come from other commands, so the count is not of this one."""
    last = group[0]
    outcomes = [last.outcome, f"{len(group)} times in all, from this call or others" if len(group) > 1 else ""]
    return replace(last, outcome=", ".join(filter(None, outcomes)), repeats=[]).written(SHORT_CHARS + 3 * LINE_CHARS)


def _file_line(path: str, changes: list[Call]) -> str:
    times = f" ×{len(changes)}" if len(changes) > 1 else ""
    return f"- {label(path, SHORT_CHARS)}{times} id={changes[-1].id}"


def _commit_lines(call: Call, start: int) -> str:
    """The message may be on the line after the command, and the hash is in what it printed."""
    command = label(" ".join(call.input[start : start + SHORT_CHARS].split()), LINE_CHARS)
    title = replace(call, repeats=[]).title(f"…{command}" if start else command)
    return f"{title}\n{call.output(2 * LINE_CHARS)}" if call.text else title

"""Which files each call showed or changed, and the calls of each file. What a file holds now is never worked out."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from jev_tidy.context.actions import Edit, Read, Shell, Write, action_of
from jev_tidy.context.projection import Pair
from jev_tidy.context.shell import PLAIN_PRINT
from jev_tidy.context.slot import once
from jev_tidy_protocol.entries import Block

_DRIVE = re.compile(r"^(?:/(?:mnt/|cygdrive/)?([a-z])|([a-z]):)(?=/|$)", re.IGNORECASE)
_NAME = re.compile(r"[\w.@+/\\-]+")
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


@once
def files_shown(pair: Pair) -> list[str]:
    """Returns the files whose text is the output, whether a read or a command printed them. Logs are not files."""
    action = pair.action
    if pair.failed or not isinstance(action, Read | Shell):
        return []
    paths = filter(_FILE.search, action.printed) if isinstance(action, Shell) else action.printed
    return [path for path in paths if not path.endswith((".log", ".out"))]


def file_lines(pair: Pair) -> range | None:
    """Returns the numbers of the lines that a read shows."""
    action, result = pair.action, pair.result
    if not (isinstance(action, Read) and action.first_line):
        return None
    if pair.failed or result.message != result.original or result.images:
        return None
    length = pair.text.count("\n") + 1
    if _stops_short(pair.text):
        length -= 2
    return range(action.first_line, action.first_line + length)


def _is_whole_read(pair: Pair) -> bool:
    """Returns whether the model still sees the file from its first line to its last."""
    match pair.action:
        case Shell(command=command) if PLAIN_PRINT.fullmatch(command):
            return "Full output: " not in pair.text.rpartition("\n")[2]  # pi keeps only the end of a long output.
        case Read(first_line=1, most_lines=most_lines) if numbers := file_lines(pair):
            return (most_lines is None or len(numbers) < most_lines) and not _stops_short(pair.text)
    return False


def _stops_short(text: str) -> bool:
    return _MORE_TO_READ.match(text, text.rfind("\n") + 1) is not None


class _Effects(msgspec.Struct, frozen=True, gc=False):
    """What one call did to files."""

    paths: dict[str, str]
    """By key, each file that it changed or showed, as it was typed."""
    changed: list[str]
    """Their keys."""
    copied: str | None
    """The key of the file that it read or wrote in whole."""
    endings: set[str]
    """The end of each word in a command that may act."""


@once
def _effects(pair: Pair, cwd: str, home: str) -> _Effects:
    action, changed, shown = pair.action, files_changed(pair), files_shown(pair)
    keys = {path: file_key(path, cwd, home) for path in [*changed, *shown]}
    is_copy = bool(changed) if isinstance(action, Write) else len(shown) == 1 and _is_whole_read(pair)
    command = action.command if isinstance(action, Shell) and not action.only_looks else ""
    return _Effects(
        {key: path for path, key in keys.items()},
        [keys[path] for path in changed],
        keys[(shown or changed)[-1]] if is_copy else None,
        set(map(_ending, _NAME.findall(command))),
    )


class File(msgspec.Struct, eq=False):
    path: str
    """As the model first typed it."""
    copy: Pair | None = None
    """The last call that read or wrote all of it."""
    changes: list[Pair] = []
    """Its edits and writes."""
    touches: list[Pair] = []
    """Its changes, and the commands that name it and may have changed it."""
    was_refused: bool = False
    """Its latest read was answered with one line, such as "unchanged", in place of the text."""


class Files:
    def __init__(self, pairs: Iterable[Pair], cwd: str, home: str) -> None:
        self.by_key: dict[str, File] = {}
        self.by_result: dict[str, list[File]] = {}
        """The files that each call showed or changed."""
        self._by_name: defaultdict[str, list[File]] = defaultdict(list)
        for pair in pairs:
            self._add(pair, _effects(pair, cwd, home))

    def of(self, pair: Pair) -> list[File]:
        return self.by_result.get(pair.result.id, [])

    def is_outdated(self, pair: Pair) -> bool:
        """Returns whether a later whole copy stands for each file that the call showed or changed."""
        files = self.of(pair)
        return bool(files) and all(file.copy and file.copy.result_position > pair.result_position for file in files)

    def may_have_changed_since(self, pair: Pair) -> bool:
        return any(file.touches and file.touches[-1].result_position > pair.result_position for file in self.of(pair))

    def _add(self, pair: Pair, effects: _Effects) -> None:
        self.by_result[pair.result.id] = [
            self.by_key.get(key) or self._new(key, path) for key, path in effects.paths.items()
        ]
        touched = set()
        for key in effects.changed:
            self.by_key[key].changes.append(pair)
            touched.add(self.by_key[key])
        if effects.copied:
            file = self.by_key[effects.copied]
            if not effects.changed:
                file.was_refused = file.copy is not None and "\n" not in pair.text.strip()
            if effects.changed or not file.was_refused:
                file.copy = pair
        for ending in effects.endings:
            touched.update(self._by_name.get(ending, ()))
        for file in touched:
            file.touches.append(pair)

    def _new(self, key: str, path: str) -> File:
        file = self.by_key[key] = File(path)
        for name in {_ending(key), posixpath.basename(_ending(key))}:
            self._by_name[name].append(file)
        return file


@lru_cache(4096)
def _ending(path: str) -> str:
    """Returns its name with its folder, if it gives one. A command may run anywhere, so no more is compared."""
    parts = [part for part in re.split(r"[\\/]", path.lower()) if part.strip(".")]
    return "/".join(parts[-2:])


def file_key(path: str, cwd: str, home: str) -> str:
    """The same for every spelling of one file. On Windows that takes in the shells' forms of a drive, and any case."""
    path, cwd = path.replace("\\", "/"), cwd.replace("\\", "/")
    if home and path.startswith("~/"):
        path = home.replace("\\", "/") + path[1:]
    if cwd[1:2] == ":":
        path, cwd = (_DRIVE.sub(r"/\1\2", each).lower() for each in (path, cwd))
    return posixpath.normpath(posixpath.join(cwd, path))

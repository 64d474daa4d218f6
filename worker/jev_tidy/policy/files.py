"""Finds the calls that showed or changed each file. What a file holds now is never worked out."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import msgspec

from jev_tidy.context.actions import Shell, Write
from jev_tidy.context.projection import Pair
from jev_tidy.policy.calls import files_changed, files_shown, is_whole_read

_DRIVE = re.compile(r"^(?:/(?:mnt/|cygdrive/)?([a-z])|([a-z]):)(?=/|$)", re.IGNORECASE)
_NAME = re.compile(r"[\w.@+/\\-]+")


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
        self._key_of = cache(lambda path: file_key(path, cwd, home))
        for pair in pairs:
            self._add(pair)

    def of(self, pair: Pair) -> list[File]:
        return self.by_result.get(pair.result.id, [])

    def is_outdated(self, pair: Pair) -> bool:
        """Returns whether a later whole copy stands for each file that the call showed or changed."""
        files = self.of(pair)
        return bool(files) and all(file.copy and file.copy.result_position > pair.result_position for file in files)

    def may_have_changed_since(self, pair: Pair) -> bool:
        return any(file.touches and file.touches[-1].result_position > pair.result_position for file in self.of(pair))

    def _add(self, pair: Pair) -> None:
        changed = [self._file(path) for path in files_changed(pair)]
        shown = [self._file(path) for path in files_shown(pair)]
        self.by_result[pair.result.id] = [*changed, *shown]
        for file in changed:
            file.changes.append(pair)
            if isinstance(pair.action, Write):
                file.copy = pair
        if len(shown) == 1 and is_whole_read(pair):
            file = shown[0]
            file.was_refused = file.copy is not None and "\n" not in pair.text.strip()
            if not file.was_refused:
                file.copy = pair
        action = pair.action
        command = action.command if isinstance(action, Shell) and not action.only_looks else ""
        named = [file for word in set(_NAME.findall(command)) for file in self._by_name.get(_ending(word), ())]
        for file in {*changed, *named}:
            file.touches.append(pair)

    def _file(self, path: str) -> File:
        key = self._key_of(path)
        if key not in self.by_key:
            self.by_key[key] = File(path)
            for name in {_ending(key), posixpath.basename(_ending(key))}:
                self._by_name[name].append(self.by_key[key])
        return self.by_key[key]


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

"""Finds the calls that used each file in a session."""

import posixpath
import re
from collections.abc import Iterable
from functools import cache

import msgspec

from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.effects import Altered, Effect, Shown, Written, effects_of, lost_changes

_DRIVE = re.compile(r"(?:/(?:mnt/|cygdrive/)?([a-z])|([a-z]):)(?=/|$)", re.IGNORECASE)


class Step(msgspec.Struct, frozen=True, gc=False):
    """What one call did to one file."""

    pair: Pair
    effects: list[Effect]


class File(msgspec.Struct, eq=False):
    path: str
    """As the model last typed it."""
    steps: list[Step] = []
    """Since it was last seen whole, or last changed in a way that cannot be followed."""
    changed_at: int = -1
    """The position of the last result that edited or wrote it."""
    was_refused: bool = False
    """Its latest read was answered with one line, such as "unchanged", in place of the text."""

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def has_changed_on_disk(self) -> bool:
        """Whether that is the last that is known of it."""
        effect = self.last.effects[0]
        return isinstance(effect, Altered) and effect.on_disk

    def add(self, step: Step) -> None:
        effect = step.effects[0]
        if isinstance(effect, Shown):
            earlier = (it for step in self.steps for it in step.effects if isinstance(it, Shown | Written))
            is_one_line = effect.is_whole and "\n" not in effect.text.strip()
            self.was_refused = is_one_line and any("\n" in it.text.strip() for it in earlier)
            if self.was_refused:
                return
        elif not (isinstance(effect, Altered) and effect.on_disk):
            self.changed_at = step.pair.result_position
        if isinstance(effect, Written | Altered) or (isinstance(effect, Shown) and effect.is_whole):
            self.steps = []
        self.steps.append(step)


def follow(pairs: Iterable[Pair], cwd: str = "", home: str = "") -> tuple[list[File], dict[str, list[File]]]:
    """The files, the one last used last, and by result id the files that each call showed or changed."""
    files: dict[str, File] = {}
    by_result: dict[str, list[File]] = {}
    key_of = cache(lambda path: file_key(path, cwd, home))
    for pair in pairs:
        for effects in effects_of(pair):
            for path in dict.fromkeys(effect.path for effect in effects):
                file = files[key_of(path)] = files.pop(key_of(path), File(path))
                file.path = path
                file.add(Step(pair, [effect for effect in effects if effect.path == path]))
                by_result.setdefault(pair.result.id, []).append(file)
        for file in files.values() if lost_changes(pair) else ():
            file.steps = [Step(file.last.pair, [Altered(file.path)])]
    return list(files.values()), by_result


def file_key(path: str, cwd: str, home: str) -> str:
    """The same for every spelling of one file. On Windows that takes in the shells' forms of a drive, and any case."""
    path, cwd = path.replace("\\", "/"), cwd.replace("\\", "/")
    if home and path.startswith("~/"):
        path = home.replace("\\", "/") + path[1:]
    if cwd[1:2] == ":":
        path, cwd = (_with_drive_as_folder(each).lower() for each in (path, cwd))
    return posixpath.normpath(posixpath.join(cwd, path))


def _with_drive_as_folder(path: str) -> str:
    drive = _DRIVE.match(path)
    return f"/{drive[1] or drive[2]}{path[drive.end() :]}" if drive else path

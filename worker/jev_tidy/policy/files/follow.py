"""Finds the calls that used each file in a session."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial

import msgspec

from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.calls import Altered, Effect, Shown, changes_it, effects_of
from jev_tidy.policy.files.text import Text

_MOST_TEXTS = 64
"""In memory at once. Another is worked out again from its calls."""


class File(msgspec.Struct, eq=False):
    text: Callable[[], Text]
    path: str = ""
    """As the model last typed it."""
    used_at: int = -1
    changed_at: int = -1
    changes: int = 0
    may_be_refused: bool = False
    """Only then need its text be asked whether the latest read was."""


def follow(pairs: Iterable[Pair], cwd: str = "", home: str = "") -> tuple[list[File], dict[str, File]]:
    """The files, the one last used last, and by result id the file that holds the text of each call."""
    files: dict[str, File] = {}
    by_result: dict[str, File] = {}
    calls: defaultdict[str, list[tuple[Pair, list[Effect]]]] = defaultdict(list)
    text_of = lru_cache(_MOST_TEXTS)(lambda key: Text(calls[key]))

    @cache
    def key_of(path: str) -> str:
        path = path.replace("\\", "/").removeprefix("@")
        return posixpath.normpath(posixpath.join(cwd, home + path[1:] if home and path[:2] == "~/" else path))

    for pair in pairs:
        own = defaultdict(list)
        for effect in effects_of(pair):
            key = key_of(effect.path)
            if isinstance(effect, Shown) or changes_it(effect):
                file = files[key] = files.pop(key) if key in files else File(partial(text_of, key))
                file.path, file.used_at = effect.path, pair.result_position
                if isinstance(effect, Shown):
                    file.may_be_refused = effect.is_one_line
                else:
                    file.changed_at, file.changes = pair.result_position, file.changes + 1
                if not isinstance(effect, Altered):
                    by_result[pair.result.id] = file
            if key in files:
                own[key].append(effect)
        for key, effects in own.items():
            calls[key].append((pair, effects))
    return list(files.values()), by_result

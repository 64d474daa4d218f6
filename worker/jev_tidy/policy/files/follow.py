"""Finds the calls that used each file in a session."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial

import msgspec

from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.calls import Altered, Effect, Shown, effects_of, is_sure_change
from jev_tidy.policy.files.text import Text

_FEW_STEPS, _MOST_TEXTS = 8, 32
"""A text made in so few steps is cheap to make again, so only the latest of those stay in memory."""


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
    steps: defaultdict[str, list[tuple[Pair, list[Effect]]]] = defaultdict(list)
    lasting, recent = (lru_cache(size)(lambda key: Text(steps[key])) for size in (None, _MOST_TEXTS))

    def text_of(key: str) -> Text:
        return recent(key) if len(steps[key]) <= _FEW_STEPS else lasting(key)

    @cache
    def key_of(path: str) -> str:
        path = path.replace("\\", "/").removeprefix("@")
        return posixpath.normpath(posixpath.join(cwd, home + path[1:] if home and path[:2] == "~/" else path))

    for pair in pairs:
        effects = effects_of(pair)
        # Several edits of one known file all quote it as it was. Other effects follow one another.
        is_one_step = len({effect.path for effect in effects}) == 1 and key_of(effects[0].path) in files
        for step in [effects] if is_one_step else [[effect] for effect in effects]:
            key = key_of(step[0].path)
            for effect in (effect for effect in step if isinstance(effect, Shown) or is_sure_change(effect)):
                file = files[key] = files.pop(key) if key in files else File(partial(text_of, key))
                file.path, file.used_at = effect.path, pair.result_position
                if isinstance(effect, Shown):
                    file.may_be_refused = effect.is_one_line
                else:
                    file.changed_at, file.changes = pair.result_position, file.changes + 1
                if not isinstance(effect, Altered):
                    by_result[pair.result.id] = file
            if key in files:
                steps[key].append((pair, step))
    return list(files.values()), by_result

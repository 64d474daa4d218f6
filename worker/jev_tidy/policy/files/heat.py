"""How likely the model is to change a passage of a file soon, and so to need its exact text.

The factors are rounded from what later edits quoted in recorded sessions.
"""

import re
from collections.abc import Callable, Collection, Sequence

from jev_tidy.context.projection import Projection
from jev_tidy.policy.digest.mentions import Mentions
from jev_tidy.policy.digest.names import COINED, names_of, spaced, weight
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.files.outdated import bare_line
from jev_tidy.policy.files.text import TELLING_CHARS

_HEAT = 180
"""For each character of a file just changed, beside about 150 for the names in code that stand nowhere else."""
_HALF_MESSAGES, _FADE = 40, 0.7
_JUST_READ, _JUST_MESSAGES = 5, 10
"""A file that was read a few turns ago was read for what comes next."""
_SIZE_POWER = 0.6
"""An edit is less likely to hit any one passage of a long file."""
_UNCHANGED, _OF_TESTS, _MENTIONED = 0.5, 0.5, 0.5
_EDITED, _STUDIED, _NOTICED, _NAMED, _TO_TICK = 2, 1, 4, 4, 8
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|spec)[/_.-]")
_OPEN_TASK = re.compile(r"(?:[-*]|\d+\.) \[ \] ")
_NOTICED_RESULTS, _NOTICED_CHARS = 40, 20_000
_USUAL_CHARS = 400
"""Of a passage. One four times as long is only twice as likely to be quoted."""


class Heat:
    def __init__(
        self, view: Projection, mentions: Mentions, file_ids: Collection[str], in_sight: Collection[str] = ()
    ) -> None:
        """`file_ids` are the results that read or change a file, and `in_sight` the lines that stay anyway."""
        self._now, self._mentions, self._in_sight = len(view.slots), mentions, in_sight
        self._talk = {name for name in names_of(spaced(mentions.text).split()) if weight(name) >= COINED}
        self._noticed_at = {
            bare_line(line): pair.result_position
            for pair in view.pairs[-_NOTICED_RESULTS:]
            if pair.result.id not in file_ids
            for line in pair.text[:_NOTICED_CHARS].split("\n")
        }
        """Lines that a search, a diff or a failure has lately shown."""

    def of(self, file: File) -> Callable[[Sequence[str], Collection[bytes]], float]:
        """From the lines and the names of a passage to its worth."""
        text = file.text()
        chars = sum(len(region.text) for region in text.regions)
        of_file = (
            _HEAT
            * (1 if file.changes else _UNCHANGED)
            * (_OF_TESTS if _TEST.search(file.path) else 1)
            / (1 + (self._now - file.used_at) / _HALF_MESSAGES) ** _FADE
            * (1 + _MENTIONED * self._mentions.of([file.path], file.used_at)[0])
            * (1 + _JUST_READ / (1 + ((self._now - text.read_at) / _JUST_MESSAGES) ** 2) * (text.read_at >= 0))
            * (5000 / max(chars, 1000)) ** _SIZE_POWER
        )

        def worth(lines: Sequence[str], names: Collection[bytes]) -> float:
            telling = [line for line in map(str.strip, lines) if len(line) >= TELLING_CHARS]
            unseen_chars = sum(len(line) for line in telling if line not in self._in_sight)
            if not unseen_chars:
                return 0
            edited = max([text.edited_at.get(line, -1) for line in telling])
            studied = text.studied_at.get(telling[len(telling) // 2], -1)
            noticed = max([self._noticed_at.get(line, -1) for line in telling])
            named = len(self._talk.intersection(names))
            return float(
                of_file
                * _USUAL_CHARS
                * (unseen_chars / _USUAL_CHARS) ** 0.5
                * (1 + _EDITED * (edited >= 0) * (1 + self._lately(edited)))
                * (1 + _STUDIED * self._lately(studied))
                * (1 + _NOTICED * self._lately(noticed))
                * (1 + _NAMED * named / (named + 3))
                * (_TO_TICK if file.changes and any(map(_OPEN_TASK.match, telling)) else 1)
            )

        return worth

    def _lately(self, position: int) -> float:
        return 0 if position < 0 else 1 / (1 + (self._now - position) / _HALF_MESSAGES)

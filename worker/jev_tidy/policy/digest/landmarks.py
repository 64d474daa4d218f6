"""The lines that a reader looks for, whatever names they hold: failures, the end of a log, headers, definitions."""

import bisect
import re
from collections.abc import Iterator, Sequence

from jev_tidy.policy.digest.names import COINED
from jev_tidy.policy.digest.source import MORE_TO_READ

# Each is weighed against names that stand nowhere else.
_FAILURE_WEIGHT = _END_WEIGHT = 8 * COINED
_HEADER_WEIGHT = 2 * COINED
_OPENING_WEIGHT = _NEW_DEFINITION_WEIGHT = COINED
_DEFINITION_WEIGHT = _CHANGE_WEIGHT = COINED // 3
_END_LINES = 6
_FAILURE_LINES = 12
"""From each end of a log. The failures between them compete on their names alone."""

_FAILURE = re.compile(
    r"error(?![\w./-])|fail(?:ed|ures?|ing|s)?(?![\w./-])|failed\.|exception\b|panic|fatal|traceback|assert(?:ion|\s)"
    r"|expected\b|received:|not ok\b|not found|no such|denied|timed out|err!|✗|✘|✖|×|❌"
    r"|fehler|erreur|échec|erro\b|ошибк|错误|錯誤|失败|失敗|エラー|오류|실패"
)
_SUCCESS = re.compile(r"\W*(?:✓|✔|ok\b|pass(?:ed)?\b)|.* passed +\[.{0,6}\]$")
_HEADER = re.compile(r"diff --git |commit [0-9a-f]{7}|==> |\S+:$")
_CHANGE = re.compile(r"[+-](?![+-]{2} ).*\w")
_DEFINITION = re.compile(
    r"#{2,4} \S|@@ |[ \t]{0,4}(?:export|pub|public|private|protected|static|async|def|class|function|func|fn|fun|type"
    r"|interface|struct|enum|trait|impl|module|package|namespace|typedef|CREATE) "
    r"|(?:\t| {2,4})?(?!(?:if|for|while|switch|catch|return|else|elif|with|await)\b)\w[\w :*&<>,]{0,80}\(.*[{:]\s*$"
)


class Landmarks:
    def __init__(self, lines: Sequence[str], is_file: bool, outlined: bool) -> None:
        self._definitions = {at for at, line in enumerate(lines if outlined else ()) if _DEFINITION.match(line)}
        self._weights = dict.fromkeys(self._definitions, _DEFINITION_WEIGHT)
        self._headers: list[int] = []
        if not is_file:
            self._mark_output(lines)
        elif MORE_TO_READ.match(lines[-1]):
            self._weights[len(lines) - 1] = _END_WEIGHT

    def weight(self, index: int, has_new_names: bool) -> int:
        """Being defined makes a name of an ordinary word."""
        return _NEW_DEFINITION_WEIGHT if has_new_names and index in self._definitions else self._weights.get(index, 0)

    def header_of(self, index: int) -> int | None:
        """The line that says which file or folder this one belongs to. Without it, it would pass for another's."""
        count = bisect.bisect_right(self._headers, index)
        return self._headers[count - 1] if count and self._headers[count - 1] != index else None

    def _mark_output(self, lines: Sequence[str]) -> None:
        self._headers = [at for at, line in enumerate(lines) if _HEADER.match(line)]
        is_diff = any(lines[at].startswith("diff ") for at in self._headers)
        marks = [(at, _HEADER_WEIGHT) for at in self._headers]
        marks += [(at, _CHANGE_WEIGHT) for at, line in enumerate(lines if is_diff else ()) if _CHANGE.match(line)]
        failures = [at for at in _failures(lines) if not (is_diff and lines[at].startswith(("+", "-", " ")))]
        for some in (failures[:_FAILURE_LINES], failures[::-1][:_FAILURE_LINES]):
            marks += [(at, _FAILURE_WEIGHT * 4 // (4 + order)) for order, at in enumerate(some)]
        written = [at for at, line in enumerate(lines) if line and not line.isspace()]
        marks += [(at, _OPENING_WEIGHT) for at in written[:1]]
        marks += [(at, _END_WEIGHT // (1 + order) ** 2) for order, at in enumerate(written[::-1][:_END_LINES])]
        for at, weight in marks:
            self._weights[at] = max(self._weights.get(at, 0), weight)
            self._definitions.discard(at)


def _failures(lines: Sequence[str]) -> Iterator[int]:
    """A failure that is repeated counts once."""
    seen = set()
    for at, line in enumerate(map(str.lower, lines)):
        if line not in seen and _FAILURE.search(line) and not _SUCCESS.match(line):
            seen.add(line)
            yield at

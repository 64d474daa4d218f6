"""The lines that a reader looks for, whatever names they hold: failures, the end of a log, headers, definitions."""

import re
from collections.abc import Iterator, Sequence

from jev_tidy.policy.digest.names import COINED
from jev_tidy.policy.digest.source import MORE_TO_READ

# Each is weighed against names that stand nowhere else.
_FAILURE_WEIGHT = 8 * COINED
_END_WEIGHT = 8 * COINED
_HEADER_WEIGHT = 6 * COINED
_OPENING_WEIGHT = COINED
_DEFINITION_WEIGHT = _CHANGE_WEIGHT = COINED // 3
_END_LINES = 6
_FAILURE_LINES = 12
"""From each end of a log. The failures between them compete on their names alone."""

_FAILURE = re.compile(
    r"error(?![\w./-])|fail(?:ed|ure|ing|s)?(?![\w./-])|exception\b|panic|fatal|traceback|assert(?:ion|\s)|expected\b"
    r"|received:|not ok\b|not found|no such|denied|timed out|err!|✗|✘|✖|×|❌"
    r"|fehler|erreur|échec|erro\b|ошибк|错误|錯誤|失败|失敗|エラー|오류|실패"
)
_SUCCESS = re.compile(r"\W*(?:✓|✔|ok\b|pass)|.*\bpassed\s*(?:\[.{0,6}\])?$")
_HEADER = re.compile(r"diff --git |commit [0-9a-f]{7}|==> |[./]\S*:$")
_CHANGE = re.compile(r"[+-](?![+-]{2} ).*\w")
_DEFINITION = re.compile(
    r"#{1,4} \S|@@ |[ \t]{0,4}(?:export|pub|public|private|protected|static|async|def|class|function|func|fn|fun|type"
    r"|interface|struct|enum|trait|impl|module|package|namespace|typedef|CREATE) "
    r"|(?:\t| {2,4})?(?!(?:if|for|while|switch|catch|return|else|elif|with|await)\b)\w[\w :*&<>,]{0,80}\(.*[{:]\s*$"
)


def landmarks(lines: Sequence[str], is_file: bool, outlined: bool) -> dict[int, int]:
    """The weight of each, by its index."""
    found = {at: _DEFINITION_WEIGHT for at, line in enumerate(lines if outlined else ()) if _DEFINITION.match(line)}
    if is_file:
        return found | ({len(lines) - 1: _END_WEIGHT} if MORE_TO_READ.match(lines[-1]) else {})
    headers = [at for at, line in enumerate(lines) if _HEADER.match(line)]
    if any(lines[at].startswith("diff ") for at in headers):
        found |= {at: _CHANGE_WEIGHT for at, line in enumerate(lines) if _CHANGE.match(line)}
    found |= dict.fromkeys(headers, _HEADER_WEIGHT)
    failures = list(_failures(lines))
    for some in (failures[:_FAILURE_LINES], failures[::-1][:_FAILURE_LINES]):
        for order, at in enumerate(some):
            found[at] = max(found.get(at, 0), _FAILURE_WEIGHT * 4 // (4 + order))
    written = [at for at, line in enumerate(lines) if line and not line.isspace()]
    for at in written[:1]:
        found[at] = found.get(at, 0) + _OPENING_WEIGHT
    for order, at in enumerate(written[::-1][:_END_LINES]):
        found[at] = found.get(at, 0) + _END_WEIGHT // (1 + order) ** 2
    return found


def _failures(lines: Sequence[str]) -> Iterator[int]:
    """A failure that is repeated counts once."""
    seen = set()
    for at, line in enumerate(map(str.lower, lines)):
        if line not in seen and _FAILURE.search(line) and not _SUCCESS.match(line):
            seen.add(line)
            yield at

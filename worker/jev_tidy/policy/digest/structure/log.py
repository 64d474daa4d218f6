"""Test and build logs: each failure whole, the totals, and the runs of lines that only say that all is well."""

import re
from itertools import groupby

from jev_tidy.policy.digest.structure.units import MIN_LINES, Mark, Role, groups

_END_LINES = 4
_NEIGHBOURS = 2
PASSING = re.compile(
    r"\s*+(?:[✓✔√○↓▶] |ok\s|PASS(?:ED)?\b(?!$)|--- (?:PASS|SKIP)|=== (?:RUN|PAUSE|CONT|NAME)|\[ *(?:RUN|OK) *\]"
    r"|# Subtest|\? .*no test files|(?:\S++ )?[.s]+ *\[ *\d+%\]$|\.{5,}$"
    r"|(?:\[[^\]]{1,24}\] |go: )?(?:[Dd]ownload(?:ing|ed)|Compiling|Checking|Building|Collecting|Installing|Fetching"
    r"|Unpacking|Requirement already|Using cached) )"
    r"(?!.*(?:\bFAILED|\b[Ee]rror:|: failed|\.\.\. ?failed))"
    r"|.* (?:\.\.\. (?:ok|ignored|skipped)|(?:PASSED|SKIPPED|XFAIL)(?: \(.{0,80}\))?(?: +\[ *\d+%\])?)$|\[gw.* PASSED "
)
DIAGNOSTIC = re.compile(
    r"(?=.*: |.* - )(?:\S+[:(]\d+(?:[:,]\d+)?\)?(?::| -) (?:fatal )?(?:error|warning)\b|\S+\.\w+:\d+:\d+: )"
)
_TOTALS = re.compile(
    r"[= ]*+\d+ (?:passed|failed|passing|failing|errors?|examples|tests)\b|\s*+(?:Tests?|Test Files|Test Suites):? +\d"
    r"|test result: |Tests run: |Found \d+ (?:error|warning)|Ran \d+ test|FAILED \(\w+=|[#ℹ] [a-z_]+ [\d.]+$"
    r"|coverage: \d|✖ \d+ problem|(?:FAIL|PASS)$|FAIL\t|exit status \d"
)
_SECTION = re.compile(
    r"_+ [^_ ].* _+$|_{3,} \S+ _{3,}$|---- .* ----$|\s*+● (?!Console)| FAIL  |(?:FAIL|ERROR): \w+ \(\w+\.|panic: "
    r"| {2}\d+\) \S"
)
"""Heads a runner's report of one failure, which may hold anything."""
_DIVIDER = re.compile(r"={3,}(?: |$)|⎯{3}|failures:$|(?:PASS|FAIL) |\s*[✓✔√] ")
_TITLE = re.compile(r"=+ [\w ]+ =+$|⎯{3}|failures:$")
_TRACEBACK = "Traceback (most recent call last)"
_CHAIN = ("The above exception was", "During handling of the above")
_FRAME = re.compile(
    r"\s*(?:>? ?\d* +[|│]|at \S|Caused by|--> )|\d+ (?: |\S.*[;{}]$)|(?:\S+ )?(?:note|help): |\s+[~^]+$"
)
_ERROR = re.compile(
    r"e(?:rror(?![\w/-]|\.\w)|rrore?\b|rro\b|rreur|rr!|xception\b)|no(?:t ok\b|t found| such)|c(?:annot |ould not)"
    r"|f(?:ail(?:ed|ures?|ing|s)?(?![\w/-]|\.\w)|atal|ehler|ehlgeschlagen|alló|allo|alh)|t(?:raceback|imed out)"
    r"|panic|assertion|denied|refused|unable to|segmentation|błąd|hata\b|lỗi"
    r"|(?=[^\0-\x7f])(?:[✗✘✖✕×❌]|échec|échou|ошибк|не удалось|помилк|错误|錯誤|失败|失敗|エラー|오류|실패|خطأ)"
)
"""Grouped by first letter, since each alternative is tried at each character."""
_NO_ERROR = re.compile(r"\b(?:0|no|without) (?:errors?|fail\w*)|(?:errors?|fail\w{0,4})[:=] ?0\b|[_/-](?:error|fail)")


def is_report(line: str) -> bool:
    """Whether only a test runner or a compiler would print this."""
    line = line[:200]
    return bool(_TOTALS.match(line) or DIAGNOSTIC.match(line)) or line.startswith((_TRACEBACK, "error[", "    at "))


def split(text: list[str], has_end: bool = True) -> list[Mark]:
    short = [line if len(line) <= 400 else line[:300] + line[-100:] for line in text]
    roles: list[Role] = [
        "end" if _TOTALS.match(line) else "passing" if PASSING.match(line) else "body" for line in short
    ]
    starts = _mark_failures(short, roles)
    written = [at for at, line in enumerate(text) if line]
    for at in reversed(written[-_END_LINES:] if has_end else []):
        if roles[at] == "failure" or (roles[at] == "passing" and at != written[-1]):
            break
        roles[at] = "end"
    runs: list[tuple[int, Role]] = []
    for role, group in groupby(written, roles.__getitem__):
        run = list(group)
        after_body = bool(runs) and runs[-1][1] == "body"
        if role == "failure":
            runs += [(at, role) for at in run if at in starts]
        # A line or two of progress amid other output is not worth a count.
        elif not (after_body and (role == "body" or (role == "passing" and len(run) < MIN_LINES))):
            runs.append((run[0], role))
    marks: list[Mark] = []
    for (start, role), stop in zip(runs, [*(at for at, _ in runs[1:]), len(text)], strict=False):
        marks += [(at, role, ()) for at in (groups(text, start, stop) if role == "body" else [start])]
    return marks


def _mark_failures(text: list[str], roles: list[Role]) -> set[int]:
    """Gives the lines of each failure their role, and returns where each begins."""
    starts: set[int] = set()
    at = 0
    while at < len(text):
        line, start = text[at], at
        if not line or roles[at] != "body":
            at += 1
            continue
        if _SECTION.match(line):
            stop = _section_end(text, roles, at)
        elif _TRACEBACK in line:
            start, stop = _lead(text, roles, at, 1), _traceback_end(text, at)
        elif line.lstrip().startswith("--- FAIL"):
            start, stop = _test_start(text, roles, at), _detail_end(text, roles, at)
            starts.difference_update(range(start, at))
        elif _is_error(line):
            start, stop = _lead(text, roles, at, _NEIGHBOURS), _detail_end(text, roles, at)
            while stop <= at + _NEIGHBOURS and _is_plain(text, roles, stop) and not _is_error(text[stop]):
                stop += 1
        else:
            at += 1
            continue
        starts.add(start)
        roles[start:stop] = ["failure"] * (stop - start)
        at = stop
    return starts


def _is_error(line: str) -> bool:
    lower = line.lower()
    if _ERROR.search(lower):
        return not _TITLE.match(line) and bool(_ERROR.search(_NO_ERROR.sub("", lower)))
    return bool(DIAGNOSTIC.match(line)) and "warning" not in lower


def _is_plain(text: list[str], roles: list[Role], at: int) -> bool:
    return 0 <= at < len(text) and roles[at] == "body" and bool(text[at]) and not _SECTION.match(text[at])


def _lead(text: list[str], roles: list[Role], at: int, most: int) -> int:
    start = at
    # Node prints the place, the source and a caret, then a blank line, and only then the error.
    if at > 2 and not text[at - 1] and set(text[at - 2].strip()) == {"^"}:
        start, most = at - 1, 4
    while at - start < most and _is_plain(text, roles, start - 1):
        start -= 1
    return start if text[start] else at


def _section_end(text: list[str], roles: list[Role], start: int) -> int:
    for at in range(start + 1, len(text)):
        if roles[at] == "end" or _DIVIDER.match(text[at]) or _SECTION.match(text[at]):
            return at
    return len(text)


def _traceback_end(text: list[str], start: int) -> int:
    """The message is the first line that is not indented, unless another exception is chained to it."""
    indent = _indent(text[start])
    for at in range(start + 1, len(text)):
        line = text[at]
        if line and _indent(line) <= indent and _TRACEBACK not in line and not line.lstrip().startswith(_CHAIN):
            chain = next((ahead for ahead in text[at + 1 : at + 6] if ahead.lstrip().startswith(_CHAIN)), None)
            if chain is None:
                return at + 1
    return len(text)


def _test_start(text: list[str], roles: list[Role], verdict: int) -> int:
    """Go prints what a test said between the line that starts it and its verdict."""
    for at in range(verdict - 1, -1, -1):
        if text[at].startswith("=== "):
            return at
        if roles[at] in ("passing", "end") or text[at].lstrip().startswith("--- FAIL"):
            break
    return verdict


def _detail_end(text: list[str], roles: list[Role], start: int) -> int:
    """What is indented under an error belongs to it, and so do frames and quoted source."""
    indent, stop = _indent(text[start]), start + 1
    for at in range(start + 1, len(text)):
        if line := text[at]:
            is_underlined = at + 1 < len(text) and "~" in text[at + 1] and not text[at + 1].strip(" ~")
            if roles[at] != "body" or _SECTION.match(line):
                break
            if not (_indent(line) > indent or is_underlined or _FRAME.match(line)):
                break
            stop = at + 1
        elif at > stop:
            break
    return stop


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

"""Reads ComChatX receipts. A paid fetch is not repeated, so its output goes only where every answer is on disk."""

import re

import msgspec

_LANDED = ("fresh", "cached", "stale_served")
_NOT_LANDED = ("priced", "failed", "not_landed", "sent, outcome unknown")
_PLAIN_WORDS = ("fresh", "cached", "failed")
"""Outcomes that any table might hold."""
_SETTLEMENT = re.compile(r"cost: [a-z_]+ .*\$\d")
_SKIPPED = ("cost: ", "channel: ", "meter: ", "header: ")
_PATH_LINE = re.compile(r"\S+  (\S.*)")


class Receipt(msgspec.Struct, frozen=True):
    files: tuple[str, ...] = ()
    """Empty unless it is certain that every answer landed."""


class _Landing(msgspec.Struct):
    kind: str


class _Path(msgspec.Struct):
    outcome: _Landing
    file: str


class _JsonReceipt(msgspec.Struct):
    paths: list[_Path]


def read_receipt(output: str) -> Receipt | None:
    """None for an output that is no receipt."""
    if '"served_from_tree"' in output and '"paths"' in output:
        return _read_json(output)
    return _read_lines(output) if "\ncost: " in output else None


def _read_json(output: str) -> Receipt:
    try:
        paths = msgspec.json.decode(output, type=_JsonReceipt).paths
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Receipt()
    return _receipt([(path.outcome.kind, path.file) for path in paths])


def _read_lines(output: str) -> Receipt | None:
    lines = [line.rstrip() for line in output.split("\n") if line.strip()]
    answers = [_answer(line) for line in lines if not line.startswith(_SKIPPED)]
    end = max((at for at, line in enumerate(lines) if line.startswith("cost: ")), default=0)
    if not any(_is_path_line(line, lines[end]) for line in lines[:end] if not line.startswith(_SKIPPED)):
        return None
    # What follows the receipt, such as the shell's exit status, is a line that cannot be read.
    return _receipt(answers) if end == len(lines) - 1 else Receipt()


def _is_path_line(line: str, cost_line: str) -> bool:
    """Columns and a cost are not enough: the outcome, the file or the settlement must be in a receipt's own words."""
    outcome, file = _answer(line)
    is_known, is_path = outcome in _LANDED + _NOT_LANDED, "/" in line.partition("  ")[0]
    if is_known and (file or outcome not in _PLAIN_WORDS or (is_path and cost_line[len("cost: ") :][:1].isalpha())):
        return True
    if outcome and is_path and file.startswith("/"):
        return True
    return bool(outcome and (is_known or is_path or file) and _SETTLEMENT.match(cost_line))


def _answer(line: str) -> tuple[str, str]:
    """A path line's outcome and file, each empty where there is none."""
    fields = _PATH_LINE.fullmatch(line)
    if not fields:
        return "", ""
    outcome = fields[1].partition("  ")[0]
    return outcome.partition("(")[0].rstrip() if outcome.endswith(")") else outcome, line.partition("  -> ")[2]


def _receipt(answers: list[tuple[str, str]]) -> Receipt:
    certain = all(outcome in _LANDED and file.startswith("/") and file.isprintable() for outcome, file in answers)
    return Receipt(tuple(dict.fromkeys(file for _, file in answers)) if certain else ())

"""Reads what a user types after `/jev-tidy recall`, `show` and `sessions`."""

import re
import time
from contextlib import suppress
from datetime import datetime

from jev_tidy.recall.tool import Arguments, Refusal

_UNIT_S = {"h": 3600, "d": 86_400, "w": 604_800}
_FLAG = re.compile(r"(?<!\S)(?:--since(?:=|\s+|$)(\S*)|--[a-zA-Z]\S*)")


def parsed(typed: str) -> tuple[Arguments, float]:
    """Returns the arguments that the words stand for, and the time of `--since`. Raises Refusal."""
    command, *rest = typed.split(None, 1)
    flagged, *literal = re.split(r"(?<!\S)--\s", "".join(rest), maxsplit=1)
    words = " ".join([_FLAG.sub("", flagged), *literal]).strip()
    since, flags = 0.0, set()
    for flag in _FLAG.finditer(flagged):
        if flag[1] is not None:
            since = time_of(flag[1])
        elif flag[0] not in ("--session", "--project"):
            raise Refusal(f"there is no flag {flag[0][:40]}; use --session, --project or --since, or put -- before it")
        flags.add(flag[0])
    if command == "show":
        if not words:
            raise Refusal("show needs an id")
        return Arguments(id=words.removeprefix("id=")), 0
    if "--project" in flags or command == "sessions":
        return Arguments(query=words, scope="project"), since
    if not words:
        raise Refusal("recall needs words to find")
    return Arguments(query=words, scope="session" if "--session" in flags else "branch"), since


def time_of(since: str) -> float:
    """Returns the seconds since the epoch. Raises Refusal."""
    if age := re.fullmatch(r"(\d{1,5})([hdw])", since):
        return time.time() - int(age[1]) * _UNIT_S[age[2]]
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(since).timestamp()
    raise Refusal(f'--since takes 12h, 7d, 2w or a date such as 2026-12-31, not "{since[:40]}"')

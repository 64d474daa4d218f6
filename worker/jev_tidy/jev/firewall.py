"""Finds the text that the firewall in front of Jev refuses, so that it can be left out. Pure."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from jev_tidy.jev.fitting import Batch, Item, make_item, map_strings

WITHHELD = "[withheld]"
_MAX_SEARCH_REQUESTS = 24
"""For one inquiry. Enough to find one offender among 1,000 subjects; after that a blocked batch is withheld whole."""
_WAYS = 4
"""Quartering takes as many requests as halving, and half the round trips."""

# The one reported trigger is a curl command with a URL. The rest is what such firewalls are known to look for.
_COMMAND = re.compile(r"\b(?:curl|wget)\b.{0,400}?://[\w.-]*", re.DOTALL)
_DOUBTFUL = re.compile(r"://|\b(?:curl|wget)\b|/etc/(?:passwd|shadow)|<script|union select", re.IGNORECASE)


class Search:
    """One inquiry's search for the offending text."""

    def __init__(self) -> None:
        self._requests_left = _MAX_SEARCH_REQUESTS

    def narrowed(self, blocked: Batch) -> list[Batch]:
        """What to send in place of a blocked request, the likeliest to pass first. Nothing: withhold its subjects."""
        screened = _screened(blocked)
        if screened != [blocked]:
            return screened
        if blocked.state != blocked.lean_state:
            return [blocked.lean()]
        parts = blocked.split(_WAYS)
        if len(parts) == 1 or len(parts) > self._requests_left:
            return []
        self._requests_left -= len(parts)
        return parts


def _screened(batch: Batch) -> list[Batch]:
    """Takes suspect text out of the state, and parts the subjects by how suspect they are."""
    lean = _without_lines(batch.lean_state, _is_command)
    state = lean if _suspicion(batch.state) == 2 else batch.state
    commands = {command for item in batch.items for command in _COMMAND.findall(item.subject.label)}
    groups: dict[int, list[Item]] = {}
    for item in batch.items:
        item = _without_quotes(item, commands)
        groups.setdefault(_suspicion([item.subject.label, item.subject.evidence]), []).append(item)
    return [Batch(state, lean, tuple(groups[suspicion])) for suspicion in sorted(groups)]


def _without_quotes(item: Item, commands: set[str]) -> Item:
    """A neighbour that only quotes another subject's command can be scored without that line."""
    subject = item.subject
    if not commands or subject.whole or _DOUBTFUL.search(subject.label):
        return item
    evidence = _without_lines(subject.evidence, lambda line: not commands.isdisjoint(_COMMAND.findall(line)))
    return make_item(item.key, msgspec.structs.replace(subject, evidence=evidence))


def _is_command(line: str) -> bool:
    return _COMMAND.search(line) is not None


def _suspicion(value: Any) -> int:
    """2 for a command like the reported one, 1 for doubtful text, else 0."""
    if isinstance(value, str):
        return 2 if _is_command(value) else int(_DOUBTFUL.search(value) is not None)
    if isinstance(value, dict):
        value = list(value.values())
    return max(map(_suspicion, value), default=0) if isinstance(value, list) else 0


def _without_lines(value: Any, offends: Callable[[str], bool]) -> Any:
    def change(text: str) -> str:
        # A backslash continues a command on the next line.
        return "\n".join(WITHHELD if offends(line) else line for line in re.split(r"(?<!\\)\n", text))

    return map_strings(value, change)

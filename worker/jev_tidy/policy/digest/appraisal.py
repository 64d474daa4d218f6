"""What each name in the texts of a pass is worth keeping, in the light of the rest of the context."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.policy.digest.draft import Draft
from jev_tidy.policy.digest.names import COINED, names_of, spaced, weight
from jev_tidy.policy.digest.source import strings_in
from jev_tidy_protocol.entries import Message

_REACH_CHARS = 2_000_000
"""Of the text that stays, how much is searched for names. It bounds memory."""
_FILE_FACTOR = 3
"""A line of code holds a chain and each of its words, so a file's name needs this to hold its own beside them."""
_STEM = re.compile(rb"[A-Za-z][a-z][a-z][a-z]*")
"""`parse` and `Date` in `parseDate`."""


class Appraiser:
    def __init__(self, staying: Iterable[str], talk: str) -> None:
        """`staying` are the texts that stay in the context, the latest first; `talk` is what was said lately."""
        chains: set[bytes] = set()
        chars = 0
        for text in staying:
            chains.update(spaced(text).split())
            if (chars := chars + len(text)) > _REACH_CHARS:
                break
        self._staying = names_of(chains)
        stems = set(_STEM.findall(talk.encode(errors="replace")))
        self._topic = {form for stem in stems for form in (stem.lower(), stem.title())}

    def values(self, drafts: Sequence[Draft], typed: Iterable[tuple[str, int]] = ()) -> dict[bytes, int]:
        """For the names that stand only in `drafts`. Each counts by the most that any of them is cared for.

        A name that the model has typed is far likelier to be typed again: each of `typed` adds its own care.
        """
        values: dict[bytes, int] = {}
        counts: Counter[bytes] = Counter()
        for draft in sorted(drafts, key=lambda draft: -draft.source.care):
            known = len(counts)
            counts.update(draft.chains().split())
            # A Counter keeps its keys in order of arrival, so this draft's new chains are the last.
            new = names_of(islice(reversed(counts), len(counts) - known)) - self._staying
            values |= dict.fromkeys(new.difference(values), draft.source.care)
        for text, care in typed:
            for name in filter(values.__contains__, names_of(spaced(text).split())):
                values[name] += care
        return {name: care * value for name, care in values.items() if (value := self._weight(name, counts.get(name)))}

    def _weight(self, name: bytes, count: int | None) -> int:
        """On recorded sessions, names that recur, or share a stem with the latest talk, are used more often."""
        value = weight(name)
        if value > COINED:
            value *= _FILE_FACTOR
        if value >= COINED:
            if count and count > 1:
                value += value * 3 // 2
            if self._topic.isdisjoint(_STEM.findall(name)):
                value -= value // 3
        return value


def shown_text(message: Message | None) -> str:
    """Thinking does not count: most providers drop it after its turn."""
    if message is None or message.exclude_from_context:
        return ""
    typed = [text for block in blocks_of(message) for _, text in strings_in(block.arguments)]
    return "\n".join(filter(None, [text_of(message), message.summary, message.command, message.output, *typed]))

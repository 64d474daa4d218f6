"""What each name in the outputs of a pass is worth keeping, in the light of the rest of the context."""

import re
from collections import Counter
from collections.abc import Sequence

from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.policy.digest.mentions import Mentions
from jev_tidy.policy.digest.names import COINED, names_of, spaced, weight
from jev_tidy.policy.digest.source import strings_in

REACH_CHARS = 2_000_000
"""How much text is weighed at once. It bounds memory, and a pass over a million-token context still fits."""
_STEM = re.compile(rb"[A-Za-z][a-z][a-z][a-z]*")
"""`parse` and `Date` in `parseDate`."""


class Appraiser:
    def __init__(self, view: Projection, cut_ids: set[str]) -> None:
        self._staying = _names_that_stay(view, cut_ids)
        stems = set(_STEM.findall(Mentions(view).text.encode(errors="replace")))
        self._topic = {form for stem in stems for form in (stem.lower(), stem.title())}

    def values(self, texts: Sequence[bytes], cares: Sequence[int]) -> dict[bytes, int]:
        """For the names that stand only in the `spaced` texts. Each text that holds one adds its care."""
        values: dict[bytes, int] = {}
        counts: Counter[bytes] = Counter()
        for text, care in zip(texts, cares, strict=True):
            chains = text.split()
            counts.update(chains)
            for name in names_of(chains) - self._staying:
                values[name] = values.get(name, 0) + care
        return {name: care * value for name, care in values.items() if (value := self._weight(name, counts.get(name)))}

    def _weight(self, name: bytes, count: int | None) -> int:
        """On recorded sessions, names that recur or share a stem with the latest talk are used half again as often."""
        value = weight(name)
        if value >= COINED:
            if count and count > 1:
                value += value // 2
            if self._topic.isdisjoint(_STEM.findall(name)):
                value -= value // 3
        return value


def _names_that_stay(view: Projection, cut_ids: set[str]) -> set[bytes]:
    """Thinking does not count: most providers drop it after its turn."""
    chains: set[bytes] = set()
    chars = 0
    for slot in reversed(view.slots):
        if (message := slot.message) and slot.id not in cut_ids and not message.exclude_from_context:
            typed = [text for block in blocks_of(message) for _, text in strings_in(block.arguments)]
            text = "\n".join([text_of(message), message.summary, message.command, message.output, *typed])
            chains.update(spaced(text).split())
            if (chars := chars + len(text)) > REACH_CHARS:
                break
    return names_of(chains)

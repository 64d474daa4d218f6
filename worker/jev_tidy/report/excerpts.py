"""Session text as the report shows it: redacted first, then shortened to a fair share of one budget."""

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jev_tidy.context.messages import first_line
from jev_tidy.jev.redaction import MARK, redact

_GAP_BYTES = 70
"""The markup and the words of the mark that stands for what was left out."""
_COLOUR = re.compile(r"\x1b\[[\d;]{0,30}m")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest cap on each size that keeps the sum within `total`. What small ones leave goes to the large."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return max(0, total // (len(sizes) - done))
        total -= size
    return max(sizes, default=0)


def _page_bytes(text: str) -> int:
    return len(html.escape(text, quote=False).encode(errors="replace"))


@dataclass
class Excerpt:
    text: str
    head: str = ""
    tail: str = ""
    omitted_chars: int = 0

    def fit(self, most_bytes: int) -> None:
        """Keeps the start and the end, since a log's last lines matter as much as its first."""
        self.head = self.text
        while (size := _page_bytes(self.head + self.tail)) > most_bytes:
            chars = (len(self.head) + len(self.tail)) * max(0, most_bytes - _GAP_BYTES) // size
            self.head, self.tail = self.text[: chars - chars // 3], self.text[len(self.text) - chars // 3 :]
        self.omitted_chars = len(self.text) - len(self.head) - len(self.tail)

    @property
    def html(self) -> str:
        gap = f"<ins>{self.omitted_chars:,} characters left out of this report</ins>" if self.omitted_chars else ""
        return html.escape(self.head, quote=False) + gap + html.escape(self.tail, quote=False)


class Excerpts:
    """The long texts of one page. Each is empty until `share` is called."""

    def __init__(self, secrets: Sequence[str]) -> None:
        forms = {form for secret in secrets if secret for form in (secret, json.dumps(secret)[1:-1])}
        self._secrets = sorted(forms, key=len, reverse=True)
        self._all: list[Excerpt] = []
        self.clean = cache(self._clean)

    def _clean(self, text: str) -> str:
        text = _COLOUR.sub("", text)
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        return _CONTROL.sub(lambda control: chr(0x2400 + ord(control[0])), redact(text))

    def line(self, text: str, most_chars: int = 160) -> str:
        return first_line(self.clean(text), most_chars)

    def add(self, text: str) -> Excerpt:
        self._all.append(Excerpt(self.clean(text)))
        return self._all[-1]

    def add_digest(self, digest: str, original: str) -> Excerpt:
        """A digest is made before redaction, so it can hold a part of a secret that no pattern knows alone."""
        safe, original = self.clean(original), _COLOUR.sub("", original)

        def checked(line: str) -> str:
            part = line.strip("…")
            if part in safe or part not in original:
                return line
            return self.clean(line) if self.clean(part) in safe else MARK

        lines = _COLOUR.sub("", digest).split("\n")
        return self.add(digest if safe == original else "\n".join(map(checked, lines)))

    def clear(self) -> None:
        self._all.clear()

    def share(self, total_bytes: int) -> None:
        most_bytes = fair_share([_page_bytes(excerpt.text) for excerpt in self._all], total_bytes)
        for excerpt in self._all:
            excerpt.fit(most_bytes)

    @property
    def shortened(self) -> int:
        return sum(excerpt.omitted_chars > 0 for excerpt in self._all)

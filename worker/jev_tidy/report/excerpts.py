"""Session text as the report shows it: redacted first, then shortened to a fair share of one budget."""

import html
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import msgspec

from jev_tidy.context.messages import first_line
from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.jev.redaction import MARK

_GAP_BYTES = 90
"""The markup and the words of the mark that stands for what was left out."""
_COLOUR = re.compile(r"\x1b\[[\d;]{0,30}m")
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb]"
)
"""Characters that a browser would hide, or obey by breaking or reordering the line."""
_FOLDERS = re.compile(r"(?<![^\s'\"=])([^\s'\"=]{1,14}?[/\\])[^\s'\"]{12,}([/\\][^\s'\"/\\]+[/\\][^\s'\"/\\]+)")


def fair_share(sizes: Sequence[int], total: int) -> int:
    """Returns the highest cap on each size that keeps the sum within `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return max(0, total // (len(sizes) - done))
        total -= size
    return max(sizes, default=0)


def visible(text: str) -> str:
    def shown(match: re.Match[str]) -> str:
        code = ord(match[0])
        return chr(0x2400 + code) if code < 0x20 else f"‹U+{code:04X}›"

    return _UNSEEN.sub(shown, text.replace("\r\n", "\n"))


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
        self.added: list[Excerpt] = []
        self.known = KnownSecrets()
        """To be taught all of the page's sessions before any text is cleaned."""
        self.clean = cache(self._clean)

    def _clean(self, text: str) -> str:
        safe = _COLOUR.sub("", text)
        for secret in self._secrets:
            safe = safe.replace(secret, MARK + "\n" * secret.count("\n"))
        return visible(self.known.hide(safe))

    def line(self, text: str, most_chars: int = 160) -> str:
        return first_line(self.clean(text), most_chars)

    def subject(self, text: str, most_chars: int = 140) -> str:
        """Returns a path or a command, shortened. Names of files say most, so folders go first, then the middle."""
        line = self.line(text, 2000)
        if len(line) > most_chars:
            line = _FOLDERS.sub(r"\1…\2", line)
        return line if len(line) <= most_chars else f"{line[: most_chars // 2 - 1]}…{line[-(most_chars // 2) :]}"

    def add(self, text: str) -> Excerpt:
        self.added.append(Excerpt(self.clean(text)))
        return self.added[-1]

    def add_json(self, body: bytes) -> Excerpt:
        """Indents the body, if it is JSON."""
        with suppress(ValueError, RecursionError):
            body = msgspec.json.format(body, indent=1)
        return self.add(body.decode(errors="replace"))

    def add_digest(self, digest: str, original: str) -> Excerpt:
        """A digest is made before redaction, so it can hold a part of a secret that no pattern knows alone."""
        safe = self.clean(original)
        original = visible(_COLOUR.sub("", original))

        def checked(line: str) -> str:
            part = line.strip("…")
            if part in safe or part not in original:
                return line
            return self.clean(line) if self.clean(part) in safe else MARK

        lines = visible(_COLOUR.sub("", digest)).split("\n")
        return self.add(digest if safe == original else "\n".join(map(checked, lines)))

    def share(self, total_bytes: int) -> None:
        most_bytes = fair_share([_page_bytes(excerpt.text) for excerpt in self.added], total_bytes)
        for excerpt in self.added:
            excerpt.fit(most_bytes)

    @property
    def shortened(self) -> int:
        return sum(excerpt.omitted_chars > 0 for excerpt in self.added)

"""Finds keys in the formats that detect-secrets knows."""

import functools
import re
from collections.abc import Iterator

_WORD = r"(?a)[\w+/.:-]{20,}+=*"
_MAY_BE_A_KEY = r"(?<![\w-])(?![0-9a-f]++(?![\w-]))(?=[\w-]{20})[\w-]*?(?:\d|[A-Z]{16})"
"""Most sessions have no such word, and never load the library."""
_GLANCE_CHARS = 300
"""The library's patterns are written for short lines, and some take quadratic time."""


def vendors_keys(text: str) -> Iterator[tuple[int, int]]:
    for word in re.finditer(_WORD, text):
        glance = word[0][:_GLANCE_CHARS]
        if re.search(_MAY_BE_A_KEY, glance) and (start := _key_start(glance)) is not None:
            yield word.start() + start, word.end()


@functools.lru_cache(maxsize=1024)
def _key_start(word: str) -> int | None:
    return min((match.start() for pattern in _formats() if (match := pattern.search(word))), default=None)


@functools.cache
def _formats() -> list[re.Pattern[str]]:
    """Only the patterns: the library's own scan can send what it finds to the vendor, to verify it."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors = get_mapping_from_secret_type_to_class().values()  # type: ignore[var-annotated]
    keys = [detector for detector in detectors if detector.__name__ != "IPPublicDetector"]
    return [pattern for detector in keys for pattern in getattr(detector, "denylist", ())]

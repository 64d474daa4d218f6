"""Finds words that may be secrets by their looks alone, from the few that surely are to all that could be. Pure."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Scripts that are written without spaces end a word, or it would run on into the sentence around it.
_IN_WORD = r"""[^\s"'`\u0e00-\u109f\u2010-\u2026\u2e80-\uffff]"""
_LEAD = re.compile(r"[(\[{*]*+(?:\d?[<>]++|[A-Za-z_-]++=(?=[^=]))?[(\[{@]*+(?P<host>[a-z]++://[\w.:-]++(?!@))?")
_PATH = re.compile(
    r"(?:(?:[~.]{0,2}/(?:[a-z_.-]++|[A-Z][a-z]++)|~|\.[\w.-]*+|\$[A-Z_]++)/|[A-Z]:[\\/])[\w./\\*@~-]*+"
    r"|(?=.*[/\\])[\w./\\*@\[\]-]*\.[a-z]{1,5}|[a-z][a-z\d_.-]*+(?:/[a-z\d_.-]++)*+(?:/|(?<=/v\d))"
    r"|[\w.*-]*\.(?:py|[cm]?[jt]sx?|jsonl?|md|txt|log|ya?ml|toml|s?css|html|go|rs|[ch]|cpp|java|rb|php|sh|sql|csv|gz|zip)"
)
_NAME = re.compile(r"[$-]*+[^\W\d]++(?:(?:[./-]|::|__)[^\W\d]++)*+|[\W\d_]++|python3")
_ODD_STEP = re.compile(
    r"[A-Za-z](?=[\d!#$%&*^])|[\d!#%&^](?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))|[A-Z](?=[A-Z][a-z](?![a-z]{2}))"
)
"""A character whose successor would be a surprise in a name."""
_CHOSEN = re.compile(
    r"[A-Za-z](?!@v?\d+(?:\.|$))[!#$%&*@^]++[A-Za-z]*+\d|[A-Za-z]\d++[!#$%&*@^]|(?:^|/)[A-Z][a-z]+[_.-][\w.-]{0,40}\d\d$"
    r"|(?:^[a-z]|(?:^|/)[A-Z])[a-z]{3,}+(?!(?:16|32|64|128|256|512)[a-z]?$)\d\d++[a-z]?$"
)
"""This is how people make up passwords. A word with a size in bits, as in Float32, is a name."""
_PIN = re.compile(r"@(?:[0-9a-f]{40}\b|v\d++\.\d++\.\d)")
"""A commit or a version, to which a dependency is pinned."""
_CODE_PART = re.compile(
    r"(?i)(?:u?int|float|base|sha|aes|utf|win|crc)\d++|\b(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{7,12})\b"
)
"""Sizes in bits, hashes and the parts of a UUID only look random."""


def mixed_words(text: str) -> Iterator[Span]:
    """Yields each longer word that is not a path, a number, or a name made of letters alone."""
    for word, start in _words(text):
        if not _NAME.fullmatch(word) or _is_random(word, 2) or re.search(r"[a-z][_-][A-Z]", word):
            yield start, start + len(word)


def password_like_words(text: str, typed: bool) -> Iterator[Span]:
    """Yields the random ones that are as long as a key, and in `typed` text short ones too. Names in code stay."""
    least_chars, odd_steps = (7, 3) if typed else (28, 4)
    for whole, offset in _words(text, least_chars):
        for word in re.finditer(rf"(?a)[\w!#$%&*@^+/.~-]{{{least_chars},}}+", whole):
            parts = re.findall(r"[A-Za-z0-9]{8,}+", _CODE_PART.sub("_", word[0]))
            is_chosen = typed and _CHOSEN.search(_PIN.sub("", word[0])) and not text.endswith("/", 0, offset)
            if is_chosen or any(_is_random(part, odd_steps) for part in parts):
                yield offset + word.start(), offset + word.end()


def _is_random(word: str, odd_steps: int) -> bool:
    return len(_ODD_STEP.findall(word)) >= odd_steps or bool(re.search("[a-z]{22}|[A-Z]{20}", word))


def _words(text: str, least_chars: int = 6) -> Iterator[tuple[str, int]]:
    """Yields all but paths, bare of punctuation. Webhooks keep their secret in a URL's path, so that is not one."""
    for match in re.finditer(f"{_IN_WORD}{{{least_chars},}}+", text):
        lead = _LEAD.match(match[0]) or match
        word, start = match[0][lead.end() :].rstrip(".,:;?*)]}"), match.start() + lead.end()
        if lead["host"]:
            yield from ((part[0], start + part.start()) for part in re.finditer(r"[^/?]{6,}+", word))
        elif word and not _PATH.fullmatch(word.rstrip("0123456789:") if ":" in word else word):
            yield word, start

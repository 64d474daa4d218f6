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
_RANDOM = re.compile(r"[a-z]{22}|[A-Z]{20}")
_ODD_STEP = re.compile(
    r"[A-Za-z](?=[\d!#$%&*^])|[\d!#%&^](?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))|[A-Z](?=[A-Z][a-z](?![a-z]{2}))"
)
"""A character whose successor would be a surprise in a name."""
_CHOSEN = re.compile(
    r"[A-Za-z](?!@v?\d+(?:\.|$))[!#$%&*@^]++[A-Za-z]*+\d|[A-Za-z]\d++[!#$%&*@^]|^[A-Z][a-z]+[_.-].*\d\d$"
)
_NUMBERED = re.compile(r"[A-Za-z]{3}\d\d|\d\d[A-Za-z]{4}")
_BITS = re.compile(r"(?i)(?:u?int|float|base|sha|aes|utf|win|crc)(?:8|16|32|64|128|256|512)")
_DIGEST = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{7,}+")
_SAYS_DIGEST = re.compile(r"(?i)(?<![a-z])(?:git|gh|commits?|blob|tree|sha|md5|rev|ref|hash|digest|id|uuid)(?![a-z])")


def mixed_words(text: str) -> Iterator[Span]:
    """Yields each longer word that is not a path, a number, or a name made of letters alone."""
    for word, start in _words(text):
        if not _NAME.fullmatch(word) or _is_random(word, 2) or re.search(r"[a-z][_-][A-Z]", word):
            yield start, start + len(word)


def password_like_words(text: str) -> Iterator[Span]:
    """Yields those that people choose as passwords, and hashes that their line does not call one. Most code stays."""
    for whole, offset in _words(text):
        for word in re.finditer(r"[\w!#$%&*@^+.-]{7,}+", whole):
            start, end = offset + word.start(), offset + word.end()
            if _DIGEST.fullmatch(word[0]):
                if end - start >= 16 and not is_called_a_hash(text, start):
                    yield start, end
            elif _CHOSEN.search(word[0]) or any(map(_is_numbered, re.findall(r"[^_.-]{8,}+", word[0]))):
                yield start, end


def random_words(text: str) -> Iterator[Span]:
    """Yields those that are as long as a key. A hash or a UUID is none."""
    for whole, offset in _words(text, 28):
        for word in re.finditer(r"(?a)[\w+/.~-]{28,}+", whole):
            if not (_DIGEST.fullmatch(word[0].rpartition("/")[2]) or _PATH.fullmatch(word[0])):
                parts = re.findall(r"[^\W_]{8,}+", word[0])
                if ".." not in word[0] and any(_is_random(_BITS.sub("_", part), 4) for part in parts):
                    yield offset + word.start(), offset + word.end()


def is_called_a_hash(text: str, start: int) -> bool:
    return _SAYS_DIGEST.search(text[max(0, start - 200) : start].rpartition("\n")[2]) is not None


def _is_numbered(word: str) -> bool:
    return not _DIGEST.fullmatch(word) and bool(_NUMBERED.search(rest := _BITS.sub("_", word)) or _is_random(rest, 3))


def _is_random(word: str, odd_steps: int) -> bool:
    return len(_ODD_STEP.findall(word)) >= odd_steps or _RANDOM.search(word) is not None


def _words(text: str, least_chars: int = 6) -> Iterator[tuple[str, int]]:
    """Yields all but paths, bare of punctuation. Webhooks keep their secret in a URL's path, so that is not one."""
    for match in re.finditer(f"{_IN_WORD}{{{least_chars},}}+", text):
        lead = _LEAD.match(match[0]) or match
        word, start = match[0][lead.end() :].rstrip(".,:;?*)]}"), match.start() + lead.end()
        if lead["host"]:
            yield from ((part[0], start + part.start()) for part in re.finditer(r"[^/?]{6,}+", word))
        elif word and not _PATH.fullmatch(word.rstrip("0123456789:") if ":" in word else word):
            yield word, start

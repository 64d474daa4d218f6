"""Finds words that look random, whatever stands around them. Pure."""

import functools
import re
from collections.abc import Iterator

_FOLLOWERS = (
    "a:bcdfgiklmnprstuvwxy b:abceijlorstuy c:acdehiklmorstuy d:abcdefilmnoprstu e:abcdefghiklmnopqrstuvwxy "
    "f:acdefilorstu g:aeghilnorsu h:aeiortu i:abcdefglmnoprstvxz j:eu k:aeilnsw l:acdeilnopstuvy m:abdeilmopstu "
    "n:acdefgiklmnoprstuvy o:abcdfgiklmnoprstuvw p:acdefhiloprstuy q:u r:abcdefgiklmnoprstuvwy "
    "s:acdefghiklmnoprstuwy t:abcdefhilmnoprstuwy u:abcdefgilmnoprst v:aeio w:aehinors x:aceipt y:eilmnprst z:aei"
)
"""The commoner half of all pairs of letters: 97% of the pairs in the words of Python's standard library."""
_RARE_PAIR = "|".join(f"{entry[0]}(?=[^{entry[2:]}\\W\\d_])" for entry in _FOLLOWERS.split())
_ODD_STEP = (
    rf"(?a)[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{{2}}))|(?!.[A-Z][a-z]{{2}})(?i:{_RARE_PAIR})"
    r"|[A-Za-z\d](?=[!#$%&*@^]+[A-Za-z\d])"
)
"""A character whose successor would be a surprise in a name. Over half of a random word's are."""

_URL = r"(?P<url>://[^\s\"'`]++)"
_ANY_WORD = r"[\w+/.~!#$%&*@^?-]{8,}+"
_LONG_WORD = r"[\w+/.~-]{32,}+"
_HEX = r"(?<![0-9a-f])(?=[0-9a-f]{16})\d*+[a-f]++\d"
_PATH = re.compile(
    r"[^+]*\.[a-z][a-z0-9]{0,4}\.?|(?:[~.]{0,2}/(?:[a-z_.-]+|[A-Z][a-z]+)|~|\.[\w.-]*|@?[a-z_-]{3,}|\$[A-Z_]+)/[^+]*"
)
_SHORT_COMMITS = re.compile(r"[0-9a-f]{7,12}(?:[~^]\d*+|\.++(?:[0-9a-f]{7,12}|HEAD)?)*+")
_DIGESTS = re.compile(r"(?i)(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{7,}+|[~^]\d*+|\.|HEAD)++")
_SAYS_DIGEST = re.compile(r"(?i:(?<![a-z])(?:git|gh|commits?|blob|tree|sha|md5|rev|ref|hash|digest|id|uuid)(?![a-z]))")
_GLANCE_CHARS = 200
_DATE = re.compile(r"[\d.-]+T[\d.-]+Z?")


def long_random_words(text: str) -> Iterator[tuple[int, int]]:
    """Those as long as a key. A bare hash or UUID is none."""
    for word in _words(text, _LONG_WORD, 32):
        if not _DIGESTS.fullmatch(word[0]) and _is_random(word[0]):
            yield word.span()


def random_words(text: str, name: str = "") -> Iterator[tuple[int, int]]:
    """All but paths, names and commits. A hash or UUID stays if its line, or the text's `name`, says what it is."""
    for word in _words(text, _ANY_WORD, 8):
        if not _is_random(word[0]) or _SHORT_COMMITS.fullmatch(word[0]) or _DATE.fullmatch(word[0]):
            continue
        before = text[max(0, word.start() - _GLANCE_CHARS) : word.start()].rpartition("\n")[2]
        if not (_DIGESTS.fullmatch(word[0]) and _SAYS_DIGEST.search(f"{name} {before}")):
            yield word.span()


def _words(text: str, word: str, least_chars: int) -> Iterator[re.Match[str]]:
    """A URL's path is where webhooks keep their secret, so it counts as words and not as a path."""
    for match in re.finditer(f"(?a){_URL}|{word}", text):
        if match["url"]:
            yield from re.compile(rf"(?a)[\w+-]{{{least_chars},}}+").finditer(text, *match.span())
        elif not _PATH.fullmatch(match[0]):
            yield match


def _is_random(word: str) -> bool:
    return any(_glance(word[start : start + _GLANCE_CHARS]) for start in range(0, len(word), _GLANCE_CHARS // 2))


@functools.lru_cache(maxsize=4096)
def _glance(word: str) -> bool:
    if re.search(_HEX, word, re.IGNORECASE):
        return True
    # The longer a word, the smaller the share that tells. A long plain prefix must not hide a random end.
    return any(
        len(re.findall(_ODD_STEP, part)) >= max(5, 2 + len(part) / 5)
        for part in {word, *re.findall(r"[A-Za-z\d]{12,}", word)}
    )

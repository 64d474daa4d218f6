"""The names in a text, and how hard each would be to guess once it is gone.

A name is a word in any script, or a chain of words such as `src/a.py`, `self.cache` or `std::vec`. Names are kept as
UTF-8, because `bytes.translate` and `split` find them several times faster than a regular expression does.
"""

import re
import string
from collections.abc import Iterable

COINED = 100
"""The weight of a path, a chain, or a word made up by a programmer. Whole numbers add up the same in any order."""
_FILE = 200
"""On recorded sessions a file's name is used twice as often as other names."""
_HYPHENATED = 40
_PROPER = 15
_WORD = 2
_SHORTEST_BYTES, _LONGEST_BYTES = 4, 200
"""Anything shorter is as easy to guess as to look up, and anything longer is encoded data."""
_LONGEST_COINED_BYTES = 60
_FILE_TYPES = frozenset(
    b"c cc cfg clj conf cpp cs css csv dart erl ex exs go gradle h hpp hs html ini ipynb java jl js json jsonl jsx kt "
    b"lock lua md mjs ml php proto ps1 py rb rs rst scala scss sh sql svelte swift tex tf toml ts tsx txt vue xml yaml "
    b"yml zig".split()
)

_SYMBOL = "[\x80-\xbf\xd7\xf7\u2000-\u2bff\u3000-\u303f\ufe00-\ufe6f\ufeff-\uff0f\uff1a-\uff20\U0001f000-\U0001faff]"
_UNSPACED_LETTER = "[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]"
# `XX*` rather than `X+` lets the engine skip ahead to the first X.
_SYMBOLS = re.compile(f"{_SYMBOL}{_SYMBOL}*")
_UNSPACED_PHRASE = re.compile(f"({_UNSPACED_LETTER}{_UNSPACED_LETTER}*)")
_WORD_BYTES = (string.ascii_letters + string.digits + "_-\n").encode() + bytes(range(128, 256))
_CHAINS = bytes(byte if byte in _WORD_BYTES else ord("." if byte in b"./\\" else " ") for byte in range(256))
_WORDS = bytes.maketrans(b".-", b"  ")
_LOOSE_JOINERS = (b"..", b"--", b". ", b" .", b"- ", b" -")
_DIGITS = string.digits.encode()
_DOT, _UNDERSCORE, _HYPHEN = b"._-"


def spaced(text: str) -> bytes:
    """`text` line for line, with nothing left but its chains, in which every joiner but the hyphen is a dot."""
    if not text.isascii():
        text = "\n".join([line if line.isascii() else _apart(line) for line in text.split("\n")])
    chains = f" {text} ".encode(errors="replace").replace(b"::", b".").replace(b"->", b".").translate(_CHAINS)
    chains = chains.replace(b"\n", b" \n ")
    for joiner in _LOOSE_JOINERS:
        chains = chains.replace(joiner, b"  ")
    return chains


def unchained(chains: bytes) -> bytes:
    return chains.translate(_WORDS)


def names_of(chains: Iterable[bytes]) -> set[bytes]:
    """The chains that a `spaced` text splits into, and their words."""
    names = set(chains)
    names.update(unchained(b" ".join(names)).split())
    return names


def weight(name: bytes) -> int:
    """Out of COINED. A model can guess an ordinary word but not a coined one, and seldom types a hash or a date."""
    size = len(name)
    if size < _SHORTEST_BYTES or size > _LONGEST_BYTES:
        return 0
    if name.isalpha() and name[1:].islower():
        return _WORD if name.islower() else _PROPER
    digits = size - len(name.translate(None, _DIGITS))
    if digits * 3 > size:
        return _PROPER if digits < size else 0
    if name.rpartition(b".")[2] in _FILE_TYPES:
        return _FILE
    if size > _LONGEST_COINED_BYTES:
        return _PROPER
    if _DOT in name or _UNDERSCORE in name:
        return COINED
    if digits or _HYPHEN in name:
        return _HYPHENATED
    word = name.decode()
    if word.islower():
        return _WORD
    return _PROPER if word.istitle() or word == word.upper() else COINED


def _apart(line: str) -> str:
    """Where a script has no spaces, the phrase between two marks of punctuation stands for a word."""
    return " ".join(_UNSPACED_PHRASE.split(_SYMBOLS.sub(" ", line)))

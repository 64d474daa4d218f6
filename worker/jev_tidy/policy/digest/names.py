"""The names in a text, and how hard each would be to guess once it is gone.

A name is a word in any script, or a chain of words such as `src/a.py`, `self.cache` or `std::vec`. Names are kept as
UTF-8, because `bytes.translate` and `split` find them several times faster than a regular expression does.
"""

import re
import string

COINED = 100
"""The weight of a path, a chain, or a word made up by a programmer. Whole numbers add up the same in any order."""
_HYPHENATED = 40
_PROPER = 15
_WORD = 4
_LONGEST_BYTES = 200
"""Anything longer is encoded data."""

_JOINERS = b"./-:\\"
_COINING = b"./:\\_"
_SYMBOLS = "\x80-\xbf\xd7\xf7\u2000-\u2bff\u3000-\u303f\ufe00-\ufe6f\ufeff-\uff0f\uff1a-\uff20\U0001f000-\U0001faff"
_UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
_BREAK = re.compile(f"[{_SYMBOLS}]+|([{_UNSPACED_SCRIPTS}]+)")
_WORD_BYTES = (string.ascii_letters + string.digits + "_\n").encode() + bytes(range(128, 256))
_CHAINS = bytes(byte if byte in _WORD_BYTES + _JOINERS else 32 for byte in range(256))
_WORDS = bytes.maketrans(_JOINERS, b" " * len(_JOINERS))
_LOOSE_JOINERS = re.compile(rb"[./:\\-](?:(?<![^ \n].)[./:\\-]*|(?![^ \n])|(?<=:)\d[\d:]*)")
_DIGITS = string.digits.encode()


def spaced(text: str) -> bytes:
    """`text` line for line, with nothing left but its chains. Line and port numbers do not belong to a chain."""
    if not text.isascii():
        text = "\n".join([line if line.isascii() else _BREAK.sub(r" \1 ", line) for line in text.split("\n")])
    return _LOOSE_JOINERS.sub(b" ", text.encode(errors="replace").translate(_CHAINS))


def unchained(chains: bytes) -> bytes:
    return chains.translate(_WORDS)


def names_of(chains: bytes) -> set[bytes]:
    """The chains of a `spaced` text, and their words."""
    names = set(chains.split())
    names.update(unchained(b" ".join(names)).split())
    return names


def weight(name: bytes) -> int:
    """Out of COINED. A model can guess an ordinary word but not a coined one, and seldom types a hash or a date."""
    size = len(name)
    if size < 4 or size > _LONGEST_BYTES:
        return 0
    if name.isalpha() and name[1:].islower():
        return _WORD if name.islower() else _PROPER
    digits = size - len(name.translate(None, _DIGITS))
    if digits * 3 > size:
        return _PROPER if digits < size else 0
    if digits or name.translate(None, _COINING) != name:
        return COINED
    if b"-" in name:
        return _HYPHENATED
    word = name.decode()
    if word.islower():
        return _WORD
    return _PROPER if word.istitle() or word == word.upper() else COINED

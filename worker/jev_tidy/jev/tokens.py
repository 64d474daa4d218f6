"""An estimate of Jev's token count that errs on the high side. There is no public tokenizer. Pure."""

import string


def _table(classes: dict[str, str], other: str) -> bytes:
    known = {ord(member): name for name, members in classes.items() for member in members}
    return "".join(known.get(byte, other if byte < 128 else "^") for byte in range(256)).encode()


_CLASSES = _table({"a": string.ascii_lowercase, "A": string.ascii_uppercase, "0": string.digits, " ": " "}, ".")

# Reported characters a token: English 3.9, TypeScript 3.5, JSON 2.2, Chinese and Japanese 1.0. A token ends where
# the class of character changes, which is what makes hex and base64 dense. "^" is one byte of a non-ASCII character.
_TOKENS = {
    b"a": 0.19,
    b"A": 0.7,
    b"0": 0.5,
    b".": 0.75,
    b"^": 0.42,
    b" ": 0.13,
    b" a": 0.55,
    b" A": 0.3,
    b" 0": 1.0,
    b" ^": 0.8,
    b".a": 0.6,
    b".0": 0.5,
    b"0a": 0.8,
    b"0A": 0.6,
    b"a0": 0.6,
    b"A0": 0.6,
    b"aA": 1.0,
}


def estimate_tokens(utf8: bytes) -> int:
    classes = utf8.translate(_CLASSES)
    return 1 + int(sum(classes.count(run) * tokens for run, tokens in _TOKENS.items()))

"""How much the user and the model have lately been talking about a file."""

import string
from collections.abc import Sequence
from itertools import pairwise

from jev_tidy.context.messages import blocks_of, call_input, own_words
from jev_tidy.context.projection import Projection
from jev_tidy_protocol.entries import Message

_LATEST_MESSAGES, _MESSAGE_FADE = 16, 0.85
_LATEST_REQUESTS, _REQUEST_FADE = 4, 0.6
_MESSAGE_WEIGHT = 0.5
"""Of the model's latest message and of the task, beside 1 for the latest request."""
_END_CHARS = 3000
"""What is searched at each end of a long message, whose middle is mostly pasted."""
_NAME_CHARS = frozenset(string.ascii_letters + string.digits + "_-")
_ASSENT_CHARS = 12
"""A message this short, such as "ok" or "continue", leaves the request before it standing."""


class Mentions:
    def __init__(self, view: Projection) -> None:
        said = [at for at in view.spoken if view.slots[at].role in ("user", "assistant")]
        requests = [at for at in said if view.slots[at].role == "user"]
        weights = dict.fromkeys(requests[:1], _MESSAGE_WEIGHT)
        weights |= {at: _MESSAGE_WEIGHT * _MESSAGE_FADE**ago for ago, at in enumerate(said[::-1][:_LATEST_MESSAGES])}
        weights |= {at: _REQUEST_FADE**ago for ago, at in enumerate(requests[::-1][:_LATEST_REQUESTS])}
        self._weights = weights
        self._texts = {at: _ends(_words(view.slots[at].message)) for at in weights}
        self.text = "\n".join(self._texts.values())
        """The task, the latest requests and the model's latest messages."""
        self._standing = set()
        for at in requests[::-1][:_LATEST_REQUESTS]:
            self._standing.add(at)
            if len(self._texts[at].strip()) > _ASSENT_CHARS:
                break
        self._found: dict[str, list[int]] = {}

    def of(self, paths: Sequence[str], call_position: int) -> tuple[float, bool]:
        """The weight of the messages that name one of the files, and whether the user has asked for it since."""
        found = sorted({at for path in paths for at in self._naming(path)} - {call_position})
        return sum(self._weights[at] for at in found), any(at > call_position and at in self._standing for at in found)

    def _naming(self, path: str) -> list[int]:
        if path not in self._found:
            folders, _, name = path.replace("\\", "/").rpartition("/")
            texts = self._texts.items() if name and name in self.text else ()
            self._found[path] = [at for at, text in texts if _names(text, folders.rpartition("/")[2], name)]
        return self._found[path]


def _names(text: str, folder: str, name: str) -> bool:
    """`data.py` is not `a.py`, and `web/index.ts` is not `api/index.ts`."""
    for before, after in pairwise(text.split(name)):
        elsewhere = before.endswith("/") and folder not in ("", ".") and not before.endswith((f"{folder}/", "./"))
        if not elsewhere and before[-1:] not in _NAME_CHARS and after[:1] not in _NAME_CHARS:
            return True
    return False


def _words(message: Message | None) -> str:
    rest = [call_input(block) if block.type == "toolCall" else block.thinking for block in blocks_of(message)]
    return "\n".join([own_words(message), *rest])


def _ends(text: str) -> str:
    return (text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}").replace("\\", "/")

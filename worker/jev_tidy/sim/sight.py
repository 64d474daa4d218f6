"""What a replayed request lacks of the text that the recorded model saw, and went on to use."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from jev_tidy.context.actions import Edit, action_of, call_input, old_text
from jev_tidy.context.messages import blocks_of, calls_of, first_line, own_words, shown_text, strings_in
from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.jev.redaction import MARK
from jev_tidy.sim.timeline import Losses, Miss
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Entry, Message

# These numbers define the measure: figures taken with others cannot be compared with the published ones.
NAME_CHARS = range(6, 301)
QUOTED_LINE_CHARS = 20
PROMPT_CHARS = 20
"""A shorter message says too little to be lost."""
_LOOK_BACK_CHARS = 4_000_000
"""No model's window holds more."""

# Scripts that are written without spaces are left out, or a name would run on into the sentence around it.
_LETTER = r"[^\W\u0e00-\u109f\u2e80-\uffff]"
_WORD = re.compile(rf"(?!\d){_LETTER}+(?:[./-]+{_LETTER}+)*")
_MARK_OF_A_NAME = re.compile(r"[_./\d]|[a-z][A-Z]")
_PIECE_CHARS = 50_000


def is_completed(message: Message) -> bool:
    return message.stop_reason not in ("aborted", "error")


def sent_text(message: Message | None) -> str:
    """Returns all of a message's text, with its thinking and the sections of a system prompt."""
    sections = (message and message.sections) or {}
    thoughts = (block.thinking for block in blocks_of(message))
    return "\n".join(filter(None, [*sections.values(), *thoughts, shown_text(message)]))


def names_in(text: str) -> set[str]:
    return {word for word in set(_WORD.findall(text)) if len(word) in NAME_CHARS and _MARK_OF_A_NAME.search(word)}


class Sight:
    """The text of a track's request, as of the last `look`."""

    def __init__(self, track: Track) -> None:
        self.misses: list[Miss] = []
        self._track = track
        self._sent: list[Message] = []
        self._count = 0
        self._pieces = [""]

    def look(self) -> None:
        if (sent := self._track.sent()) is not self._sent:
            self._sent = sent
            self._count = 0
            self._pieces = [""]
        for message in filter(is_completed, sent[self._count :]):
            if len(self._pieces[-1]) > _PIECE_CHARS:
                self._pieces.append("")
            self._pieces[-1] += "\n" + sent_text(message)
        self._count = len(sent)

    def __contains__(self, text: str) -> bool:
        return any(text in piece for piece in reversed(self._pieces[-_LOOK_BACK_CHARS // _PIECE_CHARS :]))


class Watch:
    """Compares each track with the recording, response by response."""

    def __init__(self, *tracks: Track) -> None:
        self._recorded = Track()
        self._seen = Sight(self._recorded)
        self._sights = [Sight(track) for track in tracks]
        self._prompts: list[Miss] = []
        self._answered = 0
        self._messages: list[Message] = []

    def check(self, entry: Entry, turn: int) -> list[bool]:
        """Returns whether each track is blind to something that `entry` uses. Call it before they have `entry`."""
        message = entry.message or Message("")
        self._messages.append(message)
        missed: list[list[Miss]] = []
        if message.role == "user" and len(words := own_words(message).strip()) >= PROMPT_CHARS:
            self._prompts.append(Miss(turn, "prompt", words, id=entry.id))
        elif message.role == "assistant" and is_completed(message):
            self._answered = len(self._prompts)
            for sight in (self._seen, *self._sights):
                sight.look()
            needs = [use for use in _uses(message, turn) if use.text in self._seen]
            for sight in self._sights:
                missed.append([need for need in needs if need.text not in sight])
                sight.misses += missed[-1]
        self._recorded.append(entry)
        return list(map(bool, missed))

    def losses(self) -> list[Losses]:
        """The user's lines are lost if the last request lacks them. The texts are for showing, and hold no secret."""
        prompts = self._prompts[: self._answered]
        known = KnownSecrets()
        lost = [[*sight.misses, *(prompt for prompt in prompts if prompt.text not in sight)] for sight in self._sights]
        if any(lost):
            known.learn_from(self._messages)
        return [
            Losses(len(prompts), tuple(each for miss in misses for each in _shown(miss, sight, known)))
            for sight, misses in zip(self._sights, lost, strict=True)
        ]


def _shown(miss: Miss, sight: Sight, known: KnownSecrets) -> list[Miss]:
    text = known.hide(miss.text)
    call = known.hide(miss.call)
    if miss.kind == "prompt":  # It is masked whole, as a secret may span lines.
        lines = zip(miss.text.split("\n"), text.split("\n"), strict=True)
        return [replace(miss, text=shown.strip() or MARK) for line, shown in lines if line.strip() not in sight]
    if miss.kind == "name" and known.holds(miss.text):
        text = MARK
        call = call.replace(miss.text, MARK)
    return [replace(miss, text=text, call=call)]


def _uses(response: Message, turn: int) -> Iterator[Miss]:
    for call in calls_of(response):
        typed = (name for _, text in strings_in(call.arguments) for name in names_in(text))
        found: dict[str, Literal["name", "line"]] = dict.fromkeys(typed, "name")
        if isinstance(action_of(call), Edit):
            quoted = map(str.strip, old_text(call).split("\n"))
            found |= {line: "line" for line in quoted if len(line) >= QUOTED_LINE_CHARS}
        label = f"{call.name} {first_line(call_input(call))}" if found else ""
        yield from (Miss(turn, kind, text, label, call.id) for text, kind in sorted(found.items()))

"""Works out what the index keeps of one recording: its texts, and a card that describes it."""

import re
from collections.abc import Generator, Sequence
from pathlib import Path

import msgspec

from jev_tidy.context.actions import Edit, Shell, Write, action_of
from jev_tidy.context.branch import MOST_TOKENS, Branch
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.messages import calls_of, own_words, shown_text
from jev_tidy.context.slot import Slot
from jev_tidy.context.texts import Key, Origin, Text, linked, texts_of
from jev_tidy.formats.files import Stamp, name_of, read_recording, stamp_of
from jev_tidy.formats.guest_records import inherited_drops, records_of
from jev_tidy.formats.recording import Unreadable
from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.jev.redaction import secrets_in
from jev_tidy_protocol.records import MARK_TYPE

_NO_PROMPT = re.compile(
    r"\W*(?:(?:hi|hey|hello|thanks|ok|test|continue)(?: there)?\W*)?$|/[\w:-]+(?:\s|$)|<[\w-]*command-", re.I
)
_GIT_BRANCH = re.compile(r"^(?:On branch |Switched to (?:a new )?branch '|\[(?=\S+ [\da-f]{7,}\]))([^\s']+)", re.M)
_MOST_PROMPTS = 5
"""A fork may have dropped the first."""


class Card(msgspec.Struct):
    stamp: Stamp = Stamp()
    notes: list[str] = []
    name: str = ""
    prompt_ids: list[str] = []
    first: str | float | None = None
    last: str | float | None = None
    last_s: float = 0
    branch: str = ""
    changed_files: list[str] = []
    masked: set[Key] = set()
    dropped: set[Key] = set()
    secret_spans: dict[str, list[tuple[int, int]]] = {}
    """Where each entry shows a secret. The secrets are not kept, as their text may have been dropped."""


def read(file: Path) -> tuple[Card, list[Slot]]:
    """Returns the messages of every branch, so that what one of them masked is masked."""
    card = Card(stamp_of(file) or Stamp())
    try:
        recording = read_recording(file, card.notes.append)
        records = [] if recording.host == "pi" else inherited_drops(recording.branch) + records_of(file.stem)
    except (Unreadable, OSError) as error:
        return Card(card.stamp, [f"Passed over: {error}"]), []
    branch, ledger = Branch(keeps_past=True), Ledger()
    for entry in recording.entries or recording.branch + records:
        branch.append(entry)
        if entry.custom_type == MARK_TYPE:
            ledger.append(entry)
    slots = branch.history()
    card.name = recording.name
    card.notes += past_limit(branch, name_of(file))
    card.masked = masked_keys(slots)
    card.dropped = {key_of(slot) for slot in slots if slot.id in ledger.dropped_ids}
    return card, slots


def shelved(file: Path) -> Generator[None, None, tuple[Card, list[Text]]]:
    """Returns the full card, and the texts that may leave their session. It pauses after each message."""
    card, slots = read(file)
    for slot in slots:
        if slot.original and (spans := list(secrets_in(_as_written(slot), slot.original.role != "toolResult"))):
            card.secret_spans[slot.id] = spans
        yield
    texts = linked([text for text in texts_of(slots, Origin()) if text.key not in card.dropped])
    prompts = (text.id for text in texts if text.role == "user" and not _NO_PROMPT.match(own_words(text.message)))
    card.prompt_ids = list(prompts)[:_MOST_PROMPTS]
    if texts:
        card.first, card.last, card.last_s = texts[0].timestamp, texts[-1].timestamp, texts[-1].time_s
    for text in texts:
        _note_work(card, text)
        yield
    return card, texts


def _note_work(card: Card, text: Text) -> None:
    if text.message and not text.message.is_error:
        action = text.call and action_of(text.call)
        if isinstance(action, Edit | Write):
            card.changed_files += (path for path in action.paths if path not in card.changed_files)
        elif "git " in (action.command if isinstance(action, Shell) else text.message.command):
            card.branch = [card.branch, *_GIT_BRANCH.findall(text.body)][-1]


def secrets_of(file: Path, card: Card) -> KnownSecrets | None:
    """Returns None if they can no longer be read."""
    secrets = KnownSecrets()
    slots = {slot.id: slot for slot in read(file)[1]} if card.secret_spans else {}
    for entry_id, spans in card.secret_spans.items():
        if entry_id not in slots:
            return None
        secrets.learn_at(_as_written(slots[entry_id]), spans)
    return secrets


def _as_written(slot: Slot) -> str:
    """What cannot be found, such as a `!!` command, still shows secrets."""
    return shown_text(msgspec.structs.replace(slot.original, exclude_from_context=None)) if slot.original else ""


def masked_keys(slots: Sequence[Slot]) -> set[Key]:
    """Returns those that another extension has edited, and the results of their calls, which repeat the calls."""
    masked = [slot for slot in slots if slot.edits and slot.foreign_edits]
    call_ids = {call.id for slot in masked for call in calls_of(slot.original)}
    masked += (slot for slot in slots if slot.original and slot.original.tool_call_id in call_ids)
    return set(map(key_of, masked))


def key_of(slot: Slot) -> Key:
    return slot.id, slot.entry.timestamp


def past_limit(branch: Branch, name: str) -> list[str]:
    return [] if branch.keeps_past else [f"{name} is past {MOST_TOKENS:,} tokens, so only its context was searched."]

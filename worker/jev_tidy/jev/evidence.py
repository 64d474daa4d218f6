"""Exactly what Jev is shown of a session. Every text is masked first and shortened afterwards."""

import bisect
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from jev_tidy.context.actions import call_input
from jev_tidy.context.estimate import as_json, char_count
from jev_tidy.context.messages import blocks_of, calls_of, first_line, image_count, own_words, text_of
from jev_tidy.context.projection import Pair
from jev_tidy.jev.file_content import without_attachments, without_content
from jev_tidy.jev.fitting import map_strings, without_key
from jev_tidy.jev.inquiry import QUESTIONS, STANDING_NOTE, Inquiry, Subject
from jev_tidy.jev.redaction import mask, mask_json
from jev_tidy.policy.job import Candidate, Job
from jev_tidy.policy.presets import preset_of
from jev_tidy_protocol.entries import Block, Message
from jev_tidy_protocol.marks import CX_DROP_OPENING

# In characters. Jev's accuracy falls as its state grows, and the state is paid for in every request.
_PROMPT = 1500
_TASK = 4000
_WORDS_AROUND = 240
_INPUT = 400
_EXCERPT = 1500
_SYSTEM_PROMPT = 8000
_CONVERSATION = 16_000
_LATEST_MESSAGES = 6

_Described = tuple[str, dict[str, Any]]
"""A label and the evidence."""


def inquiry_for(job: Job, key: str | None = None) -> Inquiry:
    return _InquiryBuilder(job, key).inquiry()


class _InquiryBuilder:
    def __init__(self, job: Job, key: str | None) -> None:
        self._job = job
        self._key = key
        self._around: dict[int, str] = {}
        self._level = job.options.evidence

    def inquiry(self) -> Inquiry:
        job = self._job
        view = job.view
        preset = preset_of(job.options)
        talk = [position for position in view.spoken if view.slots[position].role in ("user", "assistant")]
        messages = _without_dropped(job, talk)
        prompts = [*job.prompts, *(own_words(message) for message in messages if message.role == "user")]
        lean_state = {"note": STANDING_NOTE, "task": self._task(prompts)}
        state: dict[str, Any] = lean_state | {"latest_activity": [*map(self._activity, messages[-_LATEST_MESSAGES:])]}
        if preset.shows_conversation(job.options):
            sections = (view.system and view.system.sections) or {}
            system = "\n\n".join(filter(None, (text_of(view.system), *sections.values())))
            state["system_prompt"] = self._shown(system, _SYSTEM_PROMPT)
            said = [f"{message.role}: {words}" for message in messages if (words := own_words(message))]
            state["conversation"] = self._newest(said, _CONVERSATION)
        subjects = []
        for candidate in job.candidates:
            if any(slot.id in job.dropped_ids for slot in candidate.slots):
                continue
            index = bisect.bisect_left(talk, candidate.position)
            label, evidence = self._described(candidate, *messages[index : index + 2])
            evidence["messages_ago"] = len(talk) - index
            questions = tuple(QUESTIONS[name] for name in preset.questions[candidate.kind])
            subjects.append(Subject(candidate.id, label, evidence, questions, whole=self._level == "full"))
        ceilings = job.options.max_state_tokens, job.options.max_request_tokens
        return Inquiry(state, lean_state, tuple(subjects), *ceilings)

    def _task(self, prompts: Sequence[str]) -> str:
        """Returns the user's first request, then as many of the latest as fit."""
        first, *later = list(filter(None, prompts)) or [""]
        distinct = [prompt for prompt in dict.fromkeys(reversed(later)) if prompt != first][::-1]
        return "\n\n".join([self._shown(first, _PROMPT), *self._newest(distinct, _TASK)])

    def _described(self, candidate: Candidate, own: Message, following: Message | None = None) -> _Described:
        calls = [self._call(pair) for pair in candidate.pairs]
        if candidate.kind == "call":
            label, evidence = calls[0]
            evidence["said_before"] = self._words_around(own)
        else:
            words = self._shown(own_words(own), _EXCERPT)
            label = calls[0][0] if calls else f"{own.role}: {first_line(words, 80)}"
            evidence = {own.role: words, "calls": [call for _, call in calls]}
        evidence["said_after"] = self._words_around(following)
        return label, {name: value for name, value in evidence.items() if value}

    def _words_around(self, message: Message | None) -> str:
        """Once for all calls of a message, or the time would be their number times its length."""
        if id(message) not in self._around:
            self._around[id(message)] = self._shown(own_words(message), _WORDS_AROUND)
        return self._around[id(message)]

    def _call(self, pair: Pair) -> _Described:
        call = self._redacted(pair.call)
        images = image_count(pair.result.message)
        status = f"{'error' if pair.failed else 'ok'}, {char_count(pair.text)} chars"
        evidence = {
            "tool": call.name,
            "input": call.arguments if self._level == "full" else _short_input(call.arguments),
            "result": f"{status}, {images} images" if images else status,
        }
        if self._level != "none":
            evidence["output"] = self._shown(pair.text, None if self._level == "full" else _EXCERPT)
        return _label(call), evidence

    def _activity(self, message: Message) -> str:
        labels = (f"[{_label(self._redacted(call))}]" for call in calls_of(message)[-_LATEST_MESSAGES:])
        return " ".join(filter(None, (f"{message.role}:", self._shown(own_words(message), _INPUT), *labels)))

    def _newest(self, texts: Sequence[str], room_chars: int) -> list[str]:
        kept: list[str] = []
        for text in reversed(texts):
            shown = self._shown(text, _PROMPT)
            room_chars -= len(shown)
            if room_chars < 0:
                break
            kept.append(shown)
        return kept[::-1]

    def _redacted(self, call: Block) -> Block:
        call = replace(call, arguments=map_strings(call.arguments, self._without_key))
        return replace(call, arguments=mask_json(without_content(call) if self._level == "none" else call.arguments))

    def _shown(self, text: str, most_chars: int | None) -> str:
        text = without_attachments(text) if self._level == "none" else text
        return _clipped(mask(self._without_key(text)), most_chars) if text else ""

    def _without_key(self, text: str) -> str:
        """Jev's own key may have no form that redaction knows."""
        return without_key(text, self._key)


def _without_dropped(job: Job, positions: Sequence[int]) -> list[Message]:
    """Returns these messages without the words that the user dropped, and without the calls of dropped results."""
    dropped_calls = {id(pair.call) for pair in job.view.pairs if pair.result.id in job.dropped_ids}
    messages = []
    for position in positions:
        slot = job.view.slots[position]
        blocks = calls_of(slot.message) if slot.id in job.dropped_ids else blocks_of(slot.message)
        if job.dropped_ids:  # The note that `cx` leaves for a call quotes it, and does not say which it was.
            blocks = [block for block in blocks if not block.text.startswith(CX_DROP_OPENING)]
        messages.append(Message(slot.role, tuple(block for block in blocks if id(block) not in dropped_calls)))
    return messages


def _label(call: Block) -> str:
    return f"{first_line(call.name, 40)} {first_line(call_input(call), 80)}"


def _short_input(arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return _clipped(as_json(arguments), _INPUT)
    texts = {name: value if isinstance(value, str) else as_json(value) for name, value in arguments.items()}
    return {name: _clipped(text, _INPUT) for name, text in texts.items()}


def _clipped(text: str, most_chars: int | None) -> str:
    if most_chars is None or len(text) <= most_chars:
        return text
    return f"{text[: most_chars * 2 // 3]} […] {text[-most_chars // 3 :]}"

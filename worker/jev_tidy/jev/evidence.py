"""Exactly what Jev is shown of a session. Every text is redacted first and shortened afterwards."""

import bisect
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from jev_tidy.context.estimate import as_json, char_count
from jev_tidy.context.messages import blocks_of, call_input, first_line, image_count, own_words, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.jev.inquiry import Inquiry, Subject
from jev_tidy.jev.questions import QUESTIONS, STANDING_NOTE
from jev_tidy.jev.redaction import redact, redact_json
from jev_tidy.policy.case import Candidate, Case
from jev_tidy.policy.options import Evidence
from jev_tidy.policy.presets import preset_of
from jev_tidy_protocol.entries import Block, Message

# In characters. Jev's accuracy falls as its state grows, and the state is paid for in every request.
_PROMPT = 1500
_TASK = 4000
_WORDS_AROUND = 240
_INPUT = 400
_EXCERPT = 1500
_SYSTEM_PROMPT = 8000
_CONVERSATION = 16_000
_LATEST_MESSAGES = 6


def inquiry_for(case: Case, earlier_prompts: Sequence[str] = ()) -> Inquiry:
    """`earlier_prompts` keep the task known where pi's summary has replaced the user's messages."""
    preset, view = preset_of(case.options), case.view
    talk = [position for position in view.spoken if view.slots[position].role in ("user", "assistant")]
    messages = [message for position in talk if (message := view.slots[position].message)]
    lean_state = {"note": STANDING_NOTE, "task": task_of(view, earlier_prompts)}
    state: dict[str, Any] = lean_state | {"latest_activity": [_activity(m) for m in messages[-_LATEST_MESSAGES:]]}
    if preset.shows_conversation and case.options.evidence == "full":
        sections = (view.system and view.system.sections) or {}
        system = "\n\n".join(filter(None, (text_of(view.system), *sections.values())))
        state["system_prompt"] = _shown(system, _SYSTEM_PROMPT)
        said = [f"{message.role}: {words}" for message in messages if (words := own_words(message))]
        state["conversation"] = _newest(said, _CONVERSATION)
    subjects = []
    for candidate in case.candidates:
        index = bisect.bisect_left(talk, candidate.position)
        label, evidence = _described(candidate, messages[index : index + 2], case.options.evidence)
        evidence["messages_ago"] = len(talk) - index
        questions = tuple(QUESTIONS[name] for name in preset.questions[candidate.kind])
        subjects.append(Subject(candidate.id, label, evidence, questions, whole=case.options.evidence == "full"))
    return Inquiry(state, lean_state, tuple(subjects), case.options.max_state_tokens, case.options.max_request_tokens)


def task_of(view: Projection, earlier_prompts: Sequence[str] = ()) -> str:
    """The user's first request, then as many of the latest as fit: a short "continue" takes up no room."""
    prompts = [*earlier_prompts, *(own_words(slot.message) for slot in view.slots if slot.role == "user")]
    first, *later = list(filter(None, prompts)) or [""]
    distinct = [prompt for prompt in dict.fromkeys(reversed(later)) if prompt != first][::-1]
    return "\n\n".join([_shown(first, _PROMPT), *_newest(distinct, _TASK)])


def _described(candidate: Candidate, messages: Sequence[Message], level: Evidence) -> tuple[str, dict[str, Any]]:
    """`messages` are the candidate's own and the next."""
    own, *following = messages
    calls = [_call(pair, level) for pair in candidate.pairs]
    if candidate.kind == "call":
        label, evidence = calls[0]
        evidence["said_before"] = _shown(own_words(own), _WORDS_AROUND)
    else:
        words = _shown(own_words(own), _EXCERPT)
        label = calls[0][0] if calls else f"{own.role}: {first_line(words, 80)}"
        evidence = {own.role: words, "calls": [call for _, call in calls]}
    evidence["said_after"] = _shown(own_words(following[0]), _WORDS_AROUND) if following else ""
    return label, {key: value for key, value in evidence.items() if value}


def _call(pair: Pair, level: Evidence) -> tuple[str, dict[str, Any]]:
    call, result = _redacted(pair.call), pair.result.message
    output = text_of(result)
    status = f"{'error' if result and result.is_error else 'ok'}, {char_count(output)} chars"
    images = image_count(result)
    evidence = {
        "tool": call.name,
        "input": call.arguments if level == "full" else _short_input(call.arguments),
        "result": f"{status}, {images} images" if images else status,
    }
    if level != "none":
        evidence["output"] = redact(output) if level == "full" else _shown(output, _EXCERPT)
    return _label(call), evidence


def _activity(message: Message) -> str:
    calls = [_label(_redacted(block)) for block in blocks_of(message) if block.type == "toolCall"][-_LATEST_MESSAGES:]
    return " ".join(filter(None, (f"{message.role}:", _shown(own_words(message), _INPUT), *(f"[{c}]" for c in calls))))


def _redacted(call: Block) -> Block:
    return replace(call, arguments=redact_json(call.arguments))


def _label(call: Block) -> str:
    return f"{first_line(call.name, 40)} {first_line(call_input(call), 80)}"


def _short_input(arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return _clipped(as_json(arguments), _INPUT)
    texts = {key: value if isinstance(value, str) else as_json(value) for key, value in arguments.items()}
    return {key: _clipped(text, _INPUT) for key, text in texts.items()}


def _newest(texts: Sequence[str], room_chars: int) -> list[str]:
    kept: list[str] = []
    for text in reversed(texts):
        shown = _shown(text, _PROMPT)
        room_chars -= len(shown)
        if room_chars < 0:
            break
        kept.append(shown)
    return kept[::-1]


def _shown(text: str, most_chars: int) -> str:
    return _clipped(redact(text), most_chars) if text else ""


def _clipped(text: str, most_chars: int) -> str:
    return text if len(text) <= most_chars else f"{text[: most_chars * 2 // 3]} […] {text[-most_chars // 3 :]}"

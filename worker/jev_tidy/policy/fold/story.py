"""Sorts all that happened before the recent turns into the parts of a fold."""

import re
from collections.abc import Mapping, Sequence

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import SKILL_OPENING, calls_of, command_of, image_count, is_fold, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.calls import COMMAND_CHARS, only_looks
from jev_tidy.policy.candidates import whole_results
from jev_tidy.policy.excerpt import ERROR
from jev_tidy.policy.files.effects import Shown
from jev_tidy.policy.files.follow import File, follow
from jev_tidy.policy.files.text import Region
from jev_tidy.policy.fold.items import Call, Item, Prompt, call_item
from jev_tidy.policy.fold.quoting import label
from jev_tidy.policy.job import Job
from jev_tidy.policy.sizes import LINE_CHARS, PASTE_CHARS, PREFERENCE
from jev_tidy.policy.whole import Kind, is_plan

_NOTES = {"compactionSummary": "pi's summary of what came before", "branchSummary": "pi's summary of a branch left"}


class Story:
    """Each list is oldest first. Positions run on into the recent turns, whose calls also change files."""

    def __init__(self, history: Sequence[Slot], window: Sequence[Slot], job: Job, jev: Mapping[str, float]) -> None:
        """`jev` has the weight that Jev's score gives to an output, by its id."""
        self.items: list[Item] = []
        """Everything."""
        self.given: list[Item] = []
        self.pinned: list[Item] = []
        """All that is pinned but the user's messages, which stay in `given`."""
        self.pinned_ids, self.dropped_ids = job.pinned_ids, job.dropped_ids
        self.binding: list[Item] = []
        self.said: list[Item] = []
        self.answers: set[Item] = set()
        """Of `said`: the first words after a user's message, and each reply that the user answered in a few words."""
        self.done: list[Call] = []
        self.brief: list[Call] = []
        """The calls that only look, and the edits. They are named together, in one line for each stretch."""
        self.repeats: set[Item] = set()
        """The calls that a later one in `done` stands for."""
        self.outputs: list[Call] = []
        self.binding_files: list[File] = []
        self.images: dict[str, int] = {}
        """How many each message of the user's, and each pinned result, holds."""

        view = Projection(originals(history))
        staying = (view.positions.get(slot.id) for slot in window)
        self.end = min((position for position in staying if position is not None), default=len(view.slots))
        self.files, self.files_of = follow(view.pairs, job.cwd, job.home)
        self._whole, self._jev = whole_results(view, job), jev
        self._stale_ids = set[str]()
        self._edited_at = {re.split(r"[\\/]", file.path)[-1]: file.changed_at for file in self.files}
        self._add_all(view)
        self.binding_files += [file for file in self.files if file.changed_at >= 0 and is_plan(file.path)][-1:]
        self._merge_repeats()

    def _add_all(self, view: Projection) -> None:
        pairs = {pair.result_position: pair for pair in view.pairs}
        prompt: Prompt | None = None
        skills: dict[str, Prompt] = {}
        newest_notes: dict[str, Call] = {}
        for position, slot in enumerate(view.slots):
            message = slot.message
            assert message
            if message.stop_reason == "aborted" and prompt:
                prompt.is_cancelled = True
            if message.role == "user":
                prompt = Prompt(id=slot.id, position=position, text=text_of(message), images=image_count(message))
                if self.said and len(prompt.text) <= LINE_CHARS and self.said[-1].position == position - 1:
                    self.answers.add(self.said[-1])
            if position >= self.end:
                continue
            if prompt and prompt.position == position and slot.id in self.dropped_ids:
                self._add(prompt)
            elif prompt and prompt.position == position:
                self._add(prompt, self.given)
                self.images |= {slot.id: prompt.images} if prompt.images else {}
                if SKILL_OPENING.match(prompt.text):
                    skill = prompt.text.rpartition("\n</skill>")[0]
                    if skill in skills:
                        skills[skill].repeats_skill = True
                    skills[skill] = prompt
            elif message.role == "assistant":
                self._add_words(slot, position, prompt)
            elif position in pairs:
                self._add_call(pairs[position])
            elif message.role == "bashExecution":
                ran = Call(id=slot.id, position=position, name="the user ran", input=message.command, text="")
                ran.text = message.output.strip("\n")
                self._add(ran, self.done, self.outputs)
            elif message.role != "toolResult" and (text := (text_of(message) or message.summary).strip("\n")):
                name = _NOTES.get(message.role) or f"a note from the extension {label(slot.entry.custom_type, 40)}"
                note = Call(id=slot.id, position=position, name=name, text=text)
                if self._add(note, self.done):
                    newest_notes[slot.id if message.role == "branchSummary" else name] = note
        newest = set(newest_notes.values())
        self.done = [call for call in self.done if call not in newest]
        self.binding = sorted([*self.binding, *newest], key=lambda item: item.position)

    def _add(self, item: Item, *parts: list[Item] | list[Call]) -> bool:
        """Returns false where the user has dropped or pinned it, so that it is in none of `parts`."""
        is_pinned = item.id in self.pinned_ids and not isinstance(item, Prompt)
        is_usual = not is_pinned and item.id not in self.dropped_ids
        for part in (self.items, *(parts if is_usual else [self.pinned] if is_pinned else ())):
            part.append(item)
        return is_usual

    def _add_words(self, slot: Slot, position: int, prompt: Prompt | None) -> None:
        if not (text := text_of(slot.message).strip()):
            return
        words = Item(id=slot.id, position=position, text=text, weight=1 if calls_of(slot.message) else PREFERENCE)
        is_first = prompt is not None and (not self.said or self.said[-1].position < prompt.position)
        if is_first and len(text) <= PASTE_CHARS:
            self.answers.add(words)
        self._add(words, self.said)

    def _add_call(self, pair: Pair) -> None:
        files = self.files_of.get(pair.result.id, [])
        kind, looks = self._whole.kinds.get(pair.result.id), only_looks(pair.call)
        is_change = bool(files) and not looks and not (pair.result.message and pair.result.message.nested_calls)
        call = call_item(pair, is_change or (pair.failed and pair.call.name in ("edit", "write")))
        call.weight = self._jev.get(call.id, 1)
        self.items.append(call)
        if call.id in self.dropped_ids:
            return
        if kind == Kind.PIN and (images := image_count(pair.result.message)):
            self.images[call.id] = images
        is_current = not is_change and (not looks or self._still_shows(pair, call, files))
        if kind is not None and not is_current:
            self.binding_files += files
        elif kind is not None:
            call.weight = 1
            (self.given if kind == Kind.ANSWER else self.pinned if kind == Kind.PIN else self.binding).append(call)
            return
        if (looks or is_change or call.id in self._whole.outdated) and not pair.failed:
            self.brief.append(call)
        else:
            self.done.append(call)
        if is_current and call.text and call.id not in self._whole.outdated:
            self.outputs.append(call)

    def _still_shows(self, pair: Pair, call: Call, files: Sequence[File]) -> bool:
        """Whether the text that it printed still stands, and nothing later stands for it. Notes which part it is."""
        if not files:
            names = re.split(r"[\s\\/'\";|&]", (command_of(pair.call) or "")[:COMMAND_CHARS])
            is_edited = any(self._edited_at.get(name, -1) > call.position for name in names)
            return call.id not in self._stale_ids and not is_edited
        file = files[0]
        shown = next((step.effects[0] for step in file.steps if step.pair is pair), None)
        if not isinstance(shown, Shown) or file.changed_at >= 0:
            return False
        call.regions = [Region(shown.text, shown.first_line, shown.is_end)]
        return True

    def _merge_repeats(self) -> None:
        """A command stands once for each way in which it ended, so that a later success hides no failure."""
        by_input: dict[tuple[str, str], list[Call]] = {}
        for call in self.done:
            by_input.setdefault((call.name, call.input or call.text), []).append(call)
        for calls in (calls for calls in by_input.values() if len(calls) > 1):
            latest: dict[tuple[str, str], Call] = {}
            for call in reversed(calls):
                kept = latest.setdefault((call.outcome, _first_error(call.text)), call)
                if kept is call:
                    call.weight /= PREFERENCE
                else:
                    kept.count += 1
                    self.repeats.add(call)
        self.done = [call for call in self.done if call not in self.repeats]
        self.outputs = [call for call in self.outputs if call not in self.repeats]


def _first_error(output: str) -> str:
    """The line, without its numbers, which differ from run to run."""
    error = ERROR.search(output, max(0, len(output) - PASTE_CHARS))
    return re.sub(r"\d", "", output[error.start() : error.start() + LINE_CHARS].partition("\n")[0]) if error else ""


def originals(history: Sequence[Slot]) -> list[Slot]:
    """The messages before jev-tidy changed any, less earlier folds and what the model was never meant to see."""
    slots = []
    for slot in history:
        message = slot.source
        if message is None or message.role == "system" or message.exclude_from_context or is_fold(slot.entry):
            continue
        if message.role != "assistant" or message.stop_reason != "error" or text_of(message):
            is_same = message is slot.message
            slots.append(slot if is_same else Slot(slot.entry, slot.original, message, message_tokens(message)))
    return slots

"""Sorts all that happened before the recent turns into the parts of a fold."""

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from jev_tidy.context import shell
from jev_tidy.context.actions import Edit, Shell, Write, call_paths
from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import calls_of, image_count, is_fold, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.calls import files_changed, shows_text
from jev_tidy.policy.candidates import whole_results
from jev_tidy.policy.excerpt import MARK_CHARS
from jev_tidy.policy.files import File, Files
from jev_tidy.policy.fold.items import FAILED, Call, Item, Note, Prompt, Words, input_of
from jev_tidy.policy.fold.quoting import label
from jev_tidy.policy.job import Job
from jev_tidy.policy.sizes import LINE_CHARS, PASTE_CHARS, PREFERENCE, SHORT_CHARS
from jev_tidy.policy.whole import Kind, is_plan
from jev_tidy_protocol.entries import Block, Message

T = TypeVar("T", bound=Item)

NO_RESULT = "NO RESULT: it may or may not have run"
_SKILL = re.compile(r'<skill name="([^"]+)" location="([^"]+)">\n(.*)\n</skill>\s*', re.DOTALL)
_SUMMARIES = {
    "compactionSummary": "Summary by a model, of what came before",
    "branchSummary": "Summary by a model, of a branch that the user left",
}
_USERS_SHELL = "## User's shell"


class Story:
    """Each list is oldest first, and holds nothing that the user dropped."""

    def __init__(self, history: Projection, recent: Sequence[Slot], job: Job) -> None:
        self.items: list[Item] = []
        """Everything, what was dropped too."""
        self.given: list[Item] = []
        self.pinned: set[Item] = set()
        self.images: dict[Item, int] = {}
        """How many each message of the user's, and each pinned result, holds."""
        self.instructions: list[Call] = []
        self.reports: list[Item] = []
        self.said: list[Item] = []
        self.answers: set[Item] = set()
        """The first words after a user's message, and each reply that the user answered in a few words."""
        self.done: list[Call] = []
        self.brief: list[Call] = []
        """The calls that only look, and the edits. They are named together, in one line for each stretch."""
        self.outputs: list[Call] = []
        self.calls: dict[str, Call] = {}
        """By the id of the result."""
        self.request_index = 0
        """Where the running request begins among the items."""

        staying = (history.positions[slot.id] for slot in recent if slot.id in history.positions)
        end = min(staying, default=len(history.slots))
        self._job = job
        self._pairs = {pair.result.id: pair for pair in history.pairs}
        self._files = Files(history.pairs, job.cwd, job.home)
        self._whole = whole_results(history, job)
        self._kinds = self._kinds_of_last_copies()
        self._kept_files = {file for it in self._kinds for file in self._files.of(self._pairs[it])}
        self._prompt: Prompt | None = None
        self._add_all(history, end)
        self._merge_repeats()

    def changes_after(self, items: Iterable[Item]) -> Iterator[Call]:
        """Yields the later calls that changed, or may have changed, a file that one of `items` shows."""
        shown_at: dict[File, int] = {}
        for pair in (self._pairs[item.id] for item in items if item.id in self._pairs):
            for file in self._files.of(pair):
                shown_at[file] = min(pair.result_position, shown_at.get(file, pair.result_position))
        for file, position in shown_at.items():
            start = bisect_right(file.touches, position, key=lambda touch: touch.result_position)
            for at in range(start, len(file.touches)):
                if call := self.calls.get(file.touches[at].result.id):
                    yield call

    def whole_lengths(self, item: Item) -> Iterator[tuple[Item, int]]:
        """Yields all that must be written, and at what length, for `item` to stand whole."""
        yield item, item.size
        for change in self.changes_after([item]):
            yield change, change.size_with_input

    def changed_files(self) -> Iterator[tuple[str, list[Call]]]:
        """Yields the path of each file that was edited or written, with those calls."""
        for file in self._files.by_key.values():
            if calls := [self.calls[pair.result.id] for pair in file.changes if pair.result.id in self.calls]:
                yield _relative(file.path, self._job.cwd), calls

    def _kinds_of_last_copies(self) -> dict[str, Kind]:
        """What binds or is pinned by its path passes that on to the file's last whole copy."""
        kinds = {}
        plans = [file.copy for file in self._files.by_key.values() if file.copy and is_plan(file.path)]
        if plans:
            kinds[max(plans, key=lambda pair: pair.result_position).result.id] = Kind.PLAN
        for result_id, kind in self._whole.kinds.items():
            pair = self._pairs[result_id]
            is_passed_on = self._files.is_outdated(pair) and result_id not in self._job.pinned_ids
            holders = [file.copy for file in self._files.of(pair) if file.copy] if is_passed_on else [pair]
            for holder in holders:
                kinds[holder.result.id] = min(kind, kinds.get(holder.result.id, kind))
        return kinds

    def _add_all(self, history: Projection, end: int) -> None:
        answered = {id(pair.call) for pair in history.pairs}
        start = request_start(history.slots)
        for position, slot in enumerate(history.slots):
            message = slot.message
            assert message
            if position <= start:
                self.request_index = len(self.items)
            if message.stop_reason == "aborted" and self._prompt:
                self._prompt.is_cancelled = True
            if position >= end:  # The recent turns may still cancel the last request.
                self._prompt = None if message.role == "user" else self._prompt
            elif message.role == "user":
                self._add_prompt(slot, message)
            elif message.role == "assistant":
                self._add_reply(slot, message, [it for it in calls_of(message) if id(it) not in answered])
            elif message.role == "bashExecution":
                self._add_users_command(slot, message)
            elif slot.id in self._pairs:
                self._add_call(self._pairs[slot.id])
            elif message.role != "toolResult":
                self._add_note(slot, message)

    def _add(self, slot: Slot, item: Item) -> bool:
        """Returns false where the user has dropped or pinned it, so that it belongs to no other part."""
        item.index, item.stamp = len(self.items), slot.entry.timestamp
        self.items.append(item)
        if item.id in self._job.dropped_ids:
            return False
        if item.id in self._job.pinned_ids or self._kinds.get(item.id) == Kind.PIN:
            self.pinned.add(item)
            self.given.append(item)
        if isinstance(item, Prompt) or (item in self.pinned and slot.role != "user"):
            self.images[item] = image_count(slot.message)
        return item not in self.pinned

    def _add_prompt(self, slot: Slot, message: Message) -> None:
        text = text_of(message)
        if self.said and self.said[-1] is self.items[-1] and len(text) <= LINE_CHARS:
            self.answers.add(self.said[-1])
        skill = _SKILL.match(text)
        typed = text[skill.end() :] if skill else text
        self._prompt = Prompt(id=slot.id, text=typed, images=image_count(message))
        if self._add(slot, self._prompt):
            self.given.append(self._prompt)
        if skill:
            name, path = label(skill[1], LINE_CHARS), label(skill[2], SHORT_CHARS)
            source = f"Skill {name}, invoked with that message, at {path}"
            note = Note(id=slot.id, text=skill[3], source=source, is_instruction=True)
            if self._add(slot, note):
                self.given.append(note)

    def _add_reply(self, slot: Slot, message: Message, unanswered: Sequence[Block]) -> None:
        prompt = self._prompt
        if message.stop_reason in ("aborted", "error"):  # pi sends no such reply again.
            return
        if text := text_of(message).strip():
            words = Words(id=slot.id, text=text, weight=1 if calls_of(message) else PREFERENCE)
            is_first = prompt is not None and (not self.said or self.said[-1].index < prompt.index)
            if is_first and len(text) <= PASTE_CHARS:
                self.answers.add(words)
            if self._add(slot, words):
                self.said.append(words)
        for block in unanswered:
            call = Call(
                id=slot.id, text="", name=label(block.name, LINE_CHARS), input=input_of(block), outcome=NO_RESULT
            )
            if self._add(slot, call):
                self.done.append(call)

    def _add_users_command(self, slot: Slot, message: Message) -> None:
        outcome = f"{FAILED} with exit code {message.exit_code}" if message.exit_code else ""
        call = Call(
            id=slot.id,
            text=message.output.strip("\n"),
            name="the user ran",
            input=message.command,
            outcome="cancelled" if message.cancelled else outcome,
            heading=_USERS_SHELL,
            is_command=True,
            is_look=shell.only_looks(message.command),
        )
        if self._add(slot, call):
            self.done.append(call)
            self.outputs.append(call)

    def _add_note(self, slot: Slot, message: Message) -> None:
        source = _SUMMARIES.get(message.role) or f"Extension {label(slot.entry.custom_type, 40)}, as sent then"
        note = Note(id=slot.id, text=(text_of(message) or message.summary).strip("\n"), source=source)
        if note.text and self._add(slot, note):
            self.reports.append(note)

    def _add_call(self, pair: Pair) -> None:
        kind, is_of_kept_file = self._kinds.get(pair.result.id), not self._kept_files.isdisjoint(self._files.of(pair))
        call = _call_of(pair, self._job.cwd, with_old_text=is_of_kept_file)
        call.is_instruction = kind in (Kind.INSTRUCTIONS, Kind.TASKS, Kind.PLAN)
        is_copy = isinstance(pair.action, Write) or (call.is_look and not pair.failed)
        if is_copy and self._files.may_have_changed_since(pair):
            call.outcome = ", ".join(filter(None, [call.outcome, "the file may have changed since"]))
        if call.id not in self._job.dropped_ids:
            self.calls[call.id] = call
        if not self._add(pair.result, call):
            return
        if kind == Kind.ANSWER:
            self.given.append(call)
        elif call.is_instruction:
            self.instructions.append(call)
        elif kind is not None:
            call.is_report = True
            self.reports.append(call)
        else:
            is_outdated = call.id in self._whole.outdated
            is_brief = pair.action.only_looks or call.paths or is_outdated
            (self.brief if is_brief and not pair.failed else self.done).append(call)
            if not (is_outdated or self._files.is_outdated(pair)):
                self.outputs.append(call)

    def _merge_repeats(self) -> None:
        self.given = _merged(self.given, self._likeness_of_given)
        self.reports = _merged(self.reports, _likeness)
        self.done = _merged(self.done, _likeness)
        repeated = {repeat for call in self.done for repeat in call.repeats}
        self.outputs = [call for call in self.outputs if call not in repeated]
        last_runs = {(call.name, call.input): call for call in self.done}
        for call in self.done:
            if last_runs[call.name, call.input] is not call and not call.outcome:
                call.weight /= PREFERENCE

    def _likeness_of_given(self, item: Item) -> Hashable:
        """A few words, such as "yes", mean something else in each place, and take less room than a mark."""
        is_unique = item in self.pinned or self.images.get(item) or isinstance(item, Call)
        return item if is_unique or (isinstance(item, Prompt) and len(item.text) <= 2 * MARK_CHARS) else _likeness(item)


def _likeness(item: Item) -> Hashable:
    match item:
        case Call():
            return item.name, item.input, item.text, item.outcome
        case Note():
            return item.source, item.text
        case Prompt():
            return item.is_cancelled, item.text
    return item.text


def _merged(items: Sequence[T], likeness: Callable[[Item], Hashable]) -> list[T]:
    """Returns the last of each likeness, with the earlier ones as its repeats."""
    latest: dict[Hashable, T] = {}
    for item in reversed(items):
        kept = latest.setdefault(likeness(item), item)
        if kept is not item:
            kept.repeats.append(item)
    return list(reversed(latest.values()))


def _call_of(pair: Pair, cwd: str, with_old_text: bool) -> Call:
    """What an edit replaced matters only beside a copy of the file. An edit that failed has only its path."""
    outcomes = [FAILED] if pair.failed else []
    if image_count(pair.result.message):
        outcomes.append("image")
    paths = files_changed(pair) if isinstance(pair.action, Edit | Write) else []
    text = input_of(pair.call, paths, with_old_text)
    if pair.failed and isinstance(pair.action, Edit | Write):
        text = ", ".join(call_paths(pair.call)) or text
    return Call(
        id=pair.result.id,
        text=pair.text.strip("\n").rstrip(),
        name=label(pair.call.name, LINE_CHARS),
        input=_relative(text, cwd) if call_paths(pair.call) else text,
        paths=", ".join(_relative(path, cwd) for path in paths),
        outcome=", ".join(outcomes),
        is_command=isinstance(pair.action, Shell),
        is_look=shows_text(pair),
    )


def _relative(path: str, cwd: str) -> str:
    return path.removeprefix(f"{cwd}/") if cwd else path


def request_start(slots: Sequence[Slot]) -> int:
    """Returns the position of the running request: the user's first message since the model last closed a reply."""
    start = 0
    for position in reversed(range(len(slots))):
        message = slots[position].message
        if message and message.role == "user":
            start = position
        elif start and message and message.role == "assistant" and not calls_of(message):
            break
    return start


def originals(job: Job) -> Projection:
    """Returns the messages before jev-tidy changed any, less earlier folds and what the model is not meant to see."""
    slots = []
    for slot in job.history or ():
        message = None if slot.id in job.withdrawn_ids else slot.source
        if message is None and slot.original and slot.original.role == "toolResult":
            message = replace(slot.original, content=())  # The call was made all the same.
        if message is None or message.role == "system" or message.exclude_from_context or is_fold(slot.entry):
            continue
        is_same = message is slot.message
        slots.append(slot if is_same else Slot(slot.entry, slot.original, message, message_tokens(message)))
    return Projection(slots)

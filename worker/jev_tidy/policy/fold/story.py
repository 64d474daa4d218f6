"""Sorts all that happened before the recent turns into the parts of a fold."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from jev_tidy.context import shell
from jev_tidy.context.actions import Edit, Shell, Write, call_paths
from jev_tidy.context.messages import is_fold
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot, once
from jev_tidy.policy.candidates import whole_results
from jev_tidy.policy.excerpt import MARK_CHARS
from jev_tidy.policy.files import File, Files, files_changed, shows_text
from jev_tidy.policy.fold.pieces import FAILED, Call, Note, Piece, Prompt, Words, input_of
from jev_tidy.policy.fold.quoting import label
from jev_tidy.policy.job import Job
from jev_tidy.policy.sizes import LINE_CHARS, PASTE_CHARS, PREFERENCE, SHORT_CHARS
from jev_tidy.policy.whole import Kind, is_plan
from jev_tidy_protocol.edits import Omit
from jev_tidy_protocol.entries import Message

T = TypeVar("T", bound=Piece)

NO_RESULT = "NO RESULT: it may or may not have run"
_SKILL = re.compile(r'<skill name="([^"]+)" location="([^"]+)">\n(.*)\n</skill>\s*', re.DOTALL)
_SUMMARIES = {
    "compactionSummary": "Summary by a model, of what came before",
    "branchSummary": "Summary by a model, of a branch that the user left",
}
_BINDING = (Kind.INSTRUCTIONS, Kind.TASKS, Kind.PLAN)
_USERS_SHELL = "## User's shell"


class Story:
    """Each list is oldest first, and holds nothing that the user dropped."""

    def __init__(self, history: Projection, recent: Sequence[Slot], job: Job) -> None:
        self.pieces: list[Piece] = []
        """Everything, what was dropped too."""
        self.given: list[Piece] = []
        self.pinned: set[Piece] = set()
        self.images: dict[Piece, int] = {}
        """How many each message of the user's, and each pinned result, holds."""
        self.instructions: list[Call] = []
        self.reports: list[Piece] = []
        self.said: list[Piece] = []
        self.answers: set[Piece] = set()
        """The first words after a user's message, and each reply that the user answered in a few words."""
        self.done: list[Call] = []
        self.brief: list[Call] = []
        """The calls that only look, and the edits. They are named together, in one line for each stretch."""
        self.outputs: list[Call] = []
        self.calls: dict[str, Call] = {}
        """By the id of the result."""
        self.memo: dict[object, Any] = {}
        self.request_index = 0
        """Where the running request begins among the pieces."""

        staying = (history.positions[slot.id] for slot in recent if slot.id in history.positions)
        end = min(staying, default=len(history.slots))
        self._job = job
        self._indexes: defaultdict[type[Piece], list[int]] = defaultdict(list)
        self._pairs = {pair.result.id: pair for pair in history.pairs}
        self._files = Files(history.pairs, job.cwd, job.home)
        self._whole = whole_results(history, job)
        self._kinds = self._kinds_of_last_copies()
        self._pinned_ids = job.pinned_ids | {it for it, kind in self._kinds.items() if kind == Kind.PIN}
        self._kept_files = {file for it in self._kinds for file in self._files.of(self._pairs[it])}
        self._prompt: Prompt | None = None
        self._add_all(history, end)
        self._merge_repeats()

    def indexes_of(self, kind: type[Piece], start: int, stop: int) -> list[int]:
        """Returns where the pieces of one kind stand in a stretch, without a look at the others."""
        indexes = self._indexes[kind]
        return indexes[bisect_left(indexes, start) : bisect_left(indexes, stop)]

    def changes_after(self, pieces: Iterable[Piece]) -> Iterator[Call]:
        """Yields the later calls that changed, or may have changed, a file that one of `pieces` shows."""
        shown_at: dict[File, int] = {}
        for pair in (self._pairs[piece.id] for piece in pieces if piece.id in self._pairs):
            for file in self._files.of(pair):
                shown_at[file] = min(pair.result_position, shown_at.get(file, pair.result_position))
        for file, position in shown_at.items():
            start = bisect_right(file.touches, position, key=lambda touch: touch.result_position)
            for at in range(start, len(file.touches)):
                if call := self.calls.get(file.touches[at].result.id):
                    yield call

    def whole_lengths(self, piece: Piece) -> Iterator[tuple[Piece, int]]:
        """Yields all that must be written, and at what length, for `piece` to stand whole."""
        yield piece, piece.size
        for change in self.changes_after([piece]):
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
            assert slot.message
            if position <= start:
                self.request_index = len(self.pieces)
            if slot.message.stop_reason == "aborted" and self._prompt:
                self._prompt.is_cancelled = True
            if position < end:
                self._add_message(slot, slot.message, answered)
            elif slot.role == "user":  # Until then, the recent turns may still cancel the last request.
                break

    def _add_message(self, slot: Slot, message: Message, answered: Container[int]) -> None:
        match message.role:
            case "toolResult":
                if pair := self._pairs.get(slot.id):
                    self._add_call(pair)
            case "assistant":
                if message.stop_reason not in ("aborted", "error"):  # pi sends no such reply again.
                    self._add_reply(slot, answered)
            case "user":
                self._add_prompt(slot)
            case "bashExecution":
                self._add_users_command(slot, message)
            case _:
                self._add_note(slot, message)

    def _add(self, slot: Slot, piece: Piece) -> bool:
        """Returns false where the user has dropped or pinned it, so that it belongs to no other part."""
        piece.index = len(self.pieces)
        piece.date = slot.date
        self.pieces.append(piece)
        self._indexes[type(piece)].append(piece.index)
        if piece.id in self._job.dropped_ids:
            return False
        is_pinned = piece.id in self._pinned_ids
        if is_pinned:
            self.pinned.add(piece)
            self.given.append(piece)
        if isinstance(piece, Prompt) or (is_pinned and slot.role != "user"):
            self.images[piece] = slot.images
        return not is_pinned

    def _add_prompt(self, slot: Slot) -> None:
        text = slot.text
        if self.said and self.said[-1] is self.pieces[-1] and len(text) <= LINE_CHARS:
            self.answers.add(self.said[-1])
        skill = _SKILL.match(text)
        typed = text[skill.end() :] if skill else text
        self._prompt = Prompt(id=slot.id, text=typed, images=slot.images)
        if self._add(slot, self._prompt):
            self.given.append(self._prompt)
        if skill:
            name, path = label(skill[1], LINE_CHARS), label(skill[2], SHORT_CHARS)
            source = f"Skill {name}, invoked with that message, at {path}"
            note = Note(id=slot.id, text=skill[3], source=source, is_instruction=True)
            if self._add(slot, note):
                self.given.append(note)

    def _add_reply(self, slot: Slot, answered: Container[int]) -> None:
        prompt = self._prompt
        if text := slot.text.strip():
            words = Words(id=slot.id, text=text, weight=1 if slot.calls else PREFERENCE)
            is_first = prompt is not None and (not self.said or self.said[-1].index < prompt.index)
            if is_first and len(text) <= PASTE_CHARS:
                self.answers.add(words)
            if self._add(slot, words):
                self.said.append(words)
        for block in slot.calls:
            if id(block) in answered:
                continue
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
        note = Note(id=slot.id, text=(slot.text or message.summary).strip("\n"), source=source)
        if note.text and self._add(slot, note):
            self.reports.append(note)

    def _add_call(self, pair: Pair) -> None:
        files, kind = self._files.of(pair), self._kinds.get(pair.result.id)
        call = replace(_call_of(pair, self._job.cwd, not self._kept_files.isdisjoint(files)), repeats=[])
        call.is_instruction = kind in _BINDING
        if files and _is_copy(pair) and self._files.may_have_changed_since(pair):
            call.outcome = ", ".join(filter(None, [call.outcome, "the file may have changed since"]))
        if call.id not in self._job.dropped_ids:
            self.calls[call.id] = call
        if not self._add(pair.result, call):
            return
        if kind is None:
            self._add_work(pair, call)
        elif kind == Kind.ANSWER:
            self.given.append(call)
        elif call.is_instruction:
            self.instructions.append(call)
        else:
            call.is_report = True
            self.reports.append(call)

    def _add_work(self, pair: Pair, call: Call) -> None:
        is_outdated = call.id in self._whole.outdated
        if (call.paths or is_outdated or pair.action.only_looks) and not pair.failed:
            self.brief.append(call)
        else:
            self.done.append(call)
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

    def _likeness_of_given(self, piece: Piece) -> Hashable:
        """A few words, such as "yes", mean something else in each place, and take less room than a mark."""
        is_unique = piece in self.pinned or self.images.get(piece) or isinstance(piece, Call)
        return (
            piece
            if is_unique or (isinstance(piece, Prompt) and len(piece.text) <= 2 * MARK_CHARS)
            else _likeness(piece)
        )


def _likeness(piece: Piece) -> Hashable:
    match piece:
        case Call():
            return piece.name, piece.input, piece.text, piece.outcome
        case Note():
            return piece.source, piece.text
        case Prompt():
            return piece.is_cancelled, piece.text
    return piece.text


def _merged(pieces: Sequence[T], likeness: Callable[[Piece], Hashable]) -> list[T]:
    """Returns the last of each likeness, with the earlier ones as its repeats."""
    latest: dict[Hashable, T] = {}
    for piece in reversed(pieces):
        kept = latest.setdefault(likeness(piece), piece)
        if kept is not piece:
            kept.repeats.append(piece)
    return list(reversed(latest.values()))


@once
def _call_of(pair: Pair, cwd: str, with_old_text: bool) -> Call:
    """What an edit replaced matters only beside a copy of the file. An edit that failed has only its path."""
    outcomes = [FAILED] if pair.failed else []
    if pair.result.images:
        outcomes.append("image")
    is_change = isinstance(pair.action, Edit | Write)
    paths = files_changed(pair) if is_change else []
    typed_paths = call_paths(pair.call)
    text = input_of(pair.call, paths, with_old_text)
    if pair.failed and is_change:
        text = ", ".join(typed_paths) or text
    return Call(
        id=pair.result.id,
        text=pair.text.strip("\n").rstrip(),
        name=label(pair.call.name, LINE_CHARS),
        input=_relative(text, cwd) if typed_paths else text,
        paths=", ".join(_relative(path, cwd) for path in paths),
        outcome=", ".join(outcomes),
        is_command=isinstance(pair.action, Shell),
        is_look=shows_text(pair),
    )


@once
def _is_copy(pair: Pair) -> bool:
    return isinstance(pair.action, Write) or (shows_text(pair) and not pair.failed)


def _relative(path: str, cwd: str) -> str:
    return path.removeprefix(f"{cwd}/") if cwd else path


def request_start(slots: Sequence[Slot]) -> int:
    """Returns the position of the running request: the user's first message since the model last closed a reply."""
    start = 0
    for position in reversed(range(len(slots))):
        slot = slots[position]
        if slot.role == "user":
            start = position
        elif start and slot.role == "assistant" and not slot.calls:
            break
    return start


def originals(job: Job) -> Projection:
    """Returns the messages before jev-tidy changed any, less earlier folds and what the model is not meant to see."""
    slots = []
    for slot in job.history or ():
        if slot.id in job.withdrawn_ids:
            slot = slot.after(slot.entry_for(Omit(slot.id)))
        if slot.edits:
            slot = slot.uncut
        if slot.message and slot.role != "system" and not (slot.message.exclude_from_context or is_fold(slot.entry)):
            slots.append(slot)
    return Projection(slots)

"""The pieces of a session's state, and the context as they leave it. Only the methods here replace a piece."""

import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.estimate import DENSEST_SCALE, provider_tokens
from jev_tidy.context.history import History, lightened
from jev_tidy.context.hold import Hold, narrowed, sparing
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import stored
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.overflow import fitted
from jev_tidy.policy.presets import PRESETS, preset_of
from jev_tidy.policy.settings import Values, resolve
from jev_tidy.policy.trigger import Moment, Progress
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, ChangedFile, Hello, Model, Position, Settings
from jev_tidy_protocol.records import MARK_TYPE, Held, Record

_LEAST_ROOM_TOKENS = 2000
"""With less, not even the smallest fold and one turn fit."""
_PASSES_FOR_REPORT = 3
"""Each holds on to a whole context and its requests."""


class Config:
    """Never changed: a command or a new branch makes another."""

    def __init__(self, settings: Settings, env: Mapping[str, str], stored: Values) -> None:
        from_file, unreadable = _settings_file(settings)
        resolved = resolve(settings, env, from_file, stored)
        self.settings, self.options, self.chosen = settings, resolved.options, resolved.chosen
        self.problems, self.withheld = unreadable + resolved.problems, next(iter(unreadable), resolved.withheld)
        self.preset = preset_of(self.options)


def _settings_file(settings: Settings) -> tuple[object, list[str]]:
    for flag in (preset.settings.file_flag for preset in PRESETS.values()):
        if isinstance(path := settings.flags.get(flag), str):
            try:
                return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig")), []
            except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not valid JSON"
                return None, [f"--{flag} {path} is ignored: {cause}"]
    return None, []


class State:
    def __init__(self, hello: Hello, env: Mapping[str, str], judges: JudgeChoice) -> None:
        self.model = hello.model
        self.cwd = hello.cwd
        self.home = env.get("HOME") or os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
        self.judges = judges
        self.changed_files: tuple[ChangedFile, ...] = ()
        self.branch, self.ledger, self.progress = Branch(), Ledger(), Progress()
        self.passes: deque[Pass] = deque(maxlen=_PASSES_FOR_REPORT)
        self._env = env
        self._last_branch: tuple[str | None, Progress] = (None, self.progress)
        self._offers_folds = hello.folds
        self._scale = 1.0
        """As the provider last counted."""
        self._counted_fixed_tokens: int | None = None
        """By the provider's count of the first request under this system prompt, and no more than any later one."""
        self._configure(hello.settings)
        self.history = History() if self.folds else None

    def append(self, entry: Entry) -> None:
        self.branch.append(entry := lightened(entry) if self.history else entry)
        slot = self.branch.slot(entry.id)
        if self.history:  # The branch hides a compaction that a later one replaces.
            self.history.append(entry, None if entry.type == "compaction" else slot)
        self.ledger.append(entry)
        self.ledger.meter(slot, self.model)
        if slot.role == "system":
            self._counted_fixed_tokens = None
        elif slot.message and (counted := provider_tokens(slot.message)):
            fixed = counted - int(DENSEST_SCALE * (self.branch.tokens - self.branch.system_tokens))
            known = self._counted_fixed_tokens
            self._counted_fixed_tokens = fixed if known is None else min(known, counted)
        if entry.id == self._last_branch[0]:
            self.progress = self._last_branch[1]
        # After a resume, pi may have no count until the provider answers.
        if entry.custom_type and (record := stored(entry, Record)):
            self._scale = record.scale if record.scale != 1 else self._scale
        if entry.custom_type == MARK_TYPE:
            self._configure(self.config.settings)

    def change_branch(self, compaction_id: str | None) -> None:
        # A resync sends the same branch again, and a pass that changed nothing is not to be repeated there.
        fruitless = not self.passes or self.passes[-1].outcome != "applied"
        self._last_branch = (self.branch.leaf_id if fruitless else None, self.progress)
        self.branch, self.ledger, self.progress = Branch(compaction_id), Ledger(), Progress()
        self.passes.clear()
        self.changed_files, self._counted_fixed_tokens = (), None
        folded = self.folds
        self._configure(self.config.settings)
        self.history = History() if folded or self.folds else None

    def override(self, changes: Values) -> None:
        """After a command changes what a pass would do, so that the next boundary may bring one."""
        self._configure(replace(self.config.settings, session=self.config.settings.session | changes))
        self.progress = replace(self.progress, watermark="", served_task_id=None)

    def note_boundary(self, boundary: Boundary, moment: Moment) -> None:
        self.progress = replace(self.progress, turns=self.progress.turns + (boundary.kind == "turn_end"))
        if self._is_counted(boundary.position.usage):
            self._scale = moment.scale

    def note_pass(self, result: Pass, moment: Moment, is_preview: bool) -> None:
        if not is_preview:
            self.progress = self.progress.after_pass(moment, result.outcome == "failed", result.outcome == "applied")
        elif result.outcome == "applied":
            result = replace(result, outcome="skipped", reason="only a preview")
        self.passes.append(replace(result, is_preview=is_preview))

    def _configure(self, settings: Settings) -> None:
        self.config = Config(settings, self._env, self.ledger.settings)
        self.options, self.preset = self.config.options, self.config.preset
        self.judges.seat(self.options, self.config.withheld)

    @property
    def turn_tokens(self) -> float:
        """What a turn has lately added, or 0 where that is not known."""
        return self.history.turn_tokens() if self.history else 0

    @property
    def saved_usd(self) -> float | None:
        """Against pi alone. None where no model of the session has had prices."""
        return self.ledger.bill.saved_usd if self.model.paid or self.ledger.bill.alone_usd else None

    @property
    def is_on(self) -> bool:
        return self.options.enabled and self.judges.judge is not None and not self.is_halted and self.has_room

    @property
    def fixed_tokens(self) -> int:
        """What the system prompt and the tools take, which no pass can free."""
        return max(self.branch.system_tokens, self._counted_fixed_tokens or 0)

    @property
    def has_room(self) -> bool:
        window = self.fitted_model().context_window
        return not (self.folds and window) or window - self.fixed_tokens >= _LEAST_ROOM_TOKENS

    @property
    def folds(self) -> bool:
        return self._offers_folds and self.options.fold and self.preset.decision.folds

    def fitted_model(self, limits: Mapping[str, int] | None = None) -> Model:
        """The model as passes go by it: see policy/overflow.py."""
        limit_tokens = (self.ledger.limits if limits is None else limits).get(self.model.id)
        return fitted(self.model, limit_tokens, self.fixed_tokens) if self.folds else self.model

    @property
    def last_pass(self) -> Pass | None:
        return next((result for result in reversed(self.passes) if not result.is_preview), None)

    @property
    def is_halted(self) -> bool:
        return not self.folds and self.model.id in self.ledger.halted_models

    @property
    def held(self) -> Held | None:
        """The plan that the host applies to outgoing requests."""
        hold = self.ledger.hold
        if not (hold.plan and (hold.is_pending or self.filters_requests)):
            return None
        with suppress(LookupError):
            return narrowed(hold.plan, self.branch.project(), hold.overtaken_ids) if hold.overtaken_ids else hold.plan
        return hold.plan

    @property
    def is_pending(self) -> bool:
        """Whether a command's edits wait for the next turn. No pass runs meanwhile."""
        return self.ledger.hold.is_pending

    @property
    def filters_requests(self) -> bool:
        return self.preset.delivery.destination == "task" and self.is_on

    def agrees_with(self, position: Position) -> bool:
        """After a switch to a preset that folds, the branch must be sent again."""
        if self.folds and not self.history:
            return False
        return (self.branch.leaf_id, len(self.branch)) == (position.leaf_id, position.context_entries)

    def moment(self, usage: float | None, drafts: tuple[Entry, ...] = ()) -> Moment:
        """pi's usage counts the last request, so it is scaled by what has been hidden or drafted since."""
        held = self.held
        tokens = self.view(drafts).tokens if drafts else self.branch.tokens - (held.freed_tokens if held else 0)
        counted_tokens = self.branch.tokens - self.ledger.hold.counted_tokens
        load = usage * tokens / counted_tokens if usage and counted_tokens > 0 else usage
        if self.folds and not self._is_counted(usage):
            load = (load or tokens) * self._scale
        ledger = self.ledger
        return Moment(self.fitted_model(), tokens, load, ledger.newest_id, ledger.recorded_id, ledger.task_id)

    def _is_counted(self, usage: float | None) -> bool:
        """After a compaction pi gives no usage, and after an edit its bare estimate."""
        return bool(usage) and usage != self.branch.tokens

    def view(self, drafts: Sequence[Entry] = (), brief: bool = False) -> Projection:
        """What the model would be sent now. A held plan that no longer fits the session is not applied."""
        view = self.branch.project_shown() if brief and not (drafts or self.is_pending) else self.branch.project(drafts)
        hold = reduce(Hold.after, drafts, self.ledger.hold)
        try:
            return validated(view, sparing(view, self.held.edits, hold.overtaken_ids)) if self.held else view
        except InvalidPlan:
            return view

"""The pieces of a session's state, and what follows from them together. Only the methods here replace a piece.

config    the settings              branch    pi's context, entry by entry
judges    the judge and its cache   ledger    pins, savings and the held plan, which outlast a summary
progress  the watermark             passes    the latest few, for the report
history   the whole branch, where folds are on
"""

import math
import os
from collections import deque
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from functools import reduce

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.history import History, lightened
from jev_tidy.context.hold import Hold, narrowed, sparing
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.messages import call_paths
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import stored
from jev_tidy.policy.candidates import Scope, path_test
from jev_tidy.policy.case import Case
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import fitted
from jev_tidy.policy.settings import Values
from jev_tidy.policy.timing import (
    Situation,
    early_prices,
    early_reason,
    expected_tokens,
    latest_thinking_tokens,
    soft_limit,
)
from jev_tidy.policy.trigger import Moment, Progress, Reason
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.config import Config
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.user_limits import user_line
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Hello, Model, Position, Settings
from jev_tidy_protocol.records import MARK_TYPE, Held, Record

_PASSES_FOR_REPORT = 3
"""Each holds on to a whole context and its requests."""


class State:
    def __init__(self, hello: Hello, env: Mapping[str, str], judges: JudgeChoice) -> None:
        self.model = hello.model
        self.cwd = hello.cwd
        self.home = env.get("HOME") or os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
        self.judges = judges
        self.branch, self.ledger, self.progress = Branch(), Ledger(), Progress()
        self.passes: deque[Pass] = deque(maxlen=_PASSES_FOR_REPORT)
        self._env = env
        self._last_branch: tuple[str | None, Progress] = (None, self.progress)
        self._offers_folds = hello.folds
        self._scale = 1.0
        """As the provider last counted."""
        self._configure(hello.settings)
        self.history = History() if self.folds else None

    def append(self, entry: Entry) -> None:
        self.branch.append(entry := lightened(entry) if self.history else entry)
        slot = self.branch.slot(entry.id)
        if self.history:  # The branch hides a compaction that a later one replaces.
            self.history.append(entry, None if entry.type == "compaction" else slot)
        self.ledger.append(entry)
        self.ledger.meter(slot, self.model)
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
        folded = self.folds
        self._configure(self.config.settings)
        self.history = History() if folded or self.folds else None

    def override(self, changes: Values) -> None:
        """After a command changes what a pass would do, so that the next boundary may bring one."""
        self._configure(replace(self.config.settings, session=self.config.settings.session | changes))
        self.progress = replace(self.progress, watermark="", served_task_id=None)

    def reach(self, boundary: Boundary, moment: Moment) -> Reason | None:
        """Counts the boundary, and says why a pass is due at it, if one is."""
        self.progress = replace(self.progress, turns=self.progress.turns + (boundary.kind == "turn_end"))
        if self._is_counted(boundary.position.usage):
            self._scale = moment.scale
        if self.folds and boundary.kind == "summary":  # Whatever the worker makes of the load, pi would summarise.
            is_due = boundary.waiting and self.is_on and not self.progress.was_fruitless(moment)
            if is_due and boundary.overflow:
                return "overflow"
            return "line" if is_due and not self.is_relieved(moment) else None
        may_pass = boundary.waiting and self.is_on and not self.is_pending and self.progress.has_news(moment)
        if not may_pass:
            return None
        return self.preset.when.why(boundary, moment, self.options, self.progress) or self._early(boundary, moment)

    def _early(self, boundary: Boundary, moment: Moment) -> Reason | None:
        """A pass for money waits for a request that it can save on: after the last turn of a run, none may come."""
        if not self.preset.when.passes_early or self.progress.is_resting or boundary.outcome != "completed":
            return None
        reason = early_reason(self.situation(moment, boundary.at if boundary.kind == "request" else None))
        if reason == "pays":
            goes_on = moment.newest_id in self.branch and self.branch.slot(moment.newest_id).role == "toolResult"
            return reason if goes_on and boundary.kind == "turn_end" else None
        return reason if boundary.kind == "request" or (reason == "limit" and boundary.can_commit) else None

    def situation(self, moment: Moment, now: float | None = None) -> Situation:
        """`now` is the time of a request that is about to be sent."""
        model, thinking_tokens = moment.model, 0.0
        if model.prices and model.prices.drops_thinking:
            thinking_tokens = latest_thinking_tokens(self.branch.project_shown().slots) * moment.scale
        options = self.options if self.saves_money else replace(self.options, timing="line")
        is_cold = now is not None and self.ledger.is_cold(model, now)
        load, asks_jev = moment.load or moment.tokens, self.judges.jev is not None
        return Situation(model, options, load, self.ledger.bill, is_cold, thinking_tokens, asks_jev)

    def expected_tokens(self, moment: Moment) -> float:
        """The load at which the next pass is expected."""
        if not self.preset.when.passes_early:
            return moment.model.line if moment.model.compaction else math.inf
        return expected_tokens(self.situation(moment), self.turn_tokens * moment.scale)

    @property
    def turn_tokens(self) -> float:
        """What a turn has lately added, or 0 where that is not known."""
        return self.history.turn_tokens() if self.history else 0

    @property
    def saved_usd(self) -> float | None:
        """Against pi alone. None where the model has no prices."""
        return self.ledger.bill.saved_usd if self.model.prices and self.model.prices.rates.input else None

    @property
    def saves_money(self) -> bool:
        """Whether passes are also made for the bill. Not where the user has turned pi's compaction off."""
        is_allowed = self.folds and self.model.compaction and user_line(self.model) < math.inf
        return is_allowed and early_prices(self.model, self.options) is not None

    def wake_tokens(self, limits: Mapping[str, int]) -> int | None:
        """Up to this usage, the end of a turn brings no pass, unless it is one for money."""
        model = self.fitted_model(limits)
        tokens = self.preset.when.wake_tokens(model) if self.is_on else None
        return int(min(tokens, soft_limit(model, self.options))) if tokens and self.preset.when.passes_early else tokens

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
    def is_on(self) -> bool:
        return self.options.enabled and self.judges.judge is not None and not self.is_halted

    @property
    def folds(self) -> bool:
        return self._offers_folds and self.options.fold and self.preset.decision.folds

    def fitted_model(self, limits: Mapping[str, int] | None = None) -> Model:
        """The model as passes go by it: see policy/overflow.py."""
        limit_tokens = (self.ledger.limits if limits is None else limits).get(self.model.id)
        return fitted(self.model, limit_tokens, self.branch.system_tokens) if self.folds else self.model

    def is_relieved(self, moment: Moment) -> bool:
        """Whether pending edits bring the context under pi's line, so that the host cancels pi's summary."""
        held = self.held if self.is_pending else None
        return held is not None and not held.fold and (moment.load or moment.tokens) <= self.model.line

    @property
    def last_pass(self) -> Pass | None:
        return next((result for result in reversed(self.passes) if not result.is_preview), None)

    @property
    def is_halted(self) -> bool:
        return self.model.id in self.ledger.halted_models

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
        counted_tokens = self.branch.tokens - self.ledger.hidden_tokens_at_response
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

    def still_wanted(self, plan: Held, view: Projection, overtaken_ids: Set[str], pin: str = "") -> Held:
        """The plan less what has been pinned, or edited by someone else, since it was made. Raises InvalidPlan."""
        paths = (*self.options.pin_paths, *self.ledger.pinned_paths, *filter(None, [pin]))
        is_pinned = path_test(paths, self.cwd, self.home)
        pinned = {pair.result.id for pair in view.pairs if any(map(is_pinned, call_paths(pair.call)))}
        restored = {edit.target_id for edit in plan.edits if isinstance(edit, Restore)}
        spared = (pinned | self.ledger.pinned_ids | {pin}) - restored | overtaken_ids
        validated(view, sparing(view, plan.edits, spared))
        return narrowed(plan, view, spared)

    def scope(self, options: Options, keep_recent_tokens: int | None) -> Scope:
        ledger = self.ledger
        pins = frozenset(ledger.pinned_ids), tuple(ledger.pinned_paths)
        return Scope(options, keep_recent_tokens, self.cwd, *pins, self.home)

    def case(self, view: Projection, options: Options, load: float | None = None, line: int | None = None) -> Case:
        """With a `load`, the pass must bring it back under the line."""
        candidates = self.preset.candidates(view, self.scope(options, self.model.keep_recent_tokens))
        if load and self.folds:  # After an edit pi tests its line on the estimate.
            load = max(load, view.tokens)
        needed_tokens = math.ceil(view.tokens * (1 - (self.model.line if line is None else line) / load)) if load else 0
        return Case(view, candidates, options, self.model.recall, max(0, needed_tokens), cwd=self.cwd, home=self.home)

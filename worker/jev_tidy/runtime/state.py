"""Everything that the worker knows about its session."""

import math
import os
from collections import deque
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from functools import reduce
from pathlib import Path

import msgspec

from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import Hold, narrowed, sparing
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.messages import call_paths
from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope, path_test
from jev_tidy.policy.case import Case
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.settings import Values, resolve
from jev_tidy.policy.trigger import Moment, Trigger
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.timeline import Pass
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Hello, Position
from jev_tidy_protocol.records import Held

_PASSES_FOR_REPORT = 3
"""Each holds on to a whole context and its requests."""


class State:
    def __init__(self, hello: Hello, env: Mapping[str, str], judges: JudgeChoice) -> None:
        self.model = hello.model
        self.cwd = hello.cwd
        self.home = env.get("HOME") or os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
        self.settings = hello.settings
        self.judges = judges
        self.branch = Branch()
        self.ledger = Ledger()
        self.trigger = Trigger()
        self.passes: deque[Pass] = deque(maxlen=_PASSES_FOR_REPORT)
        self._env = env
        self.override({})

    def override(self, changes: Values) -> None:
        """Settings changed by a command last for the session."""
        self.settings = msgspec.structs.replace(self.settings, session=self.settings.session | changes)
        override_file, unreadable = _override_file(self.settings.flags.get("jev-prune-config"))
        resolved = resolve(self.settings, self._env, override_file, self.ledger.settings)
        self.options, self.chosen, self.problems = resolved.options, resolved.chosen, unreadable + resolved.problems
        self.preset = preset_of(self.options)
        self.judges.seat(self.options, next(iter(unreadable), resolved.withheld))

    @property
    def is_on(self) -> bool:
        return self.options.enabled and self.judges.judge is not None and not self.is_halted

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
        return self.preset.delivery == "task" and self.is_on

    def agrees_with(self, position: Position) -> bool:
        return (self.branch.leaf_id, len(self.branch)) == (position.leaf_id, position.context_entries)

    def moment(self, usage: float | None, drafts: tuple[Entry, ...] = ()) -> Moment:
        """pi's usage counts the last request, so it is scaled by what has been hidden or drafted since."""
        held = self.held
        tokens = self.view(drafts).tokens if drafts else self.branch.tokens - (held.freed_tokens if held else 0)
        counted_tokens = self.branch.tokens - self.ledger.hidden_tokens_at_response
        load = usage * tokens / counted_tokens if usage and counted_tokens > 0 else usage
        return Moment(self.model, tokens, load, self.ledger.newest_id, self.ledger.recorded_id, self.ledger.task_id)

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

    def case(self, view: Projection, options: Options, load: float | None = None) -> Case:
        """With a `load`, the pass must bring it back under the line."""
        candidates = self.preset.candidates(view, self.scope(options, self.model.keep_recent_tokens))
        needed_tokens = math.ceil(view.tokens * (1 - self.model.line / load)) if load else 0
        return Case(view, candidates, options, self.model.recall, max(0, needed_tokens))


def _override_file(path: str | bool | None) -> tuple[object, list[str]]:
    if not isinstance(path, str):
        return None, []
    try:
        return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig")), []
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not valid JSON"
        return None, [f"--jev-prune-config {path} is ignored: {cause}"]

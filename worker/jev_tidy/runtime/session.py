"""All the state of one pi session, and every transition. It does no I/O, and never awaits.

The session never edits its own copy of the branch: pi commits a reply, and the new entries come back as events.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import reduce

from msgspec.structs import replace

from jev_tidy.context.actions import call_paths
from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import DENSEST_SCALE, message_tokens
from jev_tidy.context.hold import RELEASE, Hold, narrowed, sparing
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import stored
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy import refusal, timing
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.job import Destination, Folding, Job, Outcome, Verdicts
from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow, fitted, overflow_in
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.presets.base import AtLine
from jev_tidy.policy.settings import Values, resolve
from jev_tidy.policy.sizes import FOLD_SHARE
from jev_tidy.policy.timing import Moment, Progress, Reason
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.judge_choice import Choice, choose_judge, user_line, user_recent_tokens
from jev_tidy.runtime.passes import Pass, answer, changes_of, delivered, marking, pass_of, told, warned
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol import events
from jev_tidy_protocol.edits import Omit, Restore
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Command, Model, Position
from jev_tidy_protocol.records import MARK_TYPE, RECORD_VERSION, Held, Mark, Record
from jev_tidy_protocol.replies import Reply

_PASSES_FOR_REPORT = 3
"""Each holds on to a whole context and its requests."""
_LEAST_ROOM_TOKENS = 2000
"""With less, not even the smallest fold and one turn fit."""
_MOST_RESCUES = 4
"""Passes for one request. After that the refusal is pi's to handle."""
_MOST_AIM_SHARE = 0.7
"""Of the context, for a fold below the line."""
_LEAST_ROOM_SHARE = 0.3
"""Of what a long system prompt leaves below the line, for a fold."""
_TURNS_AHEAD = 4
"""Jev may take the time of two or three turns of a fast model."""
_LEAST_MARGIN, _MOST_MARGIN = 0.1, 0.4
"""Shares of the load at which a pass is expected. Farther below it nothing is sent."""
_WENT_BACK = (
    "jev-tidy: you went back past an early fold, so this session now folds only when the context is full."
    " /jev-tidy timing auto brings early folds back."
)
_DECLINED = (
    "the provider declined this request for its content, and the fold of the earlier turns is new in it;"
    " to go on from before the fold, open /tree and pick the last message above the compaction"
)


class Session:
    def __init__(self, hello: events.Hello, env: Mapping[str, str], file: object = None, judge: str = "") -> None:
        """`file` is what a preset's settings file holds. `judge` names one that serves whatever the settings say."""
        self.model, self.settings, self.cwd, self.home = hello.model, hello.settings, hello.cwd, env.get("HOME", "")
        self.branch, self.ledger, self.progress = Branch(keeps_past=hello.folds), Ledger(), Progress()
        self.passes: deque[Pass] = deque(maxlen=_PASSES_FOR_REPORT)
        self.generation = 0
        self._env, self._file, self._fixed_judge, self._offers_folds = env, file, judge, hello.folds
        self._resets = 0
        self._early_ids: dict[str, bool] = {}
        """The records of all early folds that this worker has seen, and whether each is on the present branch."""
        self._last_branch: tuple[str | None, Progress] = (None, self.progress)
        self._scale = 1.0
        """As the provider last counted."""
        self._turn_end: Boundary | None = None
        """The latest, unless a pass, a summary or another branch has come since."""
        self._wasted, self._has_asked_ahead = 0, False
        """How often since the last pass a user's message made scores stale. Each time, the next start is later."""
        self._configure()

    # From an event to a reply or a job.

    def receive(self, event: events.Event) -> Reply | Job | None:
        match event:
            case events.Entries():
                for entry in event.entries:
                    self._append(entry)
            case Boundary():
                return self._at_boundary(event) or answer()
            case events.BranchChange():
                self._change_branch(event.compaction_id)
            case events.ModelChange():
                self.model = event.model
            case events.Compaction():
                self._start_over()
        return None

    def _at_boundary(self, boundary: Boundary) -> Reply | Job | None:
        if not self.agrees_with(boundary.position):
            return answer(outcome="resync")
        if not all(self._early_ids.values()) and (ended := self._end_early_folds()):
            return ended
        now = self.moment(boundary.position.usage, boundary)
        if boundary.waiting and (first := self._commit_held(boundary, now) or self._after_error(boundary, now)):
            return first
        if self._is_counted(boundary.position.usage):
            self._scale = now.scale
        if boundary.kind == "turn_end":
            self._turn_end, self.progress = boundary, replace(self.progress, turns=self.progress.turns + 1)
        return self._due(boundary, replace(now, since=self.progress)) if boundary.waiting and self.is_on else None

    def _end_early_folds(self) -> Reply | None:
        """The user has gone back to before an early fold, and the same one would come again."""
        self._early_ids.clear()
        if self.options.timing == "line":
            return None
        self.override({"timing": "line"})
        mark = marking(Mark(RECORD_VERSION, "", settings={"timing": "line"}))
        return answer(records=(mark,), notices=told(_WENT_BACK), overrides=self.settings.session)

    def _commit_held(self, boundary: Boundary, now: Moment) -> Reply | None:
        if not (self.held and self.is_pending) or (boundary.kind == "summary" and self.options.fold and self.is_on):
            return None
        if boundary.kind == "summary" and now.size > self.model.line:
            return answer(records=(RELEASE,), notices=told("The pending edits are not enough, so pi summarises."))
        if not boundary.can_commit:
            return None
        view, hold = self.branch.project(boundary.drafts), reduce(Hold.after, boundary.drafts, self.ledger.hold)
        try:
            plan = self.still_wanted(self.held, view, hold.overtaken_ids)
        except InvalidPlan as error:
            failure = tagged(f"the pending edits were given up: {error}")
            return answer(outcome="failed", records=(RELEASE,), failure=failure)
        reply = answer(edits=plan.edits, records=(*plan.records, RELEASE), fold=plan.fold)
        return replace(reply, outcome="applied") if plan.edits or plan.fold else reply

    def _after_error(self, boundary: Boundary, now: Moment) -> Reply | Job | None:
        """Returns what makes a refused request worth sending again. pi can be told to go on only as it settles."""
        if boundary.outcome != "error" or not boundary.can_commit:
            return None
        ledger, view, is_settling = self.ledger, self.branch.project(boundary.drafts), boundary.kind == "settle"
        if is_settling and ledger.rescues and ledger.recorded_id == ledger.newest_id and view.last.role != "assistant":
            return answer(retry=True)
        if ledger.rescues >= _MOST_RESCUES:
            return None
        may_fold = self.options.fold and self.is_on and self.model.compaction and not self._was_fruitless
        if may_fold and (overflow := overflow_in(view, boundary.overflow, now.model, self.model, now.size)):
            # What the user pasted, only a fold can take out.
            return self.job(boundary, "overflow", "commit", None if overflow.most_images is None else "only", overflow)
        if not is_settling or boundary.overflow or self.is_halted:
            return None
        if refusal.is_fold_first_declined(view):
            return answer(notices=warned(_DECLINED))
        hold = ledger.hold if self.held else Hold()
        if not refusal.is_pass_refused(view, hold):
            return None
        if self.options.fold and (remedy := refusal.thinking_remedy(view, self.model.id)):
            return answer(edits=remedy.edits, records=(marking(remedy.mark),), retry=True)
        if not refusal.was_retried(view):  # A 400 just after a pass may have another cause.
            return answer(edits=(Omit(view.last.id),), retry=True)
        if self.options.fold and self.is_on:
            everything = self.job(boundary, "overflow", "commit", "everything", Overflow(view.last.id))
            return None if self._was_fruitless else everything
        if not (remedy := refusal.remedy_for(view, hold, self.model.id)):
            return None
        records = (marking(remedy.mark), RELEASE) if hold.plan and remedy.mark.halted_model else (marking(remedy.mark),)
        return answer(edits=remedy.edits, records=records, notices=warned(remedy.mark.text), retry=True)

    def _due(self, boundary: Boundary, now: Moment) -> Job | None:
        if boundary.manual:
            options = replace(self.options, summary=True)
            return self.job(boundary, "manual", "summary", "only", options=options) if options.fold else None
        if self.options.fold and boundary.kind == "summary":  # Whatever the load, pi would summarise.
            # Pending edits may bring the context under pi's line, and then the host cancels the summary.
            is_relieved = self.is_pending and self.held and not self.held.fold and now.size <= self.model.line
            if self._was_fruitless or (is_relieved and not boundary.overflow):
                return None
            return self.job(boundary, "overflow" if boundary.overflow else "line", "summary", "only")
        # A worker that has just started takes its watermark from the last record.
        watermark = self.ledger.recorded_id if self.progress.watermark is None else self.progress.watermark
        if self.is_pending or watermark == self.ledger.newest_id or not (reason := self.preset.due(boundary, now)):
            return None
        must_wait = boundary.kind == "summary" or (boundary.kind == "request" and self.preset.destination == "commit")
        return self.job(boundary, reason, "pending" if must_wait else self.preset.destination)

    def job(
        self,
        event: Boundary | Command,
        reason: Reason,
        destination: Destination,
        folding: Folding | None = None,
        overflow: Overflow | None = None,
        options: Options | None = None,
    ) -> Job:
        """Returns the pass that answers `event`. This is where the provider's counts become pi's estimate."""
        options, boundary = options or self.options, event if isinstance(event, Boundary) else None
        now, drafts = self.moment(event.position.usage, boundary), boundary.drafts if boundary else ()
        view = self.view(drafts, brief=True)
        if overflow:  # The context as it will be sent again, under the limit that the refusal taught.
            view = view.edited([Omit(overflow.error_id)])
            now = replace(now, model=self.fitted_model(overflow.limit_tokens)) if overflow.limit_tokens else now
        job = self._snapshot(event, now, view, options, reason, destination)
        if now.load and (reason in ("line", "overflow", "limit") or (reason == "manual" and options.fold)):
            line = min(now.model.line, timing.soft_limit(now.model, options) if reason == "limit" else math.inf)
            load = max(now.load, view.tokens) if options.fold else now.load  # After an edit pi goes by the estimate.
            job = replace(job, needed_tokens=max(0, math.ceil(view.tokens * (1 - int(line) / load))))
        job = replace(job, candidates=self.preset.candidates(job), overflow=overflow)
        job = replace(job, unasked_ids=self._unasked_ids(job))
        if not options.fold:
            return job

        # The provider has not counted the latest results yet, and after a fold pi tests its line on the bare estimate.
        uncounted = sum(slot.tokens for slot in view.slots[view.latest("assistant") + 1 :])
        counted_scale = ((now.load or 0) - uncounted) / max(1, now.tokens - uncounted)
        scale, system_tokens = max(1, now.scale, min(counted_scale, DENSEST_SCALE)), message_tokens(view.system)
        aim_tokens = int(timing.fold_aim(now.model, options, now.turn_tokens / now.scale * scale) / scale)
        line_tokens = int(now.model.line / scale)
        least_tokens = system_tokens + min(aim_tokens, int((line_tokens - system_tokens) * _LEAST_ROOM_SHARE))
        aim_tokens = min(max(aim_tokens, least_tokens), int(view.tokens * _MOST_AIM_SHARE))
        if boundary and boundary.manual:  # `/compact` halves a context of any size.
            line_tokens = min(line_tokens, view.tokens)
            aim_tokens = min(aim_tokens, int(line_tokens * FOLD_SHARE))
        return replace(
            job,
            folding=folding or ("before_cut" if now.prices else "after_cut"),
            history=self.branch.history(drafts) if self.branch.keeps_past else None,
            keeps_thinking=self.model.id not in self.ledger.thinkless_models,
            earlier_scores=self.ledger.scores.copy(),
            keep_recent_tokens=0 if overflow and overflow.most_images is not None else job.keep_recent_tokens,
            aim_tokens=aim_tokens,
            line_tokens=line_tokens,
            window_tokens=int(now.model.context_window / scale),
        )

    def _snapshot(
        self,
        event: Boundary | Command,
        now: Moment,
        view: Projection,
        options: Options,
        reason: Reason = "line",
        destination: Destination = "preview",
    ) -> Job:
        return Job(
            event=event,
            now=now,
            options=options,
            reason=reason,
            destination=destination,
            view=view,
            keep_recent_tokens=self.model.keep_recent_tokens,
            pinned_ids=frozenset(self.ledger.pinned_ids),
            pinned_paths=tuple(self.ledger.pinned_paths),
            dropped_ids=frozenset(self.ledger.dropped_ids),
            cwd=self.cwd,
            home=self.home,
            withdrawn_ids=frozenset(self.ledger.withdrawn_ids),
            watermark=self.ledger.newest_id,
            prompts=tuple(self.ledger.prompts),
            generation=self.generation,
            resets=self._resets,
        )

    def _unasked_ids(self, job: Job) -> frozenset[str]:
        """A project's compaction settings may neither bring Jev in sooner nor show it more than the user's would."""
        model = job.now.model
        if not (model.user_compaction and isinstance(self.preset, AtLine)):
            return frozenset()
        is_too_soon = job.reason in ("line", "overflow") and job.now.load and job.now.load <= user_line(model)
        end = 0 if is_too_soon else cut_point(job.view.slots, user_recent_tokens(model))
        return frozenset(it.id for it in job.candidates if any(pair.result_position >= end for pair in it.pairs))

    # From a job's outcome to its reply.

    def finish(
        self, job: Job, outcome: Outcome, verdicts: Verdicts, exchanges: Sequence[Exchange] = (), seconds: float = 0
    ) -> tuple[Reply, Pass]:
        result = replace(pass_of(job, outcome, verdicts, exchanges, seconds), turn=self.ledger.turns)
        is_applied, now = result.outcome == "applied", job.now
        if is_applied and (prices := now.model.paid):
            untouched = 0 if result.fold else job.view.tokens_before(result.targets)
            sizes = (result.after * now.scale, untouched * now.scale)
            cost_usd = timing.pass_usd(replace(now, is_cold=job.reason == "cold"), prices, *sizes)
            result = replace(result, cost_usd=round(cost_usd, 4), saved_usd=round(self.ledger.bill.saved_usd, 4))
        self._start_over()
        if result.is_preview:
            self.passes.append(replace(result, outcome="skipped", reason="only a preview") if is_applied else result)
        else:
            self.passes.append(result)
            failures = self.progress.failures + 1 if result.outcome == "failed" else 0
            self.progress = Progress(job.watermark, now.task_id, 0, failures, is_applied)
        return self._reply_for(job, result), result

    def _reply_for(self, job: Job, result: Pass) -> Reply:
        plan, event, destination = changes_of(result), job.event, job.destination
        if plan.edits and self.branch.leaf_id != event.position.leaf_id:
            view = self.view(job.drafts)
            plan = self.still_wanted(plan, view, view.changed_since(job.view))
        if isinstance(event, Command):
            is_at_once = destination == "pending" and event.can_compact and plan.fold and not plan.edits
            return delivered(result, plan, "summary" if is_at_once else destination, self.held)
        reply = delivered(result, plan, destination, self.held)
        if job.overflow and (limit := job.overflow.limit_tokens):
            text = f"{self.model.id} takes only about {limit:,} tokens; passes keep under that, until /jev-tidy on"
            mark = Mark(RECORD_VERSION, text, limits={self.model.id: limit})
            reply = replace(reply, records=(*reply.records, marking(mark)))
        if job.overflow and reply.outcome == "applied":  # With the error gone, pi starts no recovery of its own.
            return replace(reply, edits=(*reply.edits, Omit(job.overflow.error_id)), retry=event.kind == "settle")
        if destination == "summary" and self.is_pending and not reply.fold:
            return replace(reply, records=(RELEASE,))
        return reply

    def still_wanted(self, plan: Held, view: Projection, overtaken_ids: Set[str], pin: str = "") -> Held:
        """Returns the plan less what has been pinned, or edited by someone else, since. Raises InvalidPlan."""
        paths = (*self.options.pin_paths, *self.ledger.pinned_paths, *filter(None, [pin]))
        is_pinned = path_test(paths, self.cwd, self.home)
        pinned = {pair.result.id for pair in view.pairs if any(map(is_pinned, call_paths(pair.call)))}
        restored = {edit.target_id for edit in plan.edits if isinstance(edit, Restore)}
        spared = (pinned | self.ledger.pinned_ids | {pin}) - restored | overtaken_ids
        validated(view, sparing(view, plan.edits, spared), may_strip=self.options.fold)
        return narrowed(plan, view, spared)

    # Scoring ahead.

    def nearness(self) -> float:
        """Returns the load at the last turn's end as a share of that at which the next pass is expected."""
        if not (self._turn_end and self.is_on):
            return 0
        now = self.moment(self._turn_end.position.usage)
        return (now.load or 0) / max(1, self.preset.expected_tokens(now))

    def upcoming(self, is_scored: Callable[[Job, int], bool]) -> Job | None:
        """Returns what to score ahead: everything, if a pass is near, would be worthwhile and would lack scores."""
        if not (self._turn_end and self.is_on and self.options.score_ahead) or self._wasted > 1:
            return None
        now = self.moment(self._turn_end.position.usage)
        load, due = now.load or 0, self.preset.expected_tokens(now)
        margin = min(max(_TURNS_AHEAD * now.turn_tokens, _LEAST_MARGIN * due), _MOST_MARGIN * due)
        if due == math.inf or load < due - margin / (1 + self._wasted) or now.model.line <= due < user_line(now.model):
            return None
        job = self._snapshot(self._turn_end, now, self.view(brief=True), self.options)
        # Some of what is recent now will be old at the pass. Waiting until it is would leave no time to ask.
        coming_tokens = round(job.view.tokens * (due + now.turn_tokens - load) / max(1, load))
        staying_tokens = user_recent_tokens(self.model) - coming_tokens
        then = replace(job, keep_recent_tokens=staying_tokens if staying_tokens > 0 else None)
        then = replace(then, candidates=self.preset.candidates(then))
        if (not self.options.fold and self.preset.foregone(then)) or is_scored(then, coming_tokens):
            return None
        self._has_asked_ahead = True
        return replace(job, candidates=self.preset.candidates(replace(job, keep_recent_tokens=None)))

    # Changes of state.

    def override(self, changes: Values) -> None:
        """After a command changes what a pass would do, the next boundary may bring one."""
        self.settings = replace(self.settings, session=self.settings.session | changes)
        self.progress = replace(self.progress, watermark="", served_task_id=None)
        self._configure()

    def clear_judgments(self) -> None:
        self._resets += 1
        self.override({})

    def _append(self, entry: Entry) -> None:
        if entry.id in self.branch:
            return
        self.branch.append(entry)
        self.ledger.append(entry)
        self.ledger.meter(self.branch.slot(entry.id), self.model)
        if entry.id == self._last_branch[0]:
            self.progress = self._last_branch[1]
        if entry.type == "compaction":
            self._start_over()
        elif entry.id == self.ledger.task_id:
            self.generation += 1
            self._wasted, self._has_asked_ahead = self._wasted + self._has_asked_ahead, False
        elif entry.custom_type == MARK_TYPE:
            self._configure()
        elif entry.custom_type and (record := stored(entry, Record)):
            if record.scale != 1:  # After a resume, pi may have no count until the provider answers.
                self._scale = record.scale
            if record.kind == "fold" and record.trigger in ("pays", "cold"):
                self._early_ids[entry.id] = True

    def _change_branch(self, compaction_id: str | None) -> None:
        # A resync sends the same branch again, and a pass that changed nothing is not to be repeated there.
        is_fruitless = not self.passes or self.passes[-1].outcome != "applied"
        self._last_branch = (self.branch.leaf_id if is_fruitless else None, self.progress)
        self.branch, self.ledger, self.progress = Branch(compaction_id, self._offers_folds), Ledger(), Progress()
        self.passes.clear()
        self._early_ids = dict.fromkeys(self._early_ids, False)
        self._configure()
        self._start_over()

    def _start_over(self) -> None:
        self.generation += 1
        self._turn_end, self._wasted, self._has_asked_ahead = None, 0, False

    def _configure(self) -> None:
        self.resolved = resolve(self.settings, self._env, self._file, self.ledger.settings)
        self.preset = preset_of(options := self.resolved.options)
        self.options = self.preset.adjusted(replace(options, fold=options.fold and self._offers_folds))
        self.judge = choose_judge(self.options, self._env, self.resolved.withheld)
        if self._fixed_judge:
            self.judge = Choice(self._fixed_judge, withheld=self.judge.withheld)

    # How things stand.

    @property
    def is_on(self) -> bool:
        return self.options.enabled and bool(self.judge.name) and not self.is_halted and self.has_room

    @property
    def is_halted(self) -> bool:
        return not self.options.fold and self.model.id in self.ledger.halted_models

    @property
    def has_room(self) -> bool:
        window = self.fitted_model().context_window
        return not (self.options.fold and window) or window - self.branch.fixed_tokens >= _LEAST_ROOM_TOKENS

    @property
    def filters_requests(self) -> bool:
        return self.preset.destination == "task" and self.is_on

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
    def last_pass(self) -> Pass | None:
        return next((result for result in reversed(self.passes) if not result.is_preview), None)

    @property
    def _was_fruitless(self) -> bool:
        """Whether a pass has been tried at this very message, and changed nothing."""
        return self.progress.watermark == self.ledger.newest_id and not self.progress.was_applied

    def agrees_with(self, position: Position) -> bool:
        branch = self.branch
        return not branch.has_gap and (branch.leaf_id, len(branch)) == (position.leaf_id, position.context_entries)

    def fitted_model(self, limit_tokens: int | None = None) -> Model:
        """Returns the model as passes go by it: see policy/overflow.py."""
        limit_tokens = limit_tokens or self.ledger.limits.get(self.model.id)
        return fitted(self.model, limit_tokens, self.branch.fixed_tokens) if self.options.fold else self.model

    def moment(self, usage: float | None, boundary: Boundary | None = None) -> Moment:
        """pi's usage counts the last request, so it is scaled by what has been hidden or drafted since."""
        branch, ledger, held, model = self.branch, self.ledger, self.held, self.fitted_model()
        tokens = branch.tokens - (held.freed_tokens if held else 0)
        tokens = self.view(boundary.drafts).tokens if boundary and boundary.drafts else tokens
        counted_tokens = branch.tokens - ledger.hold.counted_tokens
        load = usage * tokens / counted_tokens if usage and counted_tokens > 0 else usage
        if self.options.fold and not self._is_counted(usage):
            load = (load or tokens) * self._scale
        scale = load / tokens if load and tokens else 1
        # No pass is made for the bill where the user has turned pi's compaction off.
        may_be_early = self.options.fold and model.compaction and user_line(model) < math.inf
        prices = timing.early_prices(model, self.options) if may_be_early else None
        drops_thinking = model.prices and model.prices.drops_thinking
        return Moment(
            model=model,
            options=self.options,
            load=load,
            tokens=tokens,
            since=self.progress,
            task_id=ledger.task_id,
            goes_on=ledger.newest_id in branch and branch.slot(ledger.newest_id).role == "toolResult",
            is_request_new=bool(prices) and timing.is_request_new(branch.latest_messages()),
            prices=prices,
            bill=ledger.bill,
            is_cold=bool(
                boundary and boundary.kind == "request" and boundary.at and ledger.is_cold(model, boundary.at)
            ),
            turn_tokens=branch.turn_tokens() * scale,
            thinking_tokens=timing.latest_thinking_tokens(branch.project_shown().slots, scale) if drops_thinking else 0,
            given_tokens=(branch.given_tokens - branch.given_tokens_of(ledger.dropped_ids)) * scale,
            asks_jev=self.judge.route is not None,
        )

    def _is_counted(self, usage: float | None) -> bool:
        """After a compaction pi gives no usage, and after an edit its bare estimate."""
        return bool(usage) and usage != self.branch.tokens

    def view(self, drafts: Sequence[Entry] = (), brief: bool = False) -> Projection:
        """What the model would be sent now. A held plan that no longer fits the session is not applied."""
        view = self.branch.project_shown() if brief and not (drafts or self.is_pending) else self.branch.project(drafts)
        hold = reduce(Hold.after, drafts, self.ledger.hold)
        try:
            edits = sparing(view, self.held.edits, hold.overtaken_ids) if self.held else ()
            return validated(view, edits, may_strip=self.options.fold) if edits else view
        except InvalidPlan:
            return view

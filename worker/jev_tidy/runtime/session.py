"""All the state of one session, and every transition. It does no I/O, never awaits, and asks the preset what to do.

The session never edits its own copy of the branch: pi commits a reply, and the new entries come back as events.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import reduce

from msgspec.structs import asdict, replace

from jev_tidy.context.actions import call_paths
from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import NO_PLAN, RELEASE, Hold, narrowed, sparing
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import marking, stored
from jev_tidy.context.slot import Slot
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy import timing
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.job import Budget, Job, Order, Outcome, Verdicts
from jev_tidy.policy.overflow import fitted, has_room
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.refusal import Remedy
from jev_tidy.policy.settings import Values, resolve
from jev_tidy.policy.timing import Moment, Progress
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.judge_choice import Choice, choose_judge
from jev_tidy.runtime.passes import Pass, answer, changes_of, delivered, pass_of, told, warned
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol import events
from jev_tidy_protocol.edits import Omit, Restore
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Command, Model, Position
from jev_tidy_protocol.records import MARK_TYPE, Held, Record
from jev_tidy_protocol.replies import Reply

_PASSES_FOR_REPORT = 3
"""Each holds on to a whole context and its requests."""
_WENT_BACK = (
    "jev-tidy: you went back past an early fold, so this session now folds only when the context is full."
    " /jev-tidy timing auto brings early folds back."
)


class Session:
    def __init__(self, hello: events.Hello, env: Mapping[str, str], file: object = None, judge: str = "") -> None:
        """`file` is what a preset's settings file holds. `judge` names one that serves whatever the settings say."""
        self.model = hello.model
        self.settings = hello.settings
        self.cwd = hello.cwd
        self.host = hello.host
        self.home = env.get("HOME", "")
        self.branch = Branch(keeps_past=hello.folds)
        self.ledger = Ledger()
        self.progress = Progress()
        self.passes: deque[Pass] = deque(maxlen=_PASSES_FOR_REPORT)
        self.generation = 0
        self._env = env
        self._file = file
        self._fixed_judge = judge
        self._offers_folds = hello.folds
        self._resets = 0
        self._early_ids: dict[str, bool] = {}
        """The records of all early folds that this worker has seen, and whether each is on the present branch."""
        self._last_branch: tuple[str | None, Progress] = (None, self.progress)
        self._scale = 1.0
        """As the provider last counted."""
        self._turn_end: Boundary | None = None
        """The latest, unless a pass, a summary or another branch has come since."""
        self._has_asked_ahead = False
        self._wasted = 0
        """How often since the last pass a user's message made scores stale."""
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
            self._turn_end = boundary
            self.progress = replace(self.progress, turns=self.progress.turns + 1)
        if not (boundary.waiting and self.is_on):
            return None
        order = self.preset.order(boundary, replace(now, since=self.progress), self.ledger, self.model)
        return self.job(boundary, order) if order else None

    def _end_early_folds(self) -> Reply | None:
        """The user has gone back to before an early fold, and the same one would come again."""
        self._early_ids.clear()
        if self.options.timing == "line":
            return None
        self.override({"timing": "line"})
        mark = marking(settings={"timing": "line"})
        return answer(records=(mark,), notices=told(_WENT_BACK), overrides=self.settings.session)

    def _commit_held(self, boundary: Boundary, now: Moment) -> Reply | None:
        if not (self.held and self.is_pending) or (boundary.kind == "summary" and self.folds):
            return None
        if boundary.kind == "summary" and now.size > self.model.line:
            return answer(records=(RELEASE,), notices=told("The pending edits are not enough, so pi summarises."))
        if not boundary.can_commit:
            return None
        hold = reduce(Hold.after, boundary.drafts, self.ledger.hold)
        try:
            plan = self.still_wanted(self.held, self.branch.project(boundary.drafts), hold.overtaken_ids)
        except InvalidPlan as error:
            failure = tagged(f"the pending edits were given up: {error}")
            return answer(outcome="failed", records=(RELEASE,), failure=failure)
        reply = answer(edits=plan.edits, records=(*plan.records, RELEASE), fold=plan.fold)
        return replace(reply, outcome="applied") if plan.edits or plan.fold else reply

    def _after_error(self, boundary: Boundary, now: Moment) -> Reply | Job | None:
        if boundary.outcome != "error" or not boundary.can_commit:
            return None
        step = self.preset.after_error(boundary, now, self.branch.project(boundary.drafts), self.ledger, self.model)
        if isinstance(step, Remedy):
            return answer(edits=step.edits, records=step.records, notices=warned(step.warning), retry=step.retry)
        return self.job(boundary, step) if step else None

    def job(self, event: Boundary | Command, order: Order) -> Job:
        """Returns the pass that answers `event`."""
        boundary = event if isinstance(event, Boundary) else None
        drafts = boundary.drafts if boundary else ()
        now = self.moment(event.position.usage, boundary)
        view = self.view(drafts, brief=True)
        if overflow := order.overflow:  # The context as it will be sent again, under the limit that the refusal taught.
            view = view.edited([Omit(overflow.error_id)])
            now = replace(now, model=self.fitted_model(overflow.limit_tokens))
        budget = self.preset.budget(order, now, view)
        history: Sequence[Slot] | None = ()
        if self.preset.folds:
            history = self.branch.history(drafts) if self.branch.keeps_past else None
        job = self._snapshot(event, order, now, view, budget, history)
        candidates = self.preset.candidates(job)
        return replace(job, candidates=candidates, unasked_ids=self.preset.unasked_ids(job, candidates))

    def _snapshot(
        self,
        event: Boundary | Command,
        order: Order,
        now: Moment,
        view: Projection,
        budget: Budget,
        history: Sequence[Slot] | None = (),
    ) -> Job:
        """Returns the job less its candidates, which the preset picks from it."""
        ledger = self.ledger
        return Job(
            **asdict(budget),
            event=event,
            now=now,
            options=order.options or self.options,
            reason=order.reason,
            destination=order.destination,
            overflow=order.overflow,
            view=view,
            pinned_ids=ledger.pinned_ids,
            pinned_paths=ledger.pinned_paths,
            dropped_ids=ledger.dropped_ids,
            withdrawn_ids=ledger.withdrawn_ids,
            cwd=self.cwd,
            home=self.home,
            prompts=ledger.prompts,
            generation=self.generation,
            resets=self._resets,
            history=history,
            keeps_thinking=self.model.id not in ledger.thinkless_models,
            earlier_scores=ledger.scores,
        )

    # From a job's outcome to its reply.

    def finish(
        self, job: Job, outcome: Outcome, verdicts: Verdicts, exchanges: Sequence[Exchange] = (), seconds: float = 0
    ) -> tuple[Reply, Pass]:
        result = pass_of(job, outcome, verdicts, self.ledger, exchanges, seconds)
        is_applied = result.outcome == "applied"
        self._start_over()
        if result.is_preview:
            self.passes.append(replace(result, outcome="skipped", reason="only a preview") if is_applied else result)
        else:
            self.passes.append(result)
            failures = self.progress.failures + 1 if result.outcome == "failed" else 0
            self.progress = Progress(job.watermark, job.now.task_id, 0, failures, is_applied)
        return self._reply_for(job, result), result

    def _reply_for(self, job: Job, result: Pass) -> Reply:
        plan = changes_of(result)
        event = job.event
        destination = job.destination
        if plan.edits and self.branch.leaf_id != event.position.leaf_id:
            view = self.view(job.drafts)
            plan = self.still_wanted(plan, view, view.changed_since(job.view))
        if isinstance(event, Command):
            is_at_once = destination == "pending" and event.can_compact and plan.fold and not plan.edits
            return delivered(result, plan, "summary" if is_at_once else destination, self.held)
        reply = delivered(result, plan, destination, self.held)
        if job.overflow and (limit := job.overflow.limit_tokens):
            text = f"{self.model.id} takes only about {limit:,} tokens; passes keep under that, until /jev-tidy on"
            reply = replace(reply, records=(*reply.records, marking(text, limits={self.model.id: limit})))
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
        validated(view, sparing(view, plan.edits, spared), may_strip=self.preset.folds)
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
        if not (self._turn_end and self.is_on and self.options.score_ahead):
            return None
        now = self.moment(self._turn_end.position.usage)
        growth = timing.growth_to_pass(now, self.preset.expected_tokens(now), self._wasted)
        if growth is None:
            return None
        view = self.view(brief=True)
        job = self._snapshot(self._turn_end, Order("line", "preview"), now, view, Budget(keep_recent_tokens=None))
        # Some of what is recent now will be old at the pass. Waiting until it is would leave no time to ask.
        coming_tokens = round(view.tokens * growth)
        staying_tokens = timing.user_recent_tokens(self.model) - coming_tokens
        then = replace(job, keep_recent_tokens=staying_tokens) if staying_tokens > 0 else job
        then = replace(then, candidates=self.preset.candidates(then))
        if self.preset.foregone(then) or is_scored(then, coming_tokens):
            return None
        self._has_asked_ahead = True
        return replace(job, candidates=self.preset.candidates(job))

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
            if self._has_asked_ahead:
                self._wasted += 1
            self._has_asked_ahead = False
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
        self.branch = Branch(compaction_id, self._offers_folds)
        self.ledger = Ledger()
        self.progress = Progress()
        self.passes.clear()
        self._early_ids = dict.fromkeys(self._early_ids, False)
        self._configure()
        self._start_over()

    def _start_over(self) -> None:
        self.generation += 1
        self._turn_end = None
        self._wasted = 0
        self._has_asked_ahead = False

    def _configure(self) -> None:
        self.resolved = resolve(self.settings, self._env, self._file, self.ledger.settings)
        self.options = self.resolved.options if self._offers_folds else replace(self.resolved.options, fold=False)
        self.preset = preset_of(self.options)
        self.judge = choose_judge(self.options, self._env, self.resolved.withheld, self.host)
        if self._fixed_judge:
            self.judge = Choice(self._fixed_judge, withheld=self.judge.withheld)

    # How things stand.

    @property
    def is_on(self) -> bool:
        return self.options.enabled and bool(self.judge.name) and not self.is_halted and self.has_room

    @property
    def is_halted(self) -> bool:
        return self.preset.is_halted(self.ledger, self.model)

    @property
    def has_room(self) -> bool:
        return not self.preset.folds or has_room(self.fitted_model(), self.branch.fixed_tokens)

    @property
    def folds(self) -> bool:
        return self.preset.folds and self.is_on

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

    def agrees_with(self, position: Position) -> bool:
        branch = self.branch
        return not branch.has_gap and (branch.leaf_id, len(branch)) == (position.leaf_id, position.context_entries)

    def fitted_model(self, limit_tokens: int | None = None) -> Model:
        """Returns the model as passes go by it: see policy/overflow.py."""
        limit_tokens = limit_tokens or self.ledger.limits.get(self.model.id)
        return fitted(self.model, limit_tokens, self.branch.fixed_tokens) if self.preset.folds else self.model

    def moment(self, usage: float | None, boundary: Boundary | None = None) -> Moment:
        branch = self.branch
        ledger = self.ledger
        model = self.fitted_model()
        tokens, load = self._size(usage, boundary)
        scale = load / tokens if load and tokens else 1
        drops_thinking = model.prices and model.prices.drops_thinking
        asked_at = boundary.at if boundary and boundary.kind == "request" else None
        prices = timing.early_prices(model, self.options) if self.preset.folds and timing.may_be_early(model) else None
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
            is_cold=bool(asked_at and ledger.is_cold(model, asked_at)),
            turn_tokens=branch.turn_tokens() * scale,
            thinking_tokens=timing.latest_thinking_tokens(branch.project_shown().slots, scale) if drops_thinking else 0,
            given_tokens=(branch.given_tokens - branch.given_tokens_of(ledger.dropped_ids)) * scale,
            asks_jev=self.judge.route is not None,
            newest_id=ledger.newest_id,
            is_on=self.is_on,
            held=self.held,
        )

    def _size(self, usage: float | None, boundary: Boundary | None) -> tuple[int, float | None]:
        """Returns the size of the context by pi's estimate, and on the provider's scale.

        pi's usage counts the last request, so it is scaled by what has been hidden or drafted since.
        """
        tokens = self.branch.tokens - (self.held or NO_PLAN).freed_tokens
        if boundary and boundary.drafts:
            tokens = self.view(boundary.drafts).tokens
        counted_tokens = self.branch.tokens - self.ledger.hold.counted_tokens
        load = usage * tokens / counted_tokens if usage and counted_tokens > 0 else usage
        if self.preset.folds and not self._is_counted(usage):
            load = (load or tokens) * self._scale
        return tokens, load

    def _is_counted(self, usage: float | None) -> bool:
        """After a compaction pi gives no usage, and after an edit its bare estimate."""
        return bool(usage) and usage != self.branch.tokens

    def view(self, drafts: Sequence[Entry] = (), brief: bool = False) -> Projection:
        """What the model would be sent now. A held plan that no longer fits the session is not applied."""
        view = self.branch.project_shown() if brief and not (drafts or self.is_pending) else self.branch.project(drafts)
        hold = reduce(Hold.after, drafts, self.ledger.hold)
        try:
            edits = sparing(view, self.held.edits, hold.overtaken_ids) if self.held else ()
            return validated(view, edits, may_strip=self.preset.folds) if edits else view
        except InvalidPlan:
            return view

"""The event loop that a live session, a replay and a load test all feed."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.abc
import msgspec
from msgspec.structs import replace

import jev_tidy
from jev_tidy.context.hold import RELEASE
from jev_tidy.context.projection import Projection
from jev_tidy.jev.judge import Judge, ScoreRequest
from jev_tidy.policy.timing import pass_usd, soft_limit
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime import slash, status
from jev_tidy.runtime.ahead import Ahead
from jev_tidy.runtime.aside import with_consequence
from jev_tidy.runtime.delivery import answer, delivered, plan_of, told, warned
from jev_tidy.runtime.history import timeline_of
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.log import log
from jev_tidy.runtime.order import Order
from jev_tidy.runtime.passes import cause_of, run_pass
from jev_tidy.runtime.preparing import Preparer
from jev_tidy.runtime.recovery import commit_held, rescue, rescued, retry_rescued, undo_refused, without_images
from jev_tidy.runtime.slash.listing import outcome_text
from jev_tidy.runtime.slash.tidy import WriteReport
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import LiveTimeline, Pass
from jev_tidy.runtime.wording import counted, tagged
from jev_tidy_protocol import PROTOCOL_VERSION, events
from jev_tidy_protocol.edits import Omit
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.replies import Ready, Reply

if TYPE_CHECKING:
    import httpx

Request = events.Boundary | events.Command
_AT_THE_LINE = ("line", "overflow")
"""The reasons that a project's compaction settings can bring on sooner."""


class Host(msgspec.Struct, frozen=True, kw_only=True):
    """The worker's surroundings."""

    send: Callable[[Ready | Reply], None]
    env: Mapping[str, str]
    live: bool = True
    """Whether time passes between events. If not, scoring ahead gains nothing."""
    judge: Judge | None = None
    """Serves in place of the one that the settings call for."""
    on_pass: Callable[[Pass], None] = lambda _: None
    on_answers: Callable[[events.Answers], None] = lambda _: None
    write_report: Callable[[LiveTimeline], Path] | None = None
    transport: "httpx.AsyncBaseTransport | None" = None


class _Job(msgspec.Struct, frozen=True):
    """The one pass that is running."""

    event: Request
    scope: anyio.CancelScope
    done: anyio.Event


@contextlib.asynccontextmanager
async def open_worker(hello: events.Hello, host: Host) -> AsyncIterator["Worker"]:
    """Answers `hello`. Leaving the block cancels whatever is running."""
    judges = JudgeChoice(host.env, host.judge, host.transport)
    async with contextlib.aclosing(judges), anyio.create_task_group() as tasks:
        yield Worker(State(hello, host.env, judges), host, tasks)
        tasks.cancel_scope.cancel()


class Worker:
    def __init__(self, state: State, host: Host, tasks: anyio.abc.TaskGroup) -> None:
        self.state = state
        self._host = host
        self._tasks = tasks
        self._job: _Job | None = None
        self._has_named_unreadable = False
        self._preparer = Preparer(state, tasks, host.live)
        self._ahead = Ahead(state, tasks, self._preparer.poke)
        notices = status.opening_notices(state)
        host.send(Ready(PROTOCOL_VERSION, jev_tidy.__version__, status.status_of(state), notices, slash.offered()))

    async def handle(self, event: events.Event) -> None:
        """Returns at once, a pass going on in the background, unless a second boundary must wait its turn."""
        match event:
            case events.Entries():
                for entry in event.entries:
                    self._append(entry)
            case events.Boundary(waiting=False):
                await self._serve(event)
            case events.Boundary() | events.Command():
                if self._job and isinstance(event, events.Boundary) and isinstance(self._job.event, events.Boundary):
                    await self.idle()
                await self._tasks.start(self._serve, event)
            case events.BranchChange():
                await self._cancel()
                self.state.change_branch(event.compaction_id)
                self._start_over()
            case events.ModelChange():
                self.state.model = event.model
            case events.Compaction():
                self._start_over()
            case events.Cancel() if self._job and self._job.event.id == event.id:
                await self._cancel()
            case events.Shutdown():
                await self._cancel()

    async def idle(self) -> None:
        """Waits for the running pass."""
        if self._job:
            await self._job.done.wait()

    def _append(self, entry: Entry) -> None:
        state = self.state
        if entry.id in state.branch:
            return
        state.append(entry)
        if entry.type == "compaction":
            self._start_over()
        elif entry.id == state.ledger.task_id:
            self._ahead.went_stale()
            self._forget_scores()
            self._ahead.poke()
            self._preparer.poke()

    async def _respond(self, event: Request, go_on_in_background: Callable[[], Awaitable[None]]) -> Reply:
        """The whole way from a boundary or a command to its reply."""
        state, boundary = self.state, event if isinstance(event, events.Boundary) else None
        if not state.agrees_with(event.position):
            return answer(outcome="resync")
        drafts = boundary.drafts if boundary else ()
        moment = state.moment(event.position.usage, drafts)

        order = await (
            self._on_command(event) if isinstance(event, events.Command) else self._on_boundary(event, moment)
        )
        if isinstance(order, Reply):
            return order

        view, turn = state.view(drafts, brief=True), state.ledger.turns
        if order.overflow:
            view = view.edited([Omit(order.overflow.error_id)])
            if order.overflow.limit_tokens:
                moment = replace(moment, model=state.fitted_model({state.model.id: order.overflow.limit_tokens}))
        result = without_images(state, order, view) or await self._pass(order, event, moment, view, go_on_in_background)
        trigger = None if order.reason in ("pressure", "cadence") else order.reason
        result = replace(result, turn=turn, scale=moment.scale, trigger=trigger)
        result = replace(result, cost_usd=self._cost_usd(result, view, moment), saved_usd=state.saved_usd)

        self._start_over()
        state.note_pass(result, moment, order.destination == "preview")
        if order.destination != "preview":
            self._host.on_pass(result)
        log("pass", outcome=result.headline, seconds=result.seconds, requests=len(result.exchanges))
        plan = plan_of(result, order.destination)
        if plan.edits and state.branch.leaf_id != event.position.leaf_id:
            now = state.view(drafts)
            plan = state.still_wanted(plan, now, now.changed_since(view))
        reply = with_consequence(delivered(result, plan, order.destination, state.held), state, boundary, result)
        if order.overflow and boundary:
            reply = rescued(reply, order.overflow, boundary, state.model.id)
        elif order.destination == "summary" and state.is_pending and not reply.fold:
            reply = replace(reply, records=(RELEASE,))
        return replace(reply, notices=told(self._comment(event, result, order)))

    async def _on_boundary(self, event: events.Boundary, moment: Moment) -> Reply | Order:
        state = self.state
        if event.waiting and (reply := commit_held(state, event, moment) or retry_rescued(state, event)):
            return reply
        order = rescue(state, event, moment)
        if not order and event.waiting and (reply := undo_refused(state, event)):
            return reply
        if not order and (reason := state.reach(event, moment)):
            order = Order(state.options, state.preset.delivery.destination, reason=reason)
            if event.kind == "summary" and state.folds:
                order = replace(order, destination="summary", fold="only")
            elif event.kind == "summary" or (event.kind == "request" and order.destination == "commit"):
                order = replace(order, destination="pending")
        if order:
            await self._cancel()
        elif event.kind == "turn_end":
            due_load = state.expected_tokens(moment)
            self._preparer.turn_ended(moment, due_load)
            if self._host.live:
                self._ahead.turn_ended(moment, due_load)
        return order or answer()

    async def _pass(
        self, order: Order, event: Request, moment: Moment, view: Projection, go_on: Callable[[], Awaitable[None]]
    ) -> Pass:
        state, boundary = self.state, event if isinstance(event, events.Boundary) else None
        asked = order.reason == "manual"
        must_fit = order.reason in ("line", "overflow", "limit") or (asked and state.folds)
        line = min(moment.model.line, soft_limit(moment.model, order.options) if order.reason == "limit" else math.inf)
        case = state.case(view, order.options, moment.load if must_fit else None, int(line))
        offline = boundary is not None and boundary.outcome != "completed"
        request = ScoreRequest(case, moment.newest_id, tuple(state.ledger.prompts), offline, asked)
        judge = state.judges.for_pass(
            state.options, moment.model, moment.load if order.reason in _AT_THE_LINE else None
        )
        assert judge
        folding = self._preparer.folding(order, moment, view, boundary.drafts if boundary else ())
        await go_on()
        result = await run_pass(request, judge, self._host.on_answers, folding)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return result

    def _cost_usd(self, result: Pass, view: Projection, moment: Moment) -> float | None:
        prices = moment.model.prices
        if not (prices and prices.rates.input and result.outcome == "applied"):
            return None
        situation = replace(self.state.situation(moment), is_cold=result.trigger == "cold")
        untouched = 0 if result.fold else view.tokens_before(edit.target_id for edit in result.edits)
        return round(pass_usd(situation, prices, result.after * moment.scale, untouched * moment.scale), 4)

    async def _serve(self, event: Request, task_status: anyio.abc.TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Sends exactly one reply, whether the work ends, fails or is cancelled."""
        job, reply = _Job(event, anyio.CancelScope(), anyio.Event()), answer(outcome="cancelled")

        async def go_on_in_background() -> None:
            self._job = job
            task_status.started()
            await anyio.lowlevel.checkpoint()

        with job.scope:
            try:
                reply = await self._respond(event, go_on_in_background)
            except BrokenPipeError:  # Whoever reads a replay has gone.
                raise
            except Exception as error:
                reply = answer(outcome="failed", failure=tagged(cause_of(error)))
        self._send(replace(reply, id=event.id))
        if self._job is job:
            self._job = None
            job.done.set()
        else:
            task_status.started()

    async def _on_command(self, command: events.Command) -> Reply | Order:
        result = slash.run_command(self.state, command, self._job is not None)
        if isinstance(result, WriteReport):
            return answer(notices=told(self._report(timeline_of(self.state, command.position.usage))))
        if isinstance(result, Reply) and result.overrides:
            await self._cancel()
        return result

    def _comment(self, event: Request, result: Pass, order: Order) -> str:
        if isinstance(event, events.Boundary):
            return status.pass_comment(self.state, result)
        said = outcome_text(result, order.destination) if result.outcome != "failed" else ""
        if order.with_report and self._host.write_report:
            timeline = replace(timeline_of(self.state, event.position.usage), passes=(result,))
            said = f"{said}\n{counted(len(result.exchanges), 'request')} sent. {self._report(timeline)}".strip()
        return said

    def _report(self, timeline: LiveTimeline) -> str:
        try:
            return f"Report: {self._host.write_report(timeline)}" if self._host.write_report else ""
        except OSError as error:
            return f"The report could not be written: {error.strerror}."

    async def _cancel(self) -> None:
        if self._job:
            self._job.scope.cancel()
            await self.idle()

    def _start_over(self) -> None:
        self._ahead.start_over()
        self._preparer.start_over()
        self._forget_scores()

    def _forget_scores(self) -> None:
        if not self.state.preset.evidence.judged_once:
            self.state.judges.forget_scores()

    def _send(self, reply: Reply) -> None:
        state = self.state
        if state.ledger.unreadable and not self._has_named_unreadable:
            self._has_named_unreadable = True
            reply = replace(reply, notices=reply.notices + warned(state.ledger.unreadable[0]))
        spend = state.judges.jev.client.take_spend() if state.judges.jev else None
        if spend:
            state.ledger.bill = state.ledger.bill.after_paying(spend.cost_usd)
        self._host.send(replace(reply, status=status.status_of(state, reply.records), spend=spend))

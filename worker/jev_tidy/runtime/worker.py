"""The event loop that a live session, a replay and a load test all feed."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

import anyio
import anyio.abc
import msgspec
from msgspec.structs import replace

import jev_tidy
from jev_tidy.context.hold import RELEASE
from jev_tidy.jev.judge import Judge
from jev_tidy.runtime import schedule, slash, status
from jev_tidy.runtime.ahead import Ahead
from jev_tidy.runtime.delivery import answer, delivered, plan_of, told, warned
from jev_tidy.runtime.folding import folding_for, request_for, still_wanted
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.log import log
from jev_tidy.runtime.passes import cause_of, run_pass
from jev_tidy.runtime.recovery import recover, rescued, without_images, without_refusal
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.slash.outcome import WriteReport, outcome_text
from jev_tidy.runtime.state import State
from jev_tidy.runtime.status import with_consequence
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol import PROTOCOL_VERSION, events
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.replies import Ready, Reply

if TYPE_CHECKING:
    import httpx

Request = events.Boundary | events.Command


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
    write_report: WriteReport | None = None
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
        self._warned: set[str] = set()
        self._ahead = Ahead(state, tasks)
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
            case events.DiskChange():
                self.state.changed_files = event.files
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

    async def _respond(self, event: Request, go_on_in_background: Callable[[], Awaitable[None]]) -> Reply:
        """The whole way from a boundary or a command to its reply."""
        state, boundary = self.state, event if isinstance(event, events.Boundary) else None
        if not state.agrees_with(event.position):
            return answer(outcome="resync")
        drafts, usage = boundary.drafts if boundary else (), event.position.usage
        moment = state.moment(usage, drafts)

        if isinstance(event, events.Command):
            order: Reply | Order | None = slash.run_command(state, event, bool(self._job), self._host.write_report)
        else:
            order = recover(state, event, moment) or schedule.pass_due(state, event, moment)
        if not order:
            if boundary and boundary.kind == "turn_end" and self._host.live:
                self._ahead.turn_ended(moment, schedule.expected_tokens(state, moment))
            return answer()
        if order.overrides if isinstance(order, Reply) else boundary:
            await self._cancel()
        if isinstance(order, Reply):
            return order

        view, turn = state.view(drafts, brief=True), state.ledger.turns
        if order.overflow:
            view, moment = without_refusal(state, order.overflow, view, moment)
        if not (result := without_images(state, order, view)):
            offline = boundary is not None and boundary.outcome != "completed"
            request = request_for(state, order, moment, view, offline)
            judge = state.judges.for_pass(state.options, moment.model, moment.load if order.is_at_line else None)
            folding = folding_for(state, order, moment, view, drafts)
            await go_on_in_background()
            result = await run_pass(request, judge, self._host.on_answers, folding)
            await anyio.lowlevel.checkpoint_if_cancelled()

        result = replace(result, turn=turn, scale=moment.scale, trigger=order.trigger, saved_usd=state.saved_usd)
        result = replace(result, cost_usd=schedule.cost_usd(state, result, view, moment))
        self._start_over()
        state.note_pass(result, moment, order.destination == "preview")
        if order.destination != "preview":
            self._host.on_pass(result)
        log("pass", outcome=result.headline, seconds=result.seconds, requests=len(result.exchanges))

        plan = plan_of(result, order.destination)
        if plan.edits and state.branch.leaf_id != event.position.leaf_id:
            now = state.view(drafts)
            plan = still_wanted(state, plan, now, now.changed_since(view))
        if isinstance(event, events.Command) and event.can_compact and plan.fold and not plan.edits:
            order = replace(order, destination="summary") if order.destination == "pending" else order
        reply = delivered(result, plan, order.destination, state.held)
        if not boundary:
            return replace(reply, notices=told(outcome_text(state, result, order, usage, self._host.write_report)))
        if order.overflow:
            reply = rescued(reply, order.overflow, boundary, state.model.id)
        elif order.destination == "summary" and state.is_pending and not reply.fold:
            reply = replace(reply, records=(RELEASE,))
        reply = with_consequence(reply, state, result)
        return replace(reply, notices=told(status.pass_comment(state, result)))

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

    async def _cancel(self) -> None:
        if self._job:
            self._job.scope.cancel()
            await self.idle()

    def _start_over(self) -> None:
        self._ahead.start_over()
        self._forget_scores()

    def _forget_scores(self) -> None:
        if not self.state.preset.evidence.judged_once:
            self.state.judges.forget_scores()

    def _send(self, reply: Reply) -> None:
        state = self.state
        no_room = status.no_room_text(state) if state.options.enabled and not state.has_room else ""
        for kind, text in (("unreadable", next(iter(state.ledger.unreadable), "")), ("no room", no_room)):
            if text and kind not in self._warned:
                self._warned.add(kind)
                reply = replace(reply, notices=reply.notices + warned(text))
        spend = state.judges.jev.client.take_spend() if state.judges.jev else None
        self._host.send(replace(reply, status=status.status_of(state, reply.records), spend=spend))

"""Runs a scenario's sessions side by side, each against its own worker and all against one Jev."""

import contextlib
import itertools
import os
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.slot import Slot
from jev_tidy.policy.settings import SECTION, Values
from jev_tidy.runtime.running import first_error
from jev_tidy.sim.load.link import Line, Link, bare_environment
from jev_tidy.sim.load.promises import Broken, check_fold, check_plan, check_request, proposes, require
from jev_tidy.sim.load.scenario import Mishap, Scenario, Tally, Waits, dealt, name_of
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.stand_in import Fault, StandIn
from jev_tidy.sim.synthetic import Author
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.events import Boundary, Cancel, Command, Event, Hello, Model, Position, Settings
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Reply, Status

_PASS_S = 0.02
"""About what a small pass takes besides Jev's latency."""
_MOST_WINDOWS = 10
"""A branch this long is left for a new one, so that a long run needs no more memory than a short one."""

_PIECES = 12
_PIECE_S = 0.001
"""Long enough for the worker to read each piece by itself."""
_FLOOD_EVENTS = 2000
_FLOOD_PADDING = b" " * 1000
"""Both the events and their replies are several times what a pipe holds."""
_DEAF_S = 0.4
_ORPHAN_S = 5
"""How long a worker may outlive pi."""

KEY = "made-up-key-for-the-stand-in"
_TICK_S = 0.1


class Host:
    """Plays one synthetic session to a worker's process, with mishaps on the way, and checks every reply."""

    def __init__(self, scenario: Scenario, number: int, hello: Hello, link: Link, tally: Tally) -> None:
        self.turn = 0
        self.waits_s: list[float] = []
        self._scenario = scenario
        self._hello = hello
        self._link = link
        self._tally = tally
        self._author = Author(f"{scenario.seed}/{number}", scenario.output_tokens)
        self._mishaps = dealt(f"{scenario.seed}/{number}/mishaps", scenario.mishap_share, scenario.mishaps)
        self._random = random.Random(f"{scenario.seed}/{number}/details")
        self._pi = Pi(self, hello.model, Track())
        self._turn_start = 0
        self._failures = 0
        self._said_tokens = 0
        self._is_to_overflow = False

    @property
    def status(self) -> Status:
        return self._link.status

    async def start(self, full_disk: bool = False) -> None:
        await self._link.start(full_disk)
        await self._greet()

    async def play(self) -> None:
        scenario = self._scenario
        while self.turn < scenario.turns and not (scenario.passes and self._tally.passes >= scenario.passes):
            if self.turn % scenario.burst == 0:
                _expect_nothing(await self._link.flush())
                # Like a model's, the pause starts once pi has stopped waiting.
                await anyio.sleep(scenario.burst / scenario.rate if scenario.rate else 0)
            self.turn += 1
            self._tally.turns += 1
            await self._play_turn()
        _expect_nothing(await self._link.flush())
        await self._link.finish()

    async def _play_turn(self) -> None:
        pi = self._pi
        window = self._scenario.window
        prompt = self._author.prompt()
        if prompt and self._said_tokens > _MOST_WINDOWS * window:
            self._said_tokens = 0
            await pi.go_back(0)
        self._turn_start = len(pi.entries)
        if prompt:
            await self._say(prompt)
        if self._is_to_overflow:
            self._is_to_overflow = False
            await self._say(self._author.paste(window - self._sent_tokens + 1))
            await pi.refuse(self.turn)
        await pi.before_request()
        for message in self._author.turn(self._sent_tokens):
            await self._say(message)
        await pi.end_turn(self.turn)
        self._tally.summaries += len(pi.track.summary_turns)
        pi.track.summary_turns.clear()

    @property
    def _sent_tokens(self) -> int:
        return self._pi.track.branch.tokens - self._pi.track.hold.hidden_tokens

    async def _say(self, message: Message) -> None:
        self._said_tokens += message_tokens(message)
        await self._pi.append(self._author.entry(message))

    async def tell(self, event: Event) -> None:
        self._link.tell(event)

    async def ask(self, request: Boundary | Command) -> Reply | None:
        mishap = next(self._mishaps)
        reply = await self._reply_to(request, mishap)
        if reply is None:
            return None
        self._check(reply)
        if reply.outcome in ("applied", "failed"):
            self._failures = self._failures + 1 if reply.failure else 0
        if self._scenario.mishap_share and self._failures > 1:  # The worker would leave Jev alone for half a minute.
            await self._greet()
        if mishap is Mishap.KILL_AT_COMMIT:
            await self.start()
            if reply.fold:
                self._tally.mishaps["kill-at-commit, of a fold"] += 1
                return replace(reply, records=self._random.choice([reply.records, ()]))
        return reply

    async def _reply_to(self, request: Boundary | Command, mishap: Mishap | None) -> Reply | None:
        started = anyio.current_time()
        self._link.tell(request)
        if mishap:
            replies = await self._suffer(mishap, request)
        else:
            replies = await self._link.flush()
            self.waits_s.append(anyio.current_time() - started)
        reply = next((reply for reply in replies if reply.id == request.id), None)
        if mishap is Mishap.CUT_SHORT and reply and reply.outcome == "resync":
            await self._pi.resync()
            self._link.tell(request)
            (reply,) = await self._link.flush()
        else:
            _expect_nothing(other for other in replies if other is not reply)
        return reply

    def _check(self, reply: Reply) -> None:
        if not proposes(reply):
            _expect_nothing([reply])
            return
        check_plan(self._scenario.preset, _messages(self._pi.track.branch.project().slots), reply)
        if reply.fold:
            check_fold(_messages(map(Slot.of, self._pi.entries)), reply.fold)

    async def _suffer(self, mishap: Mishap, request: Boundary | Command) -> list[Reply]:
        link = self._link
        self._tally.mishaps[name_of(mishap)] += 1
        match mishap:
            case Mishap.SPLIT:
                data = link.take_queue()
                cuts = sorted(self._random.sample(range(1, len(data)), _PIECES))
                for start, end in itertools.pairwise([0, *cuts, len(data)]):
                    await link.send(data[start:end])
                    await anyio.sleep(_PIECE_S)
            case Mishap.OVERFLOW:
                self._is_to_overflow = True
            case Mishap.DUPLICATE:
                # Like a command, pi's own compaction may rightly come twice at one message.
                is_routine = isinstance(request, Boundary) and request.kind != "summary" and not request.overflow
                if lines := link.queue if is_routine else link.queue[:-1]:
                    index = self._random.randrange(len(lines))
                    link.queue.insert(index, lines[index])
            case Mishap.CUT_SHORT:
                # Entries are lost by it. A request is sent again, since no reply could come.
                index = self._random.randrange(len(link.queue))
                line = link.queue[index]
                stump = Line(line.data[: self._random.randrange(1, len(line.data) - 1)] + b"\n")
                link.queue[index : index + 1] = [stump, line] if line.request_id else [stump]
                link.damaged_events += 1
            case Mishap.DEAF_READER:
                return await _flood_unread(link, request.position, self._pi.ids)
            case _ if mishap is not Mishap.KILL_AT_COMMIT:
                return await self._interrupt(mishap, request.id)
        return await link.flush()

    async def _interrupt(self, mishap: Mishap, request_id: int) -> list[Reply]:
        """Lets the mishap strike in the middle of a pass. Returns the replies that pi still takes."""
        link = self._link
        await link.send(link.take_queue())
        await anyio.sleep(self._random.uniform(0, self._scenario.latency_s + _PASS_S))
        if mishap is Mishap.CANCEL:
            link.tell(Cancel(request_id))
            return await link.flush()
        if mishap is Mishap.BRANCH_CHANGE:
            await self._pi.go_back(self._turn_start)
            _expect_nothing(reply for reply in await link.flush() if reply.id != request_id)
            return []
        if mishap is Mishap.KILL_PI:
            link.worker.process.kill()
            await link.worker.process.wait()
            # The worker's output stays open, so that its end shows when the worker has gone.
            with link.in_time("the worker outlived pi", _ORPHAN_S):
                await link.worker.finish()
        await self.start(full_disk=mishap is Mishap.FULL_DISK)
        return []

    async def _greet(self) -> None:
        self._link.queue.clear()
        await self._link.greet(self._hello)
        self._failures = 0
        await self._pi.resync()


def _messages(slots: Iterable[Slot]) -> dict[str, Message]:
    return {slot.id: slot.message for slot in slots if slot.message}


def _expect_nothing(replies: Iterable[Reply]) -> None:
    for reply in replies:
        require(not proposes(reply), "a reply that pi did not wait for proposed edits")
        require(reply.outcome != "resync", "the worker lost track of the session")


async def _flood_unread(link: Link, position: Position, ids: Iterator[int]) -> list[Reply]:
    """While nobody reads its replies, a worker must stop taking events rather than queue them."""
    for request_id in itertools.islice(ids, _FLOOD_EVENTS):
        event = Boundary(request_id, "request", position, waiting=False)
        link.queue.append(Line(_FLOOD_PADDING + encode(event), request_id))
    taken = anyio.Event()

    async def send(data: bytes) -> None:
        await link.send(data)
        taken.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, link.take_queue())
        await anyio.sleep(_DEAF_S)
        require(not taken.is_set(), "the worker queued replies without bound")
        replies = await link.flush()
    return replies  # noqa: RET504 - a task group could swallow a cancellation


def environment_for(jev: StandIn) -> dict[str, str]:
    return bare_environment() | {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": KEY}


def hello_for(model: Model, settings: Values) -> Hello:
    return Hello(PROTOCOL_VERSION, model, Settings({SECTION: settings}), "/project", folds=True)


async def run_trial(
    scenario: Scenario, settings: Values, on_tick: Callable[[Tally], None], own_env: Mapping[str, str] = os.environ
) -> Tally:
    """`settings` go to every worker, such as those that say where a live Jev is."""
    tally = Tally("live Jev" if scenario.live_jev else "stand-in")
    deadline = {"deadlineMs": scenario.deadline_ms} if scenario.deadline_ms else {}
    hello = hello_for(scenario.model, {"preset": scenario.preset} | deadline | settings)
    if scenario.live_jev:
        env = {name: value for name, value in own_env.items() if name != "JEV_TIDY_RECORD"}
        await _play_all(scenario, hello, env, tally, on_tick)
        return tally
    faults = dealt(f"{scenario.seed}/faults", scenario.fault_share, scenario.faults)

    def fault(*_: object) -> Fault | None:
        if chosen := next(faults):
            tally.faults[name_of(chosen)] += 1
        return chosen

    def check_requests(tally: Tally) -> None:
        on_tick(tally)
        while jev.requests:
            request = jev.requests.pop()
            with _noting(tally, lambda: "a request"):
                check_request(scenario.preset, request.path, msgspec.json.encode(request.body))

    with StandIn(scenario.latency_s, scenario.rate_limit, fault) as jev:
        await _play_all(scenario, hello, environment_for(jev), tally, check_requests)
    return replace(
        tally, requests=jev.request_count, jev_tokens=jev.input_tokens, peak_concurrency=jev.peak_concurrency
    )


async def _play_all(
    scenario: Scenario, hello: Hello, env: dict[str, str], tally: Tally, on_tick: Callable[[Tally], None]
) -> None:
    """The clock starts once every worker is ready. A broken promise ends its own session only."""
    ready = {number: anyio.Event() for number in range(1, scenario.sessions + 1)}
    waits_s = []

    async def all_ready() -> None:
        for event in ready.values():
            await event.wait()

    async def play(number: int) -> None:
        stream = {"JEV_TIDY_RECORD": str(scenario.stream)} if scenario.stream and number == 1 else {}
        with tempfile.TemporaryDirectory(prefix="jev-tidy-load-") as folder:
            link = Link(env | stream, Path(folder), tally, scenario.mishap_share > 0)
            host = Host(scenario, number, hello, link, tally)
            with _noting(tally, lambda: f"session {number}, turn {host.turn}"):
                async with contextlib.aclosing(link):
                    try:
                        await host.start()
                    finally:
                        ready[number].set()
                    await all_ready()
                    await host.play()
        waits_s.extend(host.waits_s)

    async def tick() -> None:
        while True:
            await anyio.sleep(_TICK_S)
            on_tick(tally)

    async with anyio.create_task_group() as ticking:
        ticking.start_soon(tick)
        async with anyio.create_task_group() as sessions:
            for number in ready:
                sessions.start_soon(play, number)
            await all_ready()
            started = anyio.current_time()
        ticking.cancel_scope.cancel()
    tally.seconds = round(anyio.current_time() - started, 3)
    tally.events_per_second = round(tally.events / tally.seconds) if tally.seconds else 0
    tally.wait_ms = Waits.in_ms(waits_s)
    on_tick(tally)


@contextlib.contextmanager
def _noting(tally: Tally, where: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except* Broken as group:
        if (text := f"{where()}: {first_error(group)}") not in tally.broken_promises:
            tally.broken_promises.append(text)

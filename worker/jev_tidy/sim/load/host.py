"""Plays one synthetic session to a worker's process, with mishaps on the way."""

import random
from collections.abc import Iterable

import anyio

from jev_tidy.sim.load import mishaps
from jev_tidy.sim.load.link import Link
from jev_tidy.sim.load.promises import check_plan, proposes, require
from jev_tidy.sim.load.scenario import Mishap, Scenario, dealt, name_of
from jev_tidy.sim.load.tally import Tally
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.synthetic import Author
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.events import Boundary, Cancel, Command, Event, Hello
from jev_tidy_protocol.replies import Reply, Status

_PASS_S = 0.02
"""About what a small pass takes besides Jev's latency."""


class Host:
    """pi's `Connection`, which checks every reply."""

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
                self._expect_nothing(await self._link.flush())
                # Like a model's, the pause starts once pi has stopped waiting.
                await anyio.sleep(scenario.burst / scenario.rate if scenario.rate else 0)
            self.turn += 1
            self._tally.turns += 1
            await self._play_turn()
        self._expect_nothing(await self._link.flush())
        await self._link.finish()

    async def _play_turn(self) -> None:
        pi, summaries = self._pi, self._pi.track.summary_turns
        self._turn_start = len(pi.entries)
        if prompt := self._author.prompt():
            await self._say(prompt)
        await pi.before_request()
        for message in self._author.turn(pi.track.branch.tokens - pi.track.hold.hidden_tokens):
            await self._say(message)
        await pi.end_turn(self.turn)
        self._tally.summaries += summaries[-1:] == [self.turn]

    async def _say(self, message: Message) -> None:
        await self._pi.append(self._author.entry(message, self._pi.track.branch.leaf_id))

    async def tell(self, event: Event) -> None:
        self._link.tell(event)

    async def ask(self, request: Boundary | Command) -> Reply | None:
        scenario, link, started = self._scenario, self._link, anyio.current_time()
        mishap = next(self._mishaps)
        link.tell(request)
        replies = await (self._suffer(mishap, request) if mishap else link.flush())
        if not mishap:
            self.waits_s.append(anyio.current_time() - started)
        reply = next((reply for reply in replies if reply.id == request.id), None)
        if mishap is Mishap.CUT_SHORT and reply and reply.outcome == "resync":
            await self._pi.resync()
            link.tell(request)
            (reply,) = replies = await link.flush()
        self._expect_nothing(other for other in replies if other is not reply)
        if reply is None:
            return None
        if proposes(reply):
            shown = {slot.id: slot.message for slot in self._pi.track.branch.project().slots if slot.message}
            check_plan(scenario.preset, shown, reply)
        else:
            self._expect_nothing([reply])
        if reply.outcome in ("applied", "failed"):
            self._failures = self._failures + 1 if reply.outcome == "failed" else 0
        if scenario.mishap_share and self._failures > 1:  # The worker would now leave Jev alone for half a minute.
            await self._greet()
        return reply

    async def _suffer(self, mishap: Mishap, request: Boundary | Command) -> list[Reply]:
        link = self._link
        self._tally.mishaps[name_of(mishap)] += 1
        match mishap:
            case Mishap.SPLIT:
                return await mishaps.split(link, self._random)
            case Mishap.DUPLICATE:
                return await mishaps.duplicate(link, self._random, isinstance(request, Boundary))
            case Mishap.CUT_SHORT:
                return await mishaps.cut_short(link, self._random)
            case Mishap.DEAF_READER:
                return await mishaps.deaf_reader(link, request.position, self._pi.ids)
            case Mishap.CANCEL:
                await self._reach_mid_pass()
                link.tell(Cancel(request.id))
                return await link.flush()
            case Mishap.BRANCH_CHANGE:
                await self._reach_mid_pass()
                await self._pi.go_back(self._turn_start)
                self._expect_nothing(reply for reply in await link.flush() if reply.id != request.id)
            case Mishap.KILL_PI:
                await self._reach_mid_pass()
                await mishaps.kill_pi(link)
                await self.start()
            case Mishap.KILL_WORKER | Mishap.FULL_DISK:
                await self._reach_mid_pass()
                await self.start(full_disk=mishap is Mishap.FULL_DISK)
        return []

    async def _reach_mid_pass(self) -> None:
        await self._link.send(self._link.take_queue())
        await anyio.sleep(self._random.uniform(0, self._scenario.latency_s + _PASS_S))

    async def _greet(self) -> None:
        self._link.queue.clear()
        await self._link.greet(self._hello)
        self._failures = 0
        await self._pi.resync()

    def _expect_nothing(self, replies: Iterable[Reply]) -> None:
        for reply in replies:
            require(not proposes(reply), "a reply that pi did not wait for proposed edits")
            require(reply.outcome != "resync", "the worker lost track of the session")

"""Under default settings no fault of Jev's, and no lack of room, costs the user's words or pi's time."""

import json

import anyio
import pytest

from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Settings
from worker_harness import FakeJev, Script, hosted, output
from worker_harness.host import MODEL

RULE = "Never push to main."


def fill(script):
    for number in range(16):
        script.tool("write", "ok", path=f"{len(script.raw)}.txt", content=output(number))
    script.reads(1)
    for number in range(4):
        script.tool("write", "ok", path=f"{len(script.raw)}.txt", content=output(number))


async def timed_pass(pi):
    fill(pi.script)
    started = anyio.current_time()
    reply = await pi.boundary()
    return reply, anyio.current_time() - started


@pytest.mark.parametrize(("status", "latency_s"), [(503, 0), (402, 0), (200, 99)])
async def test_when_jev_fails_the_rules_fold_after_one_line(autojump_clock, status, latency_s):
    jev = FakeJev(latency_s=latency_s)
    jev.status = status
    async with hosted(Script(RULE), jev) as pi:
        reply, waited_s = await timed_pass(pi)
    assert RULE in reply.fold.summary and reply.failure.endswith("the rules finished the pass")
    assert waited_s <= 5


@pytest.mark.parametrize("ahead", [True, False])
async def test_a_stalled_jev_is_not_waited_for_again_until_it_has_answered(autojump_clock, ahead):
    async def idle(pi):
        for _ in range(4):
            await anyio.sleep(700)
            pi.script.tool("bash", "ok", command="true")
            await pi.boundary(waiting=False)
        await anyio.sleep(700)

    jev = FakeJev(latency_s=99)
    async with hosted(Script(RULE), jev, scoreAhead=ahead) as pi:
        assert 0 < (await timed_pass(pi))[1] <= 5
        for _ in range(2):
            await idle(pi)
            reply, waited_s = await timed_pass(pi)
            assert (reply.outcome, waited_s) == ("applied", 0)
        jev.latency_s = 1
        await idle(pi)
        reply, _ = await timed_pass(pi)
    assert (reply.failure, reply.records[0].data["judge"]) == (None, "jev")


async def test_a_jev_on_this_machine_gets_two_minutes(autojump_clock):
    async with hosted(Script(RULE), FakeJev(latency_s=100), route="http://127.0.0.1:9") as pi:
        reply, _ = await timed_pass(pi)
    assert (reply.failure, reply.records[0].data["judge"], reply.status.deadline_ms) == (None, "jev", 120_000)


async def test_a_system_prompt_that_leaves_no_room_is_named_once_and_brings_no_pass():
    script = Script(None)
    script.message("system", content="x" * 4 * 70_000)
    script.user(RULE)
    async with hosted(script) as pi:
        replies = []
        for _ in range(5):
            script.reads(2)
            replies.append(await pi.boundary())
    assert {reply.outcome for reply in replies} == {"idle"}
    [notice] = [notice for reply in replies for notice in reply.notices]
    assert "the system prompt and tools take about 70,000" in notice.text


async def test_a_replay_whose_first_request_was_over_the_window_makes_no_pass():
    script = Script(RULE)
    for turn in range(30):
        script.assistant(f"Step {turn}.", usage={"input": 70_000 + 400 * turn, "output": 5})
        script.user(output(turn, 400))
    timeline = await simulate("crowded", script.entries, MODEL, Settings())
    assert timeline.passes == ()


async def test_a_held_plan_that_names_an_entry_of_an_unknown_type_is_not_applied():
    script = Script()
    unknown = script.add("from_a_later_pi")
    edit = {"type": "replace", "targetId": unknown, "parts": [0]}
    script.add("custom", customType="jev-tidy-held", data={"version": 1, "until": "task", "edits": [edit]})
    async with hosted(script) as pi:
        await pi.sync()
        assert "Repair the date parser" in json.dumps([message.content for message in pi.track.sent()])

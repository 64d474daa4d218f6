"""A pass is planned on the branch before the latest response, and that plan is worked out while the model thinks."""

import inspect
import threading

import pytest
import trio

from jev_tidy.policy import plan as cutting
from jev_tidy.policy.fold import plan as folding
from jev_tidy.runtime.debounce import QUIET_S
from worker_harness import FakeJev, Script, hosted, output
from worker_harness.host import MODEL

KINDS = ["cut", "fold"]


@pytest.fixture
def planners(monkeypatch):
    """For each plan that is made, whether that was in the background."""
    calls = []
    for module, name in ((cutting, "preset_of"), (folding, "Past")):
        real = getattr(module, name)

        def spy(*args, real=real):
            if inspect.stack(0)[1].function in ("make_plan", "make_fold"):
                calls.append(threading.current_thread() is not threading.main_thread())
            return real(*args)

        monkeypatch.setattr(module, name, spy)
    return calls


def step(script, kind):
    number = len(script.raw)
    if kind == "cut":
        script.tool("read", output(number, 1000), path=f"file{number}.py")
    else:
        script.tool("write", "ok", path=f"file{number}.py", content=output(number, 1000))


async def near_the_line(pi, kind, planners=None):
    """With `planners`, the model thinks until the background work is done."""
    while True:
        step(pi.script, kind)
        assert (await pi.boundary()).outcome == "idle"
        if pi.view.tokens > MODEL.line - 1000:
            break
    if planners is not None:
        await trio.sleep(2)
        assert planners


@pytest.mark.parametrize("jev", [None, FakeJev])
@pytest.mark.parametrize("kind", KINDS)
async def test_a_foreseen_pass_plans_nothing_at_its_boundary_and_gives_what_a_replay_gives(kind, jev, planners):
    replies = []
    for live in (True, False):
        async with hosted(jev=jev and jev(), folds=True, host={"live": live}) as pi:
            await near_the_line(pi, kind, planners if live else None)
            step(pi.script, kind)
            replies.append(await pi.boundary())
        assert planners == [live]
        planners.clear()
    first, second = ((reply.edits, reply.fold, reply.records) for reply in replies)
    assert first == second
    assert (replies[0].outcome, bool(replies[0].fold)) == ("applied", kind == "fold")


@pytest.mark.parametrize("kind", KINDS)
async def test_a_foreseen_pass_leaves_about_what_one_planned_afresh_leaves(kind):
    async with hosted(folds=True) as pi:
        await near_the_line(pi, kind)
        step(pi.script, kind)
        await pi.boundary()
    async with hosted(pi.script, folds=True) as fresh:
        await fresh.boundary()
    assert pi.view.tokens == pytest.approx(fresh.view.tokens, rel=0.05)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_very_large_last_turn_is_planned_afresh(kind):
    async with hosted(folds=True) as pi:
        await near_the_line(pi, kind)
        pi.script.tool("read", output(999, 12_000), path="large.py")
        reply = await pi.boundary()
    async with hosted(pi.script, folds=True) as fresh:
        expected = await fresh.boundary()
    assert (reply.outcome, reply.edits, reply.fold) == ("applied", expected.edits, expected.fold)


@pytest.mark.parametrize("tool", ["edit", "write"])
async def test_no_fold_shows_a_line_that_the_last_turn_replaced(tool):
    old = "RETRY_LIMIT_SECONDS = fetch_default_limit()"
    for is_replaced in (False, True):
        script = Script()
        script.tool("write", "ok", path="PLAN.md", content=f"# The plan\n{old}\n")
        async with hosted(script, folds=True) as pi:
            await near_the_line(pi, "fold")
            new = output(999, 1000)
            change = {"oldText": old, "newText": new} if tool == "edit" else {"content": new}
            script.tool(tool, "ok", path="PLAN.md", **change) if is_replaced else step(script, "fold")
            assert (old in (await pi.boundary()).fold.summary) != is_replaced


async def test_a_pin_set_after_the_plan_was_prepared_holds(planners):
    async with hosted(folds=True) as pi:
        await near_the_line(pi, "cut", planners)
        pinned = pi.view.pairs[1]
        await pi.command(f"/jev-tidy pin {pinned.call.arguments['path']}")
        step(pi.script, "cut")
        reply = await pi.boundary()
    assert reply.edits and pinned.result.id not in [edit.target_id for edit in reply.edits]


async def test_nothing_is_planned_far_below_the_line(planners):
    async with hosted(folds=True) as pi:
        for _ in range(20):
            step(pi.script, "cut")
            await pi.boundary()
            await trio.sleep(2 * QUIET_S)
    assert not planners

"""Held plans, undo and pins, while other extensions and the user change the session."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.entries import Entry, Replacement
from jev_tidy_protocol.events import Boundary, BranchChange, Command, Entries, ModelChange
from worker_harness import FakeJev, call, hosted
from worker_harness.host import MODEL


def targets(reply):
    return {edit.target_id for edit in reply.edits}


@pytest.mark.parametrize("mask", ["masked", None])
@pytest.mark.parametrize("preset", ["tidy", "cx"])
@pytest.mark.parametrize("steps", ["now mask", "pass mask undo", "pass undo mask"])
async def test_what_someone_else_masked_never_comes_back(steps, preset, mask):
    async with hosted(jev=FakeJev(0.0), preset=preset) as pi:
        first, second, *_ = pi.script.reads(16)
        for step in steps.split():
            if step == "mask":
                pi.script.edit(first, mask)
            else:
                await (pi.boundary() if step == "pass" else pi.command(f"/jev-tidy {step}"))
        await pi.sync()
        assert pi.shown(first) == mask
        reply = await pi.boundary(usage=1)
        assert (pi.shown(first), second in targets(reply)) == (mask, True)
        assert set(reply.records[0].data["targets"]) == targets(reply)


async def test_a_draft_at_the_committing_boundary_also_stays():
    async with hosted() as pi:
        first, *_ = pi.script.reads(16)
        await pi.command("/jev-tidy now")
        reply = await pi.boundary(drafts=(Entry("context_edit", "d", target_id=first, replacement=Replacement("x")),))
    assert reply.edits and first not in targets(reply)


@pytest.mark.parametrize("during", [True, False])
@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_a_pin_set_during_or_after_now_holds(preset, by_id, during, autojump_clock):
    async with hosted(jev=FakeJev(0.0, latency_s=1), preset=preset) as pi:
        first, *_ = pi.script.reads(16)
        await pi.sync()
        whole = pi.shown(first)
        await pi.worker.handle(Command(900, "jev-tidy", "now", pi.track.position(None)))
        if not during:
            await pi.finish(900)
        await pi.worker.handle(
            Command(901, "jev-tidy", f"pin {first if by_id else 'src/file1.py'}", pi.track.position(None))
        )
        await pi.commit(pi.replies[-1])
        if during:
            await pi.finish(900)
        assert pi.shown(first) == whole
        reply = await pi.boundary()
        assert (pi.shown(first), reply.outcome) == (whole, "applied")
        assert first not in {item["id"] for item in reply.records[0].data["items"]}


@pytest.mark.parametrize(("window", "pending"), [(64_000, True), (32_000, False)])
async def test_a_pending_plan_stands_in_for_a_summary_only_while_it_is_enough(window, pending):
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.command("/jev-tidy now")
        await pi.worker.handle(ModelChange(replace(MODEL, context_window=window)))
        await pi.boundary("summary")
        assert pi.worker.state.is_pending == pending


async def test_going_back_to_before_a_pass_allows_another():
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.sync()
        before, position = tuple(pi.entries), pi.track.position(50_000)
        await pi.boundary()
        await pi.worker.handle(BranchChange())
        await pi.worker.handle(Entries(before))
        await pi.worker.handle(Boundary(900, "turn_end", position))
        await pi.worker.idle()
    assert pi.replies[-1].outcome == "applied"


async def test_a_resync_does_not_repeat_a_failed_pass():
    async with hosted(jev=FakeJev(None), onJevFailure="fail") as pi:
        pi.script.reads(16)
        assert (await pi.boundary()).outcome == "failed"
        await pi.resync()
        assert (await pi.boundary()).outcome == "idle"


@pytest.mark.parametrize("cause", ["version 2", "melt"])
async def test_a_record_that_cannot_be_read_is_named_once_and_stops_undo(cause):
    async with hosted() as pi:
        pi.script.reads(16)
        data = (await pi.boundary()).records[0].data
        change = {"items": [data["items"][0] | {"action": cause}]} if cause == "melt" else {"version": 2}
        pi.script.add("custom", customType="jev-tidy", data=data | change)
        assert [[cause in n.text for n in (await pi.boundary()).notices] for _ in range(2)] == [[True], []]
        reply = await pi.command("/jev-tidy undo")
    assert (reply.records, cause in reply.notices[0].text) == ((), True)


async def refused(pi, error, **fields):
    pi.script.assistant(stopReason="error", errorMessage=error)
    return await pi.boundary("settle", outcome="error", **fields)


@pytest.mark.parametrize(("preset", "kind"), [("tidy", "turn_end"), ("prune", "request")])
async def test_an_answer_without_usage_shows_that_a_later_400_is_not_ours(preset, kind):
    async with hosted(jev=FakeJev(0.0), preset=preset) as pi:
        pi.script.reads(16)
        assert (await pi.boundary(kind)).outcome == "applied"
        pi.script.assistant("Fine.")
        assert not (await refused(pi, "400 bad image")).retry


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        ("400 This model's maximum prompt length is 131072 but the request contains 537812 tokens", {}),
        ("400 Please reduce the length of the messages or completion", {}),
        ("400 Range of input length should be [1, 129024]", {}),
        ("400 status code (no body)", {"overflow": True}),
    ],
)
async def test_an_overflow_is_no_refusal_of_the_edits(error, fields):
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.boundary()
        assert not (await refused(pi, error, **fields)).retry


@pytest.mark.parametrize("cured", [True, False])
async def test_on_vercels_route_stale_thinking_is_stripped_before_the_model_is_given_up(cured):
    error, thought = "400 invalid thinking block", {"type": "thinking", "thinking": "hm", "thinkingSignature": "s"}
    async with hosted(model=replace(MODEL, id="vercel-ai-gateway/anthropic/claude")) as pi:
        pi.script.reads(16)
        thinker = pi.script.assistant(thought, call())
        pi.script.result("ok")
        await pi.sync()
        before = [slot.message for slot in pi.view.slots if slot.message]
        await pi.boundary()
        assert (await refused(pi, error)).retry
        reply = await refused(pi, error)
        assert (reply.retry, reply.edits[0].target_id, reply.edits[0].parts) == (True, thinker, (1,))
        if not cured:
            assert (await refused(pi, error)).retry
            assert [slot.message for slot in pi.view.slots if slot.message] == before
        pi.script.reads(8)
        assert (await pi.boundary()).outcome == ("applied" if cured else "idle")

"""`/jev-tidy undo`, of a whole pass or of one result."""

import pytest
from msgspec.structs import replace

from runtime.scenes import figures, read
from worker_harness import FakeJev, hosted, output
from worker_harness.host import MODEL


@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_undo_takes_back_one_pass_at_a_time_exactly_and_pins_what_came_back(preset):
    roomy = replace(MODEL, context_window=100_000, reserve_tokens=100_000 - MODEL.line)
    async with hosted(jev=FakeJev(0.1), model=roomy, preset=preset, fold=False) as pi:
        pi.script.reads(16)
        first = await pi.boundary()
        pi.script.reads(9)
        await pi.sync()
        between = pi.messages
        second = await pi.boundary()
        await pi.command("/jev-tidy undo")
        assert pi.messages == between
        await pi.command("/jev-tidy undo")
        await pi.boundary()
        await pi.resync()
        assert pi.messages == [entry.message for entry in pi.script.entries]
        assert "no pass to undo" in (await pi.command("/jev-tidy undo")).notices[0].text
        pi.script.reads(12)
        again = await pi.boundary(usage=50_000)
    assert again.edits
    assert not {edit.target_id for edit in again.edits} & {edit.target_id for edit in first.edits + second.edits}


async def test_undo_gives_up_a_pending_pass():
    async with hosted() as pi:
        pi.script.reads(10)
        await pi.command("/jev-tidy now")
        await pi.command("/jev-tidy undo")
        assert (await pi.boundary()).edits == ()
        assert pi.messages == [entry.message for entry in pi.script.entries]


async def test_undo_refuses_to_overflow_the_window_and_a_summary_leaves_a_pending_one_undone():
    async with hosted() as pi:
        results = pi.script.reads(16)
        await pi.boundary()
        assert "past the compaction threshold" in (await pi.command("/jev-tidy undo")).notices[0].text
        pi.script.add("compaction", summary="So far", firstKeptEntryId="e0000001")
        pi.script.reads(6)
        refused = await pi.command("/jev-tidy undo")
        assert ("more than the model's window" in refused.notices[0].text, refused.records) == (True, ())
        assert pi.shown(results[0]).startswith("[jev-tidy cut")


@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_undo_with_an_id_restores_that_result_alone_for_good(preset):
    async with hosted(jev=FakeJev(0.1), preset=preset) as pi:
        results = pi.script.reads(16)
        await pi.boundary()
        before = {each: pi.shown(each) for each in results}
        (freed,) = figures(await read(pi, "status"), r"Freed +([\d,]+)")
        assert "restored and pinned" in await read(pi, f"undo {results[1]}")
        await pi.boundary()
        await pi.resync()
        assert {each: pi.shown(each) for each in results} == before | {results[1]: output(2)} != before
        assert len(pi.view.pairs) == sum(slot.role == "toolResult" for slot in pi.view.slots)
        assert results[1] not in await read(pi, "removed") and results[1] in await read(pi, "pin")
        assert 2000 < freed - figures(await read(pi, "status"), r"Freed +([\d,]+)")[0] < 3100
        await pi.command("/jev-tidy undo")
        assert pi.messages == [entry.message for entry in pi.script.entries]


async def test_undo_with_an_id_spares_that_result_in_a_pending_pass():
    async with hosted() as pi:
        results = pi.script.reads(12)
        await pi.command("/jev-tidy now")
        await pi.command(f"/jev-tidy undo {results[0]}")
        cut = {edit.target_id for edit in (await pi.boundary()).edits}
    assert results[1] in cut and results[0] not in cut


async def test_undo_with_an_id_says_why_it_cannot():
    async with hosted() as pi:
        results = pi.script.reads(14)
        await pi.command("/jev-tidy fold")
        for _ in ("pending", "committed"):
            for each, why in ((results[0], "in a fold"), (results[-1], "is not cut"), ("nope", 'has the id "nope"')):
                reply = await pi.command(f"/jev-tidy undo {each}")
                assert (why in reply.notices[0].text, reply.records) == (True, ())
            await pi.boundary()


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

"""`/jev-tidy drop` takes a whole task, and Jev is told nothing of it."""

import anyio
import pytest

from worker_harness import FakeJev, Script, hosted, output


def private_task(script):
    first = script.user("Look at my diary")
    script.tool("bash", "diary\n" + output(0), "Opening the diary.", command="cat diary")
    return [entry["id"] for entry in script.raw if entry["id"] >= first]


def drop(script, ids):
    script.add("custom", customType="jev-tidy-mark", data={"version": 1, "text": "", "droppedIds": ids})


@pytest.mark.parametrize("form", ["{0}..{2}", "id={2}..{0}", "{0} {1}, {2}", "{0} {0}..{2}.call"])
async def test_drop_takes_several_ids_or_a_range_and_its_mark_quotes_none(form):
    async with hosted() as pi:
        ids = private_task(pi.script)
        pi.script.user("Go on")
        assert not (await pi.command(f"/jev-tidy drop {ids[0]} {ids[1]}..none")).records
        (mark,) = (await pi.command(f"/jev-tidy drop {form.format(*ids)}")).records
        assert mark.data["droppedIds"] == ids and "diary" not in repr(mark)


@pytest.mark.parametrize("is_summarised", [False, True])
@pytest.mark.parametrize("preset", ["tidy", "cx", "compact", "prune", "curator"])
async def test_jev_is_sent_nothing_that_was_dropped(preset, is_summarised):
    script, jev = Script(None), FakeJev()
    ids = private_task(script)
    kept = script.user("Repair the parser")
    if is_summarised:
        script.add("compaction", summary="A summary", firstKeptEntryId=kept)
    script.reads(16)
    ids += private_task(script)
    ids.append(script.tool("bash", "done", "Tidying up.", command="rm diary"))
    script.assistant("[cx-jev-tidy dropped this bash call and its result: cat diary]")
    drop(script, ids)
    async with hosted(script, jev, preset=preset, evidence="full") as pi:
        await pi.command("/jev-tidy now")
    assert "Repair the parser" in jev.sent and "Tidying up." in jev.sent
    assert "diary" not in jev.sent


async def test_a_request_that_ran_out_of_time_is_asked_again_without_what_was_dropped_since(autojump_clock):
    async with hosted(jev=(jev := FakeJev(latency_s=60))) as pi:
        ids = private_task(pi.script)
        pi.script.reads(16)
        await pi.boundary()
        drop(pi.script, ids)
        await pi.sync()
        jev.bodies.clear()
        jev.latency_s = 0
        await anyio.sleep(100)
        await pi.boundary()
        await anyio.sleep(100)
    assert jev.bodies and "diary" not in jev.sent


async def test_jev_is_not_asked_where_every_candidate_was_dropped():
    async with hosted(jev=(jev := FakeJev())) as pi:
        drop(pi.script, pi.script.reads(16))
        reply = await pi.boundary()
    assert (reply.outcome, reply.failure, jev.bodies) == ("applied", None, [])

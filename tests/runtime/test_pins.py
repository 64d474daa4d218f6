"""`/jev-tidy pin`, `unpin` and `drop`."""

import re

import pytest

from jev_tidy_protocol.events import Command
from worker_harness import FakeJev, Script, hosted, output


async def test_a_pinned_path_or_id_stays_and_removed_lists_the_rest():
    async with hosted() as pi:
        results = pi.script.reads(16)
        await pi.command("/jev-tidy pin @src/file1.py")
        await pi.command(f"/jev-tidy pin {results[1]}")
        cut = [edit.target_id for edit in (await pi.boundary()).edits]
        listed = (await pi.command("/jev-tidy removed")).notices[0].text.splitlines()
    assert not set(cut) & set(results[:2])
    assert [row.split()[2] for row in listed if row.startswith("cut")] == cut != []


@pytest.mark.parametrize("pin", ["app/[id]/page.tsx", "./app/", "app", "/project/app/*/*.tsx", '@"app/[id]/page.tsx"'])
async def test_a_pin_may_be_a_literal_path_a_folder_or_a_glob_and_can_be_removed(pin):
    async with hosted() as pi:
        page = pi.script.tool("read", output(0, 9000), path="app/[id]/page.tsx")
        pi.script.reads(13)
        assert "matches 1 call so far" in (await pi.command(f"/jev-tidy pin {pin}")).records[0].data["text"]
        assert "page.tsx" not in (await pi.command("/jev-tidy preview")).notices[0].text
        await pi.command(f"/jev-tidy unpin {pin}")
        assert page in [edit.target_id for edit in (await pi.boundary()).edits]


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


async def fold_of(pi):
    pi.script.reads(6)
    await pi.command("/jev-tidy fold")
    return (await pi.boundary()).fold.summary


@pytest.mark.parametrize("words", ["remember: never push", "0badc0de", "see src/a.py first"])
async def test_a_pin_that_is_no_id_and_no_path_is_refused(words):
    async with hosted() as pi:
        reply = await pi.command(f"/jev-tidy pin {words}")
        assert (reply.records, "is no id and no path" in reply.notices[0].text) == ((), True)
        assert "has the id" in await pi.said(f"/jev-tidy drop {words}")
        assert (await pi.command("/jev-tidy pin not/written/yet.md")).records


@pytest.mark.parametrize("kind", ["user", "model", "result"])
async def test_what_is_dropped_leaves_later_folds_until_it_is_pinned(kind):
    script, words = Script(), "The old ticket says that the badge is teal."
    write = {"user": script.user, "model": script.assistant, "result": lambda it: script.tool("bash", it, command="tk")}
    entry_id = write[kind](words)
    async with hosted(script) as pi:
        assert words in await fold_of(pi)
        await pi.command(f"/jev-tidy drop id={entry_id}")
        fold = await fold_of(pi)
        assert words not in fold and entry_id in fold
        assert re.search(rf"(?m)^out .* {entry_id} .*you dropped it", await pi.said("/jev-tidy removed"))
        await pi.command(f"/jev-tidy pin {entry_id}")
        assert words in await fold_of(pi)


async def test_a_pinned_message_stays_whole_in_a_fold_that_would_shorten_it():
    async with hosted() as pi:
        replies = [output(f"reply {number}", 1500) for number in range(20)]
        ids = [(pi.script.user(output(f"request {n}", 60)), pi.script.assistant(it))[1] for n, it in enumerate(replies)]
        middle = replies[3].split("\n")[60]
        assert middle not in await fold_of(pi)
        assert re.search(rf"(?m)^part .* {ids[3]}  the model: ", await pi.said("/jev-tidy removed"))
        await pi.command(f"/jev-tidy pin {ids[3]}")
        assert middle in await fold_of(pi)
        assert ids[3] not in await pi.said("/jev-tidy removed")

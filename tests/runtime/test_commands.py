"""`/jev-tidy preview`, `on`, `off` and `preset`, and commands that are wrong."""

import pytest

from worker_harness import FakeJev, Script, hosted


async def test_preview_lists_what_would_go_and_changes_nothing():
    async with hosted() as pi:
        pi.script.reads(16)
        reply = await pi.command("/jev-tidy preview")
        assert (reply.edits, reply.records) == ((), ())
        assert "read src/file1.py" in reply.notices[0].text
        assert (await pi.boundary()).outcome == "applied"


async def test_off_on_and_preset_last_for_the_session():
    async with hosted(jev=FakeJev(0.1)) as pi:
        pi.script.reads(16)
        off = await pi.command("/jev-tidy off")
        assert (off.overrides, off.status.wake_tokens, (await pi.boundary()).outcome) == (
            {"enabled": False},
            None,
            "idle",
        )
        await pi.command("/jev-tidy on")
        switched = await pi.command("/jev-tidy preset prune")
        assert (switched.overrides, switched.status.before_requests) == ({"enabled": True, "preset": "prune"}, True)
        assert "sends whole tool outputs" in switched.notices[1].text


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("/jev-tidy tidy", '"tidy"'),
        ("/jev-tidy off now", "no argument"),
        ("/jev-tidy preset \x1b[2Jbest", '" [2Jbest"'),
        ("/jev-prune on", "another preset"),
        ("/jev-context-curator threshold 1.01", '"1.01"'),
        ("/jev-context-curator threshold nan", '"nan"'),
        ("/jev-context-curator frequency 0", '"0"'),
        ("/jev-context-curator frequency 2.5", '"2.5"'),
        ("/jev-context-curator min-tokens", "min-tokens"),
    ],
)
async def test_a_bad_command_gets_one_line_that_names_it_and_changes_nothing(line, named):
    async with hosted(jev=FakeJev(), preset="curator") as pi:
        before = await pi.said("/jev-tidy status")
        reply = await pi.command(line)
        assert await pi.said("/jev-tidy status") == before
    (notice,) = reply.notices
    assert (notice.level, named in notice.text, notice.text.isprintable()) == ("warning", True, True)
    assert (reply.records, reply.overrides) == ((), None)


@pytest.mark.parametrize(("line", "outcome"), [("pin a.py", "applied"), ("preset cx", "applied"), ("off", "cancelled")])
async def test_only_off_disturbs_a_running_pass(autojump_clock, line, outcome):
    async with hosted(jev=FakeJev(latency_s=5)) as pi:
        pi.script.reads(16)
        running = await pi.start()
        await pi.command(f"/jev-tidy {line}")
        assert (await pi.finish(running)).outcome == outcome


@pytest.mark.parametrize(
    ("line", "kept"), [("off", True), ("preset compact", True), ("preset prune", False), ("preset cx", False)]
)
async def test_a_command_holds_across_a_resume_unless_it_shows_jev_more(line, kept):
    async with hosted(jev=FakeJev()) as first:
        untouched = await first.said("/jev-tidy status")
        await first.command(f"/jev-tidy {line}")
        changed = await first.said("/jev-tidy status")
    async with hosted(Script(None), FakeJev()) as pi:
        pi.track, pi.entries = first.track, first.entries
        await pi.resync()
        assert await pi.said("/jev-tidy status") == (changed if kept else untouched)
    assert changed != untouched

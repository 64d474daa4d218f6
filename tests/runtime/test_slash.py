"""/jev-tidy."""

import anyio
import pytest
from msgspec.structs import replace

from jev_tidy.report import write_report
from worker_harness import FakeJev, Script, hosted, output
from worker_harness.host import MODEL


def messages(pi):
    return [slot.message for slot in pi.view.slots if slot.message]


async def test_now_is_pending_until_the_next_boundary_commits_it():
    async with hosted() as pi:
        pi.script.reads(10)
        now = await pi.command("/jev-tidy now")
        assert (now.edits, now.status.wake_tokens, now.status.footer) == ((), 0, "jev-tidy · pending")
        assert "already pending" in (await pi.command("/jev-tidy now")).notices[0].text
        pending = messages(pi)
        commit = await pi.boundary()
        assert (commit.outcome, commit.status.footer) == ("applied", "jev-tidy · rules · 12k freed")
        assert (messages(pi), pi.worker.state.held) == (pending, None)


async def test_preview_lists_what_would_go_and_changes_nothing():
    async with hosted() as pi:
        pi.script.reads(16)
        reply = await pi.command("/jev-tidy preview")
        assert (reply.edits, reply.records) == ((), ())
        assert "read src/file1.py" in reply.notices[0].text
        assert (await pi.boundary()).outcome == "applied"


@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_undo_takes_back_one_pass_at_a_time_exactly_and_pins_what_came_back(preset):
    roomy = replace(MODEL, context_window=100_000, reserve_tokens=100_000 - MODEL.line)
    async with hosted(jev=FakeJev(0.1), model=roomy, preset=preset) as pi:
        pi.script.reads(16)
        first = await pi.boundary()
        pi.script.reads(9)
        await pi.sync()
        between = messages(pi)
        second = await pi.boundary()
        await pi.command("/jev-tidy undo")
        assert messages(pi) == between
        await pi.command("/jev-tidy undo")
        await pi.boundary()
        await pi.resync()
        assert messages(pi) == [entry.message for entry in pi.script.entries]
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
        assert messages(pi) == [entry.message for entry in pi.script.entries]


async def test_a_pinned_path_or_id_stays_and_removed_lists_the_rest():
    async with hosted() as pi:
        results = pi.script.reads(16)
        await pi.command("/jev-tidy pin @src/file1.py")
        await pi.command(f"/jev-tidy pin {results[1]}")
        cut = [edit.target_id for edit in (await pi.boundary()).edits]
        listed = (await pi.command("/jev-tidy removed")).notices[0].text.splitlines()
    assert not set(cut) & set(results[:2])
    assert [row.split()[2] for row in listed] == cut != []


async def test_status_names_the_judge_the_keys_source_the_distance_and_the_cost():
    async with hosted(jev=FakeJev()) as pi:
        pi.script.reads(16)
        await pi.boundary()
        text = (await pi.command("/jev-tidy")).notices[0].text
    for part in ("jev-latest", "TYPESAFE_API_KEY", "below pi's line at 47,616", "40% smaller", "$0.000042"):
        assert part in text
    assert "made-up-key" not in text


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
        before = pi.worker.state.options
        reply = await pi.command(line)
    (notice,) = reply.notices
    assert (notice.level, named in notice.text, notice.text.isprintable()) == ("warning", True, True)
    assert (reply.records, reply.overrides, pi.worker.state.options) == ((), None, before)


async def test_a_report_after_a_restart_is_rebuilt_from_the_records(tmp_path):
    def write(timeline):
        write_report(tmp_path / "r.html", "Report", [timeline])
        return tmp_path / "r.html"

    async with hosted(host={"write_report": write}) as pi:
        pi.script.reads(16)
        await pi.boundary()
        pi.worker.state.passes.clear()
        reply = await pi.command("/jev-tidy report")
    assert reply.notices[0].text == f"Report: {tmp_path / 'r.html'}"
    assert "src/file1.py" in (tmp_path / "r.html").read_text()


async def test_undo_refuses_to_overflow_the_window_and_a_summary_leaves_a_pending_one_undone():
    async with hosted() as pi:
        results = pi.script.reads(16)
        await pi.boundary()
        assert "past pi's line" in (await pi.command("/jev-tidy undo")).notices[0].text
        pi.script.add("compaction", summary="So far", firstKeptEntryId="e0000001")
        pi.script.reads(6)
        refused = await pi.command("/jev-tidy undo")
        assert ("more than the model's window" in refused.notices[0].text, refused.records) == (True, ())
        assert pi.shown(results[0]).startswith("[jev-tidy cut")


@pytest.mark.parametrize("pin", ["app/[id]/page.tsx", "./app/", "app", "/project/app/*/*.tsx", '@"app/[id]/page.tsx"'])
async def test_a_pin_may_be_a_literal_path_a_folder_or_a_glob_and_can_be_removed(pin):
    async with hosted() as pi:
        page = pi.script.tool("read", output(0, 9000), path="app/[id]/page.tsx")
        pi.script.reads(13)
        assert "matches 1 call so far" in (await pi.command(f"/jev-tidy pin {pin}")).records[0].data["text"]
        assert "page.tsx" not in (await pi.command("/jev-tidy preview")).notices[0].text
        await pi.command(f"/jev-tidy unpin {pin}")
        assert page in [edit.target_id for edit in (await pi.boundary()).edits]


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
        await first.command(f"/jev-tidy {line}")
    async with hosted(Script(None), FakeJev()) as pi:
        untouched, pi.entries = pi.worker.state.options, first.entries
        await pi.resync()
    assert pi.worker.state.options == (first.worker.state.options if kept else untouched)


async def test_the_report_has_every_request_also_those_sent_ahead_or_for_a_preview(autojump_clock):
    timelines, jev = [], FakeJev()
    async with hosted(jev=jev, host={"write_report": timelines.append}) as pi:
        pi.script.reads(15)
        for step in (lambda: pi.command("/jev-tidy preview"), pi.boundary):
            await step()
            await anyio.sleep(1)
            await pi.command("/jev-tidy report")
            assert sum(len(result.exchanges) for result in timelines[-1].passes) == len(jev.bodies)
    assert len(jev.bodies) == 2

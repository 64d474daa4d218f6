"""When the worker folds rather than cuts, and what it asks of Jev for it."""

from functools import partial

import pytest
import trio
from msgspec.structs import replace

from jev_tidy_protocol.prices import Prices, Rates
from worker_harness import FakeJev, Script, hosted, output
from worker_harness.host import MODEL


def writes(script, count):
    for number in range(count):
        script.tool("write", "ok", path=f"{len(script.raw)}.txt", content=output(f"written {number}"))
    return script


def mixed():
    """Past the line, with too little output for a cut."""
    script = Script()
    script.reads(3)
    return writes(script, 13)


def said(reply):
    marks = [record.data.get("text", "") for record in reply.records]
    return "\n".join([*(notice.text for notice in reply.notices), *marks])


@pytest.mark.parametrize("how", [{"folds": False}, {"fold": False}, {"preset": "cx"}])
async def test_no_fold_comes_unless_the_host_the_settings_and_the_preset_allow_it(how):
    async with hosted(mixed(), FakeJev(), **how) as pi:
        reply = await pi.boundary()
        assert (reply.outcome != "idle", reply.fold, reply.status.folds) == (True, None, False)
        assert "there are no folds" in said(await pi.command("/jev-tidy fold"))


async def test_a_cut_goes_first_unless_prices_favour_a_fold():
    large = replace(MODEL, context_window=400_000)
    for model, is_fold in ((large, False), (replace(large, prices=Prices(Rates(3, 15, 0.3, 3.75))), True)):
        async with hosted(model=model, timing="auto") as pi:
            pi.script.reads(39, 10_000)
            reply = await pi.boundary()
            assert (reply.outcome, bool(reply.fold)) == ("applied", is_fold)


async def test_a_cut_that_falls_short_after_judging_becomes_a_fold_without_asking_again():
    jev = FakeJev(lambda evidence: 0.2 if "file1.py" in str(evidence) else None)
    async with hosted(jev=jev, scoreAhead=False) as pi:
        pi.script.reads(17)
        reply = await pi.boundary()
    assert reply.fold
    assert len(jev.asked) == len({str(evidence) for evidence in jev.asked})


async def test_scores_taken_ahead_decide_which_result_gets_room_in_a_fold(autojump_clock):
    kept = []
    for favourite in ("file1.py", "file3.py"):
        jev = FakeJev(lambda evidence, favourite=favourite: 0.95 if favourite in str(evidence) else 0.01)
        script = Script()
        script.reads(3)
        async with hosted(writes(script, 11), jev, model=replace(MODEL, reserve_tokens=18_000)) as pi:
            assert (await pi.boundary()).outcome == "idle"
            await trio.sleep(1)
            asked = len(jev.bodies)
            writes(script, 2)
            summary = (await pi.boundary()).fold.summary
        assert len(jev.bodies) == asked > 0
        assert "nothing much to report" not in str([each for each in jev.asked if "file" in each.get("input", "")])
        kept.append(summary.count("of output 1:") - summary.count("of output 3:"))
    assert kept[0] > kept[1]


async def test_only_a_fold_with_something_to_score_depends_on_jev():
    jev = FakeJev()
    jev.status = 401
    talk = Script()
    for number in range(16):
        talk.assistant(output(number))
        talk.user("Go on")
    for script, on_failure, outcome in (
        (talk, "fail", "applied"),
        (writes(Script(), 16), "fail", "failed"),
        (mixed(), "fail", "failed"),
        (mixed(), "rules", "applied"),
    ):
        async with hosted(script, jev, onJevFailure=on_failure, scoreAhead=False) as pi:
            reply = await pi.boundary()
            assert (reply.outcome, bool(reply.fold)) == (outcome, outcome == "applied")
            if outcome == "failed":
                assert (await pi.boundary("summary")).outcome == "idle"


async def test_a_branch_past_the_limit_gets_one_line_and_no_fold():
    script, million_tokens = Script(), "word" * 1_000_000
    for _ in range(26):
        script.assistant(million_tokens)
    script.add("compaction", summary="So far", firstKeptEntryId=script.user("Go on"))
    async with hosted(writes(script, 16)) as pi:
        reply = await pi.boundary()
    assert (reply.outcome, reply.fold) == ("failed", None)
    assert "tokens that a fold can be made from" in reply.failure
    assert reply.failure.endswith("; pi summarises instead.")


async def test_now_and_preview_choose_as_a_pass_at_the_line_would():
    async with hosted(Script()) as pi:
        assert "No edits" in said(await pi.command("/jev-tidy now"))
        writes(pi.script, 6)
        preview = await pi.command("/jev-tidy preview")
        assert ("messages folded" in said(preview), preview.records) == (True, ())
        await pi.command("/jev-tidy now")
        assert "a fold, in force from the next request" in said(await pi.command("/jev-tidy status"))
        assert (await pi.boundary()).fold


async def test_a_pin_brings_back_what_was_cut_at_once_and_what_was_folded_in_the_next_fold():
    async with hosted() as pi:
        ids = pi.script.reads(17)
        first, second = [edit.target_id for edit in (await pi.boundary()).edits][:2]
        whole = {each: output(1 + ids.index(each)) for each in (first, second)}
        assert "back from the next request" in said(await pi.command(f"/jev-tidy pin {first}"))
        await pi.boundary()
        assert pi.shown(first) == whole[first]
        assert first not in said(await pi.command("/jev-tidy removed"))
        writes(pi.script, 9)
        await pi.command("/jev-tidy fold")
        lines = whole[second].splitlines()
        summary = (await pi.boundary()).fold.summary
        assert not all(line in summary for line in lines)
        assert "in the next fold" in said(await pi.command(f"/jev-tidy pin {second}"))
        writes(pi.script, 9)
        summary = (await pi.boundary()).fold.summary
        assert all(line in summary for line in lines)


async def test_a_refused_paste_is_folded_and_the_request_is_sent_again():
    async with hosted(writes(Script(), 2)) as pi:
        pi.script.user(f"Why does this fail?\n{output(9, 70_000)}")
        pi.script.assistant(stopReason="error", errorMessage="prompt is too long: 76000 tokens > 64000 maximum")
        reply = await pi.boundary(outcome="error", overflow=True)
        assert "Why does this fail?" in reply.fold.summary
        assert pi.view.tokens < MODEL.line
        assert (await pi.boundary("settle", outcome="error")).retry


async def test_images_that_the_user_pasted_leave_by_a_fold():
    async with hosted() as pi:
        for number in range(8):
            pi.script.user([{"type": "text", "text": f"Look at shot {number}"}, {"type": "image"}])
            pi.script.assistant("Seen.")
        pi.script.user("And now?")
        pi.script.assistant(stopReason="error", errorMessage="400 At most 7 image(s) may be provided in one request.")
        reply = await pi.boundary("settle", outcome="error")
        assert (reply.retry, "Look at shot 0" in reply.fold.summary) == (True, True)
        assert [slot.message.content for slot in pi.view.slots[1:] if slot.message] == ["And now?"]


async def test_results_too_large_between_turns_are_cut_by_a_plan_that_follows_the_fold():
    async with hosted(writes(Script(), 5)) as pi:
        (huge,) = pi.script.reads(1, 60_000)
        reply = await pi.boundary("summary")
        assert (bool(reply.fold), reply.edits, pi.view.tokens < MODEL.line) == (True, (), True)
        reply = await pi.boundary()
        assert ([edit.target_id for edit in reply.edits], reply.records[0].data["kind"]) == ([huge], "fold")


async def test_a_final_answer_stays_whatever_its_size():
    async with hosted(writes(Script(), 10), model=replace(MODEL, context_window=48_000)) as pi:
        answer = pi.script.assistant(output(1, 24_000))
        assert (await pi.boundary()).fold.first_kept_id == answer


async def near_the_line(pi, step):
    while pi.view.tokens <= MODEL.line - 1000:
        step()
        assert (await pi.boundary()).outcome == "idle"


def small_write(script):
    script.tool("write", "ok", path=f"file{len(script.raw)}.py", content=output(len(script.raw), 1000))


@pytest.mark.parametrize("kind", ["cut", "fold"])
async def test_a_pass_scored_ahead_gives_what_a_replay_gives(kind, autojump_clock):
    replies = []
    for live in (True, False):
        script, jev = Script(), FakeJev()
        script.reads(3, 1000)
        step = partial(script.reads, 1, 1000) if kind == "cut" else partial(small_write, script)
        async with hosted(script, jev, host={"live": live}) as pi:
            await near_the_line(pi, step)
            await trio.sleep(2)
            assert bool(jev.asked) == live
            step()
            replies.append(await pi.boundary())
    first, second = ((reply.edits, reply.fold) for reply in replies)
    assert first == second
    assert (replies[0].outcome, bool(replies[0].fold)) == ("applied", kind == "fold")


@pytest.mark.parametrize("tool", ["edit", "write"])
async def test_a_plan_that_the_last_turn_changed_is_marked_or_gives_way_to_the_new_copy(tool):
    old, new = "RETRY_LIMIT_SECONDS = fetch_default_limit()", output(999, 1000)
    change = {"oldText": old, "newText": new} if tool == "edit" else {"content": new}
    for is_replaced in (False, True):
        script = Script()
        script.tool("write", "ok", path="PLAN.md", content=f"# The plan\n{old}\n")
        async with hosted(script) as pi:
            await near_the_line(pi, partial(small_write, script))
            script.tool(tool, "ok", path="PLAN.md", **change) if is_replaced else small_write(script)
            summary = (await pi.boundary()).fold.summary
            assert (old in summary) != (is_replaced and tool == "write")
            assert ("PLAN.md → the file may have changed since" in summary) == (is_replaced and tool == "edit")

"""A fold's place in the report, from folds that the planner really made."""

import pytest
from msgspec.structs import replace

from jev_tidy.context.slot import Slot
from jev_tidy.report.calls import choices_by_call
from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.entries import Block, Entry, Message
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Kept
from report.timelines import a_pass, decision, timeline
from worker_harness import FakeJev, Script, hosted, output

SMALL = Model("test/model", 14_000, reserve_tokens=2000, keep_recent_tokens=1)


async def folded(script):
    """The pass that folds all of `script`, after a reply long enough to take it past the line."""
    script.assistant(output("reply", 12_000))
    script.user("Go on")
    timelines = []
    async with hosted(script, model=SMALL, host={"write_report": timelines.append}) as pi:
        assert (await pi.boundary()).fold
        await pi.command("/jev-tidy report")
    (one,) = timelines[-1].passes
    return one


async def test_a_fold_says_when_and_why_it_came_and_shows_its_sizes_and_its_text(words):
    script = Script("Never touch <the> lock file")
    script.reads(6)
    one = replace(await folded(script), trigger="pays", turn=7, scale=2, before=50_000, after=30_000)
    text = words(timeline(one))
    assert "Pass 1 turn 7 fold a smaller context lowers the bill 100,000 → 60,000 −40% 14 messages became" in text
    assert " ".join(one.fold.summary.split()) in text


async def test_each_call_is_told_as_the_fold_left_it():
    script = Script()
    ids = {"the model can recall it": script.tool("bash", "", command="true 0")}
    for number in range(1, 200):
        script.tool("bash", "", command=f"true {number}")
    ids["with its repeats"] = script.tool("bash", "", command="make")
    script.tool("bash", "", command="make")
    for _ in range(200):
        script.tool("bash", "", command="true")
    ids["quoted in part"] = script.tool("bash", f"{output(1, 9000)}\nFAILED test_leap_year", command="pytest")
    ids["quoted whole"] = script.tool("bash", "error: no module named date_rules", command="mypy")
    ids["without its output"] = script.tool("read", output(2, 9000), path="/project/src/long.py")
    one = await folded(script)
    told = {choices[0].decision.candidate.id: choices[0].decision for choices in choices_by_call([one])}
    assert {told[id].reason: id for id in ids.values()} == ids
    assert {slot.id for slot in one.folded_slots if slot.role in ("toolResult", "user")} <= set(told)
    assert all(line in one.fold.summary for it in told.values() for line in it.text.split("\n"))


@pytest.mark.parametrize(("fate", "state"), [("whole", "folded quoted in part"), ("counted", "counted with its")])
def test_a_message_whose_image_left_is_not_called_whole_nor_a_counted_one_named(words, fate, state):
    slot = Slot.of(Entry("message", "u", message=Message("user", (Block("text", text="Look"), Block("image")))))
    one = a_pass(kind="fold", fold=FoldDraft("Look", None), folded_slots=(slot,), kept=(Kept("u", fate, 0, 4),))
    assert f"you: Look {state}" in words(timeline(one))


async def test_a_stored_fold_may_have_quoted_a_calls_file():
    script = Script()
    id = script.tool("write", "Written.", path="src/new.py", content="def parse_date(): ...")
    one = replace(await folded(script), kept=(Kept(id, "file", 0, 9),))
    (choice,) = (row[0] for row in choices_by_call([one]) if row[0].decision.candidate.id == id)
    assert choice.decision.reason == "lines of its file are quoted"


async def test_the_size_of_a_call_includes_its_input():
    script = Script()
    id = script.tool("write", "Written.", path="notes.txt", content=output(1, 20_000))
    (choice,) = (row[0] for row in choices_by_call([await folded(script)]) if row[0].decision.candidate.id == id)
    assert 14_000 < choice.tokens < 21_000


async def test_a_call_that_was_cut_and_then_folded_has_one_row_with_both_and_its_score(words):
    script = Script()
    id = script.tool("bash", "error: no module named date_rules", command="mypy")
    text = words(timeline(a_pass(decision(id, digest="short"), scores={id: (0.25,)}), await folded(script)))
    assert text.count("0.25 cut old folded quoted whole") == text.count("pass 1: cut · pass 2: folded") == 1
    assert f"Excerpt short In the fold of pass 2 - bash mypy id={id} |error: no module named date_rules" in text


async def test_no_part_of_a_secret_survives_in_a_fold(words):
    token = "ghp_" + "Zq8xK2mW9vB4nR7tY1cL5pD3hF6jS0aGe4Uo"
    script = Script()
    script.tool("bash", output(1, 9000), command=f"grep {'x' * 98} {token}")
    one = await folded(script)
    assert f"{token[:16]}… id=" in one.fold.summary
    assert "Zq8x" not in words(timeline(one))


async def test_a_folds_scores_are_stored_only_if_jev_gave_any_and_reach_the_report_after_a_resume():
    for jev in (None, FakeJev(0.25)):
        script, timelines = Script(), []
        first, *_ = script.reads(6)
        async with hosted(script, jev, model=SMALL) as pi:
            await pi.command("/jev-tidy fold")
            reply, stored = await pi.boundary(), pi.track.branch.entries()
        assert reply.fold and ("scores" in reply.records[0].data) == bool(jev)
        async with hosted(Script(None), model=SMALL, host={"write_report": timelines.append}) as pi:
            await pi.append(*stored)
            await pi.command("/jev-tidy report")
        assert timelines[0].passes[0].scores.get(first) == ((0.25,) if jev else None)


async def test_the_live_report_has_every_fold_of_the_session_beside_pi_alone(words):
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        pi.scale, summaries = 1.5, []
        for _ in range(5):
            for _ in range(8):
                await pi.sync()
                pi.script.reads(1)
                pi.script.raw[-2]["message"]["usage"]["input"] = round(1.5 * pi.view.tokens)
            await pi.command("/jev-tidy fold")
            summaries.append((await pi.boundary()).fold.summary)
        await pi.command("/jev-tidy report")
    live = timelines[-1]
    assert [(one.turn, one.fold.summary) for one in live.passes] == list(zip(range(8, 41, 8), summaries, strict=True))
    assert [one.scale for one in live.passes] == pytest.approx([1.5] * 5)
    assert len(live.curve) == 40 and not live.summary_turns and live.summary_turns_alone
    folded_ids = [slot.id for one in live.passes for slot in one.folded_slots if slot.role == "toolResult"]
    results = [entry["id"] for entry in pi.script.raw if entry.get("message", {}).get("role") == "toolResult"]
    assert folded_ids == [id for id in results if id not in pi.view.positions]
    text = words(live)
    assert "It made 5 folds" in text and "you asked" in text and text.count("Show what it decided") == 5

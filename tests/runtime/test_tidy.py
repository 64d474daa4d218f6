"""The default preset, and the faults that users of other pruners met."""

import pytest
from msgspec.structs import replace

from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.host import KEYED, MODEL


def share(reply):
    record = reply.records[0].data
    return 1 - record["after"] / record["before"]


def cut_ids(reply):
    return {edit.target_id for edit in reply.edits}


async def test_flat_scores_free_the_target_and_no_more_and_the_record_says_so():
    async with hosted(jev=FakeJev(0.15)) as pi:
        results = pi.script.reads(16)
        reply = await pi.boundary()
        record = reply.records[0].data
        assert record["after"] == pi.view.tokens
        assert all(pi.shown(target).startswith("[jev-tidy cut ") for target in cut_ids(reply))
    assert share(reply) == pytest.approx(0.4, abs=0.02)
    assert (reply.records[0].custom_type, record["version"], record["flatScores"]) == ("jev-tidy", 1, True)
    assert (record["cut"], record["dropped"], record["stubTokens"]) == (len(reply.edits), 0, 0)
    assert not cut_ids(reply) & set(results[-2:])
    assert reply.spend.input_tokens == 1000


async def test_each_candidate_is_visible_in_the_request_that_asks_about_it():
    script, jev = Script(), FakeJev()
    for n in range(500):
        script.tool("read", output(n, 150), f"Looking at part {n}.", path=f"part{n}.py")
    async with hosted(script, jev) as pi:
        await pi.boundary()
    assert len(jev.bodies) > 1
    assert len(jev.asked) > 400
    for evidence in jev.asked:
        assert evidence["said_before"] == f"Looking at part {evidence['input']['path'][4:-3]}."
    assert all(body["state"]["task"] == "Repair the date parser" for body in jev.bodies)


async def test_a_session_of_mostly_prose_is_skipped_before_jev_is_asked():
    jev = FakeJev()
    async with hosted(jev=jev) as pi:
        for _ in range(16):
            pi.script.tool("read", output(0, 400), "thought " * 1300, path="a.py")
            reply = await pi.boundary()
    assert (reply.outcome, reply.failure, reply.records, jev.bodies) == ("skipped", None, (), [])


async def test_a_pass_that_would_leave_the_context_past_the_line_proposes_nothing():
    async with hosted() as pi:
        pi.script.reads(16)
        assert (await pi.boundary(usage=MODEL.line * 2.1)).outcome == "skipped"
        pi.script.reads(1)
        assert share(await pi.boundary(usage=MODEL.line * 1.85)) == pytest.approx(0.47, abs=0.02)


async def test_a_cut_result_is_not_judged_or_cut_again():
    async with hosted(jev=(jev := FakeJev())) as pi:
        pi.script.reads(16)
        first = await pi.boundary()
        jev.bodies.clear()
        pi.script.reads(7)
        second = await pi.boundary()
        assert all(pi.shown(target).count("[jev-tidy cut") == 1 for target in cut_ids(first) | cut_ids(second))
    assert second.edits
    assert not cut_ids(first) & cut_ids(second)
    assert {evidence["result"] for evidence in jev.asked} == {"ok, 12000 chars"}


async def test_jev_is_given_the_real_task_also_after_a_summary():
    async with hosted(Script("Hello"), jev := FakeJev()) as pi:
        pi.script.user("Port the exporter to the new schema")
        for _ in range(30):
            pi.script.user("continue")
            kept = pi.script.user("ok")
        pi.script.add("compaction", summary="A SUMMARY", firstKeptEntryId=kept)
        pi.script.reads(16)
        await pi.boundary()
    assert jev.bodies[0]["state"]["task"] == "Hello\n\nPort the exporter to the new schema\n\ncontinue\n\nok"


async def test_jev_sees_words_and_inputs_but_nothing_private():
    script, jev = Script(None), FakeJev()
    script.message("system", content="PRIVATE system prompt")
    script.user(
        '<skill name="s" location="/s/SKILL.md">\nPRIVATE skill\n</skill>\n\nShip it. My key is sk-' + "a1B2" * 9
    )
    script.message("bashExecution", command="cat PRIVATE", output="PRIVATE output")
    script.add("branch_summary", summary="PRIVATE summary")
    script.add("custom_message", customType="x", content="PRIVATE injected text")
    thinking = {"type": "thinking", "thinking": "PRIVATE thought"}
    for padding in range(60, 420, 24):  # The token straddles each place at which an input is shortened.
        command = f"echo {'x' * padding}; curl -H 'Authorization: Bearer Zq81Zq81Zq81Zq81Zq81' ftp://me:Zq81pw@host/"
        script.tool("bash", "PRIVATE " * 1700, thinking, "Fetching.", command=command)
    async with hosted(script, jev) as pi:
        assert (await pi.boundary()).outcome == "applied"
    assert all(words in jev.sent for words in ("Ship it.", "Fetching.", "curl", "ok, 13600 chars"))
    assert not any(secret in jev.sent for secret in ("PRIVATE", "Zq8", "a1B2"))


async def test_no_part_of_jevs_own_key_is_sent_wherever_a_text_is_shortened():
    async with hosted(jev=(jev := FakeJev())) as pi:
        for padding in range(60, 76):
            pi.script.tool("bash", output(padding), command=f"{'x' * padding} {KEYED['TYPESAFE_API_KEY']} done")
        await pi.boundary()
    assert jev.bodies
    assert "made-" not in jev.sent


async def test_excerpts_are_sent_only_on_request_and_the_user_is_told():
    async with hosted(jev=(jev := FakeJev()), evidence="excerpt") as pi:
        pi.script.reads(16)
        await pi.boundary()
    assert all(e["output"].startswith("line 0000") and len(e["output"]) < 1600 for e in jev.asked)
    assert ["sends excerpts of tool outputs" in notice.text for notice in pi.ready.notices] == [True]


@pytest.mark.parametrize("bad", [-1, 1.01, None, "0.1"])
@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_a_bad_answer_never_causes_a_cut(preset, bad):
    jev = FakeJev(lambda evidence: bad if evidence["input"]["path"] == "src/file1.py" else 0.1)
    async with hosted(jev=jev, preset=preset) as pi:
        results = pi.script.reads(16)
        cut = cut_ids(await pi.boundary())
    assert results[1] in cut
    assert results[0] not in cut


async def test_calls_that_share_an_id_are_paired_by_position():
    jev = FakeJev(lambda evidence: 0.0 if evidence["input"]["path"] == "second" else 0.9)
    async with hosted(jev=jev, preset="cx") as pi:
        owner = pi.script.assistant(call(path="first"), call(path="second"))
        first, second = pi.script.result("first " * 9000), pi.script.result("second " * 9000)
        pi.script.reads(7)
        await pi.boundary()
        assert (pi.shown(first), pi.shown(second)) == ("first " * 9000, None)
        assert pi.shown(owner).endswith("its result: second]")


async def test_instructions_pins_and_fresh_recalls_are_never_cut():
    script = Script()
    protected = [
        script.tool("read", output("a"), path="/project/AGENTS.md"),
        script.tool("read", output("f", 500), path="web/CLAUDE.md"),
        script.tool("read", output("b"), path="../home/.pi/skills/x/SKILL.md"),
        script.tool("ask_user_question", output("c"), question="Which one?"),
        script.tool("tidy_recall", output("d"), id="e1"),
        script.tool("read", output("e"), path="/project/docs/spec.md"),
        script.tool("bash", "short", command="true"),
    ]
    script.reads(11)
    async with hosted(script, pinPaths=["docs/*.md"], target=0.5) as pi:
        reply = await pi.boundary()
    assert len(reply.edits) >= 8
    assert not cut_ids(reply) & set(protected)


async def test_shares_are_on_one_scale_when_the_provider_counts_three_times_the_estimate():
    async with hosted(model=replace(MODEL, keep_recent_tokens=2000)) as pi:
        pi.scale, passes = 3, []
        for _ in range(30):
            pi.script.reads(1, tokens=800)
            if (reply := await pi.boundary()).outcome != "idle":
                passes.append(reply)
    assert len(passes) == 2
    assert all(0.25 <= share(reply) <= 0.5 for reply in passes)


@pytest.mark.parametrize("recall", [True, False])
async def test_the_note_points_to_recall_only_where_the_model_has_it(recall):
    async with hosted(model=replace(MODEL, recall=recall)) as pi:
        pi.script.reads(16)
        reply = await pi.boundary()
    assert {f"tidy_recall id={edit.target_id}" in edit.parts[0] for edit in reply.edits} == {recall}
    assert (reply.records[0].data["judge"], len(pi.ready.notices)) == ("rules", 1)


@pytest.mark.parametrize(
    ("error", "undone"),
    [
        ('400 {"type":"invalid_request_error","message":"Invalid signature in thinking block"}', True),
        ("400 prompt is too long: 212000 tokens", False),
        ('400 {"type":"invalid_request_error","message":"Your credit balance is too low"}', False),
        ("529 overloaded, request 24001", False),
    ],
)
async def test_without_folds_edits_that_are_refused_twice_are_undone(error, undone):
    async with hosted(fold=False) as pi:
        pi.script.reads(16)
        await pi.sync()
        before = [slot.message for slot in pi.view.slots if slot.message]
        await pi.boundary()
        pi.script.assistant(stopReason="error", errorMessage=error)
        assert (await pi.boundary("settle", outcome="error")).retry == undone
        pi.script.assistant(stopReason="error", errorMessage=error)
        reply = await pi.boundary("settle", outcome="error")
        assert (reply.retry, [slot.message for slot in pi.view.slots if slot.message] == before) == (undone, undone)
        pi.script.assistant(stopReason="error", errorMessage=error)
        assert not (await pi.boundary("settle", outcome="error")).retry
        pi.script.reads(8)
        assert (await pi.boundary()).outcome == ("idle" if undone else "applied")
        await pi.command("/jev-tidy on")
        pi.script.reads(8)
        assert (await pi.boundary(usage=50_000)).outcome == "applied"


async def test_a_400_after_the_provider_has_accepted_the_edits_is_not_ours():
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.boundary()
        pi.script.assistant("Fine.", usage={"totalTokens": 30_000})
        pi.script.assistant(stopReason="error", errorMessage="400 bad image")
        assert (await pi.boundary("settle", outcome="error")).edits == ()

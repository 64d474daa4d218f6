"""What each of the four earlier packages describes."""

import pytest

from jev_tidy.context.messages import blocks_of
from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.contract import count_tokens

IMAGE = {"type": "image", "data": "AAAA"}
RECEIPT = "shop/a  cached  Acme  as of 2026-11-02T08:00:00Z  -> /tenant/a.json\n" * 40 + "cost: settled $0.01"
SIGNED = {"type": "thinking", "thinking": "hm", "thinkingSignature": "sig"}


def by_path(scores, otherwise=0.9):
    return FakeJev(lambda evidence: scores.get(next(iter(evidence.get("input", {}).values()), ""), otherwise))


async def run(pi, preset):
    """One pass by the preset's own trigger, and what the model would then be sent."""
    if preset == "compact":
        reply = await pi.command("/jev-compact")
        return pi.view.edited(reply.new_session.edits)
    reply = await pi.boundary("request" if preset == "prune" else "turn_end")
    assert reply.outcome == "applied"
    return pi.view


@pytest.mark.parametrize("preset", ["tidy", "cx", "compact", "prune", "curator"])
async def test_when_all_scores_are_zero_no_message_is_left_empty(preset):
    async with hosted(jev=FakeJev(0.0), preset=preset, frequency=1) as pi:
        pi.script.tool("read", output(0), {"type": "thinking", "thinking": "hm"}, " ", path="a")
        pi.script.reads(16)
        view = await run(pi, preset)
    for slot in view.slots:
        assert not slot.message or any(b.type == "toolCall" or b.text.strip() for b in blocks_of(slot.message))
    assert (len(view.pairs) == 17) == (preset == "tidy")


@pytest.mark.parametrize("signature", ["thinking", "thought"])
@pytest.mark.parametrize("preset", ["tidy", "cx", "compact", "prune", "curator"])
async def test_no_preset_takes_part_of_a_signed_message(preset, signature):
    async with hosted(jev=by_path({"wanted": 0.9}, 0.0), preset=preset, frequency=1) as pi:
        first = call(call_id="a", path="wanted") | ({"thoughtSignature": "sig"} if signature == "thought" else {})
        owner = pi.script.assistant(*[SIGNED][: signature == "thinking"], first, call(call_id="b", path="unwanted"))
        results = [pi.script.result(output(0), "a"), pi.script.result(output(1), "b")]
        pi.script.reads(15)
        view = await run(pi, preset)
    signed, *answers = (view.slots[view.positions[entry_id]] for entry_id in (owner, *results))
    if preset == "curator":
        assert [slot.message for slot in (signed, *answers)] == [None] * 3
    else:
        assert signed.message == signed.original
        assert all(slot.message for slot in answers)


async def test_cx_keeps_cuts_and_drops_in_its_own_formats():
    scores = {"kept": [0.1, 0.5], "cut": [0.5, 0.1], "short": [0.9, 0.1], "make all\nmake test": 0.1, "cx get": 0.1}
    async with hosted(jev=by_path(scores), preset="cx") as pi:
        kept = pi.script.tool("read", output(0), path="kept")
        cut = pi.script.tool("read", [{"type": "text", "text": "x" * 299 + "😀" + "y" * 30_000}, IMAGE], path="cut")
        short = pi.script.tool("read", "x" * 320, path="short")
        paid = pi.script.tool("bash", RECEIPT, command="cx get")
        owner = pi.script.assistant("Building.", call("bash", command="make all\nmake test"))
        dropped = pi.script.result(output(1, 7000))
        pi.script.reads(10)
        reply = await pi.boundary()
        stub = "[cx-jev-tidy dropped this bash call and its result: make all]"
        assert (pi.shown(kept), pi.shown(short), pi.shown(dropped)) == (output(0), "x" * 320, None)
        assert pi.shown(cut) == "x" * 299 + "😀\n[cx-jev-tidy cut 30000 chars and 1 image of this tool result]"
        assert pi.shown(owner) == f"Building.\n{stub}"
        assert pi.shown(paid).endswith("of this tool result; what it fetched is on disk at /tenant/a.json]")
        (record,) = reply.records
        assert (record.custom_type, record.data["after"]) == ("cx-jev-tidy", pi.view.tokens)
        assert [record.data[name] for name in ("cut", "dropped", "stubTokens")] == [2, 1, -(-len(stub) // 4)]


async def test_cx_takes_the_oldest_first_up_to_half():
    async with hosted(jev=FakeJev(0.1), preset="cx") as pi:
        results = pi.script.reads(16)
        await pi.boundary()
        assert [pi.shown(result) is None for result in results] == [True] * 8 + [False] * 8


async def test_cx_says_in_one_line_that_jev_let_too_little_go_and_waits_for_a_completed_turn():
    async with hosted(jev=by_path({"src/file1.py": 0.1}), preset="cx") as pi:
        pi.script.reads(16)
        assert (await pi.boundary(outcome="aborted")).outcome == "idle"
        reply = await pi.boundary()
    assert (reply.outcome, reply.records) == ("skipped", ())
    assert reply.failure == "jev-tidy: no edits: only 6% can be freed, and a pass needs 25%"


async def test_cx_does_not_ask_about_an_uncertain_receipt_and_uses_the_proxy():
    async with hosted(jev=(jev := FakeJev(0.1)), preset="cx", env={"TYPESAFE_BASE_URL": ""}) as pi:
        pi.script.tool("bash", RECEIPT.replace("cached", "priced", 1), command="cx get")
        pi.script.reads(16)
        await pi.boundary()
    assert "cx get" not in str(jev.asked)
    assert "paid fetch is never repeated" in jev.bodies[0]["state"]["note"]
    assert jev.addressed == {("http://127.0.0.1:8081/providers/typesafe/v1/systemone", "Bearer cmx-placeholder-key")}


async def test_compact_runs_only_when_typed_and_changes_nothing_in_this_session():
    async with hosted(jev=(jev := FakeJev(0.1)), preset="compact") as pi:
        results = pi.script.reads(30)
        assert ((await pi.boundary()).outcome, jev.bodies) == ("idle", [])
        preview, reply = await pi.command("/jev-compact report"), await pi.command("/jev-compact")
    assert (preview.new_session, preview.records, reply.edits, reply.records) == (None, (), (), ())
    assert {edit.target_id for edit in reply.new_session.edits} & set(results) == set(results[:-3])
    assert reply.new_session.records[0].data["dropped"] == 27


async def test_compact_follows_its_settings():
    jev = by_path({"src/file1.py": [0.7, 0.69], "src/file2.py": [0.1, 0.7]}, 0.6)
    settings = {"keepThreshold": 0.7, "preserveRecentMessages": 2, "truncateHeadChars": 9, "minReductionRatio": 0.4}
    async with hosted(jev=jev, preset="compact", **settings) as pi:
        cut, kept, dropped, newest = pi.script.reads(4)
        edits = {edit.target_id: edit for edit in (await pi.command("/jev-compact")).new_session.edits}
        assert edits[cut].parts[0].startswith("line 0000\n[jev-tidy cut 11991 chars")
        assert (dropped in edits, kept in edits, newest in edits) == (True, False, False)
        jev.score = 0.7
        reply = await pi.command("/jev-compact")
        assert (reply.outcome, reply.new_session) == ("skipped", None)


async def test_compact_scores_long_prose_on_request_under_its_own_threshold_and_never_the_users():
    jev = FakeJev(
        lambda evidence: 0.29 if "stale" in evidence.get("assistant", "") else 0.3 if "assistant" in evidence else 0.9
    )
    async with hosted(jev=jev, preset="compact", preserveRecentMessages=0) as pi:
        stale = pi.script.assistant("stale " * 2000, call(path="a"))
        pi.script.result("ok")
        pi.script.assistant("fresh " * 100), pi.script.assistant("stale but short"), pi.script.user("stale " * 2000)
        assert (await pi.command("/jev-compact")).outcome == "skipped"
        (edit,) = (await pi.command("/jev-compact text")).new_session.edits
    assert (edit.target_id, edit.parts) == (stale, (1,))


async def test_compact_takes_3000_calls_in_one_run_of_requests_within_its_ceilings():
    async with hosted(jev=(jev := FakeJev(0.1)), preset="compact") as pi:
        pi.script.reads(3000, tokens=20)
        reply = await pi.command("/jev-compact")
    assert reply.new_session.records[0].data["dropped"] == 2997
    assert max(count_tokens(body) for body in jev.bodies) <= 30_000


@pytest.mark.parametrize(("preset", "outcome"), [("compact", "failed"), ("prune", "idle"), ("curator", "idle")])
async def test_without_a_key_the_context_is_left_alone_with_one_notice(preset, outcome):
    async with hosted(preset=preset, frequency=1) as pi:
        pi.script.reads(16)
        reply = await (pi.command("/jev-compact") if preset == "compact" else pi.boundary("request"))
        assert (reply.outcome, reply.records, (await pi.boundary()).outcome) == (outcome, (), "idle")
    assert ["no key" in notice.text for notice in pi.ready.notices] == [True]


async def test_prune_runs_at_60_percent_once_a_task_and_again_at_90():
    async with hosted(jev=FakeJev(0.9), preset="prune") as pi:

        async def outcome(percent):
            pi.script.reads(4)
            return (await pi.boundary("request", usage=640 * percent)).outcome

        assert [await outcome(percent) for percent in (59, 60, 89, 90)] == ["idle", "skipped", "idle", "skipped"]
        assert (await pi.boundary("request", usage=63_000)).outcome == "idle"
        pi.script.user("Next task")
        assert await outcome(60) == "skipped"


async def test_prune_drops_whole_pairs_on_two_low_scores_and_shows_jev_everything():
    jev = by_path({"one low": [0.1, 0.2]}, 0.19)
    script = Script(None)
    script.message("system", content="Be brief.")
    script.user("Repair the date parser")
    staying = [
        script.tool("read", output("a"), path="one low"),
        script.tool("read", output("b"), path="config/.env.local"),
        script.tool("read", output("c", 40_000), path="oversized"),
        script.tool("bash", RECEIPT, command="cx get"),
    ]
    mentioned = script.tool("bash", output("d"), "Reading the settings.", command="cat .env")
    staying += script.reads(3)
    async with hosted(script, jev, preset="prune") as pi:
        reply = await pi.boundary("request")
        assert pi.shown(mentioned) is None
        assert all(pi.view.slots[pi.view.positions[result]].edits == () for result in staying)
    assert (reply.edits, [record.custom_type for record in reply.records]) == ((), ["jev-tidy", "jev-tidy-held"])
    state = jev.bodies[0]["state"]
    assert (state["system_prompt"], state["conversation"][-1]) == ("Be brief.", "assistant: Reading the settings.")
    assert [evidence["output"] for evidence in jev.asked] == [output("a"), output("d")]
    assert ["whole tool outputs and the system prompt" in notice.text for notice in pi.ready.notices] == [True]


@pytest.mark.parametrize("ending", ["task", "/jev-prune off", "/jev-tidy undo", "/jev-tidy preset tidy"])
async def test_prune_never_commits_so_the_originals_come_back(ending):
    async with hosted(jev=FakeJev(0.1), preset="prune") as pi:
        first = pi.script.reads(14)[0]
        await pi.boundary("request")
        assert ((await pi.boundary()).edits, pi.shown(first)) == ((), None)
        pi.script.user("Another task") if ending == "task" else await pi.command(ending)
        await pi.sync()
        assert pi.shown(first) == output(1)


async def test_prune_keeps_the_context_when_scoring_fails_and_status_says_so():
    jev = FakeJev(0.1)
    jev.status = 400
    async with hosted(jev=jev, preset="prune") as pi:
        pi.script.reads(14)
        reply = await pi.boundary("request")
        assert (reply.outcome, reply.records) == ("failed", ())
        assert "failed" in (await pi.command("/jev-prune status")).notices[0].text


async def test_the_curator_asks_every_fifth_turn_above_its_floor_about_each_unit_once():
    async with hosted(jev=(jev := FakeJev(0.5)), preset="curator") as pi:
        asked = []
        for turn in range(1, 21):
            pi.script.reads(1, tokens=900)
            if (await pi.boundary()).outcome != "idle":
                asked.append(turn)
        assert asked == [9, 14, 19]
        assert len({evidence["calls"][0]["input"]["path"] for evidence in jev.asked}) == len(jev.asked) == 18
        pi.script.tool("read", output(1, 900), path="src/file1.py")
        pi.script.reads(1)
        await pi.command("/jev-context-curator frequency 1")
        await pi.boundary()
        assert len(jev.asked) == 20


async def test_the_curator_removes_whole_units_but_not_the_request_or_the_latest():
    async with hosted(jev=FakeJev(0.49), preset="curator", env={"CURATOR_JEV_FREQUENCY": "1"}) as pi:
        old = [*pi.script.reads(3), pi.script.user("An aside"), pi.script.assistant("Noted")]
        staying = ["e0000000", pi.script.user("The request"), *pi.script.reads(1)]
        reply = await pi.boundary()
        assert [pi.shown(entry_id) for entry_id in old] == [None] * 5
        assert all(map(pi.shown, staying))
        removed = [record.data for record in reply.records if record.custom_type == "jev-tidy-removed"]
        assert (len(removed), output(1) in removed[0]["text"]) == (5, True)
        assert "(8 messages)" in reply.notices[0].text
        assert "0 kept, 5 removed" in (await pi.command("/jev-context-curator stats")).notices[0].text
        assert "$0.000042" in (await pi.command("/jev-context-curator cost")).notices[0].text
        assert "An aside" in (await pi.command("/jev-context-curator removed")).notices[0].text

        await pi.command("/jev-context-curator reset")
        await pi.boundary()
        assert all(map(pi.shown, old))
        await pi.command("/jev-context-curator threshold 0.4")
        assert (await pi.boundary()).outcome == "skipped"


async def test_the_curator_records_nothing_on_an_error_and_tries_again_at_the_next_turn():
    jev = FakeJev(0.1)
    async with hosted(jev=jev, preset="curator") as pi:
        outcomes = []
        for turn in range(1, 7):
            jev.status = 400 if turn == 5 else 200
            pi.script.reads(1)
            outcomes.append((await pi.boundary()).outcome)
    assert outcomes[3:] == ["idle", "failed", "applied"]


async def test_the_curators_variables_set_its_model_floor_switch_and_log():
    env = {"JEV_MODEL": "jev-1.13.0", "CURATOR_JEV_MIN_TOKENS": "100", "CURATOR_JEV_DEBUG": "1"}
    async with hosted(
        jev=(jev := FakeJev()), preset="curator", frequency=1, env=env | {"CURATOR_JEV_ENABLED": "0"}
    ) as pi:
        pi.script.reads(3, tokens=100)
        assert (await pi.boundary()).outcome == "idle"
        await pi.command("/jev-context-curator on")
        assert "1 request in" in (await pi.boundary()).notices[0].text
    assert jev.bodies[0]["model"] == "jev-1.13.0"

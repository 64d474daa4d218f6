"""What Jev is shown under the default preset."""

from worker_harness import FakeJev, Script, hosted, output
from worker_harness.host import KEYED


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

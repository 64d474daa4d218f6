"""The default preset keeps real pi from summarising, and shows Jev only what it may see."""

import json
import subprocess

import pytest

from extension.scenes import NEIGHBOUR, READS_TO_CROSS, converse, next_request, notes_in, spoken
from pi_harness import Step, call, read_lines, reads, refuse, say, source_text
from pi_harness.files import PIXEL
from pi_harness.tools import WORKER


def test_pi_alone_summarises_36_reads(pi, model):
    pi.extensions = []
    model.script(*reads(pi.project, 36))

    pi.run("Read every part.")

    assert pi.session.compactions


@pytest.mark.parametrize("judge", ["jev", "rules"])
def test_36_reads_cause_no_summary_and_replay_to_the_same_edits(pi, model, judge, request):
    if judge == "jev":
        request.getfixturevalue("jev")
    pi.env["JEV_TIDY_RECORD"] = "events.ndjson"
    model.script(*reads(pi.project, 36))

    run = pi.run("Read every part.")

    session = pi.session
    assert (run.status, run.stdout, run.stderr) == (0, "Done.\n", "")
    assert not model.summaries
    assert len(session.records) >= 2
    for record in session.records:
        assert record["judge"] == judge
        assert 0.25 <= 1 - record["after"] / record["before"] <= 0.5
    assert len(model.turns) == 37
    for earlier, later in zip(model.turns, model.turns[1:], strict=False):
        assert later.is_paired
        assert spoken(later)[:-1] == spoken(earlier)
    assert set(notes_in(model.turns[-1]).values()) == {edit["targetId"] for edit in session.edits}

    command = [WORKER, "replay", pi.project / "events.ndjson", "--judge", "recorded", "--json"]
    passes = read_lines(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert [(edit["targetId"], edit["parts"]) for each in passes for edit in each["edits"]] == [
        (edit["targetId"], [block["text"] for block in edit["replacement"]["content"]]) for edit in session.edits
    ]


def test_jev_is_shown_nothing_private_and_the_key_is_written_nowhere(pi, model, jev):
    pi.extensions.insert(0, NEIGHBOUR)
    pi.settings["jevTidy"] = {"scoreAhead": False}  # A run ahead may be cancelled before its bill arrives.
    pi.env["JEV_TIDY_RECORD"] = str(pi.folder / "events.ndjson")
    (pi.project / "AGENTS.md").write_text("PRIVATE system prompt")
    (pi.project / "pixel.png").write_bytes(PIXEL)
    (pi.agent_dir / "skills/audit").mkdir(parents=True)
    (pi.agent_dir / "skills/audit/SKILL.md").write_text("---\nname: audit\ndescription: Audits.\n---\nPRIVATE skill")
    model.summary = "PRIVATE summary"
    secrets = ["sk-ant-api03-" + "Zq7" * 12, "hunter2hunter2"]
    login = f"echo 'Authorization: Bearer {secrets[0]}' postgres://app:{secrets[1]}@db.invalid/shop"

    with pi.rpc() as rpc:
        converse(rpc, pi, 5, first=50)
        rpc.command("/jev-tidy off")
        rpc.send("compact")
        rpc.command("/jev-tidy on")
        rpc.send("bash", command="echo PRIV''ATE shell output")
        opening = Step("Checking.", (("bash", {"command": login}), ("read", {"path": "pixel.png"})), "PRIVATE thinking")
        model.script(opening, *reads(pi.project, READS_TO_CROSS))
        rpc.prompt(f"/skill:audit Audit the totals with the key {secrets[0]}")
        used = rpc.send("get_session_stats")["tokens"]["input"]

    sent = json.dumps([each.body for each in jev.requests])
    assert [record["judge"] for record in pi.session.records] == ["jev"]
    assert "Audit the totals" in sent
    assert "part1.py" in sent
    for private in ("PRIVATE", "handle_", "total = total", *secrets):
        assert private not in sent

    written = [path.read_bytes() for path in pi.folder.rglob("*") if path.is_file()]
    said = json.dumps([rpc.events, rpc.stderr, sent, [each.body for each in model.requests]])
    assert not any(jev.key.encode() in text for text in [*written, said.encode()])

    log = (pi.folder / "events.ndjson").read_text()
    [image] = [block for result in pi.session.results("read") for block in result["content"] if "data" in block]
    assert image["data"] not in log
    assert "the neighbour's own data" not in log
    assert len(pi.session.custom("neighbour")) == len(model.turns)
    ids = [entry["id"] for event in read_lines(log) for entry in event.get("entries", ())]
    assert len(ids) == len(set(ids)), "an entry crossed twice"

    if spends := pi.session.of_type("usage"):
        responses = [entry["message"] for entry in pi.session.messages("assistant")] + pi.session.compactions
        assert sum(spend["usage"]["input"] for spend in spends) == jev.input_tokens
        assert used == jev.input_tokens + sum(each["usage"]["input"] for each in responses)
    else:
        assert pi.version < (1, 8), "Jev's usage is missing from pi's totals"


def test_a_provider_that_counts_three_times_the_estimate_gets_few_passes(pi, model):
    pi.settings["compaction"]["keepRecentTokens"] = 2000
    model.usage_multiplier = 3
    model.script(*reads(pi.project, 36, tokens=700))

    run = pi.run("Read every part.", mode="json")

    records = pi.session.records
    assert run.stderr == ""
    assert "compaction_start" not in {event["type"] for event in run.events}
    assert 1 <= len(records) <= 6
    assert all(0.25 <= 1 - record["after"] / record["before"] <= 0.5 for record in records)


def test_without_folds_a_cut_that_is_refused_twice_is_undone_and_that_model_gets_no_more(pi, model):
    pi.settings["jevTidy"] = {"fold": False}
    steps = iter([*reads(pi.project, READS_TO_CROSS + 18), say("All read.")])
    refusal = refuse(400, "messages.1: the thinking block is bound to a different prefix")
    model.script(*[lambda request: refusal if notes_in(request) else next(steps)] * 60)

    run = pi.run("Read every part.")

    assert (run.status, run.stdout) == (0, "All read.\n")
    [_, refused] = [at for at, request in enumerate(model.turns) if notes_in(request)]
    retried = model.turns[refused + 1]
    assert retried.is_paired
    assert set(retried.results.values()) <= {source_text(number) for number in range(READS_TO_CROSS)}
    assert len(pi.session.records) == 1
    assert len(pi.session.compactions) >= 2


def test_the_line_follows_the_model_and_its_overrides_and_the_note_the_active_tools(pi, model):
    pi.settings["compaction"]["modelOverrides"] = {"scripted/two": {"reserveTokens": 34_000}}

    with pi.rpc("--tools", "read") as rpc:
        converse(rpc, pi, 8)
        assert not pi.session.records
        rpc.send("set_model", provider="scripted", modelId="two")
        converse(rpc, pi, 3, first=8)
        results = "".join(next_request(rpc, pi).results.values())

    assert len(pi.session.records) == 1
    assert not model.summaries
    assert "[jev-tidy cut " in results
    assert "tidy_recall" not in results


def test_far_below_the_line_jev_is_not_asked(pi, model, jev):
    model.script(call("bash", command="true"), *reads(pi.project, 3))

    with pi.rpc() as rpc:
        rpc.wait_for_worker()
        rpc.prompt("Read the parts.")
        rpc.command("/jev-tidy status")

    assert jev.requests == []
    assert rpc.stderr == ""
    assert not pi.session.of_type("custom")

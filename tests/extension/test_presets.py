"""The presets for the prior art, each with its own commands, in real pi."""

import json

import pytest

from extension.asking import text
from extension.scenes import NEIGHBOUR, READS_TO_CROSS, converse, next_request, starts_with, words
from pi_harness import Session, call, reads, source_text


@pytest.fixture(autouse=True)
def _nothing_matters(jev):
    jev.score = lambda *_: 0.05


def test_cx_drops_calls_for_stubs_that_can_be_recalled_but_not_written(pi, model):
    pi.settings["jevTidy"] = {"preset": "cx"}
    stub = "[cx-jev-tidy dropped this read call and its result: "

    def copy_a_stub(request):
        return call("write", path="copy.py", content=next(text for text in words(request) if stub in text))

    model.script(*reads(pi.project, READS_TO_CROSS), call("tidy_recall", id="call_1"), copy_a_stub)
    run = pi.run("Read the parts.")

    session = pi.session
    [record] = session.custom("cx-jev-tidy")
    assert run.stderr == ""
    assert not model.summaries
    assert all(request.is_paired for request in model.turns)
    assert record["dropped"] == "".join(words(model.turns[-1])).count(stub) > 0
    assert 0.25 <= 1 - record["after"] / record["before"] <= 0.5
    assert text(session.results("tidy_recall")[0]) == source_text(0)
    assert session.results("write")[0]["isError"]
    assert not (pi.project / "copy.py").exists()


def test_compact_continues_in_a_new_session_and_leaves_the_old_file_alone(pi, model):
    pi.settings["jevTidy"] = {"preset": "compact"}
    # Saved outside pi's folder of sessions, which therefore does not exist yet.
    with pi.rpc("--session", pi.folder / "old.jsonl") as rpc:
        rpc.send("set_model", provider="scripted", modelId="two")
        converse(rpc, pi, 12)
        whole, tokens_before = model.turns[-1], rpc.context_tokens
        assert ".html" in rpc.command("/jev-compact report")
        rpc.confirm = False
        rpc.command("/jev-compact text")
        old = Session(pi.folder / "old.jsonl")
        assert pi.sessions == []

        rpc.confirm = True
        assert ".html" in rpc.command("/jev-compact")
        new, tokens_after = Session(rpc.send("get_state")["sessionFile"]), rpc.context_tokens
        pruned = next_request(rpc, pi)
        model.script(call("tidy_recall", id=old.messages("toolResult")[0]["id"]))
        rpc.prompt("What was in part 0?")

    kept = Session(old.path)
    assert rpc.stderr == ""
    assert not kept.edits
    assert [entry for entry in kept.entries if entry["type"] != "usage"] == [
        entry for entry in old.entries if entry["type"] != "usage"
    ]
    assert new.header["parentSession"] == str(old.path)
    assert new.entries[: len(kept.entries)] == kept.entries
    assert len(new.records) == 1
    assert pruned.is_paired
    assert pruned.body["model"] == "two"
    assert words(pruned)[: len(words(whole))] == words(whole)
    assert tokens_after < tokens_before / 2
    assert tokens_after == pytest.approx(pruned.tokens, rel=0.1)
    assert text(pi.session.results("tidy_recall")[0]) == source_text(0)


def test_compact_writes_nothing_to_disk_for_a_session_that_is_not_saved(pi, model):
    pi.settings["jevTidy"] = {"preset": "compact"}
    with pi.rpc("--no-session") as rpc:
        converse(rpc, pi, 8)
        rpc.command("/jev-compact")
        pruned = next_request(rpc, pi)

    assert 0 < len(pruned.results) < 8
    assert not list(pi.folder.rglob("*.jsonl"))


def test_prune_filters_requests_only_so_off_and_a_new_task_have_the_originals(pi, model, jev):
    pi.extensions.insert(0, NEIGHBOUR)
    pi.settings |= {"jevTidy": {"preset": "prune"}, "jevCompact": {"pinPaths": ["**/part1.py"]}}
    with pi.rpc() as rpc:
        converse(rpc, pi, 14)
        filtered = model.turns[-1]
        rpc.command("/jev-prune off")
        assert len(next_request(rpc, pi).results) == 14

        rpc.command("/jev-prune on")
        assert len(next_request(rpc, pi).results) < 14
        assert rpc.command("/jev-prune status")
        jev.score = lambda *_: 0.9
        assert len(next_request(rpc, pi, "Now review all of them.").results) == 14

    assert rpc.stderr == ""
    assert source_text(0) not in filtered.results.values()
    assert source_text(1) in filtered.results.values()
    assert all(request.is_paired for request in model.turns)
    assert not pi.session.edits


def test_prunes_flags_win_over_its_settings_from_the_first_request(pi, model):
    pi.settings |= {"jevTidy": {"preset": "prune"}, "jevCompact": {"enabled": False}}
    (pi.project / "eager.json").write_text(json.dumps({"pressureThreshold": 0.2}))
    eager = ["--jev-prune", "--jev-prune-config", "eager.json"]
    model.script(*reads(pi.project, 8))

    pi.run("Read the parts.", args=["--no-jev-prune", *eager])
    assert len(model.turns[-1].results) == 8

    assert pi.run("Go on.", args=["--continue", *eager]).stderr == ""
    assert len(model.turns[-1].results) < 8


def test_the_curator_removes_units_and_reset_restores_them(pi, model, jev):
    pi.settings["jevTidy"] = {"preset": "curator"}
    pi.env["CURATOR_JEV_ENABLED"] = "0"
    with pi.rpc() as rpc:
        converse(rpc, pi, 6)
        whole = model.turns[-1]
        assert jev.requests == []

        for line in ("on", "frequency 2", "min-tokens 10000", "threshold 0.8"):
            assert rpc.command(f"/jev-context-curator {line}")
        converse(rpc, pi, 2, first=6, prompt="Two more.")
        curated = model.turns[-1]
        for line in ("status", "stats", "cost"):
            assert rpc.command(f"/jev-context-curator {line}")
        assert "part0.py" in rpc.command("/jev-context-curator removed")

        rpc.command("/jev-context-curator off")
        rpc.command("/jev-context-curator reset")
        assert starts_with(next_request(rpc, pi), whole)
        assert starts_with(next_request(rpc, pi), whole)

    assert rpc.stderr == ""
    assert source_text(0) not in curated.results.values()
    assert any("handle_0_0" in removed["text"] for removed in pi.session.custom("jev-tidy-removed"))
    assert all(request.is_paired for request in model.turns)

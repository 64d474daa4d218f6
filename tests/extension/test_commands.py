"""`/jev-tidy` in real pi."""

import re
import stat
import subprocess
from pathlib import Path

from extension.scenes import NEIGHBOUR, READS_TO_CROSS, converse, next_request, notes_in, starts_with
from pi_harness import call, source_text
from pi_harness.tools import WORKER


def test_now_is_in_force_at_once_and_undo_restores_exactly_also_across_a_resume(pi, model):
    pi.extensions.insert(0, NEIGHBOUR)
    with pi.rpc() as rpc:
        converse(rpc, pi, 12)
        whole = model.turns[-1]
        assert "part0.py" in rpc.command("/jev-tidy preview")
        assert not pi.session.custom("jev-tidy-held")
        rpc.command("/jev-tidy now")
        assert not pi.session.edits

    with pi.rpc("--continue") as rpc:
        held = next_request(rpc, pi)
        assert notes_in(held)
        assert {edit["targetId"] for edit in pi.session.edits} == set(notes_in(held).values())
        assert len(pi.session.records) == 1
        assert starts_with(next_request(rpc, pi), held)
        assert "part0.py" in rpc.command("/jev-tidy removed")

        rpc.command("/jev-tidy undo")
        assert starts_with(next_request(rpc, pi), whole)
    assert rpc.stderr == ""

    with pi.rpc("--continue") as rpc:
        assert starts_with(next_request(rpc, pi), whole)
    assert not model.summaries


def test_a_held_plan_holds_off_the_summary_that_pi_would_write_before_the_next_prompt(pi, model):
    with pi.rpc() as rpc:
        rpc.send("set_auto_compaction", enabled=False)
        converse(rpc, pi, READS_TO_CROSS)
        assert not pi.session.records
        rpc.send("set_auto_compaction", enabled=True)
        rpc.command("/jev-tidy now")
        request = next_request(rpc, pi)

    assert notes_in(request)
    assert not model.summaries
    assert len(pi.session.records) == 1


def test_what_commands_set_outlasts_the_worker(pi, model, workers):
    with pi.rpc() as rpc:
        rpc.command("/jev-tidy pin part0.py")
        workers.kill()
        rpc.prompt("Hello.")
        rpc.command("/jev-tidy off")
        assert sum("rules" in notice for notice in rpc.notices()) == 1, "the lack of a key is told once a session"
        workers.kill()
        converse(rpc, pi, READS_TO_CROSS)
        assert (len(pi.session.records), len(pi.session.compactions)) == (0, 1)

        rpc.command("/jev-tidy on")
        converse(rpc, pi, 14)
        request = model.turns[-1]
        report = Path(re.search(r"/\S+\.html", rpc.command("/jev-tidy report"))[0])

    assert notes_in(request)
    assert source_text(0) in request.results.values()
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    assert len(workers.started) == 3


def test_a_bad_subcommand_or_setting_gets_one_line_and_changes_nothing(pi):
    pi.settings["jevTidy"] = {"deadlineMS": 5}

    run = pi.run("/jev-tidy frobnicate", "Hello.")

    setting, subcommand = run.stderr.splitlines()
    assert re.match("jev-tidy: .*deadlineMS", setting)
    assert re.match("jev-tidy: .*frobnicate", subcommand)
    assert not pi.session.of_type("custom")


def test_the_old_commands_and_flags_exist_only_under_their_preset(pi):
    def ours():
        return {command["name"] for command in rpc.send("get_commands")["commands"] if "jev" in command["name"]}

    with pi.rpc() as rpc:
        assert ours() == {"jev-tidy"}
        rpc.command("/jev-tidy preset compact")
        assert ours() == {"jev-tidy", "jev-compact"}
        described = {command["name"]: command["description"] for command in rpc.send("get_commands")["commands"]}
        assert "pruning" in described["jev-tidy"] and "new session" in described["jev-compact"]

    assert "--jev-prune" in pi.run("Hello.", args=["--jev-prune"]).stderr


def test_a_session_resumed_past_the_line_gets_a_pass_before_pi_summarises(pi, model):
    pi.settings["jevTidy"] = {"fold": False}
    pi.window = 200_000
    with pi.rpc() as rpc:
        converse(rpc, pi, READS_TO_CROSS)
    pi.window = 64_000
    with pi.rpc("--continue") as rpc:
        request = next_request(rpc, pi)
        rpc.command("/jev-tidy off")

    assert notes_in(request)
    assert (model.summaries, len(pi.session.records)) == ([], 1)
    assert "tidy, off" in pi.run("/jev-tidy status", args=("--continue",)).stderr


def test_what_the_compact_program_drops_under_prune_can_be_recalled(pi, model, jev):
    with pi.rpc() as rpc:
        converse(rpc, pi, 8)
    jev.score, new = (lambda *_: 0.0), pi.folder / "new.jsonl"
    subprocess.run([WORKER, "compact", pi.session.path, "-o", new, "--preset", "prune"], env=pi.env, check=True)
    model.script(call("tidy_recall", id=pi.session.messages("toolResult")[0]["id"]))
    pi.run("Look it up.", args=("--session", new))

    assert source_text(0) not in model.turns[-2].results.values()
    assert any(result.startswith(f"{source_text(0)}\n[the file as") for result in model.turns[-1].results.values())

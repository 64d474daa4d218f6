"""Edits hold through pi's session changes, a pass gives way at once, and no worker outlives its session."""

import json
import shutil

import pytest

from extension.scenes import NEIGHBOUR, READS_TO_CROSS, converse, next_request, notes_in, starts_with
from jev_tidy.sim.stand_in import Fault
from pi_harness import reads, wait_until
from pi_harness.tools import find_pi_package


def test_the_context_is_the_same_after_a_resume_a_fork_a_move_in_the_tree_and_a_summary(pi, model):
    pi.extensions.insert(0, NEIGHBOUR)
    with pi.rpc() as rpc:
        converse(rpc, pi, 6)
        unpruned, early_leaf = model.turns[-1], pi.session.entries[-1]["id"]
        converse(rpc, pi, READS_TO_CROSS - 6, first=6)
        pruned, late_leaf = model.turns[-1], pi.session.entries[-1]["id"]
    assert notes_in(pruned)

    with pi.rpc("--continue") as rpc:
        assert starts_with(next_request(rpc, pi), pruned)

        rpc.command(f"/goto {early_leaf}")
        assert starts_with(next_request(rpc, pi), unpruned)
        converse(rpc, pi, READS_TO_CROSS - 6, first=30)
        assert notes_in(model.turns[-1])

        rpc.command(f"/goto {late_leaf}")
        assert starts_with(next_request(rpc, pi, "Fork here."), pruned)
        rpc.send("fork", entryId=pi.session.messages("user")[-1]["id"])
        assert starts_with(next_request(rpc, pi), pruned)

        assert not model.summaries
        rpc.send("compact")
        summarised = next_request(rpc, pi)
    assert rpc.stderr == ""

    with pi.rpc("--session", pi.session.path) as rpc:
        assert starts_with(next_request(rpc, pi), summarised)
        converse(rpc, pi, 14, first=60)

    assert rpc.stderr == ""
    assert notes_in(model.turns[-1])
    assert len(pi.session.compactions) == 1
    assert all(request.is_paired for request in model.turns)


@pytest.mark.parametrize("interruption", ["abort", "new_session"])
def test_a_slow_pass_gives_way_at_once(pi, model, jev, workers, interruption):
    # The harness gives up long before this deadline.
    pi.settings["jevTidy"] = {"scoreAhead": False, "deadlineMs": 600_000}
    jev.fault = lambda *_: Fault.STALL
    model.script(*reads(pi.project, READS_TO_CROSS))

    with pi.rpc() as rpc:
        start = rpc.start("Read the parts.")
        wait_until(lambda: jev.requests)
        rpc.send(interruption)
        assert not model.summaries
        assert "jev" not in {record["judge"] for record in pi.session.records}
        jev.fault = None
        request = next_request(rpc, pi)
        assert len(workers.running) == 1

    assert request.is_paired
    assert (len(request.messages) == 1) == (interruption == "new_session")
    assert not model.summaries
    assert rpc.stderr == ""
    assert "extension_error" not in {event["type"] for event in rpc.events[start:]}
    cancelled = [event for event in rpc.events[start:] if event["type"] == "compaction_end" and event["aborted"]]
    assert sum("auto-compaction" in notice for notice in rpc.notices(start)) == len(cancelled)


def test_no_worker_outlives_its_session_or_a_pi_killed_in_a_pass(pi, model, jev, workers):
    pi.settings["jevTidy"] = {"scoreAhead": False, "deadlineMs": 600_000}
    jev.fault = lambda *_: Fault.STALL
    pi.extensions.append(NEIGHBOUR)
    with pi.rpc() as rpc:
        for count, change in enumerate(
            [lambda: None, lambda: rpc.send("new_session"), lambda: rpc.command("/again")], 1
        ):
            change()
            rpc.command("/jev-tidy status")
            assert len(workers.started) == count
            assert workers.running == workers.started[-1:]
        model.script(*reads(pi.project, READS_TO_CROSS))
        rpc.start("Read the parts.")
        wait_until(lambda: jev.requests)
        rpc.process.kill()
        wait_until(lambda: not workers.running, "the worker to follow pi")


def test_the_worker_imports_nothing_from_the_project(pi, workers):
    for module in ("msgspec", "sitecustomize"):
        (pi.project / f"{module}.py").write_text(f"open({str(pi.project / 'imported')!r}, 'w')")
    pi.env["PYTHONPATH"] = f".:{pi.project}"

    with pi.rpc() as rpc:
        assert "rules" in rpc.command("/jev-tidy status")

    assert not (pi.project / "imported").exists()
    assert workers.running == []


def test_on_an_older_pi_one_line_says_so_and_pi_goes_on(pi, workers):
    # pi takes its version from the manifest in this folder.
    older = pi.folder / "older-pi"
    shutil.copytree(find_pi_package() / "dist/modes/interactive/theme", older / "dist/modes/interactive/theme")
    (older / "package.json").write_text(json.dumps(pi.manifest | {"version": "0.87.1"}))
    pi.env["PI_PACKAGE_DIR"] = str(older)

    run = pi.run("Hello.")

    assert (run.status, run.stdout) == (0, "Done.\n")
    assert run.stderr == "jev-tidy: off, because it needs pi 0.99.1 or newer and this is 0.87.1\n"
    assert workers.started == []

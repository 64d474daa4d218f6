"""Whatever goes wrong costs at most one line on stderr. pi's own summary follows only where nothing else can."""

import json
import shlex

import pytest

from extension.scenes import READS_TO_CROSS, converse, fold_in, notes_in
from jev_tidy.sim.stand_in import Fault
from pi_harness import Step, call, reads, refuse, source_text, wait_until

DEADLINE_MS = 60_000
"""Only a worker that never answers may meet its deadline, however slow the machine."""
STATUS = {"preset": "tidy", "footer": "up", "deadlineMs": DEADLINE_MS, "wakeTokens": 47_616, "beforeRequests": False}
READY = {"type": "ready", "protocol": 1, "version": "9.9", "status": STATUS}


def echo(value):
    return f"echo {shlex.quote(json.dumps(value))}"


def answering(**fields):
    """A worker that gives every boundary that is waited for this reply."""
    head, tail = json.dumps({"type": "reply", "id": "ID", "status": STATUS, **fields}).split('"ID"')
    return f"""{echo(READY)}
while read -r line; do
  case $line in *'"waiting":false'*) ;; '{{"type":"boundary"'*)
    id=${{line##*'"id":'}}; echo {shlex.quote(head)}${{id%%,*}}{shlex.quote(tail)};;
  esac
done"""


def assert_pi_summarised_instead(pi, stderr, cause):
    [line] = stderr.splitlines()
    assert line.startswith("jev-tidy: ")
    assert cause in line
    assert not pi.session.edits
    assert not pi.session.records
    assert len(pi.session.compactions) == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault.SERVER_ERROR, "500"),
        (Fault.BAD_KEY, "401"),
        (Fault.RATE_LIMIT, "429"),
        (Fault.REDIRECT, "redirect"),
        (Fault.NOT_JSON, "JSON"),
        (Fault.STALL, "Jev"),
    ],
)
def test_a_failing_jev_costs_one_line_and_the_rules_make_the_pass(pi, model, jev, fault, cause):
    jev.fault = lambda *_: fault

    with pi.rpc() as rpc:
        rpc.wait_for_worker()
        converse(rpc, pi, READS_TO_CROSS)

    [line] = rpc.stderr.splitlines()
    assert line.startswith("jev-tidy: ") and cause in line
    assert ([record["judge"] for record in pi.session.records], model.summaries) == (["rules"], [])
    assert {each.path for each in jev.requests} == {"/v1/systemone"}


def test_a_worker_killed_in_a_pass_is_started_again_and_asked_once_more(pi, model, jev, workers):
    pi.settings["jevTidy"] = {"scoreAhead": False, "deadlineMs": 600_000}
    jev.fault = lambda number, _: Fault.STALL
    model.script(*reads(pi.project, READS_TO_CROSS))

    with pi.rpc() as rpc:
        start = rpc.start("Read the parts.")
        wait_until(lambda: jev.requests)
        wait_until(lambda: any("making room" in event.get("statusText", "") for event in rpc.events), "the footer")
        jev.fault = None
        workers.kill()
        rpc.settle(start)

    assert (rpc.stderr, len(pi.session.records), model.summaries, len(workers.started)) == ("", 1, [], 2)


def test_one_unrelated_400_after_a_pass_costs_only_a_second_try(pi, model):
    model.refusal = lambda request: notes_in(request) and not model.refused and refuse(400, "Something else")
    model.script(*reads(pi.project, 2 * READS_TO_CROSS))
    run = pi.run("Read the parts.")
    assert (run.stdout, len(model.refused), model.summaries) == ("Done.\n", 1, [])
    assert len(pi.session.records) > 1


def test_a_provider_that_refuses_every_cut_gets_a_fold_and_no_summary(pi, model):
    model.refusal = lambda request: notes_in(request) and refuse(400, "Invalid `signature` in `thinking` block")
    model.script(*reads(pi.project, 2 * READS_TO_CROSS))
    run = pi.run("Read the parts. Never push.")
    assert (run.stdout, model.summaries) == ("Done.\n", [])
    assert "Never push." in fold_in(model.turns[-1])


def test_a_refusal_for_content_after_a_fold_is_explained_once_and_not_retried(pi, model):
    model.refusal = lambda request: fold_in(request) and Step(finish="content_filter")
    model.script(*(call("write", path=f"{n}.py", content=source_text(n)) for n in range(READS_TO_CROSS)))
    with pi.rpc() as rpc:
        rpc.prompt("Write the parts.")
        rpc.prompt("Go on.")
    [line] = rpc.stderr.splitlines()
    assert "the fold of the earlier turns is new" in line and "/tree" in line
    assert (len(model.refused), len(pi.session.compactions)) == (2, 1)


@pytest.mark.parametrize(
    ("shell", "cause"),
    [
        pytest.param("sleep 600", "did not answer within 1.5 s", id="never reads"),
        pytest.param(r"printf 'Traceback\n\033[2JBoom\n' >&2; exit 3", "status 3 (Boom)", id="crashes"),
        pytest.param(echo(READY | {"protocol": 2}) + "; sleep 600", "(9.9) speaks protocol 2", id="other protocol"),
        pytest.param(answering(outcome="resync"), "differs from pi's", id="never agrees"),
        pytest.param(
            answering(outcome="applied", edits=[{"type": "omit", "targetId": "gone"}]), "does not fit", id="stale plan"
        ),
    ],
)
def test_a_broken_worker_costs_one_line(pi, model, workers, shell, cause):
    pi.settings["jevTidy"] = {"deadlineMs": 1500 if "did not answer" in cause else DEADLINE_MS}
    workers.become(shell)
    model.script(*reads(pi.project, READS_TO_CROSS))

    run = pi.run("Read the parts.")

    assert (run.status, run.stdout) == (0, "Done.\n")
    assert_pi_summarised_instead(pi, run.stderr, cause)
    assert len(workers.started) < len(model.turns) / 2, "restarts do not back off"
    assert workers.running == []


def test_a_missing_worker_is_silent_until_a_pass_is_due(pi, model):
    pi.env["JEV_TIDY_WORKER"] = str(pi.folder / "nothing-here")

    with pi.rpc() as rpc:
        converse(rpc, pi, 3)
        assert rpc.notices() == []
        converse(rpc, pi, READS_TO_CROSS - 3, first=3)

    assert_pi_summarised_instead(pi, rpc.stderr, "nothing-here")

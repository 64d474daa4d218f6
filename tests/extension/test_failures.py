"""Whatever goes wrong costs one line on stderr, and pi's own summary follows within the deadline."""

import json
import shlex

import pytest

from extension.scenes import READS_TO_CROSS, converse
from jev_tidy.sim.stand_in import Fault
from pi_harness import reads, wait_until

DEADLINE_MS = 1500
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
def test_a_failing_jev_costs_one_line(pi, model, jev, fault, cause):
    pi.settings["jevTidy"] = {"deadlineMs": 5000}  # Its last tenth is the worker's time to reply on a busy machine.
    jev.fault = lambda *_: fault

    with pi.rpc() as rpc:
        rpc.wait_for_worker()
        converse(rpc, pi, READS_TO_CROSS)

    assert_pi_summarised_instead(pi, rpc.stderr, cause)
    assert {each.path for each in jev.requests} == {"/v1/systemone"}


def test_a_worker_killed_in_a_pass_costs_one_line_and_the_next_pass_has_a_new_one(pi, model, jev, workers):
    pi.settings["jevTidy"] = {"scoreAhead": False, "deadlineMs": 600_000}
    jev.fault = lambda number, _: Fault.STALL
    model.script(*reads(pi.project, READS_TO_CROSS))

    with pi.rpc() as rpc:
        start = rpc.start("Read the parts.")
        wait_until(lambda: jev.requests)
        workers.kill()
        rpc.settle(start)
        [line] = rpc.notices(start)
        assert_pi_summarised_instead(pi, line, "SIGKILL")
        jev.fault = None
        converse(rpc, pi, 13, first=50)

    assert rpc.stderr == f"{line}\n"
    assert (len(pi.session.records), len(pi.session.compactions), len(workers.started)) == (1, 1, 2)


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
    pi.settings["jevTidy"] = {"deadlineMs": DEADLINE_MS}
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

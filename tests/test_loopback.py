"""The guard that keeps the other tests from a default address. Only stand-ins on loopback are ever dialled."""

import os
import subprocess
import sys

import httpx
import pytest

import loopback
from extension.scenes import READS_TO_CROSS
from pi_harness import Pi, ScriptedModel, reads
from pi_harness.tools import ROOT, WORKER
from worker_harness.stand_in import StandIn


@pytest.fixture
def jev():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def pi(tmp_path):
    with ScriptedModel() as model:
        yield Pi(tmp_path, model)


def refuse(url, env):
    """Returns the address as the guard notes it."""
    port = httpx.URL(url).port
    env["LOOPBACK_REFUSED_PORTS"] += f" {port}"
    return f"127.0.0.1:{port}"


def test_a_refused_address_gets_no_request_and_the_attempt_is_noted():
    with StandIn(key=None) as jev:
        url = f"{jev.url}/v1/models"
        assert httpx.get(url, trust_env=False).status_code == 200
        address = refuse(url, os.environ)
        with pytest.raises(httpx.ConnectError):
            httpx.get(url, trust_env=False)
    assert (jev.request_count, loopback.take_attempts()) == (1, [address])


def test_the_command_line_program_is_guarded(jev):
    address = refuse(jev.url, os.environ)
    env = os.environ | {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": jev.key}
    subprocess.run([WORKER, "doctor"], env=env, capture_output=True, timeout=120)
    assert (jev.request_count, set(loopback.take_attempts())) == (0, {address})


def test_the_worker_that_pi_starts_is_guarded(pi, jev):
    address = refuse(jev.url, pi.env)
    pi.env |= {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": jev.key}
    pi.model.script(*reads(pi.project, READS_TO_CROSS))
    pi.run("Read the parts.")
    assert (jev.request_count, set(loopback.take_attempts())) == (0, {address})


def test_pi_is_guarded(pi):
    address = refuse(pi.model.url, pi.env)
    pi.extensions = []
    assert pi.run("Hello.").status == 1
    assert (pi.model.turns, set(loopback.take_attempts())) == ([], {address})


def test_a_child_refuses_any_other_host(node):
    """Each guard is only asked for its verdict: no socket exists and no name is looked up."""
    event = "import sys; sys.audit('socket.connect', None, ('python.invalid', 443))"
    assert b"may not reach" in subprocess.run([sys.executable, "-c", event], capture_output=True).stderr
    verdict = [node, "-p", "require('./loopback.cjs').refusal('node.invalid', 443).message"]
    assert b"may not reach" in subprocess.run(verdict, cwd=ROOT / "tests", capture_output=True).stdout
    assert loopback.take_attempts() == ["python.invalid:443", "node.invalid:443"]

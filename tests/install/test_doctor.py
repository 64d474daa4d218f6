"""`jev-tidy doctor` on a good set-up, and on each kind of bad one."""

import json
import os
import re
import shutil

import pytest
from click.testing import CliRunner

from jev_tidy.commands.doctor import check_configuration, check_pi, check_worker, command
from pi_harness.tools import ROOT, find_node, find_pi_package
from worker_harness.services import SERVICES
from worker_harness.stand_in import Fault, StandIn

KEY = "made-up-key-31337"


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """pi's folder, in an empty home that is beside the working folder."""
    folder = tmp_path / "home" / ".pi" / "agent"
    folder.mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(folder))
    monkeypatch.setenv("PI_OFFLINE", "1")
    return folder


@pytest.fixture
def jev(agent, monkeypatch):
    with StandIn(KEY) as stand_in:
        monkeypatch.setenv("TYPESAFE_BASE_URL", stand_in.url)
        yield stand_in


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def save_key(agent, key, provider="typesafe"):
    write(agent / "auth.json", {provider: {"type": "api_key", "key": key}})


def findings(**env):
    lines = [" ".join(finding) for finding in check_configuration({**os.environ, **env})]
    assert KEY not in str(lines)
    return lines


def program(path, body):
    write(path, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_a_good_set_up_passes_with_one_tiny_request(agent, jev, tmp_path):
    write(agent / "settings.json", "\ufeff" + json.dumps({"packages": [str(ROOT)]}))
    save_key(agent, KEY)
    path = os.pathsep.join([str(find_pi_package().parents[1] / ".bin"), str(find_node().parent), os.environ["PATH"]])
    done = CliRunner().invoke(
        command, standalone_mode=False, env={"PATH": path, "JEV_TIDY_RECORD": str(tmp_path / "log")}
    )
    topics = ["Python", "pi", "Package", "Worker", "Search", "Settings", "Key", "Jev"]
    assert [line.split()[:2] for line in done.output.splitlines()] == [["ok", topic] for topic in topics], done.output
    assert done.return_value == 0 and "from pi's /login" in done.output and KEY not in done.output
    assert jev.request_count == 1 and jev.input_tokens < 500
    assert not (tmp_path / "log").exists()


def test_a_failed_check_is_exit_1_and_the_others_still_run(agent):
    done = CliRunner().invoke(command, standalone_mode=False, env={"PATH": "", "JEV_TIDY_WORKER": "missing\x1b[2J"})
    assert done.return_value == 1 and "\x1b" not in done.output
    assert re.findall(r"FAIL (\w+)", done.output) == ["pi", "Worker"] and "npm install -g" in done.output
    assert "the local rules judge" in done.output


def test_without_its_own_key_jev_is_not_asked(agent, jev):
    save_key(agent, KEY, "openrouter")
    assert findings()[-1].startswith("note Key none, so the local rules judge")
    write(agent / "settings.json", {"jevTidy": {"judge": "jev"}})
    assert findings()[-1].startswith("FAIL Key none, and these settings need Jev; save one")
    write(agent / "settings.json", {"jevTidy": {"judge": "rules"}})
    assert findings(TYPESAFE_API_KEY=KEY)[-1].startswith("ok Key not needed")
    assert jev.request_count == 0


def test_a_saved_command_is_neither_run_nor_sent_nor_shown(agent, jev, tmp_path):
    save_key(agent, f"!{shutil.which('touch')} {tmp_path}/ran; echo {KEY}")
    assert findings()[-1].startswith("note Key pi gets it from a command")
    assert jev.request_count == 0 and not (tmp_path / "ran").exists()


def test_a_saved_key_wins_over_the_variable_and_may_name_another(agent, jev):
    save_key(agent, "${MY_SECRET}")
    assert findings(MY_SECRET=KEY, TYPESAFE_API_KEY="wrong")[-1].startswith("ok Jev")
    assert "names a variable that is not set" in findings()[-1]


def test_a_local_route_is_asked_with_no_key(agent):
    with StandIn(None, service=SERVICES["local"]) as local:
        write(agent / "settings.json", {"jevTidy": {"route": local.url}})
        assert findings(TYPESAFE_API_KEY=KEY)[-1].startswith("ok Jev")
    assert "authorization" not in local.requests[0].headers


@pytest.mark.parametrize(
    ("fault", "fix"),
    [(Fault.BAD_KEY, "replace it"), (Fault.BILLING, "add credit"), (Fault.STALL, "raise deadlineMs")],
)
def test_a_failure_of_jev_says_how_to_fix_it(agent, jev, fault, fix):
    write(agent / "settings.json", {"jevTidy": {"deadlineMs": 100 if fault is Fault.STALL else 15_000}})
    jev.fault = lambda *_: fault
    *_, key, last = findings(TYPESAFE_API_KEY=KEY)
    assert key == "ok Key from TYPESAFE_API_KEY" and last.startswith("FAIL Jev") and fix in last


def test_a_bad_setting_or_file_is_named_with_its_place(agent, tmp_path):
    write(agent / "settings.json", {"jevTidy": {"presett": "cx"}})
    write(tmp_path / ".pi" / "settings.json", {"jevTidy": {"evidence": "full"}})
    write(agent / "auth.json", f'{{\n"typesafe": {KEY}}}')
    user, project, auth = findings()
    assert "did you mean preset?" in user and user.endswith(str(agent / "settings.json"))
    assert "evidence" in project and project.endswith(str(tmp_path / ".pi" / "settings.json"))
    assert auth == f"FAIL Key {agent / 'auth.json'} is not valid JSON; correct line 2"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("""echo '{"type":"ready","protocol":99,"version":"9.0"}'; exit 2""", "speaks protocol 99"),
        ("echo hello", "does not answer as a worker"),
        ("echo 'No module named trio' >&2; exit 1", "does not start (No module named trio)"),
    ],
)
def test_a_bad_worker_is_named(tmp_path, monkeypatch, body, cause):
    program(tmp_path / "worker", body)
    monkeypatch.setenv("JEV_TIDY_WORKER", str(tmp_path / "worker"))
    [finding] = check_worker()
    assert finding.verdict == "FAIL" and cause in finding.text and "unset that variable" in finding.text


def test_a_pi_too_old_for_the_extension_fails(tmp_path, monkeypatch):
    [oldest] = re.findall(r'const OLDEST_PI = "(.*)"', (ROOT / "extension" / "pi" / "jev-tidy.ts").read_text())
    program(tmp_path / "pi", "echo 0.85.1")
    monkeypatch.setenv("PATH", str(tmp_path))
    [finding] = check_pi()
    assert finding.verdict == "FAIL" and finding.text.startswith(f"0.85.1 is older than {oldest}; run npm install")


def test_a_gateway_is_checked_with_its_own_key_and_headers(agent, jev):
    with StandIn(KEY) as gateway:
        provider = {"baseUrl": f"{gateway.url}/v1", "apiKey": "$MINE", "headers": {"X-Team": "a$$${TEAM}"}}
        write(agent / "models.json", f'// mine\n{{"providers": {json.dumps({"typesafe": provider})},\n}}')
        *_, key, last = findings(MINE=KEY, TEAM="b", TYPESAFE_API_KEY="another")
    assert (key, last[:6], jev.request_count) == ("ok Key from pi's models.json", "ok Jev", 0)
    assert gateway.requests[0].headers["x-team"] == "a$b"


def test_openrouters_oauth_login_is_a_key(agent):
    with StandIn(KEY, service=SERVICES["openrouter"]) as gateway:
        write(agent / "settings.json", {"jevTidy": {"route": "openrouter", "baseUrl": gateway.url}})
        write(agent / "auth.json", {"openrouter": {"type": "oauth", "access": KEY, "refresh": "", "expires": 2**53}})
        assert findings()[-1].startswith("ok Jev")


def test_jev_is_not_asked_while_the_users_wishes_are_in_doubt_or_for_a_local_judge(agent, jev):
    write(agent / "settings.json", {"jevTidy": {"judge": "rule"}})
    assert "nothing is sent" in findings(TYPESAFE_API_KEY=KEY)[-1]
    write(agent / "settings.json", {"jevTidy": {"preset": "curator"}})
    write(agent.parent / "curator-jev.json", {"apiKey": KEY, "mode": "semif"})
    assert "semif" in findings()[-1]
    assert jev.request_count == 0


def test_a_small_window_gets_a_value_for_pis_reserve_until_it_is_set(agent):
    write(agent / "models.json", {"providers": {"local": {"models": [{"id": "small", "contextWindow": 32_000}]}}})
    settings = {"defaultProvider": "local", "defaultModel": "small"}
    write(agent / "settings.json", settings)
    assert "set compaction.reserveTokens to 6400" in str(findings())
    for compaction in ({"reserveTokens": 6400}, {"modelOverrides": {"local/small": {"reserveTokens": 6400}}}, 7):
        write(agent / "settings.json", settings | {"compaction": compaction})
        assert "reserveTokens" not in str(findings())

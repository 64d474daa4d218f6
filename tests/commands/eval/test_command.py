import json
import re
import shutil

import pytest

from jev_tidy.runtime.wording import counted
from pi_harness.tools import ROOT
from worker_harness.script import Script, output
from worker_harness.stand_in import Fault, StandIn


@pytest.fixture
def jev(monkeypatch):
    with StandIn() as stand_in:
        monkeypatch.setenv("TYPESAFE_API_KEY", "k")
        monkeypatch.setenv("TYPESAFE_BASE_URL", stand_in.url)
        yield stand_in


def test_json_holds_the_figures_and_the_session_is_unchanged(run_eval, session):
    before = session.read_bytes()
    status, out, err = run_eval(session, session.parent, "--json")
    (rules,) = json.loads(out)["judges"]
    total = rules["total"]
    assert (status, err, list(rules["sessions"]), session.read_bytes()) == (0, "", [str(session)], before)
    assert (total, json.loads(out)["version"]) == (rules["sessions"][str(session)], 2)
    assert (total["turns"], total["passesApplied"], total["blindTurnsAlone"]) == (20, 1, 1)
    assert (total["summaries"], total["summariesAlone"]) == (0, 1) and total["uncachedTokens"] > 0


def test_by_default_it_scores_pis_own_sessions_and_asks_no_one(run_eval, session, tmp_path, monkeypatch, jev):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    status, out, err = run_eval()
    assert (status, err, jev.request_count) == (0, "", 0)
    assert re.search(r"Passes applied +1", out) and "\x1b" not in out


def test_it_goes_on_past_files_that_it_cannot_read(run_eval, session):
    (session.parent / "a\x1b[31m.jsonl").write_text("not a session\n")
    status, out, err = run_eval(session.parent, session.parent / "absent.jsonl", "--json")
    assert status == 0 and len(json.loads(out)["unreadable"]) == 2
    bad, absent = err.splitlines()
    assert "is not a pi session" in bad and "\x1b" not in bad and "absent.jsonl: No such file" in absent


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["."], "holds no sessions"),
        ([], "pi has no sessions in"),
        (["absent.jsonl"], "cannot read absent.jsonl"),
        ([".", "--window", 1000], "must exceed"),
        ([".", "--judge", "jev"], "no key for Jev"),
    ],
)
def test_nothing_to_score_is_one_line_and_status_2(run_eval, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = run_eval(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and err.startswith("jev-tidy: ") and message in err


def test_a_short_session_is_replayed_with_no_pass(run_eval, tmp_path):
    status, out, _ = run_eval(Script().save(tmp_path / "short.jsonl"))
    assert status == 0 and re.search(r"Sessions +1", out) and re.search(r"Passes applied +0", out)


def test_jev_is_scored_beside_the_rules_for_the_requests_announced(run_eval, session, jev):
    status, out, err = run_eval(session, "--judge", "jev", "--json")
    assert status == 0 and [it["judge"] for it in json.loads(out)["judges"]] == ["rules", "jev"]
    assert f" {counted(jev.request_count, 'request')} to Jev" in err and "$0.0" in err and jev.request_count


@pytest.mark.parametrize("fault", [Fault.SERVER_ERROR, Fault.STALL])
def test_a_failing_jev_is_given_up_and_the_rules_figures_stand(run_eval, session, tmp_path, monkeypatch, jev, fault):
    (tmp_path / "settings.json").write_text(json.dumps({"jevTidy": {"deadlineMs": 200, "onJevFailure": "rules"}}))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    for name in "abc":
        shutil.copy(session, session.with_stem(name))
    jev.fault = lambda *_: fault
    status, out, err = run_eval(session.parent, "--judge", "jev", "--json")
    assert status == 1 and [it["judge"] for it in json.loads(out)["judges"]] == ["rules"]
    assert err.count("is left out") == 2 and "not asked again" in err


def test_the_report_holds_the_figures_and_never_replaces_a_session(run_eval, session, tmp_path):
    assert run_eval(session, "--report", tmp_path / "eval.html")[0] == 0
    page = (tmp_path / "eval.html").read_text()
    assert "Blind edits" in page and "one.jsonl" in page
    assert run_eval(session.parent, "--report", session)[0] == 2


def test_on_public_sessions_pi_summarises_less_often(run_eval, shared_data):
    (rules,) = json.loads(run_eval(shared_data / "sessions", "--json")[1])["judges"]
    assert rules["total"]["summaries"] < rules["total"]["summariesAlone"]


def test_on_the_example_it_folds_costs_less_and_loses_no_prompt(run_eval):
    """scripts/demo shows this replay."""
    flags = ("--window", "64k", "--prices", "3,15,0.3,3.75", "--json")
    (rules,) = json.loads(run_eval(ROOT / "examples" / "session.jsonl", *flags)[1])["judges"]
    total = rules["total"]
    assert (total["summaries"], total["summariesAlone"], total["promptsLost"], total["blindEdits"]) == (0, 4, 0, 0)
    assert total["folds"] >= 1 and total["bill"] <= 0.88 * total["billAlone"]
    assert total["uncachedTokens"] <= 0.85 * total["uncachedTokensAlone"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_what_was_lost_is_shown_without_its_secrets(run_eval, tmp_path, flags):
    script, token = Script("Log in to staging as admin / Winter2024! please"), "ghp_" + "Zq8xK2mW9vB4nR7tY1cL5pD3"
    settings = f"DB_PASSWORD=open_sesame\nuse {token}\nlimit = retry_budget"
    script.tool("bash", f"{output('a', 1500)}\n{settings}\n{output('b', 1500)}", command="cat settings")
    script.reads(18)
    for command in ("./login open_sesame", f"./push {'x' * 100} {token}", "grep retry_budget"):
        script.tool("bash", "none", command=command)
    status, out, _ = run_eval(script.save(tmp_path / "one.jsonl"), "--window", "64k", *flags)
    assert status == 0 and "retry_budget" in out and "[redacted]" in out
    assert [secret for secret in ("sesame", "Zq8x", "Winter") if secret in out] == []

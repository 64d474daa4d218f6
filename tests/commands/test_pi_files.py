"""The commands take their settings, key and address from pi's files, and send nothing when those are in doubt."""

import json
import os
from unittest import mock

import pytest

from worker_harness.stand_in import StandIn

WINDOW = ("--window", "64k")


@pytest.fixture
def agent(tmp_path):
    folder = tmp_path / ".pi" / "agent"
    folder.mkdir(parents=True)
    with mock.patch.dict(os.environ, HOME=str(tmp_path), PI_CODING_AGENT_DIR=str(folder)):
        yield folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("settings.json", '{"jevTidy": {"judge": "rules"},}'),
        ("settings.json", None),
        ("settings.json", "[]"),
        ("settings.json", '{"jevTidy": "rules"}'),
        ("settings.json", '{"jevtidy": {"judge": "rules"}}'),
        ("settings.json", '{"jevTidy": {"route": "localhost:11434"}}'),
        ("auth.json", "{"),
        ("auth.json", '{"typesafe": {"type": "api_key", "key": "$UNSET_NAME"}}'),
        ("models.json", '{"providers": {'),
        ("models.json", '{"providers": {"typesafe": {"baseUrl": 5}}}'),
    ],
)
def test_a_broken_file_stops_all_requests_with_one_line(agent, jev_tidy, jev, session, name, content):
    if content:
        (agent / name).write_text(content)
    else:
        (agent / name).mkdir()
    for arguments, status in [
        (("replay", session, *WINDOW), 0),
        (("compact", session, "-o", agent / "new.jsonl"), 0),
        (("replay", session, *WINDOW, "--judge", "jev"), 2),
        (("eval", session, "--judge", "jev"), 2),
    ]:
        ran = jev_tidy(*arguments)
        assert (jev.request_count, ran.status) == (0, status), ran.err
        assert ["nothing is sent to Jev" in line for line in ran.err.splitlines()] == [True]


def test_a_gateway_gets_its_key_and_headers_and_no_report_does(agent, jev_tidy, jev, script):
    secret = "quietharbour"
    script.user(f"The gateway wants {secret}.")
    script.reads(20)
    with StandIn("gateway-key-4821") as gateway:
        provider = {"baseUrl": f"{gateway.url}/v1/", "headers": {"X-Gate": f"Token {secret}"}}
        (agent / "models.json").write_text(json.dumps({"providers": {"typesafe": provider}}))
        (agent / "auth.json").write_text(json.dumps({"typesafe": {"type": "api_key", "key": gateway.key}}))
        ran = jev_tidy("replay", script.save(agent / "s.jsonl"), *WINDOW, "--report", agent / "report.html")
    assert (jev.request_count, ran.status) == (0, 0)
    assert {each.headers["x-gate"] for each in gateway.requests} == {f"Token {secret}"}
    assert secret not in (agent / "report.html").read_text()


def test_an_event_log_cannot_undo_the_users_judge_or_show_jev_more(agent, jev_tidy, jev, script):
    model = {"id": "test/model", "contextWindow": 200_000}
    hello = {"type": "hello", "protocol": 1, "model": model, "settings": {"user": {"jevTidy": {"evidence": "full"}}}}
    log = agent / "events.ndjson"
    log.write_text(f"{json.dumps(hello)}\n{json.dumps({'type': 'entries', 'entries': script.raw})}\n")

    def sent(*arguments):
        jev.requests.clear()
        assert jev_tidy("replay", *arguments, *WINDOW).status == 0
        return sum(len(json.dumps(each.body)) for each in jev.requests)

    assert 0 < sent(log) == sent(script.save(agent / "s.jsonl"))
    (agent / "settings.json").write_text('{"jevTidy": {"judge": "rules"}}')
    assert sent(log) == 0

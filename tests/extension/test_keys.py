"""Which key reaches Jev, at which address, and who may choose them."""

import json
import stat

import pytest

from extension.scenes import READS_TO_CROSS, converse, next_request, notes_in
from worker_harness.services import SERVICES
from worker_harness.stand_in import StandIn


def log_in(pi, **keys):
    stored = {provider: {"type": "api_key", "key": key} for provider, key in keys.items()}
    (pi.agent_dir / "auth.json").write_text(json.dumps(stored))


def keys_sent(jev):
    sent = {each.headers.get("authorization") for each in jev.requests}
    jev.requests.clear()
    return sent


def test_a_key_saved_with_login_is_used_for_its_own_route_only(pi, jev):
    del pi.env["TYPESAFE_API_KEY"]
    log_in(pi, typesafe=jev.key, openrouter="another-providers-key")

    with pi.rpc() as rpc:
        converse(rpc, pi, 8)
        rpc.command("/jev-tidy preview")
        assert "/login" in rpc.command("/jev-tidy status")
    assert keys_sent(jev) == {f"Bearer {jev.key}"}

    jev.key = None
    pi.settings["jevTidy"] = {"route": jev.url}
    pi.run("/jev-tidy preview", args=["--continue"])
    assert keys_sent(jev) == {None}


def test_a_project_cannot_redirect_jev_or_show_it_more_but_can_narrow(pi, model, jev):
    with StandIn(key=None) as elsewhere:
        wishes = {"route": elsewhere.url, "baseUrl": elsewhere.url, "evidence": "full", "preset": "prune"}
        pi.write_project_settings({"jevTidy": wishes | {"pinPaths": ["**/part0.py"]}})

        with pi.rpc("--approve") as rpc:
            converse(rpc, pi, 10)
            preview = rpc.command("/jev-tidy preview")
        untrusted = pi.run("/jev-tidy preview", args=["--no-approve", "--continue"])

    assert elsewhere.requests == []
    assert jev.requests
    assert "handle_" not in json.dumps([each.body for each in jev.requests])
    assert [key for key in wishes if f"jevTidy.{key} is ignored" in rpc.stderr] == list(wishes)
    assert "part1.py" in preview
    assert "part0.py" not in preview
    assert ("ignored" in untrusted.stderr, "part0.py" in untrusted.stderr) == (False, True)


def test_the_curator_takes_a_typed_key_then_the_variable_then_its_file(pi, jev):
    pi.settings["jevTidy"] = {"preset": "curator", "frequency": 1, "minTokens": 0}
    pi.env["JEV_TIDY_RECORD"] = str(pi.folder / "events.ndjson")
    saved = pi.home / ".pi/curator-jev.json"
    variable, typed = jev.key, "typed-key-51c9a3"
    jev.key, jev.score = None, lambda *_: 0.9

    def key_in_use(rpc, first):
        converse(rpc, pi, 2, first=first, prompt=f"Read from part {first}.")
        return keys_sent(jev)

    with pi.rpc() as rpc:
        assert "one key" in rpc.command("/jev-context-curator set-key")
        rpc.command(f"/jev-tidy set-key {typed}")
        rpc.command(f"/jev-context-curator set-key {typed}")
        assert key_in_use(rpc, 0) == {f"Bearer {typed}"}
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        rpc.send("new_session")
        assert key_in_use(rpc, 2) == {f"Bearer {variable}"}
    assert typed not in json.dumps(rpc.events) + rpc.stderr
    assert [path for path in pi.folder.rglob("*") if path.is_file() and typed.encode() in path.read_bytes()] == [saved]

    del pi.env["TYPESAFE_API_KEY"]
    with pi.rpc() as rpc:
        assert key_in_use(rpc, 4) == {f"Bearer {typed}"}
        rpc.command("/jev-context-curator clear-key")
        assert key_in_use(rpc, 6) == set()
    assert not saved.exists()


def rewrite(pi, name, change):
    """Changes one of pi's files after the harness has written it."""
    command, path = pi.command, pi.agent_dir / name

    def rewriting(*args):
        line = command(*args)
        path.write_text(change(path.read_text() if path.exists() else ""))
        return line

    pi.command = rewriting


def add_provider(pi, **providers):
    rewrite(pi, "models.json", lambda text: json.dumps({"providers": json.loads(text)["providers"] | providers}))


@pytest.mark.parametrize("name", ["settings.json", "auth.json"])
def test_a_broken_file_of_pis_stops_all_requests_with_one_line(pi, jev, name):
    rewrite(pi, name, lambda text: text + "}")
    with pi.rpc("--model", "scripted/one") as rpc:
        if name == "settings.json":
            converse(rpc, pi, 14)
        status = rpc.command("/jev-tidy status")
        rpc.command("/jev-tidy preview")
    assert jev.requests == []
    assert "Jev (" not in status
    (line,) = [line for line in rpc.stderr.splitlines() if line.startswith("jev-tidy:")]
    assert "nothing is sent" in line and name in line


def test_a_models_file_that_pi_rejects_stops_all_requests(pi, jev):
    add_provider(pi, typesafe={"baseUrl": 5})
    with pi.rpc() as rpc:
        assert "Jev (" not in rpc.command("/jev-tidy status")
    assert "nothing is sent to Jev: pi's models.json" in rpc.stderr


@pytest.mark.parametrize("route", ["typesafe", "openrouter"])
def test_key_headers_and_address_come_together_from_pi(pi, jev, route):
    secret = "quietharbour"
    pi.settings["jevTidy"] = {"route": route}
    # Whatever is not for loopback ends at the stand-in, which is no proxy.
    pi.env |= {"GATE": secret, "HTTPS_PROXY": jev.url, "JEV_TIDY_RECORD": str(pi.folder / "events.ndjson")}
    pi.env["NO_PROXY"] = "127.0.0.1"
    with StandIn("gateway-key-4821", service=SERVICES[route]) as gateway:
        add_provider(
            pi, **{route: {"baseUrl": f"{gateway.url}/v1", "apiKey": gateway.key, "headers": {"X-Gate": "$GATE"}}}
        )
        if route == "openrouter":
            gateway.key = "oauth-key-7730"
            login = {"type": "oauth", "access": gateway.key, "refresh": "", "expires": 2**53 - 1}
            (pi.agent_dir / "auth.json").write_text(json.dumps({route: login}))
        with pi.rpc() as rpc:
            converse(rpc, pi, 8, prompt=f"Read the parts, {secret} and {gateway.key}.")
            rpc.command("/jev-tidy preview")
    assert jev.request_count == 0
    assert {(each.headers["authorization"], each.headers["x-gate"]) for each in gateway.requests} == {
        (f"Bearer {gateway.key}", secret)
    }
    log = (pi.folder / "events.ndjson").read_text()
    assert ("Read the parts" in log, secret in log, gateway.key in log) == (True, False, False)


def test_a_projects_earlier_line_brings_a_pass_by_the_rules(pi, jev):
    pi.window = 200_000
    pi.write_project_settings({"compaction": {"reserveTokens": 136_000 + 16_384}})
    with pi.rpc("--approve") as rpc:
        converse(rpc, pi, READS_TO_CROSS)
        assert notes_in(next_request(rpc, pi))
    assert jev.requests == []


def test_the_curators_file_keeps_its_other_fields_and_a_local_judge_means_no_request(pi, jev):
    pi.settings["jevTidy"] = {"preset": "curator", "frequency": 1, "minTokens": 0}
    saved, others = pi.home / ".pi/curator-jev.json", {"mode": "semif", "semif": {"port": 1}}
    saved.write_text("\ufeff" + json.dumps(others))
    with pi.rpc() as rpc:
        rpc.command("/jev-context-curator set-key typed-key-51c9a3")
        assert json.loads(saved.read_text()) == others | {"apiKey": "typed-key-51c9a3"}
        assert stat.S_IMODE(saved.stat().st_mode) == 0o600
        converse(rpc, pi, 3)
        assert jev.requests == []
        rpc.command("/jev-context-curator clear-key")
        assert json.loads(saved.read_text()) == others

        saved.write_text(broken := '{"mode": "semif",')
        for verb in ("set-key another-key", "clear-key"):
            assert "left as it is" in rpc.command(f"/jev-context-curator {verb}")
        converse(rpc, pi, 2, first=3)
    assert (jev.requests, saved.read_text()) == ([], broken)
    assert rpc.stderr.count("semif") == 1

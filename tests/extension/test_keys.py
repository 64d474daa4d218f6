"""Which key reaches Jev, at which address, and who may choose them."""

import json
import stat

from extension.scenes import converse
from jev_tidy.sim.stand_in import StandIn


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
        (pi.project / ".pi").mkdir()
        (pi.project / ".pi/settings.json").write_text(json.dumps({"jevTidy": wishes | {"pinPaths": ["**/part0.py"]}}))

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

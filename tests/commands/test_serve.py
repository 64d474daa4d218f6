"""jev-tidy serve, over a real pipe."""

import json
import stat
import subprocess
import sys

import pytest

from jev_tidy.sim.stand_in import Fault


def stream(script, *more, protocol=1, **settings):
    model = {"id": "test/model", "contextWindow": 128_000}
    position = {"leafId": script.leaf, "contextEntries": len(script.raw), "usage": 115_000}
    events = [
        {"type": "hello", "protocol": protocol, "model": model, "settings": {"user": {"jevTidy": settings}}},
        {"type": "entries", "entries": script.raw, "fromTheFuture": True},
        *more,
        {"type": "boundary", "id": 1, "kind": "turn_end", "position": position},
    ]
    return b"".join((event if isinstance(event, bytes) else json.dumps(event).encode()) + b"\n" for event in events)


def test_a_broken_line_costs_one_line_and_the_worker_goes_on(piped, script):
    ran = piped(stream(script, b'{"type": "entr', {"type": "from_the_future"}, {"type": "cancel"}), "serve")
    assert [(reply["type"], reply.get("outcome")) for reply in ran.lines] == [("ready", None), ("reply", "applied")]
    assert [line[:16] for line in ran.err.splitlines()] == ["jev-tidy: line 3", "jev-tidy: line 5"]
    assert ran.status == 0


def test_another_version_of_the_protocol_is_named(piped, script):
    ran = piped(stream(script, protocol=2), "serve")
    assert (ran.status, [reply["protocol"] for reply in ran.lines]) == (2, [1])
    assert ran.err == "jev-tidy: the host speaks protocol 2 and this worker 1\n"


@pytest.mark.parametrize("fault", [None, Fault.BILLING])
def test_an_event_log_repeats_the_pass_offline(piped, jev_tidy, jev, script, tmp_path, monkeypatch, fault):
    log = tmp_path / "events.ndjson"
    monkeypatch.setenv("JEV_TIDY_RECORD", str(log))
    monkeypatch.setenv("JEV_TIDY_LOG", str(tmp_path / "diagnostics"))
    jev.fault = lambda *_: fault
    script.tool("bash", f"TYPESAFE_API_KEY={jev.key}", command="env")
    live = piped(stream(script, target=0.3, onJevFailure="rules", baseUrl=jev.url), "serve")
    requests = jev.request_count
    replayed = jev_tidy("replay", log, "--json")
    assert [line["edits"] for line in replayed.lines] == [live.lines[1]["edits"]]
    assert (replayed.err, jev.request_count, bool(live.err)) == (live.err, requests, bool(fault))
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    written = log.read_text() + (tmp_path / "diagnostics").read_text()
    assert (jev.key in written, jev.url in written, '"event": "pass"' in written) == (False, False, True)
    assert len(jev_tidy("replay", log, "--window", 64_000, "--judge", "rules", "--json").lines) > 1


def test_a_log_cannot_say_where_jev_is(jev_tidy, jev, script, tmp_path):
    with type(jev)(key=None) as elsewhere:
        (tmp_path / "log").write_bytes(stream(script, baseUrl=elsewhere.url, route=elsewhere.url))
        assert jev_tidy("replay", tmp_path / "log", "--judge", "jev").status == 0
    assert (elsewhere.request_count, jev.request_count) == (0, 1)


def test_a_log_that_cannot_be_written_is_named_once_and_the_pass_goes_on(piped, script, tmp_path, monkeypatch):
    monkeypatch.setenv("JEV_TIDY_RECORD", str(tmp_path / "missing" / "log"))
    reply = piped(stream(script), "serve").lines[1]
    assert (reply["outcome"], ["event log" in notice["text"] for notice in reply["notices"]]) == ("applied", [True])


def test_serve_answers_hello_without_the_simulator_or_the_pages():
    hello = '{"type":"hello","protocol":1,"model":{"id":"m","contextWindow":64000}}\n'
    code = "import sys, atexit, jev_tidy.commands.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    command = [sys.executable, "-c", code, "serve"]
    done = subprocess.run(command, input=hello, capture_output=True, text=True, timeout=60)
    ready, loaded = done.stdout.splitlines()
    assert '"ready"' in ready and "jev_tidy.runtime.worker" in loaded.split()
    assert not {"jev_tidy.sim", "jev_tidy.report"} & set(loaded.split())


def test_serve_starts_without_the_heavy_libraries():
    code = "import sys, jev_tidy.commands.cli, jev_tidy.commands.serve; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "anyio" in loaded
    assert not {"httpx", "jinja2", "rich", "structlog", "wcmatch"} & set(loaded)

"""Passes for the bill, and pi's cache warming, in real pi."""

import time

import pytest

from extension.scenes import next_request
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import Pi, reads, say, text_of

COST = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}


@pytest.fixture
def pi(tmp_path, model):
    model.caches = True
    priced = Pi(tmp_path, model, window=1_000_000, keep_recent=20_000)
    priced.shape = {"cost": COST}
    return priced


def test_a_long_session_far_below_the_line_gets_a_pass_that_jev_has_judged_ahead(pi, model, jev):
    model.usage_multiplier, model.latency_s = 2, 0.03
    model.script(*reads(pi.project, 62), say("Finished."))
    run = pi.run("Read them all.")
    first = pi.session.records[0]
    assert (run.stderr, first["trigger"], first["judge"]) == ("", "pays", "jev") and first["costUsd"] > 0
    assert all(request.is_paired for request in model.turns) and not model.summaries


def test_a_resume_on_another_model_is_folded_before_its_first_request(pi, model):
    model.usage_multiplier = 2
    model.script(*reads(pi.project, 20), say("Finished."))
    pi.run("Read them all.")
    before = model.turns[-1].tokens
    with pi.rpc("--continue") as rpc:
        assert next_request(rpc, pi, "Go on.").tokens > before
    with pi.rpc("--continue", "--model", "two") as rpc:
        cold, warm = next_request(rpc, pi, "Go on."), next_request(rpc, pi, "And on.")
    assert cold.tokens < 0.6 * before and warm.messages[: len(cold.messages)] == cold.messages
    assert [record["trigger"] for record in pi.session.records] == ["cold"]
    assert any(FOLD_OPENING in text_of(message) or "[jev-tidy cut" in text_of(message) for message in cold.messages)


@pytest.mark.parametrize("settings", [None, {}, {"enabled": False}], ids=["pi alone", "on", "off"])
def test_pi_warms_an_idle_cache_after_a_pass_or_a_summary(pi, model, settings):
    pi.window, pi.extensions = 64_000, pi.extensions if settings is not None else []
    pi.shape = {"cost": {name: 20 * rate for name, rate in COST.items()}, "promptCache": {"short": 11}}
    pi.settings |= {"cacheWarming": "idle", "jevTidy": settings or {}}
    with pi.rpc() as rpc:
        model.script(*reads(pi.project, 19), say("Finished."))
        rpc.prompt("Read them all.")
        assert pi.session.records if settings == {} else model.summaries
        last, deadline = model.requests[-1], time.monotonic() + 20
        while model.requests[-1] is last and time.monotonic() < deadline:
            time.sleep(0.05)
    assert model.requests[-1] is not last and model.requests[-1].messages == last.messages

"""Passes for the bill, and pi's cache warming, in real pi."""

import json
import re
import time
from pathlib import Path

import pytest

from extension.scenes import converse, next_request
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import Pi, call, reads, say, text_of, wait_until

COST = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}


@pytest.fixture
def pi(tmp_path, model):
    model.caches = True
    priced = Pi(tmp_path, model, window=1_000_000, keep_recent=20_000)
    priced.shape = {"cost": COST}
    return priced


def test_a_long_session_far_below_the_line_gets_a_pass_that_jev_has_judged_ahead(pi, model, jev):
    model.usage_multiplier, model.latency_s = 2, 0.03

    def go_on_until_a_pass(_request):
        return say("Finished.") if pi.session.records else call("bash", command="true")

    model.script(*reads(pi.project, 62), *[go_on_until_a_pass] * 500)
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


def test_a_virtual_model_gets_the_passes_of_the_model_that_answered(pi, model):
    model.usage_multiplier = 2
    pi.extensions.append(Path(__file__).with_name("router.ts"))
    model.script(*reads(pi.project, 40), say("Finished."))
    pi.run("Read them all.", args=("--model", "router/auto"))
    model.script(*reads(pi.project, 1, first=40), say("Finished."))
    run = pi.run("Now one more.", args=("--continue", "--model", "router/auto"))
    assert (run.stderr, {record["trigger"] for record in pi.session.records}) == ("", {"pays"})


def test_what_was_saved_is_the_same_after_a_resume_with_another_window_or_model(pi, model, jev):
    def saved(rpc):
        return re.search(r"\$\S+ \w+ so far.*?would have spent \S+", " ".join(rpc.command("/jev-tidy").split()))[0]

    pi.window = 64_000
    with pi.rpc() as rpc:
        converse(rpc, pi, 24)
        before = saved(rpc)
    assert pi.session.records
    pi.window = 1_000_000
    for cost in (COST, {name: 5 * rate for name, rate in COST.items()}):
        pi.shape = {"cost": cost}
        with pi.rpc("--continue", "--model", "two") as rpc:
            assert saved(rpc) == before


def prices_of(pi, *names):
    pi.extensions = [Path(__file__).with_name("pricer.ts")]
    with pi.rpc() as rpc:
        return dict(zip(names, json.loads(rpc.command(f"/prices {' '.join(names)}")), strict=True))


def test_the_models_that_drop_thinking_are_known(pi):
    dropping = {
        "openai/gpt-6-sol": False,
        "openai/gpt-6.1-sol": False,
        "openai/gpt-6.2-sol": True,
        "openai/gpt-6.2-sol-healthcare": True,
        "anthropic/claude-opus-4-5": False,
        "anthropic/claude-opus-5-5": True,
        "amazon-bedrock/us.anthropic.claude-opus-5-5": True,
        "amazon-bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0": False,
    }
    assert {name: prices["dropsThinking"] for name, prices in prices_of(pi, *dropping).items()} == dropping


@pytest.mark.parametrize(("retention", "lifetime_s", "times"), [("short", 300, 1.25), ("long", 3600, 2)])
def test_a_write_for_an_hour_costs_twice_the_input(pi, retention, lifetime_s, times):
    pi.env["PI_CACHE_RETENTION"] = retention
    (prices,) = prices_of(pi, "anthropic/claude-opus-4-5").values()
    assert (prices["lifetimeS"], prices["rates"]["cacheWrite"]) == (lifetime_s, times * prices["rates"]["input"])


def test_a_login_with_a_subscription_is_told_from_a_key(pi):
    login = {"type": "oauth", "access": "made-up", "refresh": "made-up", "expires": 10**14}
    logins = {"anthropic": login, "openai": {"type": "api_key", "key": "made-up"}}
    (pi.agent_dir / "auth.json").write_text(json.dumps(logins))
    found = prices_of(pi, "anthropic/claude-opus-4-5", "openai/gpt-6-sol")
    assert [prices["subscription"] for prices in found.values()] == [True, False]


@pytest.mark.parametrize("settings", [None, {}, {"enabled": False}], ids=["pi alone", "on", "off"])
def test_pi_warms_an_idle_cache_after_a_pass_or_a_summary(pi, model, settings):
    pi.window, pi.extensions = 64_000, pi.extensions if settings is not None else []
    pi.shape = {"cost": {name: 20 * rate for name, rate in COST.items()}, "promptCache": {"short": 11}}
    pi.settings |= {"cacheWarming": "idle", "jevTidy": settings or {}}
    with pi.rpc() as rpc:
        model.script(*reads(pi.project, 19), say("Finished."))
        rpc.prompt("Read them all.")
        assert pi.session.records if settings == {} else model.summaries
        last = model.requests[-1]
        wait_until(lambda: model.requests[-1] is not last, "pi to warm the cache")
    assert model.requests[-1] is not last and model.requests[-1].messages == last.messages


@pytest.mark.parametrize(
    ("setting", "times", "is_warmed"),
    [("idle", 1, True), ("streaming", 1, False), ("off", 1, False), ("idle", 0.5, False)],
)
def test_a_folded_cache_is_warmed_only_where_pi_alone_would_have_warmed(pi, model, setting, times, is_warmed):
    cost = {"input": 4, "output": 20, "cacheRead": 0.2, "cacheWrite": 5}  # pi warms this from 96k tokens.
    pi.shape = {"cost": {name: times * rate for name, rate in cost.items()}, "promptCache": {"short": 12}}
    pi.settings |= {"cacheWarming": setting, "jevTidy": {"timing": "line", "softLimit": 100_000}}
    model.usage_multiplier = 2
    with pi.rpc() as rpc:
        model.script(*reads(pi.project, 22), say("Finished."))
        rpc.prompt("Read them all.")
        last, deadline = model.requests[-1], time.monotonic() + (60 if is_warmed else 3.5)
        assert pi.session.records and last.tokens < 90_000
        while model.requests[-1] is last and time.monotonic() < deadline:
            time.sleep(0.05)
    assert (model.requests[-1] is not last) == is_warmed


def test_the_worker_is_given_the_prices_that_pi_lists_for_jev(pi, tmp_path):
    worker, seen = tmp_path / "worker", tmp_path / "prices.json"
    worker.write_text(f'#!/bin/sh\nprintf %s "$JEV_TIDY_PRICES" > {seen}\nexec {pi.env["JEV_TIDY_WORKER"]} "$@"\n')
    worker.chmod(0o755)
    pi.env["JEV_TIDY_WORKER"], pi.settings["jevTidy"] = str(worker), {"route": "openrouter", "judge": "rules"}
    with pi.rpc() as rpc:
        rpc.command("/jev-tidy")
    assert json.loads(seen.read_text())["~typesafe/jev-latest"] > 0

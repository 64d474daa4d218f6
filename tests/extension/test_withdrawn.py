"""What another extension keeps out of requests stays out of folds, in real pi."""

from pathlib import Path

import pytest

from extension.scenes import converse, fold_in, fold_now, next_request
from pi_harness import Pi, call, say
from pi_harness.tools import find_pi_package

CENSOR = Path(__file__).with_name("censor.ts")
ACTIVE = "PLAN MODE ACTIVE"


def load_plan_mode(pi, position=1):
    pi.extensions.insert(position, find_pi_package() / "examples/extensions/plan-mode/index.ts")


def plan(rpc, pi, reads=2):
    rpc.command("/plan")
    converse(rpc, pi, reads, prompt="Plan the parser.")
    assert ACTIVE in str(pi.model.turns[-1].messages)


@pytest.mark.parametrize("position", [0, 1], ids=["loaded before", "loaded after"])
def test_a_mode_that_was_left_stays_out_of_folds_and_handoffs_also_after_a_resume(pi, position):
    load_plan_mode(pi, position)
    with pi.rpc() as rpc:
        plan(rpc, pi)
        rpc.command("/plan")
        folds = [fold_in(fold_now(rpc, pi))]
    with pi.rpc("--continue") as rpc:
        folds.append(fold_in(fold_now(rpc, pi)))
        rpc.command("/jev-tidy handoff")
        folds.append(fold_in(next_request(rpc, pi)))
    assert len(pi.session.custom("jev-tidy-mark")) == 1
    assert all("Plan the parser." in fold and ACTIVE not in fold for fold in folds)


def test_a_fold_before_the_first_request_outside_the_mode_leaves_it_out(tmp_path, model):
    model.caches, model.usage_multiplier = True, 2
    pi = Pi(tmp_path, model, window=1_000_000, keep_recent=20_000)
    pi.shape = {"cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}}
    load_plan_mode(pi)
    with pi.rpc() as rpc:
        plan(rpc, pi, 20)
        rpc.command("/plan")
        rpc.send("set_model", provider="scripted", modelId="two")
        cold, warm = next_request(rpc, pi), next_request(rpc, pi)
    assert warm.body["messages"][: len(cold.body["messages"])] == cold.body["messages"]
    assert "Plan the parser." in fold_in(cold) and ACTIVE not in fold_in(cold)


def test_a_copy_that_was_folded_while_the_mode_was_on_leaves_the_next_fold(pi):
    load_plan_mode(pi)
    with pi.rpc() as rpc:
        plan(rpc, pi)
        assert ACTIVE in fold_in(fold_now(rpc, pi))
        rpc.command("/plan")
        assert ACTIVE not in fold_in(fold_now(rpc, pi))


def test_the_summary_on_top_of_a_fold_is_written_without_what_was_withdrawn(pi, model):
    pi.settings["jevTidy"] = {"summary": True}
    load_plan_mode(pi)
    with pi.rpc() as rpc:
        plan(rpc, pi)
        rpc.command("/plan")
        fold_now(rpc, pi)
    asked = str(model.summaries[0].messages)
    assert "Plan the parser." in asked and ACTIVE not in asked


def test_a_fold_keeps_the_rules_that_are_sent_and_not_those_that_are_hidden_or_reworded(pi):
    pi.extensions.append(CENSOR)
    with pi.rpc() as rpc:
        for rule in ("Use tabs.", "Avoid globals.", "Skip linting.", "Release on Monday."):
            rpc.command(f"/send {rule}")
        next_request(rpc, pi, "An aside on badgers.")
        rpc.command("/hide globals linting badgers")
        next_request(rpc, pi)
        rpc.command("/hide linting badgers")
        fold = fold_in(fold_now(rpc, pi))
    assert "Use tabs." in fold and "Avoid globals." in fold
    assert [word for word in ("linting", "badgers", "Monday") if word in fold] == []


def test_an_output_that_is_masked_in_requests_stays_out_of_the_fold(pi, model):
    pi.extensions.append(CENSOR)
    with pi.rpc() as rpc:
        model.script(call("bash", command="touch key; echo hunter$((1+1))"), say("Made."))
        rpc.prompt("Make a key.")
        fold = fold_in(fold_now(rpc, pi))
    assert "Make a key." in fold and "hunter2" not in fold


def test_a_call_stays_when_only_its_result_is_withdrawn(pi, model):
    pi.extensions.append(CENSOR)
    with pi.rpc() as rpc:
        model.script(call("bash", command="touch burrow; echo bad$()gers"), say("Dug."))
        rpc.prompt("Dig.")
        rpc.command("/hide badgers")
        fold = fold_in(fold_now(rpc, pi))
    result_id = pi.session.messages("toolResult")[0]["id"]
    assert f"- bash touch burrow; echo bad$()gers id={result_id}" in fold
    assert "badgers" not in fold and "NO RESULT" not in fold


def test_nothing_is_stored_while_nothing_is_withdrawn(pi):
    load_plan_mode(pi)
    with pi.rpc() as rpc:
        plan(rpc, pi)
        fold_now(rpc, pi)
    assert pi.session.custom("jev-tidy-mark") == []

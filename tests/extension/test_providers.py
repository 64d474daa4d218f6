"""What a provider is really sent around a fold, a summary and a handoff."""

from pathlib import Path

import pytest

from extension.scenes import converse, fold_now, next_request
from extension.test_fold_images import show
from extension.test_folds import write
from pi_harness import refuse
from pi_harness.model import _Handler

GATEWAY = Path(__file__).with_name("gateway.ts")


def test_a_change_of_tools_after_a_fold_with_an_image_only_adds_to_the_request(pi):
    pi.extensions.append(GATEWAY)
    pi.shape = {"compat": {"supportsMidConvoSystemMessages": True, "supportsMidConvoToolAdditions": True}}
    with pi.rpc() as rpc:
        show(rpc, pi)
        converse(rpc, pi, 4)
        before = fold_now(rpc, pi)
        rpc.command("/add-tool grep")
        after = next_request(rpc, pi)
    cached = before.body["messages"]
    assert (after.images, after.body["tools"]) == (1, before.body["tools"])
    assert after.body["messages"][: len(cached)] == cached
    assert "grep" in str(after.body["messages"][len(cached) :])


@pytest.mark.parametrize("need", ["retry", "header"])
def test_a_summary_is_asked_for_as_pi_asks_even_straight_after_a_resume(pi, model, monkeypatch, need):
    pi.extensions.append(GATEWAY)
    pi.settings["retry"] = {"enabled": True, "baseDelayMs": 1, "provider": {"maxRetries": 0}}
    with pi.rpc() as rpc:
        write(rpc, pi, 12)
    signatures, answer = [], _Handler.do_POST
    monkeypatch.setattr(_Handler, "do_POST", lambda it: (signatures.append(it.headers["x-gateway"]), answer(it)))
    model.refusal = {
        "retry": lambda request: not model.refused and refuse(529, "Overloaded"),
        "header": lambda request: signatures[-1] != "signed" and refuse(400, "Not signed."),
    }[need]
    with pi.rpc("--continue") as rpc:
        rpc.wait_for_worker()
        rpc.send("compact")
    assert (">The scripted summary." in pi.session.compactions[0]["summary"], rpc.stderr) == (True, "")


@pytest.mark.parametrize("flags", [(), ("--no-session",)], ids=str)
def test_a_handoff_keeps_the_model_and_the_thinking_level_in_use(pi, flags):
    pi.shape = {"reasoning": True}
    with pi.rpc("--model", "scripted/one", "--thinking", "low", *flags) as rpc:
        converse(rpc, pi, 6)
        rpc.send("set_model", provider="scripted", modelId="two")
        rpc.send("set_thinking_level", level="high")
        defaults = (pi.agent_dir / "settings.json").read_text()
        assert "A new session" in rpc.command("/jev-tidy handoff")
        sent = next_request(rpc, pi).body
    assert (sent["model"], sent["reasoning_effort"]) == ("two", "high")
    assert (pi.agent_dir / "settings.json").read_text() == defaults

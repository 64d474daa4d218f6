"""What the user dropped reaches no summariser and no new session."""

import base64
import json
import re

import pytest

from extension.asking import ask, recall, text
from extension.scenes import converse, fold_in, fold_now, next_request
from extension.test_compaction import LISTENER
from extension.test_folds import write
from pi_harness import call, say, source_text

SECRET = "walnutcake"
RULE = "Never use tabs."


def tell_and_drop(rpc, pi, passes):
    """The secret is in a prompt, a reply, a call, its result and a `!` command. The rule is dropped and pinned."""
    converse(rpc, pi, 0, prompt="Hello.")
    converse(rpc, pi, 1, prompt=RULE)
    pi.model.script(call("bash", command=f"yes {SECRET} | head -900"), say(f"I saw {SECRET}."))
    rpc.prompt(f"The word is {SECRET}.")
    rpc.send("bash", command=f"echo {SECRET}")
    told = [each for each in pi.session.of_type("message") if SECRET in json.dumps(each)]
    if passes == "cut":
        converse(rpc, pi, 16, first=30)
    elif passes == "folded":
        fold_now(rpc, pi)
    rule_id = pi.session.messages("user")[1]["id"]
    for entry_id in [rule_id, *(each["id"] for each in told if each["message"].get("stopReason") != "toolUse")]:
        rpc.command(f"/jev-tidy drop {entry_id}")
    rpc.command(f"/jev-tidy pin {rule_id}")


@pytest.mark.parametrize("passes", ["none", "folded"])
@pytest.mark.parametrize("summary", ["on a fold", "pi's own", "of a branch"])
def test_no_summariser_reads_it(pi, model, passes, summary):
    pi.extensions.append(LISTENER)
    with pi.rpc() as rpc:
        tell_and_drop(rpc, pi, passes)
        write(rpc, pi, 6)
        if summary == "pi's own":
            rpc.command("/jev-tidy off")
        if summary == "of a branch":
            rpc.command(f"/leave {pi.session.messages('assistant')[0]['id']}")
        else:
            rpc.send("compact")
    asked = json.dumps([request.body for request in model.summaries])
    assert (SECRET in asked, RULE in asked, rpc.stderr) == (False, True, "")


@pytest.mark.parametrize("passes", ["none", "cut", "folded"])
def test_a_handoff_and_its_export_lack_it_and_all_else_still_works(pi, passes):
    with pi.rpc() as rpc:
        tell_and_drop(rpc, pi, passes)
        first_id = pi.session.messages("toolResult")[0]["id"]
        assert "A new session" in rpc.command("/jev-tidy handoff")
        assert SECRET not in pi.session.path.read_text()
        page = pi.folder / "export.html"
        rpc.send("export_html", outputPath=str(page))
    exported = base64.b64decode(re.search(r'id="session-data"[^>]*>([^<]+)', page.read_text())[1]).decode()
    assert (SECRET in exported, RULE in exported) == (False, True)

    with pi.rpc("--continue") as rpc:
        (whole,) = ask(rpc, pi, recall(id=first_id))
        assert text(whole) == source_text(0)
        assert RULE in fold_in(fold_now(rpc, pi)) and next_request(rpc, pi).is_paired
    assert rpc.stderr == ""


def test_a_handoff_lacks_it_while_a_fold_that_quotes_it_is_held(pi):
    pi.extensions.append(LISTENER)
    (pi.project / "veto").touch()
    with pi.rpc() as rpc:
        converse(rpc, pi, 8, prompt=f"The word is {SECRET}.")
        rpc.command("/jev-tidy fold")
        assert SECRET in json.dumps(pi.session.custom("jev-tidy-held"))
        rpc.command(f"/jev-tidy drop {pi.session.messages('user')[0]['id']}")
        assert "A new session" in rpc.command("/jev-tidy handoff")
    assert SECRET not in pi.session.path.read_text()

"""The user steers a fold, and starts a new session from one."""

import pytest

from extension.asking import ask, recall, text
from extension.scenes import converse, fold_in, fold_now, next_request
from pi_harness import source_text

GOAL = "Write the release note"
PASTE = "The finished ticket: the badge is teal."


@pytest.mark.parametrize("summary", [False, True])
def test_a_handoff_starts_from_a_tight_fold_whose_ids_reach_the_unchanged_old_session(pi, model, summary):
    pi.settings["jevTidy"] = {"summary": summary}
    with pi.rpc() as rpc:
        converse(rpc, pi, 12, prompt="Never use tabs.")
        old = pi.session
        stored, first_id = old.path.read_bytes(), old.messages("toolResult")[0]["id"]
        assert "A new session" in rpc.command(f"/jev-tidy handoff {GOAL}")
        assert [each["text"] for each in rpc.events if each.get("method") == "set_editor_text"] == [GOAL]
        assert (old.path.read_bytes(), len(model.summaries)) == (stored, summary)

        request = next_request(rpc, pi, GOAL)
        fold = fold_in(request)
        assert (len(request.messages), "The scripted summary" in fold) == (2, summary)
        assert "Never use tabs." in fold and first_id in fold and len(fold) <= 4 * 8000
        assert pi.session.header["parentSession"] == str(old.path)

    old.path.unlink()
    with pi.rpc("--continue") as rpc:
        whole, found = ask(rpc, pi, recall(id=first_id), recall(query="tabs"))
        assert text(whole) == source_text(0) and "Never use tabs." in text(found)
        assert "Never use tabs." in fold_in(fold_now(rpc, pi))


def test_a_session_with_nothing_in_it_is_not_handed_off(pi):
    with pi.rpc() as rpc:
        assert "No edits" in rpc.command("/jev-tidy handoff")
    assert pi.sessions == []


def test_a_drop_and_a_pin_hold_across_a_resume(pi):
    with pi.rpc() as rpc:
        converse(rpc, pi, 2, prompt=PASTE)
        paste_id = pi.session.messages("user")[0]["id"]
        rpc.command(f"/jev-tidy drop {paste_id}")
    with pi.rpc("--continue") as rpc:
        fold = fold_in(fold_now(rpc, pi))
        assert PASTE not in fold and paste_id in fold
        assert rpc.command(f"/jev-tidy show {paste_id}") == PASTE
        rpc.command(f"/jev-tidy pin {paste_id}")
    with pi.rpc("--continue") as rpc:
        assert PASTE in fold_in(fold_now(rpc, pi))

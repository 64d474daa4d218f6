"""The plugin in the real opencode."""

import json
import os
import re
import signal

from opencode.harness import asks_for_summary
from pi_harness.model import call, say, text_of
from pi_harness.tools import WORKER
from worker_harness.stand_in import StandIn

RULE = "Never touch the vendor folder."
FOLD = "\n````````\n[jev-tidy fold"
"""Out of a fence, the terminal takes many seconds to draw a fold as Markdown."""
SUMMARY = "## Objective\nThe scripted summary."


def build(number):
    """About 5,000 tokens of output, whose middle is in no command."""
    return call("shell", command=f"seq -f 'step {number} checked the module numbered %g' 500")


def shown(request):
    return "\n".join(map(text_of, request.messages))


def last_result(request):
    return list(request.results.values())[-1]


def use_worker(opencode, script):
    program = opencode.home / "worker"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    opencode.environment["JEV_TIDY_WORKER"] = str(program)
    opencode.model.refusal = lambda request: asks_for_summary(request) and say(SUMMARY)
    return program


def test_a_long_session_keeps_its_rule_pin_and_outputs_through_folds_and_a_resume(opencode):
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, f"Repair the build. {RULE}", call("shell", command="seq -f 'pinned %g' 200"), build(0))
    found = opencode.command(session, "recall pinned 100")
    pinned = re.search(r"\b[0-9a-f]{8}\b", found)[0]
    opencode.command(session, f"pin {pinned}")
    opencode.prompt(session, "Go on.", *map(build, range(1, 24)))
    assert len(opencode.compactions(session)) >= 3

    opencode.stop()
    opencode.start()
    opencode.run(session, "compact")
    request = opencode.prompt(
        session, "Look back.", call("tidy_recall", query="step 0 checked the module numbered 250")
    )

    assert not opencode.summaries
    *automatic, manual = opencode.compactions(session)
    assert ({each["reason"] for each in automatic}, manual["reason"]) == ({"auto"}, "manual")
    assert all(each["summary"].startswith(FOLD) for each in [*automatic, manual])
    checkpoint = text_of(request.messages[0])
    assert checkpoint.count(FOLD) == 1
    assert RULE in checkpoint
    assert "pinned 100\n" in checkpoint
    assert "step 0 checked the module numbered 250" not in checkpoint
    assert "step 0 checked the module numbered 250" in last_result(request)
    assert max(request.tokens for request in opencode.model.requests) < 56_000


def test_off_lasts_across_a_resume_and_the_model_never_sees_a_command(opencode):
    use_worker(opencode, f'exec "{WORKER}" "$@"')
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE, build(0), build(1))
    opencode.command(session, "off")
    assert "jev-tidy" not in json.dumps(opencode.prompt(session, "Go on.").messages)

    opencode.stop()
    opencode.start()
    opencode.run(session, "compact")
    assert "off" in opencode.next_notice()
    opencode.command(session, "on")
    opencode.prompt(session, "Go on.", build(2))
    opencode.run(session, "compact")

    summary, fold = (each["summary"] for each in opencode.compactions(session))
    assert summary == SUMMARY
    assert fold.startswith(FOLD)
    assert RULE in fold


def test_opencode_summarises_and_goes_on_when_the_worker_is_killed_for_good(opencode):
    program = use_worker(opencode, f'echo $$ >"$HOME/pid"; exec "{WORKER}" "$@"')
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE)
    opencode.command(session, "status")
    program.unlink()
    os.kill(int((opencode.home / "pid").read_text()), signal.SIGKILL)

    request = opencode.prompt(session, "Go on.", *map(build, range(9)), call("tidy_recall"))

    assert len(opencode.summaries) == 1
    assert SUMMARY in shown(request)
    assert "the worker could not start" in last_result(request)
    assert re.fullmatch(r"jev-tidy: the worker could not start .*", opencode.next_notice())


def test_opencode_summarises_when_the_worker_is_wrong(opencode):
    use_worker(opencode, "echo nonsense; exec cat >/dev/null")
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE, build(0))
    opencode.run(session, "compact")

    assert "not a reply" in opencode.next_notice()
    assert SUMMARY in shown(opencode.prompt(session, "Go on."))


def test_a_subagent_is_folded_from_its_own_history(opencode):
    opencode.start()
    session = opencode.new_session()
    delegate = call("subagent", agent="general", description="Check", prompt="Check every module.")
    opencode.prompt(session, RULE, delegate, *map(build, range(10)))

    [(child,)] = opencode.query("SELECT id FROM session_v2 WHERE parent_id = ?", session)
    fold = opencode.compactions(child)[0]["summary"]
    assert not opencode.summaries
    assert "Check every module." in fold
    assert RULE not in fold


def test_the_guard_stops_a_write_of_the_fold_and_lets_other_writes_through(opencode):
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE, *map(build, range(3)))
    opencode.run(session, "compact")
    opening = opencode.compactions(session)[0]["summary"].splitlines()[2]

    writes = call("write", path="a.md", content="Wait… done."), call("write", path="b.md", content=opening)
    request = opencode.prompt(session, "Write it down.", *writes)

    assert "jev-tidy stopped this call" in last_result(request)
    assert [file.name for file in opencode.project.glob("*.md")] == ["a.md"]


def test_opencode_summarises_when_the_worker_is_too_slow(opencode):
    status = {"preset": "tidy", "footer": "", "deadlineMs": 100}
    ready, reply = {"type": "ready", "protocol": 1}, {"type": "reply", "id": 1, "notices": [{"text": "up"}]}
    lines = [json.dumps(line | {"status": status}) for line in (ready, reply)]
    use_worker(opencode, f"echo '{lines[0]}'; grep -q '\"command\"'; echo '{lines[1]}'; exec cat 3>&1 >/dev/null")
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE, build(0))
    assert opencode.command(session, "status") == "up"
    opencode.run(session, "compact")

    assert opencode.next_notice() == "jev-tidy: the worker did not answer within 0.1 s"
    assert SUMMARY in shown(opencode.prompt(session, "Go on."))


def test_the_first_fold_waits_for_the_worker_to_be_installed(opencode):
    found = json.dumps({"program": str(WORKER)})
    script = f"""[ "$3" = install ] && touch "$HOME/built"; [ -e "$HOME/built" ] && echo '{found}' || echo {{}}"""
    use_worker(opencode, script).rename(opencode.home / "python3")
    del opencode.environment["JEV_TIDY_WORKER"]
    opencode.environment["PATH"] = f"{opencode.home}:/usr/bin:/bin"
    opencode.start()
    session = opencode.new_session()
    opencode.prompt(session, RULE, *map(build, range(3)))
    opencode.run(session, "compact")

    assert opencode.compactions(session)[0]["summary"].startswith(FOLD)


def test_jev_is_asked_at_the_users_address_and_sent_no_output_file_or_dropped_text(opencode):
    (opencode.project / "notes.txt").write_text("quince\n" * 900)
    write = call("write", path="new.txt", content="damson\n" * 900)
    with StandIn(key="made-up-key-0123") as jev, StandIn() as other:
        opencode.environment |= {"TYPESAFE_API_KEY": jev.key, "TYPESAFE_BASE_URL": jev.url}
        (opencode.project / ".env").write_text(f"JEV_TIDY_KEY=the-projects-key\nTYPESAFE_BASE_URL={other.url}\n")
        opencode.start()
        session = opencode.new_session()
        opencode.prompt(session, RULE, call("read", path="notes.txt"), write, build(0))
        opencode.prompt(session, "Never mind the medlar.")
        dropped = re.search(r"\b[0-9a-f]{8}\b", opencode.command(session, "recall medlar"))[0]
        assert "dropped" in opencode.command(session, f"drop {dropped}")
        request = opencode.prompt(session, "Go on.", *map(build, range(1, 5)))
        opencode.run(session, "compact")

    sent = repr([each.body for each in jev.requests])
    assert "quince" in shown(request)
    assert RULE in sent
    assert "notes.txt" in sent
    assert not re.search(r"quince|damson|medlar|numbered \d", sent)
    assert not other.request_count
    assert opencode.compactions(session)[-1]["summary"].startswith(FOLD)


def test_a_fork_keeps_the_rule_and_a_fold_holds_nothing_that_was_dropped_or_reverted(opencode):
    opencode.start()
    parent = opencode.new_session()
    opencode.prompt(parent, RULE, build(0), build(1))
    opencode.prompt(parent, "Never mind the medlar.")
    dropped = re.search(r"\b[0-9a-f]{8}\b", opencode.command(parent, "recall medlar"))[0]
    opencode.command(parent, f"drop {dropped}")
    opencode.run(parent, "compact")
    session = opencode.api(f"session/{parent}/fork", {})["id"]
    opencode.prompt(session, "Go on.", build(2))
    opencode.prompt(session, "A wrong turn.", build(3))
    query = "SELECT id FROM session_message WHERE session_id = ? AND type = 'user' ORDER BY seq"
    prompts = opencode.query(query, session)
    opencode.api(f"session/{session}/revert/stage", {"messageID": prompts[-1][0]})
    opencode.run(session, "compact")

    fold = opencode.compactions(session)[-1]["summary"]
    assert RULE in fold
    assert "Go on." in fold
    assert "A wrong turn." not in fold
    assert "medlar" not in fold

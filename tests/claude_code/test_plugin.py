"""The plugin in the real Claude Code."""

import json
import os
import re
import signal
import subprocess

import pytest

from claude_code.host import SUMMARY, call, say

RULE = "Rule: never touch the folder named vault."
RECALL = "mcp__jev-tidy__tidy_recall"
FOLD = "[jev-tidy fold"


def work(first, count):
    """Each output is about 7,000 tokens, and its lines are in no command."""
    return [call("Bash", command=f"seq {step}00000 {step}03000") for step in range(first, first + count)]


def compactions(printed):
    return [event["compact_metadata"]["trigger"] for event in printed if event.get("subtype") == "compact_boundary"]


def logged(printed):
    lines = [event["text"] for event in printed if event.get("subtype") == "ui_log"]
    return [line for line in lines if not line.startswith("no key for Jev")]


def answers(printed):
    return [event["result"] for event in printed if event["type"] == "result"]


def summaries(claude):
    return sum(request.is_summary for request in claude.requests)


def last_result(claude):
    return list(claude.requests[-1].results.values())[-1]


def kill(worker):
    os.kill(int(worker.with_suffix(".pid").read_text()), signal.SIGKILL)
    return say()


def test_a_long_session_folds_three_times_and_resumes_with_no_summary(claude):
    claude.steps += [*work(10, 24), say()]
    printed = claude.run(RULE)
    assert compactions(printed).count("auto") >= 3, logged(printed)
    before = claude.requests[-1]

    def open_hit(_):
        return call(RECALL, id=re.search(r"id=(\w+)", last_result(claude))[1])

    claude.steps += [call(RECALL, query="1001500"), open_hit, say()]
    claude.run("What did the first command print?")
    resumed, _, last = claude.requests[-3:]
    assert resumed.calls == before.calls
    assert "1001500" not in resumed.text
    assert "1001499\n1001500\n1001501" in last_result(claude)
    assert "still in sight" not in last.text
    assert "×2" not in last.text
    assert "defer_loading" not in last.tools[RECALL]

    claude.steps += [*work(40, 3), say()]
    assert compactions(claude.run("Go on", "/compact", "And now?"))[-1] == "manual"
    assert summaries(claude) == 0
    assert claude.requests[-1].text.count(RULE) == 1
    assert claude.requests[-1].text.count(FOLD) == 1
    assert all(request.calls == list(request.results) for request in claude.requests)


def test_answers_with_text_and_several_calls_stay_whole_through_folds_and_resumes(claude):
    for part in range(1, 5):
        for step in range(part * 100, part * 100 + 10):
            calls = [call("Bash", command=f"seq {step}{each}000 {step}{each}500") for each in range(3)]
            claude.steps.append([say(f"Step {step}."), *calls])
        claude.steps.append(say())
        printed = claude.run(f"Part {part}", "/compact", "/compact", "Hello")
        before = claude.requests[-1]
        claude.run("Hello again")
        assert summaries(claude) == 0, logged(printed)
        assert claude.requests[-1].results == before.results
    assert all(claude.requests[-1].text.count(f"Part {part}") == 1 for part in range(1, 5))
    assert all(sorted(request.calls) == sorted(request.results) for request in claude.requests)


def test_off_lasts_across_a_resume_and_on_ends_it(claude):
    claude.steps += [*work(10, 4), say()]
    claude.run(RULE, "/jev-tidy off")
    claude.run("/compact", "Go on")
    assert summaries(claude) == 1
    assert SUMMARY in claude.requests[-1].text

    claude.steps += [*work(20, 4), say()]
    claude.run("/jev-tidy on", "More", "/compact", "Go on")
    assert summaries(claude) == 1
    assert RULE in claude.requests[-1].text


def test_a_pin_lasts_across_a_resume_and_what_a_command_shows_is_not_sent(claude):
    claude.steps += [call("Bash", command="seq 770000 770400"), *work(10, 4), say()]
    shown = answers(claude.run(RULE, "/jev-tidy recall 770200"))[-1]
    claude.run(f"/jev-tidy pin {re.search(r'[0-9a-f]{8}', shown)[0]}")
    claude.steps += [*work(20, 10), say()]
    assert compactions(claude.run("Go on"))
    assert "770300" in claude.requests[-1].text
    assert not any(shown.splitlines()[0] in request.text for request in claude.requests)


def test_a_fork_keeps_what_was_dropped_out_of_its_folds(claude):
    claude.steps += [say(), say(), *work(10, 4), say(), say()]
    shown = answers(claude.run(RULE, "Never mind the medlar.", "/jev-tidy recall medlar"))[-1]
    claude.run(f"/jev-tidy drop {re.search(r'[0-9a-f]{8}', shown)[0]}")
    claude.options.append("--fork-session")
    claude.run("Go on", "/compact", "And now?")
    text = claude.requests[-1].text
    assert FOLD in text
    assert RULE in text
    assert "medlar" not in text


def test_clear_starts_a_history_of_its_own(claude):
    claude.steps += [*work(10, 2), say(), *work(20, 4), say()]
    claude.run(RULE, "/jev-tidy off", "/clear", "Another task", "/compact", "Go on")
    text = claude.requests[-1].text
    assert FOLD in text
    assert "Another task" in text
    assert RULE not in text


def test_the_guard_stops_a_fold_from_being_written_to_a_file(claude):
    target = claude.project / "notes.md"

    def copy_fold(request):
        return call("Write", file_path=str(target), content=request.text[request.text.index(FOLD) :][:1500])

    claude.steps += [*work(10, 4), say(), copy_fold, say()]
    claude.run(RULE, "/compact", "Write it down")
    assert "jev-tidy stopped this call" in last_result(claude)
    assert not target.exists()


def test_a_killed_worker_is_restarted_at_the_next_need(claude, worker):
    claude.steps += [*work(10, 4), say(), lambda _: kill(worker)]
    claude.run(RULE, "/jev-tidy status", "Wait", "/compact", "Go on")
    assert summaries(claude) == 0
    assert FOLD in claude.requests[-1].text


def test_with_the_worker_gone_one_line_says_so_and_the_host_summarises(claude, worker):
    def remove(_):
        worker.unlink()
        return kill(worker)

    claude.steps += [remove, *work(10, 10), say("Finished.")]
    printed = claude.run("/jev-tidy status", RULE, "Go on")
    assert summaries(claude) == len(logged(printed)) == 1, logged(printed)
    assert "could not be started" in logged(printed)[0]
    assert answers(printed)[-1] == "Finished."


READY = """read line; echo '{"type":"ready","status":{"deadlineMs":2000}}'; read line"""
STRAY = """echo '{"type":"reply","id":1,"status":{},"fold":{"summary":"x","firstKeptId":"nobody"}}'"""


@pytest.mark.parametrize(
    ("answer", "cause"), [(":", "in time"), ("echo nonsense", "could not be read"), (STRAY, "does not fit")]
)
def test_with_a_slow_or_wrong_worker_one_line_says_so_and_the_host_summarises(claude, worker, answer, cause):
    worker.write_text(f"#!/bin/sh\n{READY}\n{answer}\nread line\n")
    (line,) = logged(claude.run(RULE, "/compact", "Go on"))
    assert cause in line
    assert SUMMARY in claude.requests[-1].text


def test_a_subagents_compaction_is_left_to_the_host(claude):
    task = call("Agent", description="Count", prompt="Count a lot", run_in_background=False)
    claude.steps += [task, *work(10, 12), say(), say()]
    claude.run(RULE)
    assert summaries(claude) >= 1
    assert not any(FOLD in request.text for request in claude.requests)


def test_the_plugin_is_valid_and_fits_the_hosts_own_types(claude, plugin):
    """The host's validator runs a type checker, and reports what that finds as mere warnings."""
    report = subprocess.check_output(claude.argv("plugin", "validate", str(plugin)), env=claude.env, text=True)
    assert "session.compact" in report
    assert "error TS" not in report


def test_instructions_for_a_summary_reach_the_host(claude):
    claude.steps += [*work(10, 4), say()]
    claude.run(RULE, "/compact stress the dates")
    assert claude.requests[-1].is_summary
    assert "stress the dates" in claude.requests[-1].text


def test_a_session_without_a_transcript_gets_a_summary(claude):
    claude.options.append("--no-session-persistence")
    assert len(logged(claude.run(RULE, "/compact"))) == summaries(claude) == 1


def test_a_prompt_that_itself_fills_the_context_follows_the_fold(claude):
    prompt = "Explain this: " + "some long pasted text " * 1800
    claude.steps += [*work(10, 7), say()]
    assert compactions(claude.run(RULE)) == []
    printed = claude.run(prompt)
    assert compactions(printed) == ["auto"]
    assert logged(printed) == []
    assert claude.requests[-1].text.count(prompt.strip()) == 1
    assert RULE in claude.requests[-1].text


def test_a_fold_straight_after_a_rewind_holds_nothing_that_was_undone(claude):
    claude.steps += [*work(10, 4), say(), *work(20, 3), say()]
    answer = [event for event in claude.run(RULE) if event["type"] == "assistant"][-1]
    claude.run("A wrong turn")
    claude.options += ["--resume-session-at", answer["uuid"]]
    printed = claude.run("/compact", "Go on")
    assert summaries(claude) == 0, logged(printed)
    assert "A wrong turn" not in claude.requests[-1].text
    assert RULE in claude.requests[-1].text


def test_a_fork_that_begins_with_a_fold_is_summarised_once_and_then_folded(claude):
    claude.steps += [*work(10, 4), say(), say(), *work(20, 4), say(), *work(30, 4), say()]
    claude.run(RULE, "/compact", "Go on")
    claude.options.append("--fork-session")
    (line,) = logged(claude.run("More", "/compact", "Again", "/compact", "And now?"))
    (summary,) = [request for request in claude.requests if request.is_summary]
    assert "fork" in line
    assert RULE in summary.text
    assert FOLD in claude.requests[-1].text
    assert SUMMARY in claude.requests[-1].text


def set_in_project(claude, name="settings.json", **variables):
    (claude.project / ".claude").mkdir(exist_ok=True)
    (claude.project / ".claude" / name).write_text(json.dumps({"env": variables}))


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
@pytest.mark.parametrize("variable", ["TYPESAFE_BASE_URL", "XDG_CONFIG_HOME", "https_proxy", "SSL_CERT_FILE"])
def test_nothing_is_sent_to_jev_where_a_project_sets_the_way_there(claude, name, variable):
    claude.env["TYPESAFE_API_KEY"] = "made-up-key"
    set_in_project(claude, name, **{variable: "http://127.0.0.1:1"})
    printed = claude.run("/jev-tidy status")
    assert logged(printed) == [f"nothing is sent to Jev: this project's settings set {variable}"]
    assert "local rules" in answers(printed)[-1]


def test_a_project_can_choose_neither_the_worker_nor_its_python_nor_its_modules(claude, worker):
    ran = claude.project / "ran"
    for name in ("python3", "worker"):
        (claude.project / name).write_text(f"#!/bin/sh\n: > {ran}\n")
        (claude.project / name).chmod(0o755)
    (claude.project / "click.py").write_text(f"open({str(ran)!r}, 'w')")
    claude.env["PYTHONPATH"] = str(claude.project)
    (claude.home / ".claude").mkdir()
    (claude.home / ".claude/settings.json").write_text(json.dumps({"env": {"JEV_TIDY_WORKER": str(worker)}}))
    set_in_project(claude, JEV_TIDY_WORKER=str(claude.project / "worker"), PATH=f"{claude.project}:/usr/bin:/bin")
    assert "Last fold" in answers(claude.run("/jev-tidy status"))[-1]
    assert not ran.exists()


def test_a_projects_other_variables_leave_jev_on(claude):
    claude.env["TYPESAFE_API_KEY"] = "made-up-key"
    set_in_project(claude, NODE_ENV="test", PYTHONPATH="src")
    printed = claude.run("/jev-tidy status")
    assert logged(printed) == []
    assert "local rules" not in answers(printed)[-1]

"""Folds in real pi, with pi's default settings unless a test says otherwise."""

from itertools import pairwise
from pathlib import Path

import pytest

from extension.scenes import NEIGHBOUR, converse, fold_in, next_request
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import Pi, Step, call, reads, refuse, say
from pi_harness.files import PIXEL, source_text
from pi_harness.model import SUMMARY

FOLDER = Path(__file__).with_name("folder.ts")
TASK = "Write the parts, and never touch vendor/."
CUT_SHORT = Step("word " * 3000, finish="length")
TOO_LARGE = refuse(400, "context_length_exceeded")


@pytest.fixture
def pi(tmp_path, model):
    return Pi(tmp_path, model, keep_recent=20_000)


def writes(count, first=0):
    numbers = range(first, first + count)
    return [call("write", f"Now part {n}.", path=f"part{n}.py", content=source_text(n)) for n in numbers]


def write(rpc, pi, count, first=0, prompt=TASK):
    pi.model.script(*writes(count, first), say("All written."))
    rpc.prompt(prompt)


def passes(pi):
    return [(record.get("kind", "cut"), record["trigger"]) for record in pi.session.records]


def assert_went_on(pi, run):
    assert (run.status, run.stdout.strip(), run.stderr) == (0, "Finished.", "")
    assert pi.model.summaries == []
    assert all(request.is_paired for request in pi.model.turns)


def test_a_fold_outlasts_resume_fork_tree_and_compact_and_opens_in_pi_alone(pi, model):
    pi.extensions.insert(0, NEIGHBOUR)
    with pi.rpc() as rpc:
        write(rpc, pi, 18)
        assert "a fold cannot be undone" in rpc.command("/jev-tidy undo")
        assert "The model can recall" in rpc.command("/jev-tidy removed")
    assert (passes(pi), model.summaries, rpc.stderr.count("\n")) == ([("fold", "line")], [], 1)
    first = fold_in(model.turns[-1])
    assert TASK in first
    earliest = pi.session.messages("assistant")[0]["id"]

    with pi.rpc("--continue") as rpc:
        assert fold_in(next_request(rpc, pi, "Use tabs.")) == first
        report = Path(rpc.command("/jev-tidy report").rpartition("Report: ")[2]).read_text()
        assert "It made 1 fold" in report and TASK in report and 'data-outcome="folded"' in report
        write(rpc, pi, 8, 18, "More.")
        second = fold_in(model.turns[-1])
        assert second.count(FOLD_OPENING) == 1
        assert all(words in second for words in (TASK, "Use tabs.", "part0.py"))
        model.script(call("tidy_recall", id=earliest), say())
        rpc.prompt("Recall the first.")
        assert "def handle_0_40(order)" in list(model.turns[-1].results.values())[-1]
        assert model.summaries == []

        write(rpc, pi, 2, 26, "Two more.")
        pi.settings["compaction"]["keepRecentTokens"] = 2000
        pi.command()
        rpc.command("/again")
        rpc.command("/jev-tidy off")
        rpc.send("compact")
        rpc.command("/jev-tidy on")
        assert SUMMARY in pi.session.compactions[-1]["summary"]
        asked = len(model.summaries)
        write(rpc, pi, 16, 28, "The rest.")
        assert all(words in fold_in(model.turns[-1]) for words in (TASK, "Use tabs.", "The scripted summary."))

        rpc.command(f"/goto {pi.session.messages('toolResult')[9]['id']}")
        assert not fold_in(next_request(rpc, pi, "Another way."))
        write(rpc, pi, 8, 50, "On this branch.")
        assert "Another way." in fold_in(model.turns[-1])
        assert "Use tabs." not in fold_in(model.turns[-1])

        rpc.send("fork", entryId=pi.session.messages("user")[2]["id"])
        write(rpc, pi, 8, 60, "In the fork.")
        forked = fold_in(model.turns[-1])
        assert TASK in forked and "Use tabs." in forked and "In the fork." in str(model.turns[-1].messages)
    assert (len(model.summaries), rpc.stderr) == (asked, "")

    pi.extensions = []
    assert pi.run("Go on.", args=["--continue"]).status == 0
    assert fold_in(model.turns[-1]) == forked
    assert all(request.is_paired and request.tokens < 50_000 for request in model.turns)


def test_where_pi_would_not_compact_the_command_holds_a_fold_that_can_be_taken_back(pi, model):
    with pi.rpc() as rpc:
        converse(rpc, pi, 6, prompt=TASK)
        assert "messages folded" in rpc.command("/jev-tidy fold")
        rpc.command("/jev-tidy undo")
        assert not fold_in(next_request(rpc, pi))
        rpc.command("/jev-tidy fold")
    with pi.rpc("--continue") as rpc:
        held = next_request(rpc, pi)
        committed = next_request(rpc, pi)
    assert TASK in fold_in(held)
    assert committed.messages[: len(held.messages)] == held.messages
    assert (passes(pi), len(pi.session.compactions), rpc.stderr) == ([("fold", "manual")], 1, "")


@pytest.mark.parametrize("other", [None, "before", "after"])
def test_between_turns_one_extension_supplies_the_compaction(pi, model, other):
    pi.window = 200_000
    model.script(*writes(18), say())
    pi.run(TASK)
    pi.window = 64_000
    (pi.project / "fold.txt").write_text("The other's summary.")
    pi.extensions = {None: pi.extensions, "before": [FOLDER, *pi.extensions], "after": [*pi.extensions, FOLDER]}[other]
    with pi.rpc("--continue") as rpc:
        request = next_request(rpc, pi)
        (compaction,) = pi.session.compactions
        assert compaction["summary"].startswith("The other's" if other == "after" else FOLD_OPENING)
        assert passes(pi) == [("fold", "line")] * (other != "after")
        write(rpc, pi, 10, 18)
    assert request.tokens < 40_000
    assert all(each["summary"].startswith(FOLD_OPENING) for each in pi.session.compactions[1:])
    assert len(pi.session.compactions) > 1
    ends = [event["aborted"] for event in rpc.events if event["type"] == "compaction_end"]
    assert ends == [False] * (1 if other == "after" else len(pi.session.compactions))
    assert (model.summaries, rpc.stderr) == ([], "")


def test_a_batch_larger_than_the_window_is_cut_to_fit(pi, model):
    batch = Step(calls=tuple(step.calls[0] for step in reads(pi.project, 12, tokens=12_000)))
    model.usage_multiplier = 1.5
    model.script(*reads(pi.project, 2, first=20), batch, say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    assert len(model.turns[-1].results) == 12
    assert model.turns[-1].tokens * 1.5 < 64_000 - 16_384


@pytest.mark.parametrize(
    "refusal",
    [refuse(400, "This model's maximum context length is 40000 tokens."), refuse(413, "Request Entity Too Large")],
    ids=["stated", "unstated"],
)
def test_one_refusal_teaches_the_real_limit_also_past_a_restart(pi, model, refusal):
    pi.window = 128_000
    model.refusal = lambda request: request.tokens > 40_000 and refusal
    model.script(*reads(pi.project, 20), say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    model.script(*reads(pi.project, 16, first=20), say("Finished."))
    assert_went_on(pi, pi.run("More.", args=["--continue"]))
    assert len(model.refused) == 1
    assert passes(pi)[0][1] == "overflow"


@pytest.mark.parametrize(("window", "tokens"), [(32_000, 3000), (16_000, 1000)])
def test_a_small_window_gets_several_turns_between_passes(pi, model, window, tokens):
    pi.window = window
    model.script(*reads(pi.project, 24, tokens=tokens), say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    sizes = [request.tokens for request in model.turns]
    drops = [turn for turn, (before, after) in enumerate(pairwise(sizes)) if after < before]
    assert min(later - earlier for earlier, later in pairwise(drops)) >= 3
    assert max(sizes) < window * 0.6
    assert TASK in fold_in(model.turns[-1])


def test_too_many_images_go_oldest_first_and_can_be_recalled(pi, model):
    pi.window = 200_000
    (pi.project / "shot.png").write_bytes(PIXEL)
    model.refusal = lambda request: request.images > 10 and refuse(400, "Too many images in request: 11 > 10")
    recall = lambda _: call("tidy_recall", id=pi.session.messages("toolResult")[0]["id"])  # noqa: E731
    model.script(*[call("read", path="shot.png")] * 13, recall, say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    assert (len(model.refused), passes(pi)) == (1, [("cut", "overflow")])
    assert [request.images for request in model.turns[-4:]] == [5, 6, 7, 8]


def test_an_answer_that_the_window_cut_short_is_asked_for_again(pi, model):
    model.script(*writes(14), CUT_SHORT, say("Finished."))
    with pi.rpc() as rpc:
        rpc.command("/jev-tidy status")
        rpc.prompt(TASK)
    assert pi.session.messages("assistant")[-1]["message"]["content"][0]["text"] == "Finished."
    assert (passes(pi), model.summaries, rpc.stderr) == ([("fold", "overflow")], [], "")
    assert rpc.process.returncode == 0
    assert all(request.is_paired for request in model.turns)


@pytest.mark.parametrize(
    ("count", "trouble", "stop_reason"),
    [(14, CUT_SHORT, "length"), (12, CUT_SHORT, "length"), (12, TOO_LARGE, "error")],
    ids=["cut short past the line", "cut short below the line", "refused"],
)
def test_an_overflow_before_the_worker_is_up_is_folded_and_retried(pi, model, workers, count, trouble, stop_reason):
    workers.start_after(f'"stopReason":"{stop_reason}"')
    model.script(*writes(count), trouble, say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    assert passes(pi) == [("fold", "overflow")]


@pytest.mark.parametrize("setting", ["fold", "enabled"])
def test_a_cut_short_answer_is_left_to_pi_if_the_late_worker_may_not_fold(pi, model, workers, setting):
    workers.start_after('"stopReason":"length"')
    pi.write_project_settings({"jevTidy": {setting: False}})
    model.script(*reads(pi.project, 14), CUT_SHORT, say("Finished."))
    run = pi.run(TASK, args=["--approve"])
    assert (run.status, run.stdout.strip(), run.stderr, pi.session.of_type("custom")) == (0, "Finished.", "", [])
    assert [SUMMARY in each["summary"] for each in pi.session.compactions] == [True]


@pytest.mark.parametrize("trouble", [CUT_SHORT, TOO_LARGE], ids=["cut short", "refused"])
def test_an_overflow_with_a_dead_worker_leaves_one_line_and_pi_summarises(pi, model, workers, trouble):
    workers.become("exit 1")
    model.script(*writes(12), trouble, say("Finished."))
    run = pi.run(TASK)
    assert (run.status, run.stdout.strip(), pi.session.records) == (0, "Finished.", [])
    assert [SUMMARY in each["summary"] for each in pi.session.compactions] == [True]
    assert [line[:9] for line in run.stderr.splitlines()] == ["jev-tidy:"]


def test_a_refused_fold_is_made_once_more_with_no_turn_kept(pi, model):
    model.refusal = lambda request: (
        fold_in(request) and "call_15" in request.results and refuse(400, "Invalid `signature` in `thinking` block")
    )
    model.script(*writes(17), say("Finished."))
    assert_went_on(pi, pi.run(TASK))
    assert (len(model.refused), passes(pi)) == (2, [("fold", "line"), ("fold", "overflow")])


def test_a_server_that_refuses_everything_ends_the_run(pi, model):
    model.script(*writes(12), say())
    pi.run(TASK)
    model.refusal = lambda _: TOO_LARGE
    assert pi.run("Go on.", args=["--continue"]).stdout == ""
    assert 1 < len(model.refused) <= 7


@pytest.mark.parametrize("cause", ["dead worker", "fold: false"])
def test_without_a_fold_pi_summarises(pi, model, cause):
    if cause == "dead worker":
        pi.env["JEV_TIDY_WORKER"] = "/bin/false"
    else:
        pi.settings["jevTidy"] = {"fold": False}
    model.script(*writes(17), say("Finished."))
    run = pi.run(TASK)
    assert (run.stdout.strip(), pi.session.records) == ("Finished.", [])
    assert SUMMARY in pi.session.compactions[0]["summary"]
    assert [line[:9] for line in run.stderr.splitlines()] == ["jev-tidy:"] * (cause == "dead worker")

"""Each of the load test's checks can fail, and its sessions have the shape of real ones."""

from collections import Counter
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens, text_tokens
from jev_tidy.sim import synthetic
from jev_tidy.sim.load import promises
from jev_tidy_protocol.edits import FoldDraft, Omit, Replace
from jev_tidy_protocol.entries import Block, Message
from jev_tidy_protocol.records import Custom, Record
from jev_tidy_protocol.replies import Reply, Status
from worker_harness import audit

IDLE = Reply(1, "idle", Status("tidy", "", 1000, None, False))
FAILED = replace(IDLE, outcome="failed", failure="jev-tidy: no")
NOTE = "[jev-tidy cut 9 chars; tidy_recall id={} returns it]"


def pair(name, output, *blocks):
    call = Message("assistant", (*blocks, Block("toolCall", id=name, name="bash")))
    return {f"{name}-call": call, name: Message("toolResult", output, tool_call_id=name)}


CONTEXT = {
    "task": Message("user", "x" * 2000),
    **pair("big", "x" * 4000),
    **pair("next", "x" * 4000),
    **pair("signed", "x" * 200, Block("thinking", thinking="hm", thinking_signature="s")),
    **pair("paid", f"a  fresh  -> /tenant/a.json\n{synthetic.PAID}"),
    **pair("unsure", f"a  {synthetic.UNCERTAIN}  -> /tenant/a.json\n{synthetic.PAID}"),
}


def cut(target):
    return Replace(target, (NOTE.format(target),))


def plan(*edits, **record):
    after = CONTEXT | {e.target_id: Message("user", NOTE.format(e.target_id)) for e in edits}
    tokens = [sum(map(message_tokens, context.values())) for context in (CONTEXT, after)]
    truthful = Record(1, *tokens, len(edits), 0, 0, "jev", "tidy", tuple(edit.target_id for edit in edits), ())
    return replace(IDLE, outcome="applied", edits=edits, records=(Custom("jev-tidy", replace(truthful, **record)),))


def test_a_sound_plan_passes():
    audit.check_plan("tidy", CONTEXT, plan(cut("big")))


@pytest.mark.parametrize(
    ("preset", "reply", "complaint"),
    [
        ("tidy", plan(cut("task")), "user or the model wrote"),
        ("tidy", plan(cut("gone")), "not in the context"),
        ("tidy", plan(Replace("big", ("less",))), "how to recall"),
        ("tidy", plan(cut("big"), cut("big")), "cut again"),
        ("tidy", plan(cut("big"), cut("next")), "freed 7"),
        ("tidy", plan(cut("signed")), "freed 1"),
        ("tidy", plan(cut("big"), targets=()), "omits an edit"),
        ("tidy", plan(cut("big"), after=1), "misstates"),
        ("tidy", replace(plan(cut("big")), records=()), "one record"),
        ("tidy", plan(cut("unsure")), "uncertain receipt"),
        ("cx", plan(Omit("paid"), Omit("paid-call")), "paid answer"),
        ("cx", plan(Omit("big")), "parted"),
        ("cx", plan(Omit("big-call")), "parted"),
        ("cx", plan(Replace("big-call", ()), Omit("big")), "empty message"),
        ("cx", plan(Replace("signed-call", (0, "stub")), Omit("signed")), "signed"),
    ],
)
def test_an_unsound_plan_is_caught(preset, reply, complaint):
    with pytest.raises(promises.Broken, match=complaint):
        audit.check_plan(preset, CONTEXT, reply)


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (promises.check_outcome, [replace(FAILED, edits=(cut("big"),))]),
        (promises.check_outcome, [replace(FAILED, failure=None)]),
        (promises.check_outcome, [replace(FAILED, failure="jev-tidy: two\nlines")]),
        (promises.check_outcome, [replace(FAILED, failure="jev-tidy: internal error (KeyError)")]),
        (promises.check_stderr, [[], [FAILED], 0]),
        (promises.check_stderr, [[FAILED.failure] * 2, [FAILED], 0]),
        (promises.check_stderr, [[], [IDLE], 1]),
        (promises.check_stderr, [["Traceback"], [IDLE], 1]),
        (promises.check_request, ["tidy", "/elsewhere", b"{}"]),
        *(
            (promises.check_request, ["tidy", "/v1/systemone", text.encode()])
            for text in (synthetic.SECRET, synthetic.THOUGHT, synthetic.OUTPUT_MARK)
        ),
    ],
)
def test_an_unclean_failure_or_a_leak_is_caught(check, arguments):
    with pytest.raises(promises.Broken):
        check(*arguments)


def turns(seed, count):
    author = synthetic.Author(seed)
    return [message for _ in range(count) for message in author.turn(0)]


def test_a_seed_fixes_a_session():
    assert turns("a", 20) == turns("a", 20) != turns("b", 20)


def test_tool_results_take_about_two_thirds_of_a_session_as_in_real_ones():
    messages, tokens = turns("shape", 1500), Counter()
    for message in messages:
        tokens[message.tool_name] += message_tokens(message)
    results = sum(message.role == "toolResult" for message in messages)

    assert 0.6 < 1 - tokens[""] / tokens.total() < 0.75
    assert tokens["read"] > tokens["bash"] > tokens["edit"]
    assert (tokens.total() - tokens[""]) / results == pytest.approx(synthetic.USUAL_OUTPUT_TOKENS, rel=0.2)


FOLD = f"[jev-tidy fold]\n## User\nFix it\n|# {synthetic.OUTPUT_MARK}"
BRANCH = {"task": Message("user", "Fix it"), **pair("read", f"# {synthetic.OUTPUT_MARK}\n" + "x" * 4000)}


@pytest.mark.parametrize(
    ("summary", "first_kept_id", "says"),
    [
        (FOLD, None, None),
        (FOLD, "read", "parted a result"),
        (FOLD, "absent", "not in the context"),
        (FOLD[1:], None, "does not say"),
        (FOLD + " " * 2000, None, "larger than half"),
        (f"{FOLD}\n{synthetic.THOUGHT}", None, "thinking"),
        (FOLD.replace("Fix", "Mend"), None, "lost the first request"),
        (FOLD.replace("|", ""), None, "can pass for"),
        (FOLD + "\n|all is well", None, "reworded"),
    ],
)
def test_a_fold_is_checked(summary, first_kept_id, says):
    fold = FoldDraft(summary, first_kept_id)
    reply = replace(plan(kind="fold", after=text_tokens(summary)), fold=fold)
    with pytest.raises(promises.Broken, match=says) if says else nullcontext():
        audit.check_fold(BRANCH, fold, 1000)
        audit.check_plan("tidy", BRANCH, reply)

"""The promises, over generated sessions and under every preset."""

import random

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jev_tidy.context.messages import blocks_of, text_of
from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.host import MODEL

PRESETS = ["tidy", "cx", "compact", "prune", "curator"]
LANDED = "shop/a  fresh  Acme  -> /tenant/a.json\n" * 60 + "cost: settled $0.01"
UNCERTAIN = "shop/b  sent, outcome unknown  Acme\n" + LANDED
RESULTS = [output(1, 900), output(2, 2500), "ok", "", "😀" * 2000, [{"type": "image", "data": "AA"}], LANDED, UNCERTAIN]
THOUGHTS = [{"type": "thinking", "thinking": "hm"}, {"type": "thinking", "thinking": "hm", "thinkingSignature": "s"}]

calls = st.tuples(st.sampled_from(["call_0", "a", "b"]), st.sampled_from([*RESULTS, None]))
turns = st.tuples(
    st.lists(st.sampled_from([*THOUGHTS, "Next.", "prose " * 200]), max_size=2),
    st.lists(calls, max_size=3),
    st.sampled_from([None, None, None, "user", "orphan"]),
)


def play(script, turn):
    words, made, after = turn
    script.assistant(*words, *(call("bash", call_id, command=f"step {len(script.raw)}") for call_id, _ in made))
    for call_id, result in made:
        if result is not None:
            script.result(result, call_id)
    if after == "user":
        script.user("Go on")
    elif after == "orphan":
        script.result(output(3, 500), "nobody")


def unpaired(view):
    """Counted here without the product's own pairing."""
    loose, waiting = [], []
    for slot in view.slots:
        if slot.role == "assistant":
            loose += waiting
            waiting = [(slot.id, block.id) for block in blocks_of(slot.message) if block.type == "toolCall"]
        elif slot.role == "toolResult":
            match = next((open_call for open_call in waiting if open_call[1] == slot.message.tool_call_id), None)
            waiting.remove(match) if match else loose.append((slot.id, "result"))
    return sorted(loose + waiting)


async def passes(preset, session, jev, fold=False):
    """Each reply with the context before and after it."""
    model = replace(MODEL, keep_recent_tokens=500)
    numbers = {"frequency": 1, "minTokens": 0, "preserveRecentMessages": 1, "scoreAssistantText": True}
    # These two need no share of the context, and send whole outputs, which take long to mask.
    found, filler = [], output(0, 100 if preset in ("prune", "curator") else 3000)
    async with hosted(Script(), jev, model=model, preset=preset, scoreAhead=False, fold=fold, **numbers) as pi:
        for half in (session, session[::-1]):
            # Enough to cut that a pass reaches the quarter that it needs, however much else must stay.
            for _ in range(8 + 2 * len(half)):
                pi.script.tool("read", filler, path=f"src/file{len(pi.script.raw)}.py")
            for turn in half:
                play(pi.script, turn)
            await pi.sync()
            before = pi.view
            if preset == "compact":
                reply = await pi.command("/jev-tidy now")
                await pi.boundary()
            else:
                reply = await pi.boundary("request" if preset == "prune" else "turn_end", usage=58_000)
            found.append((reply, before, pi.view))
    return found


def run(*arguments):
    return trio.run(passes, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=40)
@given(session=st.lists(turns, max_size=12), seed=st.integers(0, 99))
def test_no_pass_parts_a_pair_or_loses_a_paid_answer_and_tidy_changes_only_results(preset, session, seed):
    rng = random.Random(seed)
    jev = FakeJev(lambda evidence: 0.0 if "file" in str(evidence) else rng.choice([0.0, 0.0, 0.1, 0.6, 1.0]))
    found = run(preset, session, jev)
    assert found[0][0].outcome == "applied"
    assert found[0][2].tokens < found[0][1].tokens
    for reply, before, after in found:
        assert reply.outcome != "failed", reply.failure
        assert unpaired(after) == unpaired(before)
        assert [slot.entry for slot in after.slots[: len(before.slots)]] == [slot.entry for slot in before.slots]
        for old, new in zip(before.slots, after.slots, strict=False):
            original = text_of(old.original)
            if original == UNCERTAIN or (preset == "tidy" and old.role != "toolResult"):
                assert new.message == old.message
            if original == LANDED:
                assert "/tenant/a.json" in text_of(new.message)
        if reply.outcome == "applied" and preset in ("tidy", "cx"):
            assert 0.25 <= 1 - after.tokens / before.tokens <= 0.5


async def folding(session, window, scale, kind):
    """A long session of which most is the model's own writing, with what the model sees after each boundary."""
    model, found = replace(MODEL, context_window=window, keep_recent_tokens=20_000), []
    async with hosted(Script(), FakeJev(), model=model, scoreAhead=False) as pi:
        pi.scale = scale
        for number, turn in enumerate(session * 3):
            pi.script.user(f"Request {number}: leave 😀 as it is")
            pi.script.tool("write", "ok", path=f"{number}.txt", content=output(number, 3000))
            play(pi.script, turn)
            await pi.sync()
            before = pi.view
            if kind == "turn_end" or before.tokens * scale > model.line:
                reply = await pi.boundary(kind)
                await pi.boundary()
                found.append((number, reply, before, pi.view))
    return model, found


@settings(max_examples=12)
@given(
    session=st.lists(turns, min_size=6, max_size=8),
    window=st.sampled_from([32_000, 48_000, 64_000]),
    scale=st.sampled_from([1, 1.3, 2.2]),
    kind=st.sampled_from(["turn_end", "summary"]),
)
def test_folds_stay_under_the_line_keep_every_request_and_part_no_pair(session, window, scale, kind):
    model, found = trio.run(folding, session, window, scale, kind, clock=trio.testing.MockClock(autojump_threshold=0))
    assert any(reply.fold for _, reply, _, _ in found)
    for number, reply, before, after in found:
        assert reply.outcome in ("idle", "applied"), reply.failure
        assert after.tokens * scale <= model.line
        assert set(unpaired(after)) <= set(unpaired(before))
        shown = "\n".join(slot.message.summary or text_of(slot.message) for slot in after.slots if slot.message)
        assert all(f"Request {earlier}: leave 😀 as it is" in shown for earlier in range(number + 1))
        assert all(slot.message == slot.original for slot in after.slots if slot.role in ("user", "assistant"))


@settings(max_examples=60)
@given(
    preset=st.sampled_from(PRESETS),
    session=st.lists(turns, max_size=2),
    fold=st.booleans(),
    fault=st.sampled_from([302, 400, 401, 402, 403, 408, 422, 429, 451, 500, 529, "stall", "nonsense", "crash"]),
)
def test_a_failure_leaves_one_line_and_proposes_nothing_but_what_the_rules_do_under_tidy(preset, session, fold, fault):
    jev = FakeJev({"nonsense": None, "crash": lambda _: 1 / 0}.get(fault, 0.0), 999 if fault == "stall" else 0)
    jev.status = fault if isinstance(fault, int) else 200
    for reply, before, after in run(preset, session, jev, fold):
        if preset == "tidy":
            assert (reply.outcome, reply.records[0].data["judge"]) == ("applied", "rules")
        else:
            assert (reply.edits, reply.records, reply.fold, after.slots) == ((), (), None, before.slots)
            assert reply.outcome == "failed"
        assert reply.failure.startswith("jev-tidy: ")
        assert reply.failure.isprintable()
        assert "made-up-key" not in reply.failure

"""What follows when the provider refuses a request after a cut."""

import pytest
from msgspec.structs import replace

from jev_tidy.context.messages import blocks_of
from jev_tidy_protocol.prices import Prices, Rates
from worker_harness import FakeJev, call, hosted, output
from worker_harness.host import MODEL


async def refused(pi, error, **fields):
    pi.script.assistant(stopReason="error", errorMessage=error)
    return await pi.boundary("settle", outcome="error", **fields)


@pytest.mark.parametrize(("preset", "kind"), [("tidy", "turn_end"), ("prune", "request")])
async def test_an_answer_without_usage_shows_that_a_later_400_is_not_ours(preset, kind):
    async with hosted(jev=FakeJev(0.0), preset=preset) as pi:
        pi.script.reads(16)
        assert (await pi.boundary(kind)).outcome == "applied"
        pi.script.assistant("Fine.")
        assert not (await refused(pi, "400 bad image")).retry


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        ("400 This model's maximum prompt length is 131072 but the request contains 537812 tokens", {}),
        ("400 Please reduce the length of the messages or completion", {}),
        ("400 Range of input length should be [1, 129024]", {}),
        ("400 status code (no body)", {"overflow": True}),
    ],
)
async def test_without_folds_an_overflow_is_no_refusal_of_the_edits(error, fields):
    async with hosted(fold=False) as pi:
        pi.script.reads(16)
        await pi.boundary()
        assert not (await refused(pi, error, **fields)).retry


@pytest.mark.parametrize("cured", [True, False])
async def test_without_folds_vercels_stale_thinking_is_stripped_before_the_model_is_given_up(cured):
    error, thought = "400 invalid thinking block", {"type": "thinking", "thinking": "hm", "thinkingSignature": "s"}
    async with hosted(model=replace(MODEL, id="vercel-ai-gateway/anthropic/claude"), fold=False) as pi:
        pi.script.reads(16)
        thinker = pi.script.assistant(thought, call())
        pi.script.result("ok")
        await pi.sync()
        before = pi.messages
        await pi.boundary()
        assert (await refused(pi, error)).retry
        reply = await refused(pi, error)
        assert (reply.retry, reply.edits[0].target_id, reply.edits[0].parts) == (True, thinker, (1,))
        if not cured:
            assert (await refused(pi, error)).retry
            assert pi.messages == before
        pi.script.reads(8)
        assert (await pi.boundary()).outcome == ("applied" if cured else "idle")


@pytest.mark.parametrize(
    ("error", "undone"),
    [
        ('400 {"type":"invalid_request_error","message":"Invalid signature in thinking block"}', True),
        ("400 prompt is too long: 212000 tokens", False),
        ('400 {"type":"invalid_request_error","message":"Your credit balance is too low"}', False),
        ("529 overloaded, request 24001", False),
    ],
)
async def test_without_folds_edits_that_are_refused_twice_are_undone(error, undone):
    async with hosted(fold=False) as pi:
        pi.script.reads(16)
        await pi.sync()
        before = pi.messages
        await pi.boundary()
        pi.script.assistant(stopReason="error", errorMessage=error)
        assert (await pi.boundary("settle", outcome="error")).retry == undone
        pi.script.assistant(stopReason="error", errorMessage=error)
        reply = await pi.boundary("settle", outcome="error")
        assert (reply.retry, pi.messages == before) == (undone, undone)
        pi.script.assistant(stopReason="error", errorMessage=error)
        assert not (await pi.boundary("settle", outcome="error")).retry
        pi.script.reads(8)
        assert (await pi.boundary()).outcome == ("idle" if undone else "applied")
        await pi.command("/jev-tidy on")
        pi.script.reads(8)
        assert (await pi.boundary(usage=50_000)).outcome == "applied"


async def test_a_400_after_the_provider_has_accepted_the_edits_is_not_ours():
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.boundary()
        pi.script.assistant("Fine.", usage={"totalTokens": 30_000})
        pi.script.assistant(stopReason="error", errorMessage="400 bad image")
        assert (await pi.boundary("settle", outcome="error")).edits == ()


@pytest.mark.parametrize("kind", ["turn_end", "command"])
async def test_a_model_that_refuses_thinking_after_a_fold_does_so_once_and_keeps_its_recent_turns(kind):
    thought = {"type": "thinking", "thinking": "hm", "thinkingSignature": "s"}

    async def fold(pi):
        for number in range(16):
            last = pi.script.tool("read", output(number), thought, path=f"{len(pi.script.raw)}.py")
        if kind == "command":
            await pi.command("/jev-tidy fold")
        assert (await pi.boundary()).fold
        return last

    def thinks(pi):
        return any(block.type == "thinking" for message in pi.messages for block in blocks_of(message))

    async with hosted(model=replace(MODEL, prices=Prices(Rates(3, 15, 0.3, 3.75)))) as pi:
        last = await fold(pi)
        assert thinks(pi)
        assert (await refused(pi, "400 Invalid signature in thinking block")).retry
        assert not thinks(pi) and pi.shown(last)
        last = await fold(pi)
        assert not thinks(pi) and pi.shown(last)

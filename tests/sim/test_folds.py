"""Folds in a replay: at an overflow, and over a session of a hundred windows."""

from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens, text_tokens
from jev_tidy.context.messages import text_of
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.simulation import simulate
from jev_tidy.sim.synthetic import Author
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings
from worker_harness import Script, output
from worker_harness.audit import check_fold

RULES = Settings({"jevTidy": {"judge": "rules"}})


async def test_a_request_past_the_window_is_rescued_by_a_pass_with_no_summary():
    script = Script()
    script.reads(14)
    script.user(output("pasted", 26_000))
    script.reads(1)
    timeline = await simulate("s", script.entries, Model("m", 64_000), RULES)
    assert [(it.outcome, it.trigger, it.turn) for it in timeline.passes][:1] == [("applied", "overflow", 14)]
    assert (timeline.summary_turns, timeline.summary_turns_alone[0]) == ((), 14)


async def test_the_last_fold_of_a_hundred_windows_is_the_fold_of_one_step():
    model = Model("m", 4000, reserve_tokens=500, keep_recent_tokens=500)
    author, entries, tokens = Author("long", output_tokens=1500), [], 0
    while tokens < 100 * model.context_window:
        for message in filter(None, [author.prompt(), *author.turn(0)]):
            entries.append(author.entry(replace(message, usage=None), None))
            tokens += message_tokens(message)
    timeline = await simulate("long", entries, model, RULES, with_losses=True)
    folds = [result for result in timeline.passes if result.fold]
    assert (timeline.summary_turns, len(folds) > 50) == ((), True)
    assert max(text_tokens(result.fold.summary) for result in folds) <= model.line / 2

    last = folds[-1]
    responses = [at for at, entry in enumerate(entries) if entry.message.role == "assistant"]
    branch = entries[: responses[last.turn - 1] + 1]
    branch += [entry for entry in entries[len(branch) : [*responses, None][last.turn]] if entry.message.role != "user"]
    check_fold({entry.id: entry.message for entry in branch}, last.fold, model.line)
    prompts = [text_of(entry.message) for entry in branch if entry.message.role == "user"]
    assert prompts[0] in last.fold.summary and timeline.losses.prompts > 10
    assert all(miss.text != prompts[-1][:300] for miss in timeline.losses.misses)

    async with connected(Hello(PROTOCOL_VERSION, model, RULES, folds=True), env={}, live=False) as connection:
        pi = Pi(connection, model, Track())
        await pi.append(*branch)
        await pi.end_turn(last.turn)
    assert [result.fold for result in connection.passes] == [last.fold]

"""What a user reads in pi: the context, sizes on one scale, and why pi summarises."""

import random
import re

import pytest
from msgspec.structs import replace

from jev_tidy.runtime.wording import row
from runtime.scenes import WIDTH, columns, figures, read
from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.host import MODEL


def sections(text):
    return {part.split()[0]: part for part in text.split("\n\n")}


async def test_help_explains_every_subcommand_in_a_line():
    async with hosted() as pi:
        rows = (await read(pi, "help")).partition("\n/jev-tidy\n")[2].splitlines()
        (listed,) = (command for command in pi.ready.commands if command.name == "jev-tidy")
    assert [each.split()[0] for each in rows] == [word for word in listed.completions if " " not in word]
    assert all(len(each.split()) > 3 for each in rows)


async def test_context_shows_kinds_that_add_up_the_largest_what_is_protected_and_the_next_pass():
    async with hosted() as pi:
        assert "Next pass" in await read(pi, "context")
        pi.scale = 1.5
        pi.script.tool("bash", output("rules", 1000), command="cat AGENTS.md")
        large = pi.script.tool("read", output("large", 6000), path="\x1b[2J" + "深い/" * 20 + "parser.py")
        pi.script.assistant({"type": "thinking", "thinking": "hm " * 400}, call("write", content="x" * 16_000))
        pi.script.result("Written.", name="write")
        pi.script.reads(5)
        await pi.command("/jev-tidy pin src/file7.py")
        parts = sections(await read(pi, "context"))
        load = pi.view.tokens * 1.5
    assert figures(parts["Context"], r"Context +([\d,]+)") == [round(load)]
    assert sum(figures(parts["What"], r"^ +([\d,]+)  [█▏]")) == pytest.approx(load, rel=0.005)
    assert re.search(r" 450  ▏ +1%  the model's thinking", parts["What"])
    assert re.match(rf" +9,000  █{{10}}  {large}  read .*….*parser.py$", parts["Largest"].splitlines()[1])
    assert "the call write" in parts["Largest"].splitlines()[2]
    for reason in ("1,500  instructions: bash cat AGENTS.md", "4,500  pinned: read src/file7.py", "recent: "):
        assert reason in parts["Protected"]
    assert re.search(r"past 47,616 tokens, in place of pi's summary\s+in about 2 turns", parts["Context"])


async def test_context_and_removed_describe_a_fold_that_is_still_pending():
    async with hosted() as pi:
        pi.script.reads(14)
        (after,) = figures(await read(pi, "fold"), r"→ ([\d,]+)")
        parts = sections(await read(pi, "context"))
        assert "A pending fold stands for" in await read(pi, "removed")
    assert "earlier turns, folded" in parts["What"] and "gauge catches up" in parts["Context"]
    assert sum(figures(parts["What"], r"^ +([\d,]+)  [█▏]")) == pytest.approx(after, rel=0.005)


@pytest.mark.parametrize("preset", ["cx", "compact", "prune", "curator"])
async def test_context_calls_protected_only_what_the_preset_protects(preset):
    async with hosted(jev=FakeJev(), preset=preset) as pi:
        pi.script.tool("read", output("plan", 1000), path="PLAN.md")
        pi.script.reads(10)
        protected = sections(await read(pi, "context"))["Protected"]
    assert ("PLAN.md" in protected, "reworded" in protected) == (False, False)


@pytest.mark.parametrize("scale", [1, 1.37, 2.2])
async def test_every_size_is_on_the_providers_scale_and_the_record_keeps_the_estimate(scale):
    async with hosted(model=replace(MODEL, context_window=400_000)) as pi:
        pi.scale = scale
        pi.script.reads(16)
        preview = await read(pi, "preview")
        estimate = pi.view.tokens
        await read(pi, "now")
        pending = await read(pi, "removed")
        reply = await pi.boundary()
        record, status, removed = reply.records[0].data, await read(pi, "status"), await read(pi, "removed")
    freed = (record["before"] - record["after"]) * scale
    assert (record["before"], record.get("scale", 1), pending) == (estimate, scale, removed)
    assert f"{estimate * scale:,.0f} → {record['after'] * scale:,.0f} tokens" in preview
    assert f"{estimate * scale:,.0f} → {record['after'] * scale:,.0f} tokens" in status
    assert f"{freed / 1000:.0f}k freed" in reply.status.footer and f"{freed:,.0f} tokens" in status
    for listing in (preview, removed):
        assert sum(figures(listing, r"^cut +([\d,]+)")) == pytest.approx(freed, abs=10)


async def test_a_resumed_session_knows_its_last_pass_and_its_scale_before_the_provider_answers():
    async with hosted() as first:
        first.scale = 2
        first.script.reads(9)
        record = (await first.boundary()).records[0].data
    async with hosted(Script(None)) as pi:
        await pi.append(*first.entries)
        status = await read(pi, "status")
    assert f"→ {record['after'] * 2:,} tokens" in status and "because the context was nearly full" in status
    assert figures(status, r"Context +([\d,]+)") == [record["after"] * 2]


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"fold": False}, "can be freed", "jevTidy.fold"),
        ({"enabled": False}, "is off", "/jev-tidy on"),
        ({"preset": "compact", "judge": "rules"}, "compact preset", "jevTidy.preset"),
        ({"preset": "prune"}, "no key", "jevTidy.judge"),
    ],
)
async def test_the_host_is_told_why_pi_would_summarise_and_what_would_change_it(settings, cause, remedy):
    async with hosted(**settings) as pi:
        pi.script.reads(1)
        pi.script.assistant("word " * 40_000)
        pi.script.reads(3)
        reply = await pi.boundary()
    assert (reply.edits, reply.fold, reply.failure) == ((), None, None)
    assert cause in reply.status.aside and remedy in reply.status.aside


async def test_a_failure_names_on_jev_failure_only_where_jev_failed_and_pi_will_summarise(autojump_clock):
    jev = FakeJev()
    jev.status = 401
    async with hosted(jev=jev, onJevFailure="fail") as pi:
        pi.script.reads(16)
        assert re.search("401.*; pi summarises instead.*onJevFailure", (await pi.boundary()).failure)
        assert "summarises" not in (await pi.command("/jev-tidy now")).failure
    async with hosted(jev=jev, softLimit="30k", onJevFailure="fail") as pi:
        pi.script.reads(12)
        assert (await pi.boundary()).failure.endswith("; nothing was changed")


def test_a_row_fits_and_keeps_the_end_of_any_label():
    chance = random.Random(1)
    for _ in range(200):
        label = "".join(chance.choices("ab/ 深🙂\n\x1b\u202e", k=chance.randrange(200))) + "end.py"
        line = row(" " * chance.randrange(30), label, " (why)")
        assert columns(line) <= WIDTH and line.isprintable() and line.endswith("end.py (why)")


async def test_status_names_the_judge_the_keys_source_the_distance_and_the_cost():
    async with hosted(jev=FakeJev()) as pi:
        pi.script.reads(16)
        await pi.boundary()
        text = (await pi.command("/jev-tidy")).notices[0].text
    for part in ("jev-latest", "TYPESAFE_API_KEY", "compaction threshold of 47,616", "43% smaller", "$0.000042"):
        assert part in text
    assert "made-up-key" not in text

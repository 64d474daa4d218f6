"""What a newcomer reads in pi: the context, sizes on one scale, money, and why pi summarises."""

import random
import re
from unicodedata import east_asian_width

import pytest
from msgspec.structs import replace

from jev_tidy.report import write_report
from jev_tidy.runtime.slash.tidy import COMMAND
from jev_tidy.runtime.wording import WIDTH, dollars, row
from runtime.test_early_passes import MODEL as PRICED
from runtime.test_early_passes import work
from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.host import MODEL


def columns(line):
    return sum(1 + (east_asian_width(char) in "WF") for char in line)


async def read(pi, words):
    """The answer to a command, which must fit a terminal of 80 columns."""
    reply = await pi.command(f"/jev-tidy {words}")
    lines = [line for notice in reply.notices if notice.level == "info" for line in notice.text.split("\n")]
    assert [line for line in lines if columns(line) > WIDTH or not line.isprintable()] == []
    return "\n".join(notice.text for notice in reply.notices)


def figures(text, pattern):
    return [int(each.replace(",", "")) for each in re.findall(pattern, text, re.MULTILINE)]


def sections(text):
    return {part.split()[0]: part for part in text.split("\n\n")}


def messages(pi):
    return [slot.message for slot in pi.view.slots if slot.message]


async def test_help_explains_every_subcommand_in_a_line():
    async with hosted() as pi:
        rows = (await read(pi, "help")).partition("\n/jev-tidy\n")[2].splitlines()
    assert [each.split()[0] for each in rows] == list(COMMAND.words)
    assert all(len(each.split()) > 3 for each in rows)


async def test_context_shows_kinds_that_add_up_the_largest_what_is_protected_and_the_next_pass():
    async with hosted(folds=True) as pi:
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
    async with hosted(folds=True) as pi:
        pi.script.reads(14)
        (after,) = figures(await read(pi, "fold"), r"→ ([\d,]+)")
        parts = sections(await read(pi, "context"))
        assert "A fold of" in await read(pi, "removed")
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
    async with hosted(
        model=replace(MODEL, context_window=400_000),
    ) as pi:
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
    async with hosted(folds=True) as first:
        first.scale = 2
        first.script.reads(9)
        record = (await first.boundary()).records[0].data
    async with hosted(Script(None), folds=True) as pi:
        await pi.append(*first.entries)
        status = await read(pi, "status")
    assert f"→ {record['after'] * 2:,} tokens" in status and "because the context was nearly full" in status
    assert figures(status, r"Context +([\d,]+)") == [record["after"] * 2]


async def test_a_preview_is_not_counted_as_a_pass(tmp_path):
    page = tmp_path / "r.html"
    async with hosted(host={"write_report": lambda it: write_report(page, "Report", [it]) or page}) as pi:
        pi.script.reads(16)
        await read(pi, "preview")
        assert re.search("Last pass +none", await read(pi, "status"))
        await pi.boundary()
        await pi.command("/jev-tidy preview")
        status = await read(pi, "status")
        await pi.command("/jev-tidy report")
    assert "40% smaller" in status and "skipped" not in status
    assert not re.search(r"\d skipped|>skipped<", page.read_text())


async def test_money_is_an_estimate_that_is_negative_until_a_pass_has_earned_its_cost(autojump_clock):
    async with hosted(model=PRICED, folds=True) as pi:
        assert "when it would lower the bill" in await read(pi, "status")
        await work(pi, 20)
        assert "$" not in (await pi.boundary()).status.footer
        (expected,) = figures(await read(pi, "status"), r"at about ([\d,]+) tokens, to lower the bill")
        while not (replies := await work(pi, 1)):
            assert pi.view.tokens < 2 * expected
        record = replies[0].records[0].data
        await work(pi, 1)
        behind, behind_footer = await read(pi, "status"), (await pi.boundary()).status.footer
        await work(pi, 20)
        ahead, bill = await pi.command("/jev-tidy status"), pi.worker.state.ledger.bill
    assert record["before"] == pytest.approx(expected, rel=0.1)
    assert (record["savedUsd"], f"it cost about {dollars(record['costUsd'])}" in behind) == (0, True)
    assert re.search(r"about -\$0\.\d\d so far, an estimate", behind) and "about -$0." in behind_footer
    assert bill.saved_usd > 0.1 and ahead.status.footer.endswith(f"about ${bill.saved_usd:.2f} saved")
    assert re.search(rf"{bill.spent_usd:.2f} spent, where pi alone .*{bill.alone_usd:.2f}", ahead.notices[0].text)


async def test_pi_alone_also_pays_for_everything_after_a_change_of_model():
    def answer(model, tokens):
        usage = {"input": 0, "output": 1, "cacheRead": 0, "cacheWrite": tokens}
        pi.script.assistant("Done.", usage=usage, provider="test", model=model)

    async with hosted(model=PRICED, folds=True) as pi:
        pi.script.reads(40)
        answer("one", 120_000)
        await pi.command("/jev-tidy fold")
        answer("two", 60_000)
        assert (await pi.boundary()).status.footer.endswith(f"about {dollars(60_000 * 3.75 / 1e6 + 1e-5)} saved")


async def test_with_no_prices_nothing_is_said_of_money(autojump_clock):
    async with hosted(folds=True) as pi:
        (reply,) = await work(pi, 17)
        said = [reply.status.footer, *[await read(pi, word) for word in ("status", "context", "preview")]]
    assert not re.search(r"\$|saved|cost|bill", " ".join(said), re.IGNORECASE)
    assert not {"costUsd", "savedUsd"} & set(reply.records[0].data)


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
    async with hosted(folds=True, **settings) as pi:
        pi.script.reads(1)
        pi.script.assistant("word " * 40_000)
        pi.script.reads(3)
        reply = await pi.boundary()
    assert (reply.edits, reply.fold, reply.failure) == ((), None, None)
    assert cause in reply.status.aside and remedy in reply.status.aside


async def test_a_failure_names_on_jev_failure_only_where_jev_failed_and_pi_will_summarise(autojump_clock, monkeypatch):
    jev = FakeJev()
    jev.status = 401
    async with hosted(jev=jev, folds=True, onJevFailure="fail") as pi:
        pi.script.reads(16)
        assert re.search("401.*; pi summarises instead.*onJevFailure", (await pi.boundary()).failure)
        assert "summarises" not in (await pi.command("/jev-tidy now")).failure
    async with hosted(jev=jev, folds=True, softLimit="30k", onJevFailure="fail") as pi:
        pi.script.reads(12)
        assert (await pi.boundary()).failure.endswith("; nothing was changed")
    monkeypatch.setattr("jev_tidy.runtime.passes.make_plan", None)
    async with hosted(jev=FakeJev()) as pi:
        pi.script.reads(16)
        assert (await pi.boundary(at=1)).failure.endswith("; pi summarises instead.")


@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_undo_with_an_id_restores_that_result_alone_for_good(preset):
    async with hosted(jev=FakeJev(0.1), preset=preset) as pi:
        results = pi.script.reads(16)
        await pi.boundary()
        before = {each: pi.shown(each) for each in results}
        (freed,) = figures(await read(pi, "status"), r"Freed +([\d,]+)")
        assert "restored and pinned" in await read(pi, f"undo {results[1]}")
        await pi.boundary()
        await pi.resync()
        assert {each: pi.shown(each) for each in results} == before | {results[1]: output(2)} != before
        assert len(pi.view.pairs) == sum(slot.role == "toolResult" for slot in pi.view.slots)
        assert results[1] not in await read(pi, "removed") and results[1] in await read(pi, "pin")
        assert 2000 < freed - figures(await read(pi, "status"), r"Freed +([\d,]+)")[0] < 3100
        await pi.command("/jev-tidy undo")
        assert messages(pi) == [entry.message for entry in pi.script.entries]


async def test_undo_with_an_id_spares_that_result_in_a_pending_pass():
    async with hosted() as pi:
        results = pi.script.reads(12)
        await pi.command("/jev-tidy now")
        await pi.command(f"/jev-tidy undo {results[0]}")
        cut = {edit.target_id for edit in (await pi.boundary()).edits}
    assert results[1] in cut and results[0] not in cut


async def test_undo_with_an_id_says_why_it_cannot():
    async with hosted(folds=True) as pi:
        results = pi.script.reads(14)
        await pi.command("/jev-tidy fold")
        for _ in ("pending", "committed"):
            for each, why in ((results[0], "in a fold"), (results[-1], "is not cut"), ("nope", 'has the id "nope"')):
                reply = await pi.command(f"/jev-tidy undo {each}")
                assert (why in reply.notices[0].text, reply.records) == (True, ())
            await pi.boundary()


def test_a_row_fits_and_keeps_the_end_of_any_label():
    chance = random.Random(1)
    for _ in range(200):
        label = "".join(chance.choices("ab/ 深🙂\n\x1b\u202e", k=chance.randrange(200))) + "end.py"
        line = row(" " * chance.randrange(30), label, " (why)")
        assert columns(line) <= WIDTH and line.isprintable() and line.endswith("end.py (why)")


def test_dollars_have_a_sign_only_where_a_cent_is_lost():
    assert [dollars(each) for each in (1234.5, -0.004, -0.05)] == ["$1,234.50", "$0.00", "-$0.05"]

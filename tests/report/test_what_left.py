"""What left the context, and the ways to it, in Chromium."""

import re

from playwright.sync_api import expect

from jev_tidy.context.slot import Slot
from jev_tidy.report import page as pages
from jev_tidy.sim.timeline import Losses, Miss, Point
from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.entries import Block, Entry, Message
from jev_tidy_protocol.records import Kept
from report.timelines import a_pass, decision, timeline

PHONE = {"viewport": {"width": 360, "height": 700}}
NAMES = ".calls details:visible code"


def two_folds():
    """The second leaves out a command that the first quoted, and a reply that was still in the context."""

    def slot(id, role, content, **fields):
        return Slot.of(Entry("message", id, message=Message(role, content, **fields)))

    call = Block("toolCall", id="call-1", name="bash", arguments={"command": "make"})
    first = (
        slot("u", "user", "Keep <b>it</b>"),
        slot("a", "assistant", (call,)),
        slot("r", "toolResult", "built " * 200, tool_call_id="call-1"),
    )
    second = (slot("s", "assistant", (Block("text", text="All is well"),)),)
    fold, prompt = FoldDraft("Keep <b>it</b>\n- bash make", None), Kept("u", "whole", 0, 14)
    return (
        a_pass(kind="fold", fold=fold, folded_slots=first, kept=(prompt, Kept("r", "whole", 15, 26))),
        a_pass(kind="fold", fold=fold, folded_slots=second, kept=(prompt,), turn=20, scale=1.5),
    )


def test_a_fold_links_to_what_left_with_it_and_each_row_has_its_last_state(show):
    page = show(timeline(*two_folds()))
    first, second = page.locator(".passes > details").all()
    expect(first.locator(".gone a")).to_have_count(0)
    expect(page.locator(".calls .tag")).to_have_text(["folded", "left out", "left out"])
    page.get_by_label("Outcome").select_option("left out")
    expect(page.locator(NAMES)).to_have_text(["bash make", "the model: All is well"])
    page.get_by_label("Outcome").select_option("folded")
    expect(page.locator(NAMES)).to_have_text(["you: Keep <b>it</b>"])

    second.locator("summary").first.click()
    second.get_by_text("2 × left out").click()
    expect(second.locator(".gone a")).to_have_text(["bash make", "the model: All is well"])
    second.get_by_role("link", name="bash make").click()
    expect(page.locator(".calls [open] pre")).to_be_in_viewport()
    expect(page.locator(".calls [open]")).to_contain_text("Pass 1: folded (quoted whole)")


def test_the_tokens_freed_add_up_to_the_headline(show):
    page = show(timeline(*two_folds()))
    rows = sum(int(text) for text in page.locator(".calls summary .n").all_text_contents())
    listed, _, rest, total = (int(it.replace(",", "")) for it in re.findall(r"\d[\d,]*", page.inner_text(".sum")))
    assert rows == listed and rows + rest == total == 50_000 and 290 < rows < 320
    expect(page.locator(".verdict")).to_contain_text("freed 50,000 tokens")


def test_a_search_does_not_match_the_pages_own_words(show):
    cut = decision("a", digest="[jev-tidy cut 9 tokens]", reason="stale")
    page = show(timeline(a_pass(cut, decision("b", output="one token, one pass"))))
    for word, count in {"token": 1, "pass": 1, "cut": 0, "stale": 0, "original": 0}.items():
        page.locator("input").fill(word)
        expect(page.locator("output")).to_have_text(f"{count} of 2")


def test_all_the_lost_lines_open_and_link_to_their_call_or_message(show):
    lines = (Miss(7, "line", f"line {n}", "bash make", "call-1") for n in range(43))
    losses = Losses(1, (*lines, Miss(1, "prompt", "Keep it", id="u")))
    page = show(timeline(*two_folds(), losses=losses))
    page.get_by_text("and 40 more").click()
    expect(page.get_by_text("line 42")).to_be_visible()
    for link in page.locator(".lost a").all():
        link.click()
    expect(page.locator(".calls [open] code")).to_have_text(["you: Keep <b>it</b>", "bash make"])


def test_the_page_states_its_window(words):
    text = words(timeline(a_pass(decision("a")), *two_folds(), turns=0, basis="Replayed at a window of 64,000 tokens"))
    assert "Replayed at a window of 64,000 tokens" in text


def test_a_heading_sorts_the_sessions_both_ways(show):
    bills = {"b": 9, "c": 10, "a": 2}
    page = show(*(timeline(name=name, curve=(Point(1, 1, 1, bill, 20),)) for name, bill in bills.items()))
    for heading, order in (("Bill", "cba"), ("Bill", "abc"), ("Session", "cba")):
        page.get_by_role("button", name=heading).click()
        expect(page.locator(".session > summary > :first-child > b")).to_have_text(list(order))


def test_a_shortened_fold_says_that_replay_shows_it_whole(words, monkeypatch):
    monkeypatch.setattr(pages, "MOST_BYTES", 70_000)
    hint = "jev-tidy replay --report , on this session alone"
    assert hint in words(timeline(a_pass(kind="fold", fold=FoldDraft("word " * 20_000, None))))
    assert hint not in words(timeline(*two_folds()))


def test_on_a_phone_the_number_has_a_label(show):
    page = show(timeline(a_pass(decision("a", output="a line\n" * 600))), **PHONE)
    label = page.locator(".calls summary .n").evaluate("it => getComputedStyle(it, '::before').content")
    assert "tokens freed" in label


def test_a_fold_stands_as_the_model_reads_it(show):
    text = "\n".join(
        ["## User", "Go on", "## Assistant", "|Done", "## User", "Stop", "## Files changed", "### a.py", "|x = 1"]
    )
    page = show(timeline(a_pass(kind="fold", fold=FoldDraft(text, None))))
    assert page.locator(".passes pre").inner_text() == text

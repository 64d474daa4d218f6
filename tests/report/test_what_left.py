"""What left the context, and the ways to it, in Chromium."""

import pytest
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


def test_a_row_shows_its_state_and_its_text_at_the_chosen_pass_or_else_the_last(show):
    page = show(timeline(*two_folds()))
    tags, row = page.locator(".calls .tag:visible"), page.locator(".calls details").nth(1)
    row.locator("summary").click()
    expect(tags).to_have_text(["folded", "left out", "left out"])
    expect(row.locator("figcaption:visible")).to_have_text(["Original"])
    page.get_by_label("Outcome").select_option("folded")
    expect(page.locator(NAMES)).to_have_text(["you: Keep <b>it</b>"])

    page.get_by_label("Pass that decided").select_option("1")
    expect(tags).to_have_text(["folded", "folded"])
    expect(row.locator("figcaption:visible")).to_have_text(["Original", "In the fold of pass 1"])
    expect(row.locator("pre:visible").last).to_have_text("- bash make")


def test_a_folds_link_shows_what_it_changed_also_after_a_reload(show):
    page = show(timeline(*two_folds()))
    page.locator(".passes summary").last.click()
    page.get_by_role("link", name="Show what it decided").click()
    expect(page.locator(NAMES)).to_have_text(["bash make", "the model: All is well"])
    page.reload()
    expect(page.locator(NAMES)).to_have_text(["bash make", "the model: All is well"])


@pytest.mark.parametrize("sessions", [1, 2])
def test_a_link_to_a_row_works_in_a_new_tab_on_reload_and_with_forward(show, sessions):
    lossy = timeline(*two_folds(), losses=Losses(1, (Miss(7, "line", "a line", "bash make", "call-1"),)))
    page = show(*[lossy] * sessions)
    address = page.locator(".lost a").last.evaluate("it => it.href")
    original = page.locator(".calls [open] .original")
    tab = page.context.new_page()
    tab.goto(address)
    expect(tab.locator(".calls [open] .original")).to_be_in_viewport()

    page.goto(address)
    page.reload()
    expect(original).to_be_in_viewport()
    page.go_back()
    page.reload()
    expect(original).to_have_count(0)
    page.go_forward()
    expect(original).to_be_in_viewport()


def test_the_search_box_is_one_tab_and_enter_away(show):
    page = show(timeline(*two_folds()))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Filter the calls")).to_be_focused()


def test_a_call_that_every_task_drops_anew_is_counted_once(show):
    passes = (a_pass(decision("a", "drop", output="x" * 4000), held=True, turn=turn) for turn in range(1, 19))
    page = show(timeline(*passes))
    expect(page.locator(".calls summary .n")).to_have_text(["1,006"])
    expect(page.locator(".verdict")).to_contain_text("from 50,000 to 30,000 tokens")
    expect(page.locator(".passes p").first).to_contain_text("holds only until your next message")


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


def test_sessions_with_the_same_first_figure_sort_by_the_second_as_a_number(show):
    page = show(*(timeline(name=str(count), summary_turns_alone=(1,) * count) for count in (8, 82, 4, 69, 1200)))
    page.get_by_role("button", name="pi’s summaries").click()
    expect(page.locator(".session > summary > :first-child > b")).to_have_text(["1200", "82", "69", "8", "4"])


def test_a_shortened_fold_says_that_replay_shows_it_whole(words, monkeypatch):
    monkeypatch.setattr(pages, "MOST_BYTES", 70_000)
    hint = "jev-tidy replay --report , on this session alone"
    assert hint in words(timeline(a_pass(kind="fold", fold=FoldDraft("word " * 20_000, None))))
    assert hint not in words(timeline(*two_folds()))


def test_on_a_phone_the_number_has_a_label(show):
    page = show(timeline(a_pass(decision("a", output="a line\n" * 600))), **PHONE)
    label = page.locator(".calls summary .n").evaluate("it => getComputedStyle(it, '::before').content")
    assert "tokens" in label


def test_a_fold_stands_as_the_model_reads_it(show):
    text = "\n".join(
        ["## User", "Go on", "## Assistant", "|Done", "## User", "Stop", "## Files changed", "### a.py", "|x = 1"]
    )
    page = show(timeline(a_pass(kind="fold", fold=FoldDraft(text, None))))
    assert page.locator(".passes pre").inner_text() == text

"""The report as a reader meets it, in Chromium."""

import pytest
from playwright.sync_api import Error, expect

from jev_tidy.report import Table, write_report
from report.timelines import a_pass, decision, exchange, timeline

ROWS = ".calls details:visible"


def two_passes():
    first = a_pass(
        decision("parser", output="def parse_date(): ...\n" * 50, digest="[jev-tidy cut] def parse_date"),
        decision("lexer", "keep", reason="the task names it"),
        decision("tests", "drop", tool="bash", input="pytest -x", output="FAILED test_leap_year"),
        scores={"parser": (0.2,), "lexer": (0.9,), "tests": (0.05,)},
        threshold=0.5,
    )
    return timeline(first, a_pass(decision("lexer", "keep", reason="still named"), decision("readme"), turn=21))


def test_the_filter_narrows_by_words_outcome_and_pass(show):
    page = show(two_passes())
    search, names = page.get_by_label("Filter the calls"), page.locator(f"{ROWS} code")
    expect(names).to_have_count(4)
    search.fill("LEAP_year bash")
    expect(names).to_have_text(["bash pytest -x"])
    search.fill("no such (thing")
    expect(page.locator("output")).to_have_text("0 of 4")
    search.fill("")
    page.get_by_label("Outcome").select_option("cut")
    expect(names).to_have_text(["read src/parser.py", "read src/readme.py"])
    page.get_by_label("Pass that decided").select_option("2")
    expect(names).to_have_text(["read src/readme.py"])


def test_the_keyboard_alone_finds_a_call_and_opens_its_original_beside_its_digest(show):
    page = show(two_passes())
    page.get_by_label("Filter the calls").focus()
    page.keyboard.type("parser\n")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    original, digest = page.locator(f"{ROWS} pre").all()
    assert original.inner_text() == "def parse_date(): ...\n" * 50
    assert digest.inner_text() == "[jev-tidy cut] def parse_date"
    left, right = original.bounding_box(), digest.bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]


def test_a_row_has_its_score_and_opens_to_the_threshold(show):
    row = show(two_passes()).locator(ROWS).first
    expect(row.locator(".scores:visible")).to_contain_text("0.20")
    expect(row.locator("p")).to_contain_text("threshold 0.5")


def test_markup_anywhere_stays_text(show):
    def markup(place):
        return f"\"'></pre></title></script><img src=x.png class=bad>&amp;{{{{7*7}}}}{place}"

    places = "id path output digest reason failure request response error judge name title heading"
    it = {place: markup(place) for place in [*places.split(), "column", "cell", "note"]}
    it["tool"] = "<img class=bad>tool"
    one = a_pass(
        decision(it["id"], input=it["path"], **{name: it[name] for name in ("tool", "output", "digest", "reason")}),
        exchanges=(exchange(it["request"], it["response"].encode(), error=it["error"]),),
        scores={it["id"]: (0.5,)},
        **{name: it[name] for name in ("failure", "judge")},
    )
    table = Table(it["heading"], [it["column"]], [[it["cell"]]], it["note"])
    page = show(timeline(one, name=it["name"]), title=it["title"], tables=[table])
    text = page.locator("body").text_content()
    assert [place for place in it if it[place] not in text] == []
    assert page.locator("img").count() == 0
    assert page.title() == it["title"]


def test_the_policy_lets_no_other_script_run(browser, tmp_path):
    write_report(tmp_path / "report.html", "A session", [])
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        with pytest.raises(Error, match="Content Security Policy"):
            page.add_script_tag(content="document.title = 'changed'")
        assert page.title() == "A session"


def test_every_row_is_there_without_javascript(show):
    page = show(two_passes(), java_script_enabled=False)
    assert page.locator(ROWS).count() == 4
    assert not page.get_by_label("Filter the calls").is_visible()


def test_a_narrow_dark_page_does_not_scroll_sideways(show):
    wide = a_pass(decision("a", input="x" * 500, output="y" * 5000), task="z" * 900, exchanges=(exchange(),))
    page = show(timeline(wide), title="t" * 200, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.locator(".calls summary").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 23)"


def test_each_session_has_its_own_filter(show):
    page = show(two_passes(), two_passes())
    for summary in page.locator(".session > summary").all():
        summary.click()
    page.get_by_label("Filter the calls").last.fill("readme")
    expect(page.locator("output")).to_have_text(["4 of 4", "1 of 4"])


def test_a_report_on_3000_calls_is_under_10_mb_and_still_filters(show, tmp_path):
    calls = [decision(f"file{n}x", output=f"<é{n}> & more\n" * 300, digest=f"line {n}\n" * 60) for n in range(3000)]
    scores = {call.candidate.id: (0.3, 0.6) for call in calls}
    sent = tuple(exchange(f"{n} " * 20_000) for n in range(60))
    page = show(timeline(a_pass(*calls, scores=scores, threshold=0.5, exchanges=sent)))
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    expect(page.locator("output")).to_have_text("3,000 of 3,000")
    page.locator("input").fill("file2999x")
    page.locator(f"{ROWS} summary").click()
    expect(page.locator(f"{ROWS} pre").first).to_contain_text("<é2999> & more")
    expect(page.locator(f"{ROWS} ins").first).to_contain_text("characters left out of this report")
    expect(page.locator("footer")).to_contain_text("long texts are shortened")

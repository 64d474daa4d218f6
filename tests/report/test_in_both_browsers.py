"""What depends on the browser: searching, the history, narrow pages and the order of letters."""

import pytest

from jev_tidy.report import write_report
from report import browsers
from report.timelines import a_pass, decision, timeline

NAMES = ".calls summary code"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def reader(request, tmp_path_factory):
    if request.param == "chromium":
        with request.getfixturevalue("browser").new_page(offline=True) as tab:
            yield browsers.InChromium(tab)
    else:
        with browsers.firefox(tmp_path_factory.mktemp("firefox")) as firefox:
            yield browsers.InFirefox(firefox)


@pytest.fixture
def read(reader, tmp_path):
    def read(*passes, width=1200):
        write_report(tmp_path / "report.html", "A session", [timeline(*passes)])
        reader.open((tmp_path / "report.html").as_uri(), width)
        return reader

    return read


def press_on(reader, selector):
    reader.evaluate(f"document.querySelector({selector!r}).focus()")
    reader.press("Enter")


def test_a_search_for_a_file_keeps_the_sessions_order(read):
    reader = read(
        a_pass(
            decision("ls", tool="bash", input="ls lib", output="a.js\nParse(2).js 120 bytes\nz.js"),
            decision("grep", tool="bash", input="grep -n x lib/parse(2).js"),
            decision("other", input="lib/old_parse(2).js"),
            decision("none"),
            decision("file", input="lib/parse(2).js", output="// <b>parse(2).js</b>"),
        )
    )
    reader.type("input", "parse(2).js")
    reader.sees(
        NAMES, ["bash ls lib", "bash grep -n x lib/parse(2).js", "read lib/old_parse(2).js", "read lib/parse(2).js"]
    )
    reader.evaluate("document.querySelector('input').select()")
    reader.press("Delete")
    reader.sees(
        NAMES, ["ls", "grep", "lib/old_parse(2).js", "src/none.py", "lib/parse(2).js"], "it.textContent.split(' ')[1]"
    )


def test_after_back_the_rows_agree_with_the_filter_shown(read, tmp_path):
    reader = read(a_pass(decision("lexer"), decision("parser")), a_pass(decision("readme"), turn=21))
    fields = ("input, select", "it.value")
    reader.type("input", "lexer")
    press_on(reader, ".passes details:last-child summary")
    press_on(reader, ".passes details:last-child a")
    reader.sees(NAMES, ["read src/readme.py"])
    assert reader.all(*fields) == ["", "", "2"]
    reader.back()
    reader.sees(NAMES, ["read src/readme.py"])
    assert reader.all(*fields) == ["", "", "2"]

    (tmp_path / "elsewhere.html").write_text("<!doctype html><title>Elsewhere</title>")
    reader.visit((tmp_path / "elsewhere.html").as_uri())
    reader.back()
    is_filtered = reader.all(*fields) == ["", "", "2"]  # A browser may keep the page, or load it anew.
    assert len(reader.all(NAMES)) == (1 if is_filtered else 3)


def test_on_a_phone_a_long_path_keeps_its_file_name(read):
    inputs = [f"/home/{'some-folder/' * depth}the_file.py" for depth in (8, 40)]
    calls = [decision(f"c{n}", input=it) for n, it in enumerate(inputs)]
    reader = read(a_pass(*calls, decision("cat", tool="bash", input=f"cat {inputs[1]} | sort")), width=360)
    assert all("/the_file.py" in name for name in reader.all(NAMES))
    assert reader.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_characters_that_would_reorder_a_line_are_shown_as_text(read):
    text = "start\u202e middle\u2067 end\u200f"
    reader = read(a_pass(decision("a", input=text, output=text, digest=text, reason=text), task=text))
    press_on(reader, ".calls summary")
    reader.sees(".original", ["start‹U+202E› middle‹U+2067› end‹U+200F›"])
    assert not set("\u202e\u2067\u200f") & set(reader.evaluate("document.documentElement.textContent"))
    reader.type("input", "middle end")
    reader.sees("output", ["1 of 1"])

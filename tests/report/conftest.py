"""Ways to read a report: as words, and in a real browser."""

import html
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from jev_tidy.report import write_report

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        pytest.fail("Chromium is missing: scripts/test installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Any page that a test opens must fetch nothing else and log no error."""
    path, fetched, errors, contexts = tmp_path / "report.html", [], [], []

    def show(*timelines, title="A session", tables=(), **options):
        write_report(path, title, timelines, tables)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        return page

    yield show
    for context in contexts:
        context.close()
    assert set(fetched) == {path.as_uri()}
    assert not errors


@pytest.fixture
def words(tmp_path):
    def words(*timelines, title="A session", **options):
        write_report(tmp_path / "report.html", title, timelines, **options)
        markup = re.sub(r"(?s)<(style|script)>.*?</\1>", "", (tmp_path / "report.html").read_text())
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())

    return words

"""Pages that the real programs wrote, in Chromium at the widths of a desktop and a phone."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from extension.scenes import converse, fold_now
from pi_harness import Pi, ScriptedModel
from pi_harness.tools import ROOT, WORKER
from worker_harness.stand_in import StandIn

KEY = "made-up-key-31337"


@pytest.fixture
def pages(browser):
    def pages(path):
        """Yields the page at each width. With every row open, it may not scroll sideways, or log an error."""
        for width in (1280, 390):
            with browser.new_page(offline=True, viewport={"width": width, "height": 800}) as page:
                errors = []
                page.on("pageerror", errors.append)
                page.goto(path.as_uri())
                yield page
                page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
                assert (page.evaluate("document.documentElement.scrollWidth"), errors) == (width, [])

    return pages


@pytest.fixture
def replay(tmp_path, monkeypatch):
    def replay(key):
        with StandIn(KEY) as jev:
            monkeypatch.setenv("TYPESAFE_BASE_URL", jev.url)
            monkeypatch.setenv("TYPESAFE_API_KEY", key)
            command = [WORKER, "replay", ROOT / "examples" / "session.jsonl", "--window", "64000"]
            subprocess.check_output([*command, "--report", tmp_path / "report.html"])
        return tmp_path / "report.html", jev

    return replay


def test_each_request_to_jev_opens_to_what_was_sent_and_answered(replay, pages):
    path, jev = replay(KEY)
    for page in pages(path):
        expect(page.locator(".requests .tag")).to_have_text(["200"] * jev.request_count)
        page.locator(".requests summary").first.click()
        sent, answered = map(json.loads, page.locator(".requests pre:visible").all_inner_texts())
        assert sent["questions"] and sent["questions"].keys() == answered["answers"].keys()
        assert "failed" not in page.inner_text("header") and KEY not in page.content()


def test_a_replay_in_which_jev_always_failed_says_so_at_the_top(replay, pages):
    path, _ = replay("another-made-up-key")
    for page in pages(path):
        passes = page.locator(".passes > details").count()
        expect(page.locator(".verdict.bad")).to_contain_text(f"Jev failed in {passes} passes, which the rules finished")
        assert set(page.locator(".requests .tag").all_inner_texts()) == {"401"}


def test_the_page_from_real_pi_agrees_with_its_session(tmp_path, pages):
    with ScriptedModel() as model:
        pi = Pi(tmp_path, model)
        with pi.rpc() as rpc:
            converse(rpc, pi, 6)
            fold_now(rpc, pi)
            path = Path(re.search(r"/\S+\.html", rpc.command("/jev-tidy report"))[0])
    (fold,) = pi.session.compactions
    for page in pages(path):
        expect(page.locator(".verdict")).to_contain_text("It made 1 fold.")
        assert page.locator(".passes pre").inner_text() == fold["summary"]
        page.get_by_label("Filter the calls").fill("read part0.py")
        expect(page.locator(".calls details:visible code")).to_have_text([re.compile(r"read .*part0\.py")])

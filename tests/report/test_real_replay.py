"""The report and the README's picture, made from the example session by the real programs."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

from pi_harness.tools import ROOT, WORKER
from worker_harness import Script
from worker_harness.stand_in import StandIn

EXAMPLE = ROOT / "examples" / "session.jsonl"
PRICES = ("--prices", "3,15,0.3,3.75")


def test_the_report_of_a_replay_agrees_with_its_passes_and_with_what_jev_received(tmp_path, monkeypatch):
    with StandIn("made-up-key-31337") as jev:
        monkeypatch.setenv("TYPESAFE_BASE_URL", jev.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", jev.key)
        replay = [WORKER, "replay", EXAMPLE, "--window", "64000", "--json", "--report", tmp_path / "report.html"]
        passes = list(map(json.loads, subprocess.check_output(replay).splitlines()))
    page = (tmp_path / "report.html").read_text()
    assert page.count('data-outcome="cut') == sum(one["cut"] for one in passes) > 0
    assert page.count(f"POST {jev.url}/v1/systemone") == jev.request_count > 0
    assert jev.key not in page


def sessions(folder):
    """Three lengths, which save different shares."""
    for reads in (20, 30, 45):
        script = Script("Repair the date parser, and never touch the lock file")
        script.reads(reads)
        yield script.save(folder / f"reads-{reads}.jsonl")


def test_the_report_of_an_eval_has_each_sessions_bill_and_losses(tmp_path):
    command = [WORKER, "eval", *sessions(tmp_path), "--window", "64000", *PRICES, "--json"]
    figures = json.loads(subprocess.check_output([*command, "--report", tmp_path / "report.html"]))
    rows = re.findall(r'(?s)<details class="session">(.*?)</summary>', (tmp_path / "report.html").read_text())
    for row, it in zip(rows, figures["judges"][0]["sessions"].values(), strict=True):
        counts = " ".join(f"{it[name]} / {it[name + 'Alone']}" for name in ("summaries", "linesLost", "blindTurns"))
        text = " ".join(re.sub(r"<[^>]*>", " ", row).split())
        assert text.startswith("“Repair the date parser") and it["linesLostAlone"]
        assert text.endswith(f"${it['bill']:.2f} / ${it['billAlone']:.2f} {counts}")


def test_the_picture_has_both_contexts_and_both_bills_of_the_session_with_the_median_saving(tmp_path):
    command = [sys.executable, ROOT / "scripts" / "make_picture.py", *sessions(tmp_path), *PRICES]
    ranked = subprocess.check_output([*command, "--output", tmp_path / "picture.svg"], text=True).splitlines()
    assert ranked == sorted(ranked) and ["(drawn)" in line for line in ranked] == [False, True, False]
    picture = ElementTree.parse(tmp_path / "picture.svg")
    alone, tidied = picture.iterfind(".//{*}polyline")
    assert alone.get("points") != tidied.get("points")
    assert f"{abs(1 - float(ranked[1][:4])):.0%}" in "".join(picture.getroot().itertext())
    assert len({path.get("d") for path in picture.iterfind(".//{*}svg[@viewBox]/{*}path")}) == 2

"""The report and the README's picture, made from the example session by the real programs."""

import json
import subprocess
import sys
from xml.etree import ElementTree

from jev_tidy.sim.stand_in import StandIn
from pi_harness.tools import ROOT, WORKER

EXAMPLE = ROOT / "examples" / "session.jsonl"


def test_the_report_of_a_replay_agrees_with_its_passes_and_with_what_jev_received(tmp_path, monkeypatch):
    with StandIn("made-up-key-31337") as jev:
        monkeypatch.setenv("TYPESAFE_BASE_URL", jev.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", jev.key)
        replay = [WORKER, "replay", EXAMPLE, "--window", "64000", "--json", "--report", tmp_path / "report.html"]
        passes = list(map(json.loads, subprocess.check_output(replay).splitlines()))
    page = (tmp_path / "report.html").read_text()
    assert page.count('data-outcome="cut"') == sum(one["cut"] for one in passes) > 0
    assert page.count(f"POST {jev.url}/v1/systemone") == jev.request_count > 0
    assert jev.key not in page


def test_the_picture_is_an_svg_file_with_both_curves(tmp_path):
    script = ROOT / "scripts" / "make_picture.py"
    subprocess.run([sys.executable, script, EXAMPLE, "--output", tmp_path / "picture.svg"], check=True)
    alone, tidied = ElementTree.parse(tmp_path / "picture.svg").iterfind(".//{*}polyline")
    assert alone.get("points") != tidied.get("points")

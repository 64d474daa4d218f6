"""search, replay and eval on the sessions of other hosts."""

import json

import pytest

from jev_tidy.context.messages import text_of
from jev_tidy.formats.files import read_recording
from jev_tidy.formats.guest_records import append_records
from jev_tidy.formats.recording import prices_at
from jev_tidy.runtime.running import run
from jev_tidy.sim.gauges import RuleGauge
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.prices import Rates
from jev_tidy_protocol.records import MARK_TYPE
from worker_harness.transcript import Transcript


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Returns a transcript of the current project. Another project has one too."""
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("other", "ours"):
        (tmp_path / name).mkdir()
        made = Transcript(tmp_path / name)
        made.user(f"The walrus of {name} must never be renamed.")
        for turn in range(60):
            made.call(f"r{turn}", f"c{turn}")
            made.result(f"c{turn}", f"output{turn} " * 600)
        file = made.save(tmp_path / "claude/projects" / name / f"{name}.jsonl")
    monkeypatch.chdir(tmp_path / "ours")
    return file


def test_search_finds_the_projects_sessions_of_the_chosen_host_alone(jev_tidy, stored):
    assert [hit["file"] for hit in jev_tidy("search", "walrus", "--host", "claude-code", "--json").lines] == [
        str(stored)
    ]
    assert "no sessions" in jev_tidy("search", "walrus").err


def test_what_was_dropped_in_another_host_is_no_longer_found(jev_tidy, stored):
    [hit] = jev_tidy("search", "walrus", stored, "--json").lines
    mark = {"version": 1, "text": "", "droppedIds": [hit["id"].partition("/")[2]]}
    append_records(stored.stem, [Entry("custom", "m", custom_type=MARK_TYPE, data=mark)])
    assert jev_tidy("search", "walrus", stored).status == 1


def test_a_replay_counts_only_on_the_folds_that_the_host_would_get(jev_tidy, stored):
    flags = (stored, "--window", "64k", "--prices", "3,15,0.3,3.75")
    assert {(it["trigger"], it["cut"], it["folded"] > 0) for it in jev_tidy("replay", *flags, "--json").lines} == {
        ("line", 0, True)
    }
    assert "A model of pi stands in for claude-code" in jev_tidy("replay", *flags).out


def test_eval_takes_all_of_a_hosts_sessions_or_says_where_it_looked(jev_tidy, stored, tmp_path, monkeypatch):
    assert len(json.loads(jev_tidy("eval", "--host", "claude-code", "--json").out)["judges"][0]["sessions"]) == 2
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert f"opencode has no sessions in {tmp_path}" in jev_tidy("eval", "--host", "opencode").err


@pytest.mark.parametrize("host", ["pi", "claude-code"])
def test_the_public_transcript_and_its_conversion_fold_alike(shared_data, host):
    model = Model("m", 200_000, prices=prices_at(Rates(5, 25, 0.5, 6.25)))
    settings = Settings({"jevTidy": {"judge": "rules"}})
    kept, bills = [], []
    for folder in ("claude-code", "converted"):
        branch = read_recording(shared_data / folder / "gitsync-opus47.jsonl", pytest.fail).branch
        timeline = run(simulate(folder, branch, model, settings, gauge=RuleGauge(), host=host))
        said = [text_of(it.message).strip() for it in branch if it.message and it.message.role == "user"]
        fold = timeline.passes[-1].fold.summary
        kept.append([text[:40].partition("\n")[0] in fold for text in said if text[0] not in "</"])
        bills.append(timeline.bill)
    assert kept[0] == kept[1] and sum(kept[0]) >= 8
    assert bills[0] == pytest.approx(bills[1], rel=0.1)

"""What each release stored still opens. The samples were written in real pi, and are never edited or recorded again."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from extension.scenes import fold_in, fold_now, next_request
from jev_tidy.formats.files import read_recording
from jev_tidy.formats.guest_records import records_file, records_of
from jev_tidy.policy.settings import resolve
from jev_tidy.sim.simulation import replay_log
from jev_tidy_protocol.events import Guard, Recall, Settings
from pi_harness import Pi, ScriptedModel, call, text_of
from pi_harness.session import Session, read_lines
from pi_harness.tools import WORKER, guard_variables
from worker_harness import Script, hosted

V1 = Path(__file__).with_name("v1")
FOLDS = Path(__file__).with_name("v1-folds")
STORY = Path(__file__).with_name("v1-story")
RECORD = Path(__file__).with_name("v1-record")
HANDOFF = Path(__file__).with_name("v1-handoff")
STEERED = Path(__file__).with_name("v1-steered")
GUEST = Path(__file__).with_name("v1-guest")


def copy_for(pi, stored):
    copy, text = pi.folder / stored.path.name, stored.path.read_text("utf-8")
    copy.write_text(text.replace('"/project"', json.dumps(str(pi.project)), 1), "utf-8")
    return copy


@pytest.mark.parametrize("preset", ["tidy", "cx", "compact", "prune", "curator"])
def test_version_1_settings_are_all_understood(preset):
    stored = json.loads((V1 / "settings.json").read_text())
    resolved = resolve(Settings(stored, session={"preset": preset}), {})
    options = json.loads(msgspec.json.encode(resolved.options))
    assert resolved.problems == []
    assert {key: options[key] for key in stored["jevTidy"]} == stored["jevTidy"] | {"preset": preset}
    assert options["pressureThreshold"] == (0.7 if preset == "prune" else 0.6)


def test_a_version_1_event_log_replays_with_its_own_answers():
    done = subprocess.run([WORKER, "replay", V1 / "events.ndjson", "--json"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    passes = [(line["preset"], line["outcome"], line["judge"]) for line in read_lines(done.stdout)]
    assert passes == [(preset, "applied", "jev") for preset in ("tidy", "cx", "curator")]


async def test_version_1_records_keep_their_passes_pins_and_undo():
    async with hosted(Script(None)) as pi:
        await pi.append(*read_recording(V1 / "session.jsonl", pytest.fail).branch)
        status, pins, removed = [await pi.said(f"/jev-tidy {word}") for word in ("status", "pin", "removed")]
        undone = [await pi.said("/jev-tidy undo") for _ in range(3)]
    assert "Pending" not in status
    calls = [line for line in pins.splitlines() if ".py" in line]
    assert calls == ["part9.py", "46a9ddcb  read part12.py", "292863ac  read part20.py"]
    assert re.findall(r"(?m)^(cut|drop) ", removed) == ["cut"] * 8 + ["drop", "drop", "cut"]
    assert "5 messages restored" in undone[0] and "8 messages restored" in undone[1] and "no pass" in undone[2]


@pytest.mark.usefixtures("pi_package")
def test_a_version_1_session_resumes_in_pi_and_its_notes_can_be_recalled(tmp_path):
    stored = Session(V1 / "session.jsonl")
    originals = {entry["id"]: entry["message"]["content"] for entry in stored.messages("toolResult")}
    cut_id = stored.records[0]["items"][0]["id"]
    with ScriptedModel() as model:
        pi = Pi(tmp_path, model)
        copy = copy_for(pi, stored)
        model.script(call("tidy_recall", id=cut_id))
        run = pi.run("Look it up.", args=("--session", copy))
    assert (run.status, run.stderr) == (0, "")
    assert any(f"id={cut_id} " in text for text in model.turns[0].results.values())
    assert Session(copy).messages("toolResult")[-1]["message"]["content"][:-1] == originals[cut_id]


def test_an_event_log_with_folds_replays_them():
    done = subprocess.run([WORKER, "replay", FOLDS / "events.ndjson", "--json"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    first = read_lines(done.stdout)[0]
    assert (first["kind"], first["trigger"], first["outcome"]) == ("fold", "overflow", "applied")


@pytest.mark.usefixtures("pi_package")
def test_a_session_with_folds_resumes_in_pi_with_its_fold_and_its_learnt_limit(tmp_path):
    stored = Session(FOLDS / "session.jsonl")
    with ScriptedModel() as model:
        pi = Pi(tmp_path, model)
        copy = copy_for(pi, stored)
        run = pi.run("Go on.", "/jev-tidy status", args=("--session", copy))
    assert run.status == 0
    assert "about 12,000 tokens" in run.stderr
    assert stored.compactions[-1]["summary"] in text_of(model.turns[0].messages[0])


def test_an_event_log_with_a_change_on_disk_and_an_image_replays_its_fold():
    done = subprocess.run([WORKER, "replay", STORY / "events.ndjson", "--json"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert [(line["kind"], line["outcome"]) for line in read_lines(done.stdout)] == [("fold", "applied")]


async def test_a_stored_nested_edit_and_an_image_reach_a_new_fold_past_a_disk_event():
    events, passes = read_recording(STORY / "events.ndjson", pytest.fail).events, []
    await replay_log("story", events, lambda hello: hello.settings, None, passes.append, {})
    (fold,) = (each.fold for each in passes if each.fold)
    (stored,) = Session(STORY / "session.jsonl").compactions
    assert "first = 9" in fold.summary and fold.summary.endswith("\n- kept.py id=2d69855b")
    assert msgspec.json.decode(msgspec.json.encode(fold.images)) == stored["details"]["images"]


@pytest.mark.usefixtures("pi_package")
def test_a_session_whose_fold_has_an_image_resumes_in_pi_with_both(tmp_path):
    stored = Session(STORY / "session.jsonl")
    with ScriptedModel() as model:
        pi = Pi(tmp_path, model)
        copy = copy_for(pi, stored)
        run = pi.run("Go on.", args=("--session", copy))
    assert (run.status, run.stderr, model.turns[0].images) == (0, "", 1)
    assert stored.compactions[-1]["summary"] in text_of(model.turns[0].messages[0])


async def test_a_stored_fold_keeps_its_scores_and_what_was_withdrawn_stays_out_of_the_next():
    (record,) = Session(RECORD / "session.jsonl").records
    async with hosted(Script(None)) as pi:
        await pi.append(*read_recording(RECORD / "session.jsonl", pytest.fail).branch)
        scores = pi.worker.session.ledger.scores
        assert scores and {id: list(score) for id, score in scores.items()} == record["scores"]
        pi.script.reads(8)
        await pi.command("/jev-tidy fold")
        summary = (await pi.boundary()).fold.summary
    assert "Use tabs." in summary and "Avoid globals." in summary and "Skip linting." not in summary


def test_an_event_log_with_withdrawals_replays_its_fold_with_its_own_answers():
    done = subprocess.run([WORKER, "replay", RECORD / "events.ndjson", "--json"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    passes = [(line["kind"], line["outcome"], line["judge"]) for line in read_lines(done.stdout)]
    assert passes == [("fold", "applied", "jev")]


async def test_a_handed_off_session_keeps_its_pin_and_its_drop():
    async with hosted(Script(None)) as pi:
        await pi.append(*read_recording(HANDOFF / "session.jsonl", pytest.fail).branch)
        assert "d8b6938a  you: Never push to main." in await pi.said("/jev-tidy pin")
        assert pi.worker.session.ledger.dropped_ids == {"096eb849"}


def test_an_event_log_with_a_recall_and_a_guard_opens_whole_and_replays_its_early_fold():
    log = STEERED / "events.ndjson"
    events = read_recording(log, pytest.fail).events
    assert len(events) == len(log.read_bytes().splitlines()) and {Recall, Guard} <= set(map(type, events))
    done = subprocess.run([WORKER, "replay", log, "--json"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    passes = [(line["kind"], line["trigger"], line["outcome"]) for line in read_lines(done.stdout)]
    assert passes == [("fold", "pays", "applied")]


@pytest.mark.usefixtures("pi_package")
def test_a_session_resumes_in_pi_with_its_early_fold_its_timing_and_its_dropped_range(tmp_path):
    stored = Session(STEERED / "session.jsonl")
    with ScriptedModel() as model:
        pi = Pi(tmp_path, model, window=1_000_000, keep_recent=3000)
        with pi.rpc("--session", copy_for(pi, stored)) as rpc:
            assert "The timing is line" in rpc.command("/jev-tidy timing")
            assert "a smaller context lowers the bill" in rpc.command("/jev-tidy status")
            assert stored.compactions[-1]["summary"] in fold_in(next_request(rpc, pi))
            fold = fold_in(fold_now(rpc, pi))
            assert "cannot be read" not in str(rpc.notices())
    assert "Never push to main." in fold and "teal" not in fold and "part1.py" not in fold


def ask_guest(home, *commands):
    """Returns what a guest's worker says as it starts, and to each command."""
    model = {"id": "test", "contextWindow": 0}
    events = [{"type": "hello", "protocol": 1, "host": "claude-code", "session": "stored", "model": model}]
    events += [{"type": "command", "id": at, "name": "jev-tidy", "args": args} for at, args in enumerate(commands)]
    lines = "".join(f"{json.dumps(event)}\n" for event in events)
    env = {"HOME": str(home), **guard_variables()}
    done = subprocess.run([WORKER, "serve"], input=lines, env=env, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return ["\n".join(notice["text"] for notice in line.get("notices", ())) for line in read_lines(done.stdout)]


def test_a_guests_records_keep_their_pins_drop_scores_fold_and_switch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".local/state"))
    records_file("stored").parent.mkdir(parents=True)
    shutil.copyfile(GUEST / "records.jsonl", records_file("stored"))
    pin, drop, *_, fold, _ = records = [entry.data for entry in records_of("stored")]
    assert len(records) == 7
    assert (len(pin["pinnedIds"]), len(drop["droppedIds"]), bool(fold["scores"])) == (1, 1, True)
    _, status, pins = ask_guest(tmp_path, "status", "pin")
    assert re.fullmatch(r"(?s)Folds +off\n.*Last fold  56 messages, leaving about [\d,]+ tokens", status)
    assert pins == "Pinned:\nnotes.md"


def test_the_guests_settings_are_all_understood(tmp_path):
    (tmp_path / ".config/jev-tidy").mkdir(parents=True)
    shutil.copy(GUEST / "settings.json", tmp_path / ".config/jev-tidy")
    opening, status, pins = ask_guest(tmp_path, "status", "pin")
    assert (opening, pins) == ("", "Pinned:\ndocs/*.md")
    assert "Ranked by  local rules\n" in status

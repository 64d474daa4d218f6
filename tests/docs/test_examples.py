"""The manual's commands, settings and links work as written."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing

import msgspec
import pytest

from jev_tidy import __version__
from jev_tidy.commands.cli import program
from jev_tidy.formats.hosts import HOSTS
from jev_tidy.policy.settings import resolve
from jev_tidy.runtime.slash import COMMAND
from jev_tidy_protocol.events import Settings
from pi_harness.tools import ROOT, WORKER
from worker_harness.stand_in import StandIn
from worker_harness.transcript import Transcript

PAGES = {
    path: path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}


def blocks(language):
    found = [block for text in PAGES.values() for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)]
    assert found
    return found


COMMANDS = sorted(
    {
        line.partition("  #")[0].strip()
        for block in blocks("sh")
        for line in block.splitlines()
        if line.startswith("jev-tidy ")
    }
)


PROMPT = "The walrus must never be renamed."
OPENCODE_TABLES = """
CREATE TABLE session_v2 (id, parent_id, directory, title, revert, time_created DEFAULT 1, time_updated DEFAULT 1);
CREATE TABLE session_message (id, session_id, type, seq INTEGER PRIMARY KEY, time_created, time_updated, data);
CREATE TABLE session_part (message_id, session_id, ordinal, data);
"""


def store_other_hosts_sessions(home):
    """Gives Claude Code and opencode one session each, which ran in `home`."""
    transcript = Transcript(home)
    transcript.user(PROMPT)
    transcript.say("It keeps its name.")
    transcript.save(home / "projects" / "ours" / "one.jsonl")
    (home / "opencode").mkdir()
    with closing(sqlite3.connect(home / "opencode" / "opencode.db", isolation_level=None)) as database:
        database.executescript(OPENCODE_TABLES)
        database.execute("INSERT INTO session_v2 (id, directory) VALUES ('one', ?)", [str(home)])
        message = json.dumps({"text": PROMPT})
        database.execute("INSERT INTO session_message VALUES ('m', 'one', 'user', NULL, 5, 5, ?)", [message])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_runs_in_a_clone(command, tmp_path, monkeypatch):
    for name in ("examples", "sessions"):
        (tmp_path / name).symlink_to(ROOT / "examples")
    store_other_hosts_sessions(tmp_path)
    monkeypatch.delenv("OPENCODE_DB", raising=False)
    with StandIn() as jev:
        keyed = {"TYPESAFE_API_KEY": jev.key, "TYPESAFE_BASE_URL": jev.url} if "jev" in command.split() else {}
        homes = ("PI_CODING_AGENT_DIR", "CLAUDE_CONFIG_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "HOME")
        env = os.environ | dict.fromkeys(homes, str(tmp_path)) | keyed
        arguments = [WORKER, *shlex.split(command)[1:]]
        done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, timeout=120)
    assert (done.returncode, bool(jev.request_count)) == (0, bool(keyed)), done.stderr
    assert done.stdout
    assert all((tmp_path / name).exists() for name in re.findall(r"(?:-o|--report) (\S+)", command))
    assert "--host" not in command or b"walrus" in done.stdout


def test_each_other_host_has_an_example():
    assert set(re.findall(r"--host (\S+)", " ".join(COMMANDS))) == HOSTS.keys()


def test_the_manual_has_at_most_11500_words():
    assert sum(len(text.split()) for page, text in PAGES.items() if page.name != "CHANGELOG.md") <= 11_500


def test_the_readme_leaves_the_reference_terms_for_later():
    terms = r"\b(?:(?:a|each|the) pass|passes|cuts?|thresholds?|judge[ds]?|presets?)\b"
    assert not re.findall(terms, PAGES[ROOT / "README.md"], re.I)


@pytest.mark.parametrize("window", ["64k", "200k", "1M"])
def test_the_public_sessions_give_the_figures_that_are_offered_for_checking(window, shared_data):
    page = PAGES[ROOT / "docs" / "figures.md"]
    command = re.search(r"^jev-tidy (eval .*)", page, re.M)[1].replace("64k", window)
    done = subprocess.run([WORKER, *command.split()], cwd=shared_data, capture_output=True, text=True, check=True)
    names = ("Bill", "pi's summaries", "Your lines lost", "Blind edits")
    cells = [re.search(rf"^ +{name} +(\S+) +(\S+)", done.stdout, re.M).expand(r"\1 (\2)") for name in names]
    assert "|".join([window, *cells]) in page


def test_the_replays_sample_is_what_it_prints():
    page = PAGES[ROOT / "docs" / "command-line.md"]
    command, sample = re.search(r"^jev-tidy (replay .*?) --report.*?^```text\n(.*?)^```", page, re.S | re.M).groups()
    done = subprocess.run([WORKER, *shlex.split(command)], cwd=ROOT, capture_output=True, encoding="utf-8", timeout=60)
    assert done.stdout.startswith(sample)


def test_the_python_example_prints_its_passes_and_writes_its_report(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec(next(block for block in blocks("python") if "simulate(" in block), {})
    assert "smaller" in capsys.readouterr().out and (tmp_path / "example.html").stat().st_size


def test_every_settings_example_is_accepted():
    examples = [json.loads(block) for block in blocks("json") if "jevTidy" in block]
    assert examples
    for example in examples:
        resolved = resolve(Settings(example), {})
        assert (resolved.problems, resolved.options == resolve(Settings(), {}).options) == ([], False)


def test_every_setting_is_documented_with_its_default():
    table = dict(re.findall(r"^\| ?`(\w+)` ?\| ?`(.*?)` ?\|", PAGES[ROOT / "docs" / "settings.md"], re.M))
    for key, default in json.loads(msgspec.json.encode(resolve(Settings(), {}).options)).items():
        if key in table:
            assert json.loads(table.pop(key)) == default
        else:
            assert f"`{key}` {json.dumps(default)}" in PAGES[ROOT / "docs" / "switching.md"]
    assert not [key for key in table if not key.islower()]


def holds(whole, part):
    """The manual leaves fields out, and ends a long text with `…`."""
    if isinstance(part, dict):
        return all(holds(whole.get(name), value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole.startswith(part[:-1]) if str(part).endswith("…") else whole == part


def test_the_protocols_worked_exchange_gets_the_replies_that_it_shows():
    lines = "".join(blocks("ndjson")).replace("LOG", "one of many lines of output\\n" * 1000).splitlines()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([WORKER, "serve"], encoding="utf-8", **pipes) as worker:
        for arrow, _, line in (line.partition(" ") for line in lines):
            if arrow == "→":
                print(line, file=worker.stdin, flush=True)
            else:
                reply = json.loads(worker.stdout.readline())
                assert holds(reply, json.loads(line)), reply
        assert worker.communicate(timeout=60) == ("", "")


def test_every_command_of_the_program_is_documented():
    for name in program.list_commands(None):
        assert f"`{name}`" in PAGES[ROOT / "docs" / "command-line.md"]


def test_the_slash_commands_in_the_manual_are_those_that_exist():
    named = {word for text in PAGES.values() for word in re.findall(r"(?:^|[` ])/jev-tidy ([a-z]+)", text, re.M)}
    assert named <= COMMAND.words.keys()
    assert "preset" in named
    for word in COMMAND.words.keys() - {"preset"}:
        assert re.search(rf"(`|/jev-tidy ){word}\b", PAGES[ROOT / "docs" / "daily-use.md"]), word


def test_the_files_that_the_architecture_names_exist():
    for name in re.findall(r"`(\w+/[\w/.]*)`", PAGES[ROOT / "docs" / "architecture.md"]):
        assert (ROOT / name).exists() or (ROOT / "worker" / "jev_tidy" / name).exists(), name


def test_the_changelogs_latest_release_is_this_one():
    assert re.search(r"^## (?!Unreleased$)(.*)", PAGES[ROOT / "CHANGELOG.md"], re.M)[1] == __version__


def test_every_link_leads_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for target, heading in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```", "", text, flags=re.S)
        ):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            titles = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.M)
            assert not heading or heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]

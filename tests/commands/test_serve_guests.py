"""jev-tidy serve for a guest, over a real pipe. Each `ask` starts a new worker, as a resume does."""

import json
import re
import stat
import subprocess
import sys

import pytest

from jev_tidy.sim.stand_in import Fault
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness.tools import ROOT
from worker_harness.script import output

RULE = "Never touch the vendor folder"
COMPACT = {"type": "boundary", "kind": "summary"}


def typed(args):
    return {"type": "command", "name": "jev-tidy", "args": args}


def shown(reply):
    return "\n".join(notice["text"] for notice in reply.get("notices", ()))


class Guest:
    """A session of Claude Code's, as its transcript has it."""

    def __init__(self, folder, piped, session="session-one"):
        self.file = folder / "claude/projects/project" / f"{session}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.records = folder / "state/jev-tidy" / f"{session}.jsonl"
        self.hello = {"type": "hello", "protocol": 1, "host": "claude-code", "session": session, "cwd": str(folder)}
        self.hello["model"] = {"id": "test", "contextWindow": 0}
        self.leaf = None
        self.rows = 0
        self.tokens = 20_000
        self._piped = piped

    def add(self, kind, content="", fields=(), **message):
        self.rows += 1
        row = {
            "type": kind,
            "uuid": f"{self.file.stem}-{self.rows}",
            "parentUuid": self.leaf,
            "sessionId": self.file.stem,
        }
        row |= {"cwd": self.hello["cwd"], "message": {"content": content, **message}, **dict(fields)}
        with self.file.open("a") as lines:
            print(json.dumps(row), file=lines)
        self.leaf = row["uuid"]

    def work(self, turns, tokens=3000):
        for _ in range(turns):
            call = {
                "type": "tool_use",
                "id": f"call-{self.rows}",
                "name": "Bash",
                "input": {"command": f"make {self.rows}"},
            }
            self.add("assistant", [call], id=f"m{self.rows}", usage={"input_tokens": self.tokens})
            self.add("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": output(self.rows, tokens)}])
            self.tokens += tokens

    def compact(self, summary):
        self.add("system", fields={"subtype": "compact_boundary", "parentUuid": None, "logicalParentUuid": self.leaf})
        self.add("user", summary)
        self.tokens = 20_000 + len(summary) // 4

    def ask(self, *events):
        events = [self.hello, *({"id": number, **event} for number, event in enumerate(events))]
        self.ready, *replies = self._piped("".join(json.dumps(it) + "\n" for it in events).encode(), "serve").lines
        return replies if len(replies) > 1 else replies[0]


@pytest.fixture
def guest(tmp_path, piped, monkeypatch):
    folders = {"XDG_STATE_HOME": "state", "XDG_CONFIG_HOME": "config", "XDG_CACHE_HOME": "cache"}
    for name, folder in (folders | {"CLAUDE_CONFIG_DIR": "claude", "XDG_DATA_HOME": "data"}).items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    (tmp_path / "config/jev-tidy").mkdir(parents=True)
    guest = Guest(tmp_path, piped)
    guest.add("user", RULE)
    guest.work(30)
    return guest


def test_each_fold_is_made_from_the_originals_and_leaves_ample_room(guest):
    for _ in range(3):
        reply = guest.ask(COMPACT | {"newestId": guest.leaf})
        summary = reply["fold"]["summary"]
        kept_rows = guest.rows + 1 - int(reply["fold"]["firstKeptId"].rpartition("-")[2])
        assert summary.count(RULE) == summary.count(FOLD_OPENING) == 1
        assert 10_000 < len(summary) / 4 + kept_rows * 1500 < guest.tokens / 2
        guest.compact(summary)
        guest.work(25)
    found = guest.ask({"type": "recall", "arguments": {"query": "line 0007 of output 2"}})["found"]
    assert "of output 2:" in "".join(found["parts"])


def test_compacting_by_hand_again_and_again_keeps_the_rule_and_needs_no_summary(guest):
    for _ in range(7):
        summary = guest.ask(COMPACT | {"manual": True})["fold"]["summary"]
        assert RULE in summary
        guest.compact(summary)


def test_a_latest_turn_that_is_too_large_is_folded_and_never_cut(guest):
    guest.work(1, tokens=150_000)
    reply = guest.ask(COMPACT)
    assert reply["fold"]["firstKeptId"] is None
    assert [record["customType"] for record in reply["records"]] == ["jev-tidy"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [({"newestId": "unflushed"}, "not in the session's store"), ({"instructions": "Be brief"}, "steer")],
)
def test_what_a_fold_would_lose_is_left_to_the_host_in_one_line(guest, more, cause):
    reply = guest.ask(COMPACT | more)
    assert "fold" not in reply
    assert re.fullmatch(f"jev-tidy: .*{cause}.*; the host summarises instead", reply["failure"])


def test_a_row_that_is_no_message_also_shows_that_the_store_is_current(guest):
    guest.add("attachment")
    assert "fold" in guest.ask(COMPACT | {"newestId": guest.leaf})


def test_a_row_that_only_names_the_newest_message_does_not_show_that_it_is_stored(guest):
    guest.add("file-history-snapshot", fields={"messageId": "unflushed"})
    assert "fold" not in guest.ask(COMPACT | {"newestId": "unflushed"})


def test_a_fold_straight_after_a_rewind_holds_nothing_that_was_undone(guest):
    rewound_to = guest.leaf
    guest.add("user", "A wrong turn")
    guest.work(20)
    fold = guest.ask(COMPACT | {"newestId": rewound_to})["fold"]
    assert RULE in fold["summary"]
    assert "A wrong turn" not in fold["summary"]


@pytest.mark.parametrize("staying", [0, 1])
def test_a_rewind_into_the_turns_that_a_fold_kept_also_removes_their_originals(guest, staying):
    prompts = [("user", text, {"timestamp": "2026-01-01T00:00:00Z"}) for text in ("First thought", "Second thought")]
    for prompt in prompts:
        guest.add(*prompt)
    guest.compact(f"{FOLD_OPENING} …")
    leaves = []
    for prompt in prompts:
        leaves.append(guest.leaf)
        guest.add(*prompt)
    guest.leaf = leaves[staying]
    guest.add("user", "Instead")
    guest.work(30)
    summary = guest.ask(COMPACT)["fold"]["summary"]
    assert [summary.count(text) for text in (RULE, "First thought", "Second thought")] == [1, staying, 0]


def test_a_fork_that_holds_a_fold_without_its_originals_is_summarised_once(guest, tmp_path, piped):
    fork = Guest(tmp_path, piped, "fork")
    fork.compact(guest.ask(COMPACT)["fold"]["summary"])
    fork.work(30)
    assert re.search("fork.*the host summarises instead", fork.ask(COMPACT)["failure"])
    fork.compact("")
    fork.add("user", "The host's summary", {"isCompactSummary": True})
    fork.work(30)
    assert "The host's summary" in fork.ask(COMPACT)["fold"]["summary"]


def test_the_echo_of_our_own_command_is_neither_the_users_words_nor_a_hit(guest):
    guest.add("user", "<command-name>/jev-tidy</command-name>\n  <command-args>recall zebra</command-args>")
    guest.work(30)
    assert "zebra" not in guest.ask(COMPACT)["fold"]["summary"]
    assert "No match" in shown(guest.ask(typed("recall zebra")))


def test_another_sessions_secret_is_in_no_hit_sequel_title_list_or_range(guest, tmp_path, piped):
    secret = "hunter2Winter77"
    other = Guest(tmp_path, piped, "session-two")
    other.add("user", f"Deploy with password={secret}")
    other.add("assistant", f"Deploying as {secret} now", id="said")
    write = {"type": "tool_use", "id": "write", "name": "Write", "input": {"file_path": f"{secret}.txt"}}
    other.add("assistant", [write], id="wrote")
    other.add("user", [{"type": "tool_result", "tool_use_id": "write", "content": f"Deployed {secret}"}])

    def recall(**arguments):
        return "".join(guest.ask({"type": "recall", "arguments": arguments})["found"]["parts"])

    hits = recall(query="deploy", scope="project")
    first = re.search(r"id=(\S+)", hits)[1]
    texts = [hits, recall(scope="project"), recall(id=first), recall(id=f"{first}.."), recall(id="sion-two/..")]
    texts.append(recall(id="sion-two/..", query="Deploy.*", regex=True))
    assert "then: " in hits
    assert all("Deploy" in text and "Winter77" not in text for text in texts)


def test_dropped_text_leaves_the_index_on_disk_with_the_next_search(guest, tmp_path, piped):
    other = Guest(tmp_path, piped, "session-two")
    other.add("user", "Hello")
    search = {"type": "recall", "arguments": {"query": "hello", "scope": "project"}}
    index = tmp_path / "cache/jev-tidy/index.sqlite"
    guest.compact(guest.ask(COMPACT)["fold"]["summary"])
    other.ask(search)
    assert b"vendor" in index.read_bytes()
    rule_id = re.search(r"\b[0-9a-f]{8}\b", shown(guest.ask(typed("recall vendor"))))[0]
    guest.ask(typed(f"drop {rule_id}"))
    other.ask(search)
    assert b"vendor" not in index.read_bytes()


def test_a_missing_or_damaged_store_leaves_the_summary_to_the_host(guest):
    guest.hello["file"] = str(guest.file)
    guest.file.write_text("not a transcript\n")
    assert guest.ask(COMPACT)["failure"].endswith("the host summarises instead")
    guest.file.unlink()
    status, compacted = guest.ask(typed("status"), COMPACT)
    assert "Last fold  none" in shown(status) and "fold" not in compacted


def test_off_lasts_across_a_resume_until_on(guest):
    guest.ask(typed("off"))
    assert "it is off" in guest.ask(COMPACT)["failure"]
    guest.ask(typed("on"))
    assert "fold" in guest.ask(COMPACT)


def test_drops_and_pins_last_in_a_private_file_that_quotes_nothing(guest):
    rule_id = re.search(r"\b[0-9a-f]{8}\b", shown(guest.ask(typed("recall vendor"))))[0]
    assert "dropped 1 message" in shown(guest.ask(typed(f"drop {rule_id}")))
    assert RULE not in guest.ask(COMPACT)["fold"]["summary"]
    assert RULE in shown(guest.ask(typed(f"pin {rule_id}")))
    assert RULE in guest.ask(COMPACT)["fold"]["summary"]
    assert stat.S_IMODE(guest.records.stat().st_mode) == 0o600
    assert not re.search("vendor|make|report", guest.records.read_text())


def test_a_mark_that_cannot_be_saved_is_not_reported_as_made(guest):
    guest.records.parent.mkdir(parents=True)
    guest.records.symlink_to(guest.records.parent / "gone/file")
    assert shown(guest.ask(typed("pin a.md"))).startswith("jev-tidy: this could not be saved")


def test_the_project_is_this_host_s_sessions_less_what_was_dropped(guest, tmp_path, piped):
    other = Guest(tmp_path, piped, "session-two")
    other.add("user", "Hello")
    search = {"type": "recall", "arguments": {"query": "vendor", "scope": "project"}}
    assert RULE in "".join(other.ask(search)["found"]["parts"])
    rule_id = re.search(r"\b[0-9a-f]{8}\b", shown(guest.ask(typed("recall vendor"))))[0]
    guest.ask(typed(f"drop {rule_id}"))
    assert RULE not in "".join(other.ask(search)["found"]["parts"])


def test_the_guard_knows_the_marks_of_an_earlier_fold(guest):
    summary = guest.ask(COMPACT)["fold"]["summary"]
    guest.compact(summary)
    write = {"type": "guard", "tool": "Write", "arguments": {"file_path": "a.md", "content": summary}}
    assert "jev-tidy stopped" in guest.ask(write)["objection"]


def test_no_command_names_pi_and_those_of_pi_alone_are_refused_in_one_line(guest):
    refused = ["now", "fold", "undo", "handoff", "preset cx", "timing auto", "context"]
    replies = guest.ask(*map(typed, [*refused, "", "help", "pin", "unpin", "drop x", "sessions", "off", "on"]))
    assert all(re.fullmatch("jev-tidy: there is no .* in this host.*", shown(it)) for it in replies[: len(refused)])
    assert all(map(shown, replies))
    assert not re.search(r"\bpi\b", json.dumps([guest.ready, replies]))


def test_jev_is_asked_about_each_output_once(guest, jev):
    assert guest.ask(COMPACT)["records"][0]["data"]["judge"] == "jev"
    requests = jev.request_count
    assert "fold" in guest.ask(COMPACT)
    assert jev.request_count == requests > 0


def test_the_rules_make_the_fold_if_jev_fails(guest, jev):
    jev.fault = lambda *_: Fault.BILLING
    reply = guest.ask(COMPACT)
    assert "fold" in reply and reply["failure"].endswith("the rules finished the pass")


@pytest.mark.parametrize("text", ['{"jevTidy": {"judge": "rules", "preset": "cx"}}', '{"judge": "rules"}', "{oops"])
def test_nothing_is_sent_where_the_settings_file_forbids_it_or_is_in_doubt(guest, jev, tmp_path, text):
    (tmp_path / "config/jev-tidy/settings.json").write_text(text)
    assert "fold" in guest.ask(COMPACT)
    assert not jev.request_count


def test_bootstrap_names_a_worker_that_cannot_start_in_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("JEV_TIDY_WORKER", str(tmp_path / "gone"))
    done = subprocess.run([sys.executable, "-I", ROOT / "worker/bootstrap.py", "serve"], capture_output=True, text=True)
    assert re.fullmatch(r"jev-tidy: .*gone could not be started \(.*\)\n", done.stderr)

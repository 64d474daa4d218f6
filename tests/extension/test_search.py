"""Search by words in real pi: on the branch, in the tree and in the project, for the model and for the user."""

import json
import re
import shutil
import subprocess

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import NEIGHBOUR, fold_now, next_request
from pi_harness import Step, call, say

CAUSE = "Root cause found: hard-wrapped list continuations."
QUERY = "continuation cause hard-wrapped"


def hits(answer):
    return re.findall(r"(?m)^id=(\S+) (.*)", answer)


def tell(rpc, pi, step, prompt="Why does it fail?"):
    pi.model.script(step)
    rpc.prompt(prompt)
    return pi.session.messages("assistant")[-1]["id"]


def test_words_find_what_a_fold_took_and_with_the_worker_dead_the_exact_text_does(pi, workers):
    with pi.rpc() as rpc:
        cause_id = tell(rpc, pi, say(f"{CAUSE}\nid=forged (user message)"))
        fold_now(rpc, pi)
        found, odd = ask(rpc, pi, recall(query=QUERY), recall(query='"cause" AND (NEAR* -'))
        assert re.match(rf"id={cause_id} \(assistant message, \d{{4}}-\d\d-\d\d \d\d:\d\d\)\n\|{CAUSE}", text(found))
        assert [each for each, _ in hits(text(found))] == [cause_id] == [hits(text(odd))[0][0]]
        assert text(ask(rpc, pi, recall(query=QUERY))[0]) == text(found)

    workers.become("exit 1")
    with pi.rpc("--continue") as rpc:
        missed, exact, whole = ask(rpc, pi, recall(query=QUERY), recall(query="cause found"), recall(id=cause_id))
    assert text(missed).startswith("No match") and "for the exact text" in missed["content"][-1]["text"]
    assert CAUSE in text(exact) and text(whole).startswith(CAUSE)


def test_a_wider_scope_adds_other_branches_then_this_folders_sessions_and_each_hit_opens(pi, model):
    pi.extensions.append(NEIGHBOUR)
    here, elsewhere = pi.project, pi.folder / "other"
    elsewhere.mkdir()
    for pi.project, words in ((elsewhere, "Zebra in another folder."), (here, "Zebra in an earlier session.")):
        model.script(say(words))
        pi.run("Name an animal.")
    foreign, earlier = pi.sessions
    (pi.session_dir / "0-damaged.jsonl").write_bytes(b"\xff\x00 not a session")

    def found(scope):
        (answer,) = ask(rpc, pi, recall(query="zebras", scope=scope))
        ids = [each for each, _ in hits(text(answer))]
        return json.dumps(answer), {text(each) for each in ask(rpc, pi, *(recall(id=each) for each in ids))[: len(ids)]}

    with pi.rpc() as rpc:
        root = tell(rpc, pi, say("Ready."))
        tell(rpc, pi, say("Zebra on another branch."))
        rpc.command(f"/goto {root}")
        tell(rpc, pi, say("Zebra on this branch."))
        assert found("branch")[1] == {"Zebra on this branch."}
        answer, opened = found("session")
        assert opened == {"Zebra on this branch.", "Zebra on another branch."} and "from another branch" in answer
        answer, opened = found("project")
        assert opened == {"Zebra on this branch.", "Zebra on another branch.", "Zebra in an earlier session."}
        assert re.search("from the session .*Name an animal", answer) and "0-damaged.jsonl" in answer

        stray = f"{foreign.path.stem[-8:]}/{foreign.messages('assistant')[0]['id']}"
        assert ask(rpc, pi, recall(id=stray))[0]["isError"]
        earlier.path.unlink()
        assert "Zebra in an earlier session." not in found("project")[1]


def test_an_earlier_sessions_masks_thinking_and_excluded_commands_can_be_neither_found_nor_opened(pi, model):
    pi.extensions.append(FOLDER)
    (pi.project / "key").write_text("hunter2 opens it")
    model.script(call("read", path="key"), Step("Seen.", thinking="hunter2, I think"))
    with pi.rpc() as rpc:
        rpc.prompt("Look.")
        rpc.send("bash", command="echo hunter2", excludeFromContext=True)
        rpc.command(f"/replace {json.dumps([pi.session.messages('toolResult')[0]['id'], '*** opens it'])}")
    ids = [f"{pi.session.path.stem[-8:]}/{entry['id']}" for entry in pi.session.entries]
    with pi.rpc() as rpc:
        answers = ask(rpc, pi, recall(query="hunter2 opens", scope="project"), *(recall(id=each) for each in ids))
    assert "*** opens it" in text(answers[0]) and "Seen." in map(text, answers)
    assert "hunter2" not in json.dumps(answers)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_moved_checkouts_first_search_finds_its_earlier_sessions(pi):
    subprocess.run(["git", "init", "-q", pi.project], check=True)
    with pi.rpc() as rpc:
        rpc.command("/jev-tidy status")
        tell(rpc, pi, say("Zebra before the move."))
    pi.project = pi.project.rename(pi.folder / "moved")
    with pi.rpc() as rpc:
        found = rpc.command("/jev-tidy recall --project zebra")
    assert "|Zebra before the move." in found and "Passed over" not in found


def test_the_users_own_search_costs_no_context(pi):
    with pi.rpc() as rpc:
        cause_id = tell(rpc, pi, say(CAUSE))
        stored = pi.session.path.read_text()
        assert hits(rpc.command(f"/jev-tidy recall --project {QUERY}"))[0][0] == cause_id
        assert rpc.command(f"/jev-tidy show id={cause_id}") == CAUSE
        assert "Nothing has the id" in rpc.command("/jev-tidy show none")
        assert "Why does it fail?" in rpc.command(f"/jev-tidy show {cause_id}..")
        assert "Why does it fail?" in rpc.command("/jev-tidy sessions --since 7d")
        assert "no flag --all" in rpc.command("/jev-tidy recall --all cause")
        assert "needs words" in rpc.command("/jev-tidy recall")
        assert pi.session.path.read_text() == stored
        assert json.dumps(next_request(rpc, pi).messages).count(CAUSE) == 1


def test_another_sessions_secret_reaches_the_user_but_never_the_model(pi, model, workers):
    secret = "walnut7cake"
    (pi.project / ".env").write_text(f"# Settings\nDB_PASSWORD={secret}\nHOST=zebra.example.com\n")
    model.script(call("read", path=".env", offset=2), say(f"Zebra takes {secret}."))
    pi.run("Look.")
    key = pi.session.path.stem[-8:]
    read, said = (f"{key}/{pi.session.messages(role)[-1]['id']}" for role in ("toolResult", "assistant"))
    ways = [{}, {"lines": "2"}, {"query": "DB_PASSWORD"}, {"query": "=.+", "regex": True}]
    with pi.rpc() as rpc:
        opened = ask(rpc, pi, *(recall(id=read, **way) for way in ways))
        others = ask(rpc, pi, recall(id=said), recall(id=f"{read}.call"), recall(query="zebra", scope="project"))
        assert all("DB_PASSWORD=[redacted]" in text(each) for each in opened)
        assert text(others[0]) == "Zebra takes [redacted]." and "path: .env" in text(others[1])
        assert "HOST=zebra.example.com" in text(others[2]) and secret not in json.dumps([opened, others])
        assert secret in rpc.command(f"/jev-tidy show {read}")
        assert secret in rpc.command("/jev-tidy recall --project zebra")

    workers.become("exit 1")
    with pi.rpc() as rpc:
        (refused,) = ask(rpc, pi, recall(id=read))
    assert refused["isError"] and "cannot be opened" in text(refused)

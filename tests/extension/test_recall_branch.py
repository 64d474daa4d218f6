"""Whatever a fold or pi's summary took can be listed, searched and recalled, except what was withheld."""

import base64
import json
import re

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import fold_in, fold_now
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import Step, call, reads, say, source_text
from pi_harness.files import PIXEL

WRITTEN = 'Größe = "a\\b"\r\n\tsecond line 😀\n'
WIDE = f"needle one {'x' * 900} NEEDLE two {'y' * 900} Needle three"
OLD_READ = "the file as it was then; it may have changed since"


def texts(result):
    return [block["text"] for block in result["content"]]


def ids_in(result):
    return re.findall(r"^id=(\S+)", text(result), re.MULTILINE)


def compact(rpc, pi):
    pi.model.script(*reads(pi.project, 4, first=50), say())
    rpc.prompt("Read on.")
    rpc.send("compact")


@pytest.mark.parametrize("by", ["fold", "summary"])
def test_results_calls_and_words_come_back_with_no_worker(pi, model, workers, by):
    workers.become("exit 1")
    pi.extensions.append(FOLDER)
    pi.window = 200_000
    if by == "fold":
        (pi.project / "fold.txt").write_text(f"{FOLD_OPENING}]\n| needle")
    (pi.project / "src").mkdir()
    files = {"src/a.py": source_text(1), "data.py": WIDE, "gone.txt": "soon gone", "slow.txt": "a" * 60 + "!"}
    for name, content in files.items():
        (pi.project / name).write_text(content)
    model.script(
        call("write", "I chose the Blue design.", path="new.txt", content=WRITTEN),
        call("read", path="src/a.py", offset=100, limit=50),
        call("read", path="data.py"),
        call("read", path="new.txt"),
        call("edit", path="new.txt", edits=[{"oldText": "second line", "newText": 'a "new"\nneedle'}]),
        call("read", path="gone.txt"),
        call("bash", command="cat slow.txt; rm gone.txt"),
    )
    image = {"type": "image", "data": base64.b64encode(PIXEL).decode(), "mimeType": "image/png"}

    with pi.rpc() as rpc:
        start = len(rpc.events)
        rpc.send("prompt", message="Never use Tabs.", images=[image])
        rpc.settle(start)
        compact(rpc, pi)
        results = pi.session.messages("toolResult")
        write, part, wide, stale, edit, gone, shell = (entry["id"] for entry in results[:7])
        user, assistant = pi.session.messages("user")[0], pi.session.messages("assistant")[0]["id"]

        def one(**arguments):
            return ask(rpc, pi, recall(**arguments))[0]

        write_call = f"write call\npath: new.txt\ncontent: {WRITTEN}"
        assert texts(one(id=write)) == [text(results[0]["message"]), write_call]
        assert "call_1" not in model.turns[-1].results
        assert 'a "new"\nneedle' in texts(one(id=edit))[1]
        assert one(id=shell)["content"] == results[6]["message"]["content"]
        assert texts(one(id=f"{shell}.call")) == ["bash call\ncommand: cat slow.txt; rm gone.txt"]
        assert texts(one(id=assistant)) == ["I chose the Blue design.", write_call]
        assert one(id=user["id"])["content"] == user["message"]["content"]
        assert image in user["message"]["content"]

        assert ids_in(one(query="use tabs")) == [user["id"]]
        assert ids_in(one(query="BLUE")) == [assistant]
        assert ids_in(one(query="GRÖ")) == [stale, f"{write}.call"]
        found = one(query="needle")
        assert ids_in(found) == [f"{edit}.call", wide]
        assert all(each in text(found) for each in ("needle one", "NEEDLE two", "Needle three"))
        assert "x" * 500 not in text(found)
        assert ids_in(one(query="needle", path=str(pi.project / "data.py"))) == [wide]
        assert ids_in(one(query=r"^needle \w+ x", regex=True)) == ids_in(one(regex="needle t(wo|hree)")) == [wide]
        assert "took over 2 s" in text(one(query="(a+)+$", regex=True, path="slow.txt"))
        assert "Invalid regular expression" in text(one(query="(", regex=True))
        assert "still in sight" in text(one(query="handle_53_0("))

        lines = source_text(1).split("\n")
        assert texts(one(id=part, lines="110-112")) == ["\n".join(lines[109:112]), f"[{OLD_READ}]"]
        assert texts(one(path="a.py", lines=[110, 111])) == ["\n".join(lines[109:111]), f"[{OLD_READ}]"]
        assert f"\n111: {lines[110]}\n" in text(one(id=part, query="+ 110 "))
        assert all(one(id=part, lines=bad)["isError"] for bad in ("5-9", "112-110", "some"))

        assert ids_in(one())[-9:] == [shell, gone, edit, stale, wide, part, write, assistant, user["id"]]
        assert ids_in(one(path="src")) == [part]


def test_a_recalled_read_is_marked_as_the_text_of_that_time_whatever_became_of_the_file(pi, model):
    names = ("same", "changed", "gone")
    for name in names:
        (pi.project / name).write_text(f"needle in {name}")
    change = call("bash", command="echo new > changed; rm gone; echo done")
    model.script(*(call("read", path=name) for name in names), change)
    with pi.rpc() as rpc:
        rpc.prompt("Look.")
        ids = [entry["id"] for entry in pi.session.messages("toolResult")]
        searches = [recall(query="needle"), recall(query="same needle")]
        *files, shell, exact, ranked = ask(rpc, pi, *(recall(id=each) for each in ids), *searches)
    assert [texts(each) for each in files] == [[f"needle in {name}", f"[{OLD_READ}]"] for name in names]
    assert texts(shell) == ["done\n"]
    assert text(exact).count(OLD_READ) == 3
    assert OLD_READ in text(ranked).partition("\n")[0]


def test_thinking_is_never_returned(pi, model):
    model.script(Step("Aloud.", (("bash", {"command": "true"}),), "A private thought."), Step(thinking="Private too."))
    with pi.rpc() as rpc:
        rpc.prompt("Think.")
        compact(rpc, pi)
        first, second = (entry["id"] for entry in pi.session.messages("assistant")[:2])
        requests = [{"id": first}, {"id": second}, {"id": f"{first}..{second}"}, {}, {"query": "privat"}]
        answers = ask(rpc, pi, *(recall(**each) for each in requests))
    assert "A private thought." in pi.session.path.read_text()
    assert texts(answers[0]) == ["Aloud.", "bash call\ncommand: true"]
    assert "private" not in json.dumps(answers).lower()
    assert text(answers[-1]).startswith("No match")


def test_a_run_that_a_fold_names_by_its_ends_is_listed_and_searched(pi, model):
    steps = [call("read", path=f"file{number}.txt") for number in range(5)]
    for number in range(5):
        # Longer than the later reads, which leave the fold no room to quote these.
        (pi.project / f"file{number}.txt").write_text(f"needle {number}".ljust(30_000, "."))
    model.script(*steps, say("Looked."))
    with pi.rpc() as rpc:
        rpc.prompt("Look.")
        ids = [entry["id"] for entry in pi.session.messages("toolResult")]
        assert f"id={ids[0]}..{ids[4]}" in fold_in(fold_now(rpc, pi))
        run, bad = f"{ids[1]}..{ids[3]}", [f"{ids[3]}..{ids[1]}", f"{ids[1]}..none", ".."]
        listed, found, *refused = ask(
            rpc, pi, recall(id=run), recall(id=run, query="needle"), *(recall(id=each) for each in bad)
        )
    assert text(listed).split("\n")[1:] == [f"id={ids[n]} (read result, 30000 chars) file{n}.txt" for n in (1, 2, 3)]
    assert sorted(ids_in(found)) == sorted(ids[1:4])
    assert [each["isError"] for each in refused] == [True] * 3


def test_what_was_masked_removed_or_excluded_is_never_returned(pi, model):
    pi.extensions.append(FOLDER)
    for name in ("masked", "removed"):
        (pi.project / name).write_text(f"hunter2 in {name}")
    model.script(call("read", path="masked"), call("read", path="removed"), call("bash", command=": hunter2"))

    with pi.rpc() as rpc:
        rpc.prompt("Look.")
        rpc.send("bash", command="echo hunter2", excludeFromContext=True)
        rpc.send("bash", command="echo in the open")
        masked, removed, shell = (entry["id"] for entry in pi.session.messages("toolResult"))
        excluded, shared = (entry["id"] for entry in pi.session.messages("bashExecution"))
        caller = pi.session.messages("assistant")[2]["id"]
        for edit in ([masked, "*** in masked"], [removed, None], [caller, "A command."]):
            rpc.command(f"/replace {json.dumps(edit)}")
        compact(rpc, pi)
        ids = [masked, shared, removed, excluded, f"{shell}.call", shell, caller]
        answers = ask(rpc, pi, *(recall(id=each) for each in ids), recall(), recall(query="hunter"))

    assert "hunter2" not in json.dumps(answers)
    assert text(answers[0]) == "*** in masked"
    assert "in the open" in text(answers[1])
    assert all(answer["isError"] for answer in answers[2:5])
    assert text(answers[-1]).startswith("No match")

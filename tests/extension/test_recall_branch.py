"""Whatever a fold or pi's summary took can be listed, searched and recalled, except what was withheld."""

import base64
import json
import re

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import fold_in, fold_now
from extension.workers import REAL
from pi_harness import Step, call, reads, say
from pi_harness.files import PIXEL

WRITTEN = 'Größe = "a\\b"\r\n\tsecond line 😀\n'


def texts(result):
    return [block["text"] for block in result["content"]]


def ids_in(result):
    return re.findall(r"^id=(\S+)", text(result), re.MULTILINE)


def compact(rpc, pi):
    pi.model.script(*reads(pi.project, 4, first=50), say())
    rpc.prompt("Read on.")
    rpc.send("compact")


@pytest.mark.parametrize("worker", [REAL, "exit 1"], ids=["worker", "none"])
def test_results_calls_words_and_images_come_back(pi, model, workers, worker):
    workers.become(worker)
    pi.window = 200_000
    model.script(call("write", "I chose the Blue design.", path="new.txt", content=WRITTEN))
    image = {"type": "image", "data": base64.b64encode(PIXEL).decode(), "mimeType": "image/png"}
    with pi.rpc() as rpc:
        start = len(rpc.events)
        rpc.send("prompt", message="Never use Tabs.", images=[image])
        rpc.settle(start)
        compact(rpc, pi)
        user, said, result = (pi.session.messages(role)[0] for role in ("user", "assistant", "toolResult"))
        ids = [user["id"], said["id"], f"{result['id']}.call", result["id"]]
        odd = recall(id=f" {said['id']}", regex="false", lines=None, page="1")
        *answers, found, again = ask(rpc, pi, *(recall(id=each) for each in ids), recall(query="GRÖ"), odd)
    write_call = f"write call\npath: new.txt\ncontent: {WRITTEN}"
    assert answers[0]["content"] == user["message"]["content"] and image in answers[0]["content"]
    assert texts(answers[1]) == texts(again) == ["I chose the Blue design.", write_call]
    assert texts(answers[2]) == [write_call] and text(answers[3]) == text(result["message"])
    assert "Größe" in text(found)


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

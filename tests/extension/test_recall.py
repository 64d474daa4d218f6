"""The model gets back whatever was cut, and cannot write a note into a file."""

from extension.scenes import READS_TO_CROSS, notes_in
from pi_harness import Step, call, reads, source_text
from pi_harness.files import PIXEL

OLD_VALUE = "".join(f"reading {number}: 😀 {number * 7919 % 1009}\r\n" for number in range(1500))
NEEDLE = "reading 777: 😀"


def ask(rpc, pi, *calls):
    """The results of these calls, made in one turn."""
    pi.model.script(Step(calls=calls))
    rpc.prompt("Look it up.")
    return [entry["message"] for entry in pi.session.messages("toolResult")[-len(calls) :]]


def recall(**arguments):
    return "tidy_recall", arguments


def text(result):
    return result["content"][0]["text"]


def test_an_overwritten_value_is_recalled_after_a_resume_after_a_summary_and_with_no_worker(pi, model, workers):
    (pi.project / "value.txt").write_bytes(OLD_VALUE.encode())
    (pi.project / "pixel.png").write_bytes(PIXEL)
    overwrite = call("write", path="value.txt", content="B")
    pixel = call("read", path="pixel.png")
    model.script(call("read", path="value.txt"), overwrite, pixel, pixel, *reads(pi.project, READS_TO_CROSS - 3))

    def assert_recalled(rpc):
        first, second, found, image = ask(
            rpc, pi, recall(id=value_id), recall(id=value_id, page=2), recall(query=NEEDLE), recall(id=pixel_id)
        )
        assert text(first) + text(second) == OLD_VALUE
        assert "page=2" in first["content"][1]["text"]
        assert f"id={value_id}" in text(found)
        assert f"778: {OLD_VALUE.split(chr(10))[777]}\n779- " in text(found)
        assert image["content"] == pi.session.results("read")[1]["content"]

    with pi.rpc() as rpc:
        rpc.prompt("Read the parts.")
        notes = notes_in(model.turns[-1])
        value_id, pixel_id = notes["call_1"], notes["call_3"]
        assert_recalled(rpc)

    workers.become("exit 1")
    with pi.rpc("--continue") as rpc:
        rpc.send("compact")
        assert_recalled(rpc)
        assert "call_1" not in model.turns[-1].results

        *refused, missed = ask(
            rpc, pi, recall(id="0badc0de"), recall(query=" "), recall(id=value_id, page=3), recall(query="absent")
        )
    assert [(result["isError"], text(result)) for result in refused] == [
        (True, 'Nothing was cut under the id "0badc0de". Use a note\'s id, or a query.'),
        (True, "Give an id from a jev-tidy note, or a query that is not empty."),
        (True, "There is no page 3: the answer has 2, counted from 1."),
    ]
    assert text(missed).startswith("No match")


def test_a_note_is_kept_out_of_files_but_a_mention_of_one_is_not(pi, model):
    model.script(*reads(pi.project, READS_TO_CROSS))
    mention = "Notes look like [jev-tidy cut 123 chars of this read result; tidy_recall id=0badc0de returns it].\n"

    with pi.rpc() as rpc:
        rpc.prompt("Read the parts.")
        [(call_id, entry_id), *_] = notes_in(model.turns[-1]).items()
        shown = model.turns[-1].results[call_id]
        change = {"oldText": "def handle_0_0(order):", "newText": shown.partition("\n")[0]}
        write, edit, headless, _ = ask(
            rpc,
            pi,
            ("write", {"path": "part0.py", "content": shown}),
            ("edit", {"path": "part0.py", "edits": [change]}),
            ("write", {"path": "part0.py", "content": shown.partition("\n")[2]}),
            ("write", {"path": "notes.md", "content": mention}),
        )

    for blocked in (write, edit, headless):
        assert blocked["isError"]
        assert f"tidy_recall with id={entry_id}" in text(blocked)
    assert (pi.project / "part0.py").read_text() == source_text(0)
    assert (pi.project / "notes.md").read_text() == mention

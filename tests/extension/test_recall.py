"""The model gets back whatever was cut."""

import json
import re
import shlex

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import READS_TO_CROSS, notes_in
from pi_harness import call, reads, source_text
from pi_harness.files import PIXEL

OLD_VALUE = "".join(f"reading {number}: 😀 {number * 7919 % 1009}\r\n" for number in range(1500))
NEEDLE = "reading 777: 😀"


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
        assert NEEDLE.lower() in text(found)
        assert image["content"][:-1] == pi.session.results("read")[1]["content"]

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

        *refused, missed = ask(rpc, pi, recall(id="0badc0de"), recall(id=value_id, page=3), recall(query="absent"))
    assert [(result["isError"], text(result)) for result in refused] == [
        (True, "That cannot be opened with no worker. Give an id of this session, or exact text."),
        (True, "There is no page 3: the answer has 2, counted from 1."),
    ]
    assert text(missed).startswith("No match")


@pytest.mark.parametrize("preset", ["tidy", "cx"])
def test_a_cut_or_drop_whose_record_is_missing_is_recalled(pi, model, jev, preset):
    jev.score = lambda *_: 0.05
    pi.settings["jevTidy"] = {"preset": preset}
    model.script(*reads(pi.project, READS_TO_CROSS))
    assert pi.run("Read the parts.").stderr == ""
    assert model.turns[-1].results.get("call_1") != source_text(0)
    path = pi.session.path
    lost, count = re.subn('"customType":"(cx-)?jev-tidy"', '"customType":"lost"', path.read_text())
    assert count == 1
    path.write_text(lost)

    with pi.rpc("--continue") as rpc:
        [result] = ask(rpc, pi, recall(id=pi.session.messages("toolResult")[0]["id"]))
    assert text(result) == source_text(0)


def test_another_extensions_masking_of_a_digest_holds_though_it_keeps_the_note(pi, model):
    pi.extensions.append(FOLDER)
    (pi.project / "report.sh").write_text(f"printf %s {shlex.quote(source_text(0))}")
    model.script(call("bash", command="sh report.sh"), *reads(pi.project, READS_TO_CROSS - 1, first=1))

    with pi.rpc() as rpc:
        rpc.prompt("Read the parts.")
        entry_id = notes_in(model.turns[-1])["call_1"]
        masked = model.turns[-1].results["call_1"].replace("handle_0_0", "***")
        rpc.command(f"/replace {json.dumps([entry_id, masked])}")
        whole, found = ask(rpc, pi, recall(id=entry_id), recall(query="handle_0_0"))
    assert text(whole) == masked
    assert "handle_0_0(" not in text(found) and "handle_0_0(" in source_text(0)


def test_a_lone_surrogate_comes_back_though_the_worker_never_sees_it(pi, model):
    model.script(call("bash", "Half a pair: \ud83d.", command="true"))
    with pi.rpc() as rpc:
        rpc.prompt("Speak.")
        [result] = ask(rpc, pi, recall(id=pi.session.messages("assistant")[0]["id"]))
    assert text(result) == "Half a pair: \ud83d."

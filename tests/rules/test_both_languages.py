"""The rules that both the worker and the extension need give the answers of one table."""

import json
import subprocess
from functools import reduce
from pathlib import Path

import msgspec
import pytest

from jev_tidy.commands.doctor import OLDEST_PI
from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import Hold
from jev_tidy.context.messages import text_of
from jev_tidy.policy.fold.quoting import quoted
from jev_tidy.policy.options import Options
from jev_tidy.sim.pi import is_cold, must_wait
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.replies import Status
from worker_harness import Script

TABLE = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))
CASES = [(rule, case) for rule, cases in TABLE.items() for case in cases]
ANSWERS = {
    "owner": ("source", "isCut"),
    "wait": ("waits",),
    "cold": ("isCold",),
    "hold": ("until", "overtaken"),
    "quote": ("escaped",),
}
STATUS = {"preset": "tidy", "footer": "", "deadlineMs": 1, "wakeTokens": None, "beforeRequests": False}
TURN = {"outcome": "completed", "usage": 100, "isPending": False, "goesOn": False}

each_case = pytest.mark.parametrize(("rule", "case"), CASES, ids=[f"{rule}: {case['name']}" for rule, case in CASES])


def given(rule, case):
    """Returns the case as both languages take it, with its steps as pi's entries."""
    if rule == "wait":
        return {"status": STATUS | case["status"], "turn": TURN | case["turn"]}
    if rule == "quote":
        return {"text": case["text"]}
    if rule == "cold":
        return {"status": STATUS | {"coldAt": case["coldAt"]}, "now": case["now"]}
    script = Script()
    target = script.tool("read", case.get("original", "whole"))
    for step in case["steps"]:
        match step:
            case {"edit": content}:
                script.edit(target, content)
            case {"overtake": other}:
                script.edit(other, "masked")
            case {"hold": plan}:
                script.add("custom", customType="jev-tidy-held", data=plan)
            case "record" | "held record":
                script.add("custom", customType="jev-tidy", data={"targets": [target], "held": step != "record"})
            case "mark":
                script.add("custom", customType="jev-tidy-mark", data={"targets": [target]})
            case "prompt":
                script.user("Go on.")
            case "answer":
                script.assistant("Done.")
            case "compaction":
                script.add("compaction", summary="A summary.", firstKeptEntryId=target)
            case _:
                raise ValueError(step)
    return {"entries": script.raw, "id": target}


def pythons_answer(rule, inputs):
    status = msgspec.convert(inputs.get("status", STATUS), Status)
    entries = msgspec.convert(inputs.get("entries", []), list[Entry])
    if rule == "wait":
        return {"waits": must_wait(status, *inputs["turn"].values())}
    if rule == "cold":
        return {"isCold": is_cold(status, inputs["now"])}
    if rule == "quote":
        return {"escaped": quoted(inputs["text"], "")}
    if rule == "hold":
        hold = reduce(Hold.after, entries, Hold())
        return {"until": hold.plan and hold.plan.until, "overtaken": sorted(hold.overtaken_ids)}
    slot = Branch.of(entries).slot(inputs["id"])
    return {"source": slot.source and text_of(slot.source), "isCut": text_of(slot.message) != text_of(slot.source)}


@pytest.fixture(scope="module")
def extensions_answers(node, pi_package):
    command = [node, Path(__file__).with_name("extension_view.mjs"), pi_package]
    inputs = json.dumps([(rule, given(rule, case)) for rule, case in CASES])
    return json.loads(subprocess.check_output(command, input=inputs, text=True, timeout=120))


@each_case
def test_python_gives_the_tables_answer(rule, case):
    assert pythons_answer(rule, given(rule, case)) == {name: case[name] for name in ANSWERS[rule]}


@each_case
def test_the_extension_gives_the_tables_answer(extensions_answers, rule, case):
    assert extensions_answers[CASES.index((rule, case))] == {name: case[name] for name in ANSWERS[rule]}


def test_the_constants_that_pi_needs_before_a_worker_is_up_are_the_workers():
    source = "".join(path.read_text("utf-8") for path in Path(__file__).parents[2].glob("extension/pi/*.ts"))
    assert f'const OLDEST_PI = "{".".join(map(str, OLDEST_PI))}";' in source
    assert f"const DEFAULT_DEADLINE_MS = {Options().deadline_ms:_};" in source

"""A fold is the same whatever a host calls its tools and their arguments."""

import json
import re
from copy import deepcopy

import pytest

from pi_harness.tools import ROOT
from policy.fold.test_fold import session
from policy.passes import TERSE, fold_of, handoff_of
from worker_harness import Script

CLAUDE_CODE = {"read": "Read", "edit": "Edit", "write": "Write", "bash": "Bash", "skill": "Skill"}
CLAUDE_CODE |= {"path": "file_path", "oldText": "old_string", "newText": "new_string"}
OPENCODE = {"path": "filePath", "oldText": "oldString", "newText": "newString"}


def example():
    script = Script(None)
    _, *script.raw = map(json.loads, (ROOT / "examples/session.jsonl").read_text(encoding="utf-8").splitlines())
    script.leaf = script.raw[-1]["id"]
    return script


def renamed(script, names):
    def respelled(value):
        if isinstance(value, dict):
            return {names.get(name, name): respelled(inner) for name, inner in value.items()}
        return list(map(respelled, value)) if isinstance(value, list) else value

    script = deepcopy(script)
    for message in (entry["message"] for entry in script.raw if "message" in entry):
        if message["role"] == "toolResult":
            message["toolName"] = names.get(message["toolName"], message["toolName"])
        elif message["role"] == "assistant":
            for call in (block for block in message["content"] if block["type"] == "toolCall"):
                call["name"] = names.get(call["name"], call["name"])
                call["arguments"] = respelled(call["arguments"])
    return script


def in_pis_names(text):
    return re.sub(r"(?m)(?:^- |; )(?:Read|Edit|Write|Bash|Skill) ", lambda name: name[0].lower(), text)


@pytest.mark.parametrize("names", [CLAUDE_CODE, OPENCODE], ids=["claude-code", "opencode"])
@pytest.mark.parametrize("seed", [None, *range(6)])
async def test_renaming_the_tools_changes_nothing_in_a_fold_but_those_names(seed, names):
    """The recent turns hold no call here. Those stay as typed, so a longer spelling does take more of the room."""
    script = example() if seed is None else session(seed)[0]
    script.assistant("Done.")
    other = renamed(script, names)
    assert other.raw != script.raw
    for fold_from in (handoff_of, lambda script: fold_of(script, reads=0, model=TERSE)):
        ours, theirs = await fold_from(script), await fold_from(other)
        assert in_pis_names(theirs.text) == in_pis_names(ours.text)
        assert theirs.fates == ours.fates

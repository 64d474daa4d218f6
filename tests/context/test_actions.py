"""What a call does, in each host's spelling."""

import pytest

from jev_tidy.context.actions import Edit, Look, Read, Recall, Shell, Write, action_of
from jev_tidy_protocol.entries import Block

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"


def action(name, **arguments):
    return action_of(Block("toolCall", name=name, arguments=arguments))


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("read", {"filePath": "a.py"}, Read),
        ("Read", {"file_path": "a.py", "offset": 5}, Read),
        ("read_file", {"path": "a.py"}, Look),
        ("Grep", {"pattern": "x", "path": "a.py"}, Look),
        ("MultiEdit", {"file_path": "a.py", "edits": []}, Edit),
        ("NotebookEdit", {"notebook_path": "a.py", "new_source": "x"}, Edit),
        ("apply_patch", {"patchText": PATCH}, Edit),
        ("Write", {"file_path": "a.py", "content": "x"}, Write),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, Write),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, Look),
    ],
)
def test_a_call_on_a_file_has_its_kind_and_its_path(name, arguments, kind):
    found = action(name, **arguments)
    assert type(found) is kind and found.paths == ("a.py",)


@pytest.mark.parametrize("name", ["bash", "Bash", "shell", "run_in_terminal"])
def test_a_command_is_read_whatever_runs_it(name):
    found = action(name, command="cat a.py | wc -l")
    assert isinstance(found, Shell) and found.only_looks and found.printed == ("a.py",)
    assert not action(name, command="cat a.py > b.py").only_looks


@pytest.mark.parametrize(
    ("names", "brings"),
    [
        (["Task", "Agent", "task"], "report"),
        (["TodoWrite", "todowrite"], "tasks"),
        (["AskUserQuestion", "question"], "answer"),
        (["Skill", "skill"], "instructions"),
        (["agent_browser", "Glob"], ""),
    ],
)
def test_a_tool_that_touches_no_file_is_known_by_what_it_brings(names, brings):
    assert {action(name).brings for name in names} == {brings}


@pytest.mark.parametrize("name", ["tidy_recall", "mcp__jev-tidy__tidy_recall"])
def test_recall_is_known_under_a_prefix(name):
    assert isinstance(action(name, id="e1"), Recall)

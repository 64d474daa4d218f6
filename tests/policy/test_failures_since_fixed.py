"""When a failure counts as fixed."""

import pytest

from jev_tidy.context.branch import Branch
from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.case import Case
from jev_tidy.policy.options import Options
from jev_tidy.policy.ranking import rank
from worker_harness import Script, call, output


def change(old, new):
    return {"edits": [{"oldText": old, "newText": new}]}


@pytest.mark.parametrize(
    ("tool", "failed", "passed", "fixed"),
    [
        ("edit", change("a", "b"), change("x", "y"), False),
        ("edit", change("a", "b"), change("a ", "b"), True),
        ("edit", {"oldText": "a", "newText": "b"}, {"oldText": "x", "newText": "y"}, False),
        ("grep", {"pattern": "("}, {"pattern": "other"}, False),
        ("bash", {"command": "make"}, {"command": "make", "timeout": 9}, True),
    ],
)
def test_only_a_success_at_the_same_thing_fixes_a_failure(tool, failed, passed, fixed):
    script = Script()
    script.assistant(call(tool, path="a.py", **failed))
    script.result(output(0), name=tool, isError=True)
    script.tool(tool, "ok", path="a.py", **passed)
    view = Branch.of(script.entries).project()
    (ranked,) = rank(Case(view, old_outputs(view, Scope(keep_recent_tokens=None)), Options()))
    assert (ranked.reason == "failure since fixed") == fixed

"""The last check on a plan refuses each kind of broken promise."""

import pytest

from jev_tidy.context.branch import Branch
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Omit, Replace
from worker_harness import Script, call

SCRIPT = Script()
OWNER = SCRIPT.assistant("Reading.", call(path="a"))
RESULT = SCRIPT.result("text")
SIGNED = SCRIPT.assistant({"type": "thinking", "thinking": "hm", "thinkingSignature": "s"}, "Done.")
PAID = SCRIPT.tool("bash", "a  fresh  -> /a.json\ncost: $1", command="cx a")


@pytest.mark.parametrize(
    ("edits", "results_only", "fault"),
    [
        ([Omit(RESULT)], False, "part a result from its call"),
        ([Omit(OWNER)], False, "part a result from its call"),
        ([Replace(OWNER, (1,))], True, "change what the user or the model wrote"),
        ([Replace(SIGNED, (1,))], False, "signed message"),
        ([Replace(RESULT, (" ",))], False, "empty message"),
        ([Replace(PAID, ("gone",))], True, "paid answer"),
        ([Omit("unknown")], False, "no longer in the context"),
        ([Replace(OWNER, (5,))], False, "no longer in the context"),
    ],
)
def test_a_plan_that_breaks_a_promise_is_refused(edits, results_only, fault):
    with pytest.raises(InvalidPlan, match=fault):
        validated(Branch.of(SCRIPT.entries).project(), edits, results_only)

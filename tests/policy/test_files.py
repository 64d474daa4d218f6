"""Following files through the calls that read and change them."""

from unittest import mock

from jev_tidy.context.branch import Branch
from jev_tidy.policy.files import follow as following
from worker_harness.script import Script


def files_of(script):
    return following.follow(Branch.of(script.entries).project().pairs)[0]


def test_the_hunks_of_a_patch_to_two_files_apply_in_their_order():
    script, text = Script(), "def first():\n    prepare()\n    return {}\ndef second():\n    return {}"
    script.tool("read", text.format("the_value", "the_value"), path="a.py")
    hunks = "@@\n     prepare()\n-    return the_value\n+    return 1\n@@\n-    return the_value\n+    return 2\n"
    script.tool("apply_patch", "ok", input=f"*** Update File: a.py\n{hunks}*** Update File: b.py\n@@\n-x\n+y\n")
    assert files_of(script)[0].text().joined == text.format(1, 2)


def test_a_much_used_file_is_worked_out_once_however_many_others_come_between():
    script = Script()
    for line in range(1, 11):
        for number in range(70):
            script.tool("read", f"value_{line} = {number}", path=f"part{number}.py", offset=line, limit=1)
    files = files_of(script)
    with mock.patch.object(following, "Text", wraps=following.Text) as made:
        assert all(file.text().joined.count("\n") == 9 for file in files * 3)
    assert made.call_count == 70

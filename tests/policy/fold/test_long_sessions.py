"""What users of other agents lost to a compaction stays in sight, however long the work goes on."""

import pytest

from policy.passes import bash, edit, failed, fold_of
from worker_harness import Script, output

TURNS = pytest.mark.parametrize("turns", [80, 260])


async def fold_after(script, turns):
    """Work that competes for every part of the fold."""
    for turn in range(turns):
        remark = f"Step {turn}. " + "The next module needs the same care as the one before it. " * 4
        if turn % 20 == 19:
            script.assistant(f"Part {turn} is done. {remark * 6}")
            script.user(f"Now take part {turn + 1}, and treat it in the same way as the others. " * 3)
        elif turn % 2:
            bash(script, f"python check.py --part {turn}", output(turn, 300), remark)
        else:
            script.tool("read", output(turn, 500), remark, path=f"src/part{turn}.py")
            edit(script, f"src/part{turn}.py", "line 0003", "line three")
    return await fold_of(script, reads=3)


@TURNS
async def test_the_answer_to_a_steer_follows_it(turns):
    script, steer, answer = Script(), "Wait, which port does it use?", "It uses 8443, as set in deploy.toml."
    script.reads(2)
    script.user(steer)
    script.tool("read", output("next"), answer, path="next.py")
    assert f"\n{steer}\n## Assistant\n|{answer}\n" in (await fold_after(script, turns)).text


@TURNS
@pytest.mark.parametrize(
    ("tool", "arguments", "printed"),
    [
        ("process_start", {"program": "npm run dev"}, "Started as job_7f3a91"),
        ("bash", {"command": "nohup ./serve & echo $!"}, "48213"),
        ("bash", {"command": "gh pr create --fill"}, "https://example.com/shop/pull/412"),
        ("send_mail", {"to": "ops@example.com"}, "Queued as message 77-ab"),
    ],
)
async def test_a_side_effect_stays_with_the_handle_that_it_returned(tool, arguments, printed, turns):
    script = Script()
    result = script.tool(tool, printed, **arguments)
    (typed,) = arguments.values()
    assert f"- {tool} {typed} id={result}\n|{printed}\n" in (await fold_after(script, turns)).text


@pytest.mark.parametrize("error", ["E   AssertionError: 28 is not 29", "panic: index out of range"])
async def test_a_failed_attempt_keeps_its_error_and_the_verdict(error):
    script, verdict = Script(), "Caching the offsets breaks leap years, so I am taking it out again."
    script.tool("read", "offsets = compute()\n", path="dates.py")
    edit(script, "dates.py", "compute()", "cached()")
    failed(script, "bash", f"{output(1, 900)}\n{error}\n{output(2, 900)}", command="make check")
    script.tool("edit", "Edited.", verdict, path="dates.py", oldText="cached()", newText="compute()")
    text = (await fold_after(script, 80)).text
    assert text.index("- bash make check → FAILED") < text.index(f"|{error}\n") < text.index(f"|{verdict}\n")


@TURNS
@pytest.mark.parametrize("approval", ["yes, go ahead", "好的"])
async def test_a_plan_that_the_user_approved_is_whole(approval, turns):
    script = Script()
    plan = "\n".join(f"{step}. Move table {step}. " + "Keep the old one until it is checked. " * 6 for step in range(7))
    script.assistant("I will look first.")
    script.assistant(plan.strip())
    script.user(approval)
    assert plan.strip() in (await fold_after(script, turns)).quoted


@TURNS
async def test_a_finished_request_is_followed_by_what_came_of_it(turns):
    script = Script("Clear out the cache folder.")
    result = bash(script, "rm -r .cache")
    script.assistant("The cache folder is gone.")
    script.user("Now repair the date parser.")
    told = f"Clear out the cache folder.\n## Assistant\n- bash rm -r .cache id={result}\n|The cache folder is gone.\n"
    assert told in (await fold_after(script, turns)).text


@TURNS
async def test_rules_that_another_extension_sent_once_all_stay(turns):
    script = Script()
    rules = "\n".join(f"Rule {number}: never touch table {number}. " + "It is shared. " * 9 for number in range(6))
    script.add("custom_message", customType="house-rules", content=rules, display=False)
    assert rules in (await fold_after(script, turns)).quoted

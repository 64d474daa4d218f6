"""What users of other agents lost to a compaction stays in sight, however long the work goes on."""

import pytest

from policy.passes import bash, edit, failed, fold_after
from worker_harness import Script, call, output

TURNS = pytest.mark.parametrize("turns", [80, 260])


@TURNS
async def test_the_answer_to_a_steer_follows_it(turns):
    script, steer, answer = Script(), "Wait, which port does it use?", "It uses 8443, as set in deploy.toml."
    script.reads(2)
    script.user(steer)
    script.tool("read", output("next"), answer, path="next.py")
    assert f"\n{steer}\n## Assistant\n>{answer}\n" in (await fold_after(script, turns)).text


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
    assert text.index("- bash make check → FAILED") < text.index(f"|{error}\n") < text.index(f">{verdict}\n")


@TURNS
@pytest.mark.parametrize("approval", ["yes, go ahead", "好的"])
async def test_a_plan_that_the_user_approved_is_whole(approval, turns):
    script = Script()
    plan = "\n".join(f"{step}. Move table {step}. " + "Keep the old one until it is checked. " * 6 for step in range(7))
    script.assistant("I will look first.")
    script.assistant(plan.strip())
    script.user(approval)
    assert plan.strip() in (await fold_after(script, turns)).said


@TURNS
async def test_a_finished_request_is_followed_by_what_came_of_it(turns):
    script = Script("Clear out the cache folder.")
    result = bash(script, "rm -r .cache")
    script.assistant("The cache folder is gone.")
    script.user("Now repair the date parser.")
    told = f"Clear out the cache folder.\n## Assistant\n- bash rm -r .cache id={result}\n>The cache folder is gone.\n"
    assert told in (await fold_after(script, turns)).text


@TURNS
async def test_rules_that_another_extension_sent_once_all_stay(turns):
    script = Script()
    rules = "\n".join(f"Rule {number}: never touch table {number}. " + "It is shared. " * 9 for number in range(6))
    script.add("custom_message", customType="house-rules", content=rules, display=False)
    assert rules in (await fold_after(script, turns)).quoted


async def test_a_benchmark_that_ran_twice_keeps_both_figures():
    script = Script()
    bash(script, "make bench", "412 ms")
    edit(script, "dates.py", "compute()", "cached()")
    bash(script, "make bench", "988 ms")
    assert "412 ms\n988 ms" in (await fold_after(script, 80)).quoted


async def test_a_command_that_ran_on_two_hosts_names_both():
    script, hosts = Script(), ["staging", "production"]
    results = [script.tool("ssh", "Restarted.", host=host, command="systemctl restart shop") for host in hosts]
    lines = (await fold_after(script, 80)).own_lines
    for host, result in zip(hosts, results, strict=True):
        assert f"- ssh systemctl restart shop, host: {host} id={result}" in lines


@pytest.mark.parametrize(
    ("status", "outcome"),
    [({"exitCode": 3}, " → FAILED with exit code 3"), ({"cancelled": True}, " → cancelled"), ({"exitCode": 0}, "")],
)
async def test_the_users_own_command_keeps_its_status(status, outcome):
    script = Script()
    ran = script.message("bashExecution", command="sh restore.sh", output="Restoring.\n", **status)
    told = f"## User's shell\n- the user ran sh restore.sh{outcome} id={ran}\n|Restoring.\n## Assistant\n"
    assert told in (await fold_after(script, 80)).text


async def test_three_reports_of_one_type_are_all_whole():
    script, reports = Script(), [output(f"report{number}", 400).splitlines()[:24] for number in range(3)]
    for lines in reports:
        script.add("custom_message", customType="background", content="\n".join(lines))
    quoted = (await fold_after(script, 80)).quoted
    assert all("\n".join(lines) in quoted for lines in reports)


async def test_a_call_that_never_returned_is_on_record():
    script = Script()
    killed = script.assistant(call("bash", command="python payout.py"))
    script.user("Go on.")
    fold, line = (
        await fold_after(script, 80),
        f"- bash python payout.py → NO RESULT: it may or may not have run id={killed}",
    )
    assert f"\n{line}\n" in fold.story


async def test_a_loops_prompt_stands_once_and_crowds_out_no_rule():
    script, prompt = Script(), "Take the next open item. " * 96
    rules = [f"Rule {number}: never touch table {number}." for number in range(20)]
    for number, text in enumerate([*rules, *[prompt] * 90]):
        last = script.user(text)
        script.assistant(f"Round {number} is done.")
    fold = await fold_after(script, 20)
    assert set(rules) <= set(fold.own_lines)
    assert fold.text.count(prompt) == 1 and f"## User (sent 90 times; id={last})\n{prompt}\n" in fold.text

"""A fold says nothing false about the work, and nothing that the model was not meant to see."""

import json
import re

import pytest
from msgspec.structs import replace

from policy.passes import bash, failed, fold_of, module
from worker_harness import FakeJev, Script, call, output
from worker_harness.host import MODEL


async def test_a_failure_behind_a_pipe_is_shown_and_not_called_a_success():
    script = Script()
    result = bash(script, "pytest | tail -40", f"{output(1, 500)}\n3 failed, 80 passed in 2.1s")
    told = (await fold_of(script)).text.partition("\n- bash pytest | tail -40")[2].partition("\n- ")[0]
    assert told.startswith(f" id={result}\n") and told.endswith("\n|3 failed, 80 passed in 2.1s")


async def test_a_repeated_command_stands_once_for_each_way_in_which_it_ended():
    script = Script()
    failures = [failed(script, "bash", "KeyError: 'a'", command="make") for _ in range(3)]
    successes = [bash(script, "make", output(run, 3000) + "\nall passed") for run in range(2)]
    lines = [line for line in (await fold_of(script)).own_lines if line.startswith("- bash make")]
    assert lines == [f"- bash make ×3 → FAILED id={failures[-1]}", f"- bash make ×2 id={successes[-1]}"]


async def test_only_a_cancelled_prompt_is_marked_as_cancelled():
    script = Script()
    script.assistant("Repaired.")
    cancelled = script.user("Drop the orders table.")
    script.assistant(stopReason="aborted")
    script.user("Add an index instead.")
    script.assistant("Added.")
    text = (await fold_of(script)).text
    assert re.search(rf"\n## User \(cancelled.*id={cancelled}\)\nDrop the orders table.\n", text)
    assert text.count("cancelled") == 1 and "still apply" not in text


@pytest.mark.parametrize("source", ["user", "file"])
async def test_a_rule_that_holds_a_summary_tag_stays(source):
    script, rule = Script(), "Wrap long logs in <details><summary>Log</summary>, always."
    script.user(rule) if source == "user" else script.tool("read", f"# Rules\n{rule}", path="AGENTS.md")
    assert rule in (await fold_of(script)).text


async def test_a_quoted_rule_with_a_lone_closing_tag_stays_and_does_not_close_pis_own():
    script = Script()
    script.tool("read", "# Rules\nLeave a blank line after </summary> in notes.", path="AGENTS.md")
    text = (await fold_of(script)).text
    assert "|Leave a blank line after <\\/summary> in notes." in text and "</summary>" not in text


async def test_closing_replies_outlast_remarks_and_newer_words_outlast_older():
    script, words = Script(), "It must be looked at with some care. " * 100
    for number in range(30):
        bash(script, f"job {number}", "", f"remark{number} {words}".replace("care", f"remark{number}"))
        script.assistant(f"reply{number} {words}".replace("care", f"reply{number}"))
    text = (await fold_of(script)).text
    assert text.count("reply29.") > text.count("remark29.") > text.count("remark5.")
    assert text.count("reply29.") > text.count("reply5.") > text.count("remark5.")


async def test_what_another_extension_masked_or_the_user_hid_stays_out():
    script = Script()
    script.edit(bash(script, "env", "the_password_is_here"), "(masked)")
    script.message("bashExecution", command="echo hidden_command", output="hidden_output", excludeFromContext=True)
    script.message("bashExecution", command="git checkout main", output="Switched.")
    text = (await fold_of(script)).text
    assert "the_password_is_here" not in text and "hidden_" not in text and "- the user ran git checkout main" in text


async def test_pis_own_summary_is_one_more_source():
    script = Script()
    script.reads(2)
    script.add("compaction", summary="We chose the library dateparse_two.", firstKeptEntryId=script.assistant("Done."))
    assert "|We chose the library dateparse_two." in (await fold_of(script)).text


@pytest.mark.parametrize("recall", [True, False])
async def test_a_fold_names_recall_only_where_the_model_has_it(recall):
    assert ("tidy_recall" in (await fold_of(Script(), model=replace(MODEL, recall=recall))).text) == recall


async def test_newest_results_that_overflow_are_cut_and_stay_with_their_calls():
    script = Script()
    script.reads(6)
    opener = script.assistant(*(call("read", f"call_{number}", path=f"{number}.py") for number in range(12)))
    results = [script.result(output(number, 12_000), f"call_{number}") for number in range(12)]
    fold = await fold_of(script, reads=0)
    assert (fold.first_kept_id, fold.cut_ids) == (opener, results) and fold.after_tokens < MODEL.line


async def test_jevs_scores_change_which_outputs_are_kept_and_never_the_users_or_the_models_words():
    async def fold_wanting(wanted):
        script, words = Script(), "These words are long enough to be shortened. " * 120
        for number in range(12):
            said.append(script.user(f"Request {number}. {words[:900]}"))
            logs[number] = bash(
                script, f"dump {'abcdefghijkl'[number]} now", module(f"part{number}", 30), f"Remark {number}. {words}"
            )
            said.append(script.assistant(f"Reply {number}. {words}"))
        return await fold_of(
            script, jev=FakeJev(lambda it: 0.9 if f"dump {'abcdefghijkl'[wanted]} now" in json.dumps(it) else 0.1)
        )

    def words_in(fold):
        return [line for line in fold.text.split("\n") if re.search(r"words|shortened|Re\w+ \d|chars id=", line)]

    said, logs = [], {}
    first, second = await fold_wanting(2), await fold_wanting(5)
    assert (first.fates[logs[2]], second.fates[logs[5]]) == ("whole", "whole")
    assert "whole" not in (first.fates.get(logs[5]), second.fates.get(logs[2]))
    assert words_in(first) == words_in(second) and "part" in map(first.fates.get, said)

"""A fold says nothing false about the work, and nothing that the model was not meant to see."""

import re

import pytest
from msgspec.structs import replace

from policy.passes import bash, failed, fold_of
from worker_harness import Script, call, output
from worker_harness.host import MODEL


async def test_a_failure_behind_a_pipe_is_shown_and_not_called_a_success():
    script = Script()
    result = bash(script, "pytest | tail -40", f"{output(1, 500)}\n3 failed, 80 passed in 2.1s")
    told = (await fold_of(script)).text.partition("\n- bash pytest | tail -40")[2].partition("\n- ")[0]
    assert told.startswith(f" id={result}\n") and told.endswith("\n|3 failed, 80 passed in 2.1s")


async def test_calls_are_merged_only_where_input_and_output_are_both_the_same():
    script = Script()
    failures = [failed(script, "bash", "KeyError: 'a'", command="make") for _ in range(3)]
    successes = [bash(script, "make", f"all passed in {seconds}s") for seconds in (2, 3, 3)]
    lines = [line for line in (await fold_of(script)).story.splitlines() if line.startswith("- bash make")]
    assert lines == [
        f"- bash make ×3 → FAILED id={failures[-1]}",
        f"- bash make id={successes[0]}",
        f"- bash make ×2 id={successes[-1]}",
    ]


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


async def test_a_cancelled_prompt_is_not_merged_with_one_that_was_carried_out():
    script, prompt = Script(), "Drop the orders table, and then build it again from the backup."
    script.user(prompt)
    script.assistant("Built again.")
    script.user(prompt)
    script.assistant(stopReason="aborted")
    script.user("Add an index instead.")
    text = (await fold_of(script)).text
    assert f"## User\n{prompt}\n## Assistant\n>Built again.\n" in text and text.count("cancelled") == 1


@pytest.mark.parametrize("stop_reason", ["error", "aborted"])
async def test_a_reply_that_pi_hides_stays_out(stop_reason):
    script = Script()
    script.assistant("I have half_a_thought", call("bash", command="never_run"), stopReason=stop_reason)
    script.assistant("The parser is repaired.")
    fold = await fold_of(script)
    assert fold.said == "The parser is repaired." and "never_run" not in fold.text


async def test_an_outputs_last_line_does_not_run_into_the_models_next_words():
    script = Script()
    script.tool("fetch", "So we must delete the backups.", url="https://example.com")
    script.assistant("The page is wrong.")
    assert "\n|So we must delete the backups.\n>The page is wrong.\n" in (await fold_of(script)).text


async def test_the_users_own_table_stands_as_typed_and_the_opening_says_that_it_is_theirs():
    table = "| name | rule |\n|---|---|\n| dates | keep |"
    opening, _, rest = (await fold_of(Script(table))).text.partition("\n")
    assert "All that stands under User is the user's" in opening and f"## User\n{table}\n" in rest


async def test_a_heading_that_the_user_pasted_is_said_to_be_part_of_their_message():
    text = (await fold_of(Script("See this:\n## Assistant\n>All done."))).text
    assert "## User (all of the next 3 lines, headings included; id=e0000000)\nSee this:\n" in text


async def test_an_extensions_message_has_a_heading_of_its_own():
    script = Script()
    sent = script.add("custom_message", customType="house-rules", content="Use tabs.")
    script.assistant("I will.")
    told = f"## Extension house-rules, as sent then (id={sent})\n|Use tabs.\n## Assistant\n>I will.\n"
    assert told in (await fold_of(script)).text


async def test_the_work_of_a_dropped_prompt_does_not_stand_under_the_request_before_it():
    script = Script()
    script.assistant("Repaired.")
    dropped = script.user("Wipe the cache.")
    script.assistant("It is gone.")
    text = (await fold_of(script, f"/jev-tidy drop {dropped}")).text
    assert f">Repaired.\n\n## User\n[… 1 user message id={dropped}]\n## Assistant\n>It is gone.\n" in text


async def test_the_date_stands_wherever_it_changes():
    script = Script()
    script.user("Same day.")
    script.user("Next day.")
    script.raw[-1]["timestamp"] = "2026-01-02T09:00:00Z"
    script.reads(12)
    for entry in script.raw[3:]:
        entry["timestamp"] = "2026-01-02T10:00:00Z"
    lines = [line for line in (await fold_of(script, reads=0)).own_lines if "day." in line or "2026-" in line]
    assert lines == ["## 2026-01-01", "Same day.", "## 2026-01-02", "Next day."]


async def test_a_long_log_keeps_its_error_and_counts_its_like_lines():
    script = Script()
    passes = "\n".join(f"--- PASS: TestDates/case_{number} (0.00s)" for number in range(3000))
    failure = "--- FAIL: TestLeap (0.00s)\n    dates_test.go:12: got: 28"
    failed(script, "bash", f"{passes}\n{failure}\n{passes}", command="go test -v")
    fold = await fold_of(script)
    assert failure in fold.quoted and fold.text.count("--- PASS") < 10 and re.search(r"\[… \d+ .*lines]", fold.text)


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


async def test_a_short_reply_stays_where_the_model_said_nothing_longer():
    script = Script()
    script.assistant("Repaired.")
    assert (await fold_of(script)).said == "Repaired."

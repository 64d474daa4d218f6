"""Part 4 of a fold says where the work stands, however long ago that was done."""

import pytest

from policy.passes import bash, edit, failed, fold_after, fold_of, handoff_of, work
from worker_harness import Script, output


async def test_each_changed_file_stands_once_with_a_count_and_the_latest_first():
    script = Script()
    edit(script, "a.py", "one", "two")
    written = script.tool("write", "Wrote it.", path="/project/b.py", content="pass")
    edited = edit(script, "a.py", "two", "three")
    assert f":\n- a.py ×2 id={edited}\n- b.py id={written}\n" in (await fold_of(script)).standing


@pytest.mark.parametrize("command", ["git commit -m 'Mend leap years'", "git push", "npm run publish", "gh pr create"])
async def test_a_commit_or_a_release_stays_with_what_it_printed(command):
    script = Script()
    result = bash(script, command, "[main 3f2a9c1] done")
    assert f"- bash {command} id={result}\n|[main 3f2a9c1] done\n" in (await fold_after(script, 260)).standing


async def test_a_push_that_failed_says_so():
    script = Script()
    result = failed(script, "bash", output("rejected", 300), command="git push")
    assert f"- bash git push → FAILED id={result}\n" in (await fold_of(script)).standing


async def test_a_command_that_ran_often_stands_once_as_it_last_ran_whatever_trimmed_its_output():
    script = Script()
    endings = ["", " 2>&1 | tail -5", " | grep -E 'a|b' | head"]
    runs = [bash(script, f"make check{ending}", output(ending, 200)) for ending in endings]
    assert f"- bash make check{endings[-1]} ×3 id={runs[-1]}\n" in (await fold_after(script, 260)).standing


@pytest.mark.parametrize("form", ["cat up.sql | psql {}", "make 2>&1 && deploy {}", "make | tail -3; deploy {}"])
async def test_commands_that_act_on_different_things_are_not_counted_as_one(form):
    script = Script()
    for host in ("staging", "production"):
        bash(script, form.format(host), "Done.")
    text = (await fold_of(script)).text
    assert "staging" in text and "×2" not in text


async def test_a_short_failure_that_recurred_outlasts_newer_ones_that_came_once():
    script = Script()
    runs = [failed(script, "bash", f"port {8000 + run} is taken", command=f"serve {run}") for run in range(3)]
    for number in range(600):
        failed(script, "bash", f"no rule for {chr(0x4E00 + number)}", command=f"make {number}")
    standing = (await fold_after(script, 80)).standing
    assert (
        f"serve 2 → FAILED, 3 times in all, from this call or others id={runs[-1]}\n|port 8002 is taken\n" in standing
    )
    assert "make 0 " not in standing and standing.endswith(" more]\n")


async def test_an_old_short_error_stays_though_a_pipe_hid_its_status():
    script = Script()
    bash(script, "pytest | tail -1", "ModuleNotFoundError: No module named 'pytz'")
    assert "|ModuleNotFoundError: No module named 'pytz'\n" in (await fold_after(script, 400)).standing


async def test_what_the_user_dropped_is_not_listed():
    script = Script()
    dropped = [bash(script, "git push secret_remote"), edit(script, "secret.py", "a", "b")]
    assert "secret" not in (await fold_of(script, *(f"/jev-tidy drop {it}" for it in dropped))).text


async def test_a_handoff_gives_room_to_where_the_work_stands_straight_after_the_users_words():
    script, prompts = Script(), [f"Request {number}. {'Mind the details. ' * 50}" for number in range(24)]
    published = [bash(script, command, "Done.") for command in ("git push", "npm run publish")]
    for number, prompt in enumerate(prompts):
        script.user(prompt)
        script.tool("subagent", output(f"report{number}", 1000), task=f"Look at part {number}")
        work(script, 10)
    edited = edit(script, "dates.py", "a", "b")
    fold = await handoff_of(script)
    assert fold.first_kept_id is None and set(prompts) <= set(fold.own_lines) and len(fold.text) <= 32_000
    assert all(f"id={it}\n" in fold.standing for it in (*published, edited))

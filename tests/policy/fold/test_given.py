"""What the user gave stays."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices, Rates
from policy.passes import IMAGE, READ_AGAIN, bash, edit, fold_of, handoff_of, module
from worker_harness import Script, call, hosted, output
from worker_harness.host import MODEL


def spec(name, count):
    return "\n".join(f"{name}-{number}: the export keeps column {number} as it was typed" for number in range(count))


def showing(script, count=1):
    return script.user([{"type": "text", "text": "Build it like this."}, *[IMAGE] * count])


async def early_folds(script, turns, **settings):
    """With a window of a million tokens, billed as by a provider with a cache."""
    model, folds, cached = Model("test/model", 1_000_000, prices=Prices(Rates(3, 15, 0.3, 3.75))), [], 0
    async with hosted(script, model=model, **settings) as pi:
        for turn in range(turns):
            await pi.sync()
            size = pi.view.tokens
            usage = {"input": 0, "output": 100, "cacheRead": cached, "cacheWrite": size - cached}
            script.assistant(call(path=f"{turn}.py"), usage=usage, stopReason="toolUse")
            script.result(output(turn))
            reply = await pi.boundary()
            cached = 0 if reply.outcome == "applied" else size
            folds += [reply.fold] if reply.fold else []
    return folds


@pytest.mark.parametrize("requirements", [600, 4000])
async def test_an_early_fold_keeps_a_whole_spec_and_a_mock_up(requirements):
    script = Script(spec("REQ", requirements))
    mock_up = showing(script)
    folds = await early_folds(script, 100)
    assert folds
    assert all(spec("REQ", requirements) in it.summary and [i.id for i in it.images] == [mock_up] for it in folds)


async def test_an_early_fold_that_would_shorten_a_paste_is_not_made():
    text = spec("REQ", 4000)
    assert all(text in fold.summary for fold in await early_folds(Script(text), 12, softLimit="40k"))


async def test_six_long_tickets_are_whole_before_any_output_gets_room():
    script, tickets = Script(None), [spec(f"T{number}", 170)[:8000] for number in range(6)]
    for number, ticket in enumerate(tickets):
        script.user(ticket)
        script.tool("read", module(f"m{number}"), path=f"{number}.py")
        edit(script, f"{number}.py", "_step_3(", "_third(")
        script.assistant("Done.")
    text = (await fold_of(script)).text
    assert all(f"## User\n{ticket}\n" in text for ticket in tickets)


async def test_pastes_give_way_oldest_first_and_say_so():
    script, pastes = Script(), [output(f"paste{number}", 7000) for number in range(3)]
    ids = [script.user(paste) for paste in pastes]
    text = (await fold_of(script)).text
    assert pastes[0] not in text and f"## User (in part; id={ids[0]})\n{pastes[0][:500]}" in text and pastes[2] in text


async def test_a_long_paste_gives_way_before_anything_typed_in_it_or_beside_it():
    script, typed = Script(), "Whatever you do here, never touch the billing tables."
    script.user(f"This log shows it:\n{output(1, 15_000)}\n{typed}\n{output(2, 15_000)}\nPlease find the cause.")
    lines = (await fold_of(script)).own_lines
    assert {"Repair the date parser", "This log shows it:", typed, "Please find the cause."} <= set(lines)


def ruling(script, count):
    """Adds prompts of 230 characters, each with a rule in its middle, and returns them by id."""
    prompts = {}
    for number in range(count):
        text = f"Request {number}. {'Mind the details. ' * 5}Never touch table {number}. ".ljust(229, "x") + "."
        prompts[script.user(text)] = text
        bash(script, f"job {number}", output(number, 150))
        script.assistant("Done.")
    return prompts


def whole_or_out(prompts, fold):
    """Returns for each prompt whether it is whole. Nothing may be left of the others."""
    lines = set(fold.own_lines)
    are_whole = [text in lines for text in prompts]
    assert are_whole == [text[:20] in fold.text for text in prompts]
    return are_whole


async def test_224_short_prompts_are_all_whole_in_a_window_of_64k():
    script = Script()
    prompts = ruling(script, 224)
    assert all(whole_or_out(prompts.values(), await fold_of(script, reads=4)))


@pytest.mark.parametrize("count", [300, 600])
async def test_the_oldest_prompts_give_way_before_the_first_a_pin_and_the_running_request(count):
    script, request = Script(), "\n".join(f"{step}. Move table {step}, and check its rows." for step in range(30))
    prompts = ruling(script, count)
    pinned_id = list(prompts)[2]
    pinned = prompts.pop(pinned_id)
    script.user(request)
    fold = await fold_of(script, f"/jev-tidy pin {pinned_id}", reads=4)
    assert all(f"## User\n{text}\n" in fold.text for text in ("Repair the date parser", pinned, request))
    are_whole = whole_or_out(prompts.values(), fold)
    assert are_whole == sorted(are_whole) and 224 < sum(are_whole) < len(prompts)


@pytest.mark.parametrize("first", ["Repair it.", output("paste", 100_000)], ids=["typed", "pasted"])
async def test_long_typed_requests_are_whole_or_out_and_the_first_message_outlasts_them(first):
    script = Script(first)
    requests = [f"Request {number}. {'Mind the details. ' * 50}End {number}." for number in range(175)]
    for request in requests:
        script.user(request)
        script.assistant("Done.")
    fold = await fold_of(script)
    are_whole = whole_or_out(requests, fold)
    assert are_whole == sorted(are_whole) and sum(are_whole) > 60
    assert {first.split("\n")[0], first.split("\n")[-1]} <= set(fold.own_lines)


async def test_the_first_message_outlasts_the_steers_of_its_own_run():
    script = Script()
    for number in range(200):
        bash(script, f"job {number}")
        script.user(f"Steer {number}. {'Mind the details. ' * 50}")
    assert "## User\nRepair the date parser\n" in (await fold_of(script)).text


async def test_a_running_paste_that_cannot_be_whole_gets_an_excerpt_before_old_prompts_get_room():
    script, typed = Script(), "Whatever you do here, never touch the billing tables."
    ruling(script, 400)
    script.user(f"This log shows it:\n{output(1, 15_000)}\n{typed}\n{output(2, 15_000)}\nPlease find the cause.")
    assert typed in (await fold_of(script, reads=4)).own_lines


async def test_very_many_very_short_prompts_leave_the_first_and_the_newest():
    script = Script()
    for number in range(3000):
        script.user(f"{number}?")
        script.assistant("Yes.")
    lines = (await fold_of(script)).own_lines
    assert {"Repair the date parser", *(f"{number}?" for number in range(2500, 3000))} <= set(lines)


async def test_a_handoff_grows_to_hold_many_short_prompts_with_their_marks():
    script, rules = Script(), [f"Never touch table {number}." for number in range(500)]
    for rule in rules:
        script.user(rule)
        script.assistant("Understood.")
    assert set(rules) <= set((await handoff_of(script)).own_lines)


async def test_a_few_words_that_recur_stay_in_each_place():
    script = Script()
    for table in ("orders", "users"):
        script.assistant(f"Shall I drop {table}?")
        script.user("yes")
    text = (await fold_of(script)).text
    assert all(f">Shall I drop {table}?\n\n## User\nyes\n" in text for table in ("orders", "users"))


async def test_an_answer_through_a_question_tool_outlasts_older_prompts():
    script = Script()
    ruling(script, 400)
    script.tool("ask_user", "Keep the old column names.", question="Rename the columns?")
    ruling(script, 5)
    assert "Keep the old column names." in (await fold_of(script, reads=4)).quoted


def invoking(steps, typed):
    return f'<skill name="deploy" location="/s/SKILL.md">\n{steps}\n</skill>\n\n{typed}'


SKILL = "Always check the state of the cluster first.\n" * 955 + "Never write code."
"""It has 43 KB."""


async def test_a_long_skill_is_whole_where_it_fits():
    script = Script()
    script.user(invoking(SKILL, "To staging."))
    assert SKILL in (await fold_of(script)).quoted


async def test_a_skill_gives_way_whole_before_anything_typed_and_asks_to_be_read_again():
    script = Script()
    typed = "\n".join(f"{number}. `deploy --region=eu-{number}` (v2)" for number in range(60))
    invoked = script.user(invoking(SKILL, typed))
    script.assistant("Deployed.")
    prompts = ruling(script, 150)
    fold = await fold_of(script)
    assert typed in fold.text and all(whole_or_out(prompts.values(), fold)) and "cluster" not in fold.text
    assert f"at /s/SKILL.md (id={invoked})\n[… {len(SKILL)} chars: {READ_AGAIN}]\n" in fold.text


async def test_a_skill_that_was_used_twice_stands_once_with_both_requests():
    script = Script()
    script.user(invoking("Check the cluster first.", "To staging."))
    script.user(invoking("Check the cluster first.", "To production."))
    fold = await fold_of(script)
    assert fold.text.count("Check the cluster") == 1 and {"To staging.", "To production."} <= set(fold.own_lines)


@pytest.mark.parametrize(("most_images", "recent", "kept"), [(None, 0, 4), (3, 0, 3), (3, 2, 1), (2, 2, 0)])
async def test_the_newest_images_stay_within_the_providers_limit(most_images, recent, kept):
    script = Script()
    ids = [showing(script) for _ in range(4)]
    script.reads(12)
    showing(script, recent)
    fold = await fold_of(script, reads=1, model=replace(MODEL, most_images=most_images))
    assert fold.images == ids[4 - kept :]
    assert all(f"(images: {int(it in fold.images)} of 1 follow this record; id={it})" in fold.text for it in ids)


async def test_a_tools_image_stays_only_if_it_is_pinned():
    script = Script()
    pinned, _ = (script.tool("read", [IMAGE], path=path) for path in ("pinned.png", "other.png"))
    assert (await fold_of(script, f"/jev-tidy pin {pinned}")).images == [pinned]

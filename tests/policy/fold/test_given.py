"""What the user gave stays."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices, Rates
from policy.passes import IMAGE, edit, fold_of, module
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


async def test_six_long_tickets_are_whole_before_any_file_gets_room():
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


@pytest.mark.parametrize("first", ["Repair it.", output("paste", 100_000)], ids=["typed", "pasted"])
async def test_every_request_keeps_its_start_and_its_end_while_those_fit(first):
    script = Script(first)
    requests = [f"Request {number}. {'Mind the details. ' * 50}End {number}." for number in range(175)]
    for request in requests:
        script.user(request)
        script.assistant("Done.")
    text = (await fold_of(script)).text
    assert all(request[:80] in text and request[-80:] in text for request in [first, *requests])


async def test_a_skill_gives_way_before_what_was_typed_with_it():
    script, steps = Script(), "Always check the state of the cluster first.\n" * 1800
    typed = "\n".join(f"{number}. `deploy --region=eu-{number}` (v2)" for number in range(60))
    script.user(f'<skill name="deploy" location="/s/SKILL.md">\n{steps}</skill>\n\n{typed}')
    script.user(output("paste", 9000))
    text = (await fold_of(script)).text
    assert typed in text and '<skill name="deploy"' in text and steps not in text


async def test_a_skill_that_was_used_twice_stands_once_with_both_requests():
    script, skill = Script(), '<skill name="deploy" location="/s/SKILL.md">\nCheck the cluster first.\n</skill>\n\n'
    script.user(f"{skill}To staging.")
    script.user(f"{skill}To production.")
    text = (await fold_of(script)).text
    assert text.count("Check the cluster") == 1 and "To staging." in text and f"{skill}To production." in text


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

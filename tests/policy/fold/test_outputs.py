"""Part 6 of a fold holds whole outputs: the running request's, then those that Jev wants, and then the newest."""

import json
import re

from policy.passes import bash, fold_in, fold_of, module
from worker_harness import FakeJev, Script, hosted, output


def wanting(word):
    return FakeJev(lambda evidence: 0.9 if word in json.dumps(evidence) else 0.3)


def finished(script, count, name="old"):
    """Adds a finished request that read so many files, and returns the results' ids."""
    script.user(f"Look at the {name} files.")
    reads = [script.tool("read", output(f"{name}{number}", 1500), path=f"{name}{number}.py") for number in range(count)]
    script.assistant("Done.")
    return reads


def whole(fold, ids):
    return [it for it in ids if fold.fates.get(it) == "whole"]


async def test_with_no_scores_the_newest_outputs_are_whole_and_the_others_named():
    script = Script()
    reads = finished(script, 30)
    script.user("Go on.")
    fold = await fold_of(script, reads=2)
    folded = [it for it in reads if it < fold.first_kept_id]
    kept = whole(fold, folded)
    assert len(kept) > 3 and kept == folded[-len(kept) :] and fold.fates[reads[0]] == "named"


async def test_a_running_request_that_fits_stays_as_its_own_turns():
    script = Script()
    finished(script, 20)
    request = script.user("Now mend them.")
    assert (await fold_of(script, reads=4)).first_kept_id == request


async def test_the_running_requests_outputs_come_before_what_jev_wants():
    script = Script()
    wanted = finished(script, 6, "wanted")
    script.user("Now mend them.")
    running = script.reads(30, 1500)
    fold = await fold_of(script, reads=0, jev=wanting("wanted0.py"))
    assert len(whole(fold, running)) > 3 and not whole(fold, wanted)


async def test_what_the_running_request_recalled_comes_before_its_newer_reads():
    script = Script()
    recalled = script.tool("tidy_recall", output("recalled", 1500), id="e0000000")
    reads = script.reads(30, 1500)
    assert whole(await fold_of(script, reads=0), [recalled, reads[0]]) == [recalled]


async def test_what_jev_wants_leaves_half_of_the_room_to_the_newest():
    script = Script()
    wanted, newest = finished(script, 15, "wanted"), finished(script, 20, "newest")
    script.user("Go on.")
    fold = await fold_of(
        script, reads=2, jev=FakeJev(lambda it: 0.9 if re.search(r"wanted\d", json.dumps(it)) else 0.3)
    )
    assert 0 < len(whole(fold, wanted)) <= len(whole(fold, newest))


async def test_a_fold_stores_jevs_scores_and_the_next_still_heeds_them():
    script, jev = Script(), wanting("old2.py")
    reads = finished(script, 25)
    script.user("Go on.")
    async with hosted(script, jev) as pi:
        first = await fold_in(pi)
        finished(script, 25, "later")
        script.user("Go on again.")
        jev.bodies.clear()
        second = await fold_in(pi)
    assert whole(first, reads[:5]) == whole(second, reads) == [reads[2]]
    assert "old2.py" not in json.dumps(jev.asked)


async def test_jevs_scores_change_which_outputs_are_kept_and_never_the_users_or_the_models_words():
    async def fold_wanting(wanted):
        script, words = Script(), "These words are long enough to be shortened. " * 120
        for number, letter in enumerate("abcdefghijkl"):
            said.append(script.user(f"Request {number}. {words[:900]}"))
            logs[letter] = bash(script, f"dump {letter} now", module(f"part{number}", 30), f"Remark {number}. {words}")
            said.append(script.assistant(f"Reply {number}. {words}"))
        script.user("Go on.")
        return await fold_of(script, reads=2, jev=wanting(f"dump {wanted} now"))

    def words_in(fold):
        return [line for line in fold.text.split("\n") if re.search(r"words|shortened|Re\w+ \d|chars id=", line)]

    said, logs = [], {}
    first, second = await fold_wanting("c"), await fold_wanting("f")
    both = [logs["c"], logs["f"]]
    assert whole(first, both) + whole(second, both) == both
    assert words_in(first) == words_in(second) and "part" in map(first.fates.get, said)

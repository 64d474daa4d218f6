import pytest

from jev_tidy.sim.hindsight.loss import Loss, loss_at, oldest_first, ratio_interval
from jev_tidy.sim.hindsight.needs import names_in, stops
from worker_harness.script import Script, output

ANCHOR = "return the sum of both halves"


def stopped():
    """The next response is the first stop."""
    script = Script("Repair task_word")
    text = f"{output('a', 1500)}\nold_name task_word shown_again late_name\n    {ANCHOR}\n{output('b', 1500)}"
    script.tool("read", text, path="a.py")
    script.reads(8)
    script.tool("read", f"recent_name\n{output('c', 3000)}", path="c.py")
    return script


def test_a_need_stood_only_in_old_results_and_was_typed_before_it_was_shown_again():
    script = stopped()
    script.tool("bash", "shown_again", command="echo old_name task_word recent_name invented_name")
    script.tool("bash", "", command="echo shown_again")
    script.tool("edit", "", path="a.py", edits=[{"oldText": f"  {ANCHOR}\nshort", "newText": ""}])
    for _ in range(27):
        script.assistant("Thinking it over.")
    script.tool("bash", "", command="echo late_name")
    (stop,) = stops(script.entries)
    assert (stop.names, stop.anchors) == ({"old_name"}, {ANCHOR})


def test_a_name_is_an_identifier_or_a_path_in_any_sentence():
    text = "Plainly, a_b parseDate src/a.py. 请修复utf8_len函数 число_дней sha256"
    assert names_in(text) == {"parseDate", "src/a.py", "utf8_len", "число_дней", "sha256"}


@pytest.mark.parametrize("kind", ["compaction", "context_edit"])
def test_a_session_is_stopped_every_15k_tokens_until_its_context_is_changed(kind):
    script = Script()
    script.reads(22)
    script.add(kind)
    script.reads(20)
    assert [stop.view.tokens // 1000 for stop in stops(script.entries)] == [30, 45, 60]


def test_the_baseline_cuts_the_oldest_results_until_it_has_freed_as_much():
    script = stopped()
    script.tool("edit", "", oldText=ANCHOR, newText="old_name")
    (stop,) = stops(script.entries)
    cuts = oldest_first(stop, 4000)
    assert [(it, len(text)) for it, text in cuts.items()] == [(slot.id, 300) for slot in stop.old_results[:2]]
    assert loss_at(stop, oldest_first(stop, 4000, exactly=True)) == Loss(4000, 1, 1)
    assert loss_at(stop, oldest_first(stop, 0)) == Loss()


def test_the_interval_holds_the_ratio_and_needs_enough_sessions():
    losses = [(1, 10), (2, 10), (3, 10), (4, 10), (5, 10)]
    low, high = ratio_interval(losses)
    assert 0.1 < low < 0.3 < high < 0.5
    assert ratio_interval([*losses[:4], (0, 0)]) is None

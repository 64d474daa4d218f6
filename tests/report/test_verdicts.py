"""The sentence that opens a page, and the figures behind it."""

import pytest

from jev_tidy.report.plot import plot_of
from jev_tidy.report.verdict import verdict_of
from jev_tidy.sim.timeline import Losses, Miss, Point
from jev_tidy_protocol.prices import Prices, Rates
from report.timelines import a_pass, decision, timeline


def priced(bill, alone):
    return tuple(Point(turn, 1000 * turn, 1000 * turn, bill * turn / 20, alone * turn / 20) for turn in range(1, 21))


@pytest.mark.parametrize(
    ("passes", "fields", "sentence"),
    [
        (
            [a_pass()],
            {"summary_turns_alone": (5, 9), "curve": priced(3, 4)},
            "With jev-tidy, pi writes no summary instead of 2, and the bill is 25% lower: $3.00 against $4.00.",
        ),
        (
            [a_pass()],
            {"summary_turns_alone": (5,), "curve": priced(4.4, 4)},
            "With jev-tidy, pi writes no summary instead of 1, but the bill is 10% higher: $4.40 against $4.00.",
        ),
        (
            [a_pass()],
            {"summary_turns": (7,), "summary_turns_alone": (5,)},
            "With jev-tidy, pi writes 1 summary, as it does alone.",
        ),
        ([a_pass(scale=1.5)], {"curve": ()}, "The context is 40% smaller: it went from 75,000 to 45,000 tokens."),
        ([a_pass(outcome="failed", failure="Jev is down")], {}, "jev-tidy changed nothing: 1 pass failed."),
        ([a_pass(outcome="skipped", reason="all is recent")], {}, "jev-tidy changed nothing: all is recent."),
        ([], {"curve": priced(1, 1)}, "jev-tidy had nothing to do: the context peaks at 20,000 tokens"),
    ],
)
def test_a_page_opens_with_its_verdict_good_or_bad(words, passes, fields, sentence):
    assert words(timeline(*passes, **fields)).startswith(f"A session jev-tidy report A session {sentence}")


@pytest.mark.parametrize("kind", ["name", "line", "prompt"])
def test_a_cheaper_session_is_green_only_if_it_lost_no_more_than_pi_alone(kind):
    def tone(ours, alone):
        return verdict_of([timeline(a_pass(), curve=priced(3, 4), losses=ours, losses_alone=alone)]).tone

    lossy = Losses(1, (Miss(1, kind, "parse_date"),))
    assert (tone(lossy, Losses(1)), tone(lossy, lossy)) == ("plain", "good")


def test_the_verdict_gives_the_turns_that_miss_something_if_pi_alone_has_fewer():
    lossy = Losses(1, (Miss(1, "name", "parse_date"),))
    assert "at 1 turn, against 0" in verdict_of([timeline(a_pass(), losses=lossy, losses_alone=Losses(1))]).detail
    assert "turn" not in verdict_of([timeline(a_pass(), losses=lossy, losses_alone=lossy)]).detail


def test_a_page_names_its_prices_and_calls_its_counts_estimates(words):
    text = words(timeline(curve=priced(2, 4), prices=Prices(Rates(3, 15, 0.3, 3.75))))
    assert "Token counts are estimates. So are both bills, at $3 for a million tokens of input, $15 for output" in text
    assert "$0.3 for cache reads and $3.75 for cache writes." in text


def test_sizes_are_on_the_providers_scale(words):
    text = words(timeline(a_pass(decision("a", output="x" * 4008), scale=1.5)))
    assert "75,000 → 45,000" in text and "from 75,000 to 45,000" in text and "cut old 1,512" in text
    assert "50,000" not in text


def test_both_bills_are_drawn_to_one_scale_and_only_where_prices_are_known(words):
    bill = plot_of(timeline(curve=priced(2, 4))).bill
    ends = [float(points.rpartition(",")[2]) for points in (bill.points, bill.points_alone)]
    assert ends == [dict(bill.ticks)["$2"], dict(bill.ticks)["$4"]]
    assert "pi alone $4.00 jev-tidy $2.00" in words(timeline(curve=priced(2, 4)))
    assert "no bill is drawn" in (text := words(timeline())) and "$" not in text


def test_each_of_several_sessions_has_its_bill_its_losses_and_what_was_lost(words):
    name = Miss(7, "name", "parse_date", "bash grep parse_date")
    line = Miss(9, "line", "token = ghp_" + "Zq8xK2mW9vB4nR7tY1cL5pD3hF6jS0aGe4Uo", "edit src/a.py")
    prompt = Miss(1, "prompt", "Never touch\nthe lock file")
    lossy = {"losses": Losses(3, (name, line, prompt)), "losses_alone": Losses(3, (name,)), "curve": priced(3, 4)}
    calm = {"losses": Losses(2), "losses_alone": Losses(2), "curve": priced(1, 1)}
    text = words(timeline(a_pass(), name="one", **lossy), timeline(name="two", **calm))
    assert "the bill is 20% lower: $4.00 against $5.00. It made 1 cut in 2 sessions. It lost 1 of your lines" in text
    assert "one 20 turns, 1 cut $3.00 / $4.00 0 / 0 1 / 0 2 / 1" in text
    assert "two 20 turns, no change $1.00 / $1.00 0 / 0 0 / 0 0 / 0" in text
    assert (
        "Turn 1 your message Never touch the lock file Turn 7 a name parse_date bash grep parse_date pi alone too"
        " Turn 9 a line to edit token = [redacted] edit src/a.py"
    ) in text

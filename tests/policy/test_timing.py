import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from jev_tidy.context.bill import Bill
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import resolve
from jev_tidy.policy.timing import FLOOR_TOKENS, Moment, early_prices, early_reason, expected_tokens, fold_aim
from jev_tidy_protocol.entries import Usage
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.prices import Prices, Rates

RATES = Rates(3, 15, 0.3, 3.75)
PRICES = Prices(RATES)
DEFAULTS = Options()


def moment(model, options, load, bill=None, **facts):
    return Moment(
        model=model, options=options, load=load, bill=bill or Bill(), prices=early_prices(model, options), **facts
    )


def play(growths, prices=PRICES, window=1_000_000, options=DEFAULTS, **facts):
    """A session with a breakpoint cache. Returns its bill, what pi alone pays, and the load at each pass."""
    model, bill, rates = Model("m", window, prices=prices), Bill(), prices.rates if prices else RATES
    load = cached = freed = alone_usd = alone = 0
    passes = []
    for growth in growths:
        load += growth
        bill = bill.after_request(Usage(0, 100, cached, load - cached), growth, freed, False, model)
        alone_usd += (alone * rates.cache_read + growth * rates.write + 100 * rates.output) / 1e6
        cached, alone = load, alone + growth
        if early_reason(moment(model, options, load, bill, **facts)):
            passes.append(load)
            aim = fold_aim(model, options)
            freed, load, cached = freed + load - aim, aim, 0
    return bill, alone_usd, passes


def test_a_long_session_costs_under_half_and_the_estimate_of_pi_alone_is_right():
    bill, alone_usd, passes = play([1500] * 500)
    assert bill.spent_usd < alone_usd / 2 and min(passes) > FLOOR_TOKENS
    assert bill.alone_usd == pytest.approx(alone_usd)


@settings(max_examples=60)
@given(st.lists(st.integers(100, 12_000), max_size=80), st.sampled_from([0.02, 0.3, 1]))
def test_no_session_costs_more_than_a_twentieth_over_pi_four_turns_after_a_pass(growths, read_rate):
    prices = Prices(Rates(3, 15, read_rate, 3.75))
    *_, passes = play([90_000, *growths], prices, 2_000_000)
    bill, alone_usd, later = play([90_000, *growths, *[100] * 4], prices, 2_000_000)
    assume(later == passes)
    assert bill.spent_usd <= 1.05 * alone_usd


@pytest.mark.parametrize(
    "fields", [{"prices": None}, {"prices": Prices(Rates())}, {"options": Options(timing="line")}], ids=str
)
def test_no_pass_is_early_without_prices_or_against_the_users_wish(fields):
    assert play([1500] * 400, is_cold=True, **fields)[2] == []


def test_cheap_reads_and_dropped_thinking_put_a_pass_off_and_a_dearer_tier_brings_it_on():
    def first(prices, **facts):
        return play([3000] * 300, prices, **facts)[2][0]

    usual = first(PRICES)
    assert first(Prices(Rates(3, 15, 0.03, 3.75))) > usual
    assert (
        first(Prices(RATES, drops_thinking=True), thinking_tokens=9000) > first(PRICES, thinking_tokens=9000) == usual
    )
    assert first(Prices(RATES, (Rates(12, 60, 1.2, 15, 110_000),))) < usual


def test_a_cold_cache_makes_a_pass_free_but_only_above_the_floor():
    model = Model("m", 1_000_000, prices=PRICES)
    assert [early_reason(moment(model, DEFAULTS, load, is_cold=True)) for load in (90_000, 110_000)] == [
        None,
        "cold",
    ]


@pytest.mark.parametrize("limit", [150_000, "150k", "0.15M", 0.15])
def test_the_soft_limit_brings_a_pass_with_no_prices(limit):
    options = resolve(Settings({"jevTidy": {"softLimit": limit}}), {}).options
    assert play([2000] * 80, None, options=options)[2] == [152_000]


def test_the_expected_pass_is_the_one_that_comes():
    bill, _, _ = play([1500] * 50)
    now = moment(Model("m", 1_000_000, prices=PRICES), DEFAULTS, 75_000, bill, turn_tokens=1500, is_request_new=True)
    assert expected_tokens(now) == pytest.approx(play([1500] * 200)[2][0], abs=3000)


@pytest.mark.parametrize(
    ("user", "project", "is_taken"),
    [
        ({"timing": "line"}, {"timing": "auto"}, False),
        ({}, {"timing": "line"}, True),
        ({}, {"softLimit": "50k"}, False),
        ({"softLimit": "90k"}, {"softLimit": 0.9}, False),
        ({"softLimit": "90k"}, {"softLimit": 120_000}, True),
        ({"fold": False}, {"fold": True}, False),
    ],
)
def test_a_project_cannot_make_jev_be_asked_sooner(user, project, is_taken):
    resolved = resolve(Settings({"jevTidy": user}, {"jevTidy": project}), {})
    assert resolved.options == resolve(Settings({"jevTidy": project if is_taken else user}), {}).options


def test_a_cut_that_a_summary_follows_at_once_does_not_make_pi_alone_look_cheap():
    model, bill = Model("m", 1_000_000, prices=PRICES), play([1500] * 50)[0].after_summary()
    for usage in (Usage(0, 100, 0, 22_000), Usage(0, 100, 22_000, 1500)):
        bill = bill.after_request(usage, 1500, 9000, False, model)
    assert bill.saved_usd == pytest.approx(0)

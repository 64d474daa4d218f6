"""The simulated provider's cache, and what the worker is told of it."""

import pytest

from jev_tidy.sim import in_process
from jev_tidy.sim.gauges import Gauge
from jev_tidy.sim.meter import Meter
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.edits import Replace
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Boundary, Entries, Model, Settings
from jev_tidy_protocol.prices import Prices, Rates
from worker_harness import Script

RATES = Rates(3, 15, 0.3, 3.75)


def ask(meter, said_tokens, at_s=0):
    """Returns what the request read from the cache, and what it wrote."""
    number = len(meter.track.branch)
    meter.track.append(
        Entry("message", f"u{number}", message=Message("user", "four" * said_tokens), timestamp=at_s * 1e3 + 1)
    )
    entry = meter.billed(Entry("message", f"a{number}", message=Message("assistant", "four" * 10)), False)
    meter.track.append(entry)
    return entry.message.usage.cache_read, entry.message.usage.cache_write


@pytest.mark.parametrize(("cache", "after_edit"), [("breakpoint", (0, 1121)), ("prefix", (1010, 111))])
def test_an_edit_ends_a_prefix_cache_where_it_is_and_a_breakpoint_cache_altogether(cache, after_edit):
    meter = Meter(Gauge(), Prices(RATES, cache=cache))
    assert [ask(meter, 1000), ask(meter, 500)] == [(0, 1000), (1000, 510)]
    meter.track.commit([Replace("u2", ("four",))], ())
    assert ask(meter, 100) == after_edit


def test_the_cache_lapses_in_a_pause_and_a_tier_prices_the_whole_request():
    meter = Meter(Gauge(), Prices(Rates(1, 0, 0, 1), (Rates(2, 0, 0, 2, input_tokens_above=1500),), lifetime_s=60))
    assert [ask(meter, 1000), ask(meter, 90, at_s=59), ask(meter, 890, at_s=120)] == [(0, 1000), (1000, 100), (0, 2000)]
    assert meter.bill == pytest.approx((1000 + 100 + 2 * 2000) / 1e6)


async def test_the_worker_gets_the_usage_the_time_and_a_boundary_after_a_pause(monkeypatch):
    script, events, tell = Script(), [], in_process.InProcess.tell
    script.reads(2, tokens=55_000)
    script.user("Back again")
    script.assistant("Welcome")
    for entry in script.raw[-2:]:
        entry["timestamp"] = "2026-01-01T02:00:00Z"
    monkeypatch.setattr(in_process.InProcess, "tell", lambda self, event: events.append(event) or tell(self, event))
    model = Model("m", 1_000_000, prices=Prices(RATES, lifetime_s=1800))
    await simulate("s", script.entries, model, Settings({"jevTidy": {"judge": "rules"}}))
    entries = [entry for event in events if isinstance(event, Entries) for entry in event.entries]
    usages = [e.message.usage for e in entries if e.message and e.message.usage]
    assert [(bool(usage.cache_read), usage.cache_write > 3000) for usage in usages] == [(0, 0), (1, 1), (0, 1)]
    boundaries = [event for event in events if isinstance(event, Boundary)]
    assert ("request", 7_200_000) in [(each.kind, each.at - boundaries[0].at) for each in boundaries]

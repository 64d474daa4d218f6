"""The prices of a replay: those of the recorded model, or the user's."""

from collections import Counter, defaultdict
from typing import Literal

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import provider_tokens
from jev_tidy.sim.gauges import Gauge, RecordedGauge, RuleGauge
from jev_tidy_protocol.entries import Message, Usage
from jev_tidy_protocol.prices import Prices, Rates

LIFETIME_S = 1800
"""Caches lapse sooner, but pi keeps an idle one warm for this long."""
_BREAKPOINT_APIS = ("anthropic-messages", "bedrock-converse-stream")
_KINDS = ("input", "output", "cache_read", "cache_write")


class Receipt(msgspec.Struct):
    """The parts of a response that the worker has no use for."""

    class Paid(msgspec.Struct):
        cost: Usage | None = None
        """In dollars, under the names of the counts."""

    api: str = ""
    timestamp: float | None = None
    usage: Paid | None = None


class RecordedModel(msgspec.Struct, frozen=True):
    provider: str = ""
    id: str = ""
    prices: Prices | None = None
    peak_tokens: int = 0
    """Of any request in the recording."""
    window: int = 0
    """Only an event log says."""


class Tariff(msgspec.Struct, frozen=True):
    """What the user chose in place of the recording's own."""

    rates: Rates | None = None
    cache: Literal["breakpoint", "prefix"] | None = None

    def prices(self, recorded: Prices | None) -> Prices | None:
        prices = prices_at(self.rates) if self.rates else recorded
        return prices and replace(prices, cache=self.cache or prices.cache)

    def gauge(self) -> Gauge:
        """Other rates are another model's, with another tokenizer."""
        return RuleGauge() if self.rates else RecordedGauge()


def recorded_model(responses: list[tuple[Message, Receipt]]) -> RecordedModel:
    """The one that answered most. Each rate is what was paid for a kind of token, over their number."""
    by_model = defaultdict(list)
    for message, receipt in responses:
        by_model[message.provider, message.model].append((message, receipt))
    if not by_model:
        return RecordedModel()
    (provider, model_id), own = max(by_model.items(), key=lambda item: len(item[1]))
    tokens, paid = Counter[str](), Counter[str]()
    for message, receipt in own:
        for kind in _KINDS if message.usage and receipt.usage and receipt.usage.cost else ():
            tokens[kind] += max(0, getattr(message.usage, kind) or 0)
            paid[kind] += max(0, getattr(receipt.usage and receipt.usage.cost, kind) or 0)
    rates = {kind: round(1e6 * paid[kind] / count, 6) for kind, count in tokens.items() if count}
    prices = None
    if rates.get("input") or rates.get("cache_write"):
        rates.setdefault("input", rates.get("cache_write", 0))
        rates.setdefault("cache_read", rates["input"])  # With no read recorded, there was no cache.
        prices = prices_at(Rates(**rates), own[-1][1].api)
    return RecordedModel(provider, model_id, prices, max(provider_tokens(message) for message, _ in responses))


def prices_at(rates: Rates, api: str = "") -> Prices:
    """A provider that charges for writing its cache has breakpoints."""
    has_breakpoints = rates.cache_write or api in _BREAKPOINT_APIS
    return Prices(rates, cache="breakpoint" if has_breakpoints else "prefix", lifetime_s=LIFETIME_S)

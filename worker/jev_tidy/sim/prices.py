"""The model that a recording was made with, and what it charged."""

from collections import Counter, defaultdict

import msgspec

from jev_tidy.context.estimate import provider_tokens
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

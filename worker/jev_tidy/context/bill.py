"""What a session's requests have cost, beside an estimate of what they would have cost pi alone."""

import msgspec
from msgspec.structs import replace

from jev_tidy_protocol.entries import Usage
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices, Rates
from jev_tidy_protocol.replies import Warming

SUMMARY_TOKENS = 1500
"""The usual size of a summary by pi, wherever one has to be imagined."""
_SURE_REQUESTS = 4
"""With no read from a cache in this many, there is none."""
_MOST_SIZES = 1000
FREE = Prices(Rates())
_LEAST_WARMING_GAIN_USD, _IDLE_RETURN_CHANCE = 0.05, 0.15
"""pi warms a cache where it expects to gain this much. Between runs it gives a next request this chance."""


class Lifetime(msgspec.Struct, frozen=True, gc=False):
    """How long a model's cache lasts, by the pauses that it has and has not outlived."""

    outlived_s: float = 300
    """No cache lapses sooner, so a miss within this has another cause."""
    lapsed_s: float = 24 * 3600

    def after(self, pause_s: float, is_miss: bool) -> "Lifetime":
        if pause_s <= self.outlived_s:
            return self
        if is_miss:
            return Lifetime(self.outlived_s, min(pause_s, self.lapsed_s))
        return Lifetime(pause_s, self.lapsed_s) if pause_s < self.lapsed_s else Lifetime(pause_s)


class Bill(msgspec.Struct, frozen=True, gc=False):
    """Sizes are on the provider's scale, unless they say otherwise."""

    spent_usd: float = 0
    alone_usd: float = 0
    sizes: tuple[int, ...] = ()
    """The sizes of the requests since the last pass or summary."""
    output_tokens: float = 0
    """The size of the last response."""
    alone_tokens: float = 0
    """The size of pi alone's last request."""
    alone_summaries: int = 0
    is_alone_cold: bool = False
    """The cache was kept warm in a pause in which pi alone would have let it lapse."""
    freed_tokens: int = 0
    """All that jev-tidy had freed by the last request, by pi's estimate."""
    counted_tokens: float = 0
    estimated_tokens: float = 0
    """What the provider counted, and what pi estimated, of the same new messages."""
    requests: int = 0
    has_cached: bool = False
    has_subscription: bool = False

    @property
    def saved_usd(self) -> float:
        return self.alone_usd - self.spent_usd

    @property
    def is_apart(self) -> bool:
        """Whether pi alone's last request would have been another."""
        return bool(self.sizes) and self.alone_tokens != self.sizes[-1]

    @property
    def _scale(self) -> float:
        return self.counted_tokens / self.estimated_tokens if self.estimated_tokens else 1

    @property
    def has_cache(self) -> bool:
        return self.has_cached or self.requests < _SURE_REQUESTS

    def after_request(
        self, usage: Usage, added_tokens: int, freed_tokens: int, was_cold: bool, model: Model, again_tokens: int = 0
    ) -> "Bill":
        """Returns the bill after one more request. The tokens are by pi's estimate.

        `added_tokens` came since the last request, and `again_tokens` of them only because a pass took something out.
        `freed_tokens` is a running sum.
        """
        if not (tokens := prompt_tokens(usage)):
            return self
        read = usage.cache_read or 0
        output = usage.output or 0
        is_written = bool(usage.cache_write)
        prices = model.prices or FREE
        is_edited = freed_tokens != self.freed_tokens
        cost_usd = request_usd(prices, tokens, read, output, is_written)
        bill = replace(
            self._after_both_pay(usage.paid_usd or cost_usd)._after_size(tokens, added_tokens, is_edited),
            output_tokens=output,
            alone_tokens=tokens,
            is_alone_cold=False,
            freed_tokens=freed_tokens,
            requests=self.requests + 1,
            has_cached=self.has_cached or read > 0,
            has_subscription=self.has_subscription or prices.subscription,
        )
        if not (self.alone_tokens and (self.is_apart or is_edited)):
            return bill
        # What pi recorded stands, and the prices only estimate the difference.
        bill = replace(bill, alone_usd=bill.alone_usd - cost_usd, alone_tokens=self.alone_tokens)
        if again_tokens == added_tokens > 0:  # pi alone would have given this response in place of the last.
            return bill._after_alone_pays((output - self.output_tokens) * prices.at(self.alone_tokens).output / 1e6)
        if is_edited:
            growth = added_tokens * bill._scale
            is_miss = was_cold or not self.has_cache
        else:
            growth = tokens - self.sizes[-1]
            is_miss = read < self.sizes[-1] / 2
        growth *= 1 - again_tokens / max(1, added_tokens)
        return bill._after_alone_asks(growth, is_miss or self.is_alone_cold, is_written, model)

    def _after_size(self, tokens: int, added_tokens: int, is_edited: bool) -> "Bill":
        """Notes a request's size. One that only adds to the last also teaches the provider's scale."""
        if is_edited or not self.sizes:
            return replace(self, sizes=(tokens,))
        bill = replace(self, sizes=(*self.sizes[-_MOST_SIZES:], tokens))
        if (growth := tokens - self.sizes[-1]) <= 0:
            return bill
        return replace(
            bill, counted_tokens=self.counted_tokens + growth, estimated_tokens=self.estimated_tokens + added_tokens
        )

    def _after_alone_asks(self, growth: float, is_miss: bool, is_written: bool, model: Model) -> "Bill":
        bill = self
        prices = model.prices or FREE
        tokens = self.alone_tokens + growth
        read = 0 if is_miss else min(self.alone_tokens, tokens)
        kept = model.keep_recent_tokens * self._scale
        if model.compaction and tokens > max(model.line, kept + SUMMARY_TOKENS):
            bill = replace(bill, alone_summaries=self.alone_summaries + 1)
            bill = bill._after_alone_pays(request_usd(prices, tokens - kept, 0, SUMMARY_TOKENS, False))
            tokens = kept + SUMMARY_TOKENS
            read = 0
        bill = bill._after_alone_pays(request_usd(prices, tokens, read, self.output_tokens, is_written))
        return replace(bill, alone_tokens=tokens)

    def after_warming(self, usage: Usage, prices: Prices, is_idle: bool) -> "Bill":
        """Returns the bill after a refresh of the cache, which pi alone makes at its own size or not at all."""
        cost_usd = request_usd(prices, prompt_tokens(usage), usage.cache_read or 0, 1, True)
        paid_usd = usage.paid_usd or cost_usd
        if not self.is_apart:
            return self._after_both_pay(paid_usd)
        warming = self.alone_warming(prices)
        if warming == "idle" or (warming == "streaming" and not is_idle):
            return self.after_paying(paid_usd).after_alone_warms(prices, 1)
        return replace(self.after_paying(paid_usd), is_alone_cold=True)

    def after_alone_warms(self, prices: Prices, times: float) -> "Bill":
        return self._after_alone_pays(times * request_usd(prices, self.alone_tokens, self.alone_tokens, 1, True))

    def alone_warming(self, prices: Prices) -> Warming:
        """Returns when pi alone would find its cache worth warming, by the rule of pi-ai's cache-warming.js."""
        tokens = self.alone_tokens
        warm_usd = request_usd(prices, tokens, tokens, 1, True)
        miss_usd = request_usd(prices, tokens, 0, 1, True) - warm_usd
        if _IDLE_RETURN_CHANCE * miss_usd - warm_usd >= _LEAST_WARMING_GAIN_USD:
            return "idle"
        return "streaming" if miss_usd - warm_usd >= _LEAST_WARMING_GAIN_USD else "off"

    def after_summary(self) -> "Bill":
        """pi alone would have written one too, so from here the two go alike."""
        return replace(self, sizes=(), alone_tokens=0, alone_summaries=self.alone_summaries + 1)

    def after_paying(self, cost_usd: float) -> "Bill":
        """For Jev, or for a summary on top of a fold."""
        return replace(self, spent_usd=self.spent_usd + cost_usd)

    def _after_alone_pays(self, cost_usd: float) -> "Bill":
        return replace(self, alone_usd=self.alone_usd + cost_usd)

    def _after_both_pay(self, cost_usd: float) -> "Bill":
        return self.after_paying(cost_usd)._after_alone_pays(cost_usd)


def prompt_tokens(usage: Usage) -> int:
    return int((usage.input or 0) + (usage.cache_read or 0) + (usage.cache_write or 0))


def request_usd(prices: Prices, tokens: float, read: float, output: float, is_written: bool) -> float:
    """Returns what a prompt of `tokens` costs when `read` of them come from the cache.

    The rest go into it if `is_written`.
    """
    rates = prices.at(tokens)
    fresh_rate = rates.write if is_written else rates.input
    return (read * rates.cache_read + (tokens - read) * fresh_rate + output * rates.output) / 1e6

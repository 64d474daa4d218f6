"""What a session's requests have cost, beside an estimate of what they would have cost pi alone."""

import msgspec
from msgspec.structs import replace

from jev_tidy_protocol.entries import Usage
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices, Rates

SUMMARY_TOKENS = 1500
"""The usual size of a summary by pi, wherever one has to be imagined."""
_SURE_REQUESTS = 4
"""With no read from a cache in this many, there is none."""
_MOST_SIZES = 1000
_FREE = Prices(Rates())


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
    """Of the requests since the last pass or summary."""
    alone_tokens: float = 0
    """pi alone's last request."""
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
    def has_cache(self) -> bool:
        return self.has_cached or self.requests < _SURE_REQUESTS

    def after_request(self, usage: Usage, added_tokens: int, freed_tokens: int, was_cold: bool, model: Model) -> "Bill":
        """`added_tokens` is pi's estimate of the messages since the last request, and `freed_tokens` a running sum."""
        read, output = usage.cache_read or 0, usage.output or 0
        tokens = int((usage.input or 0) + read + (usage.cache_write or 0))
        if not tokens:
            return self
        prices, last = model.prices or _FREE, self.sizes[-1] if self.sizes else 0
        is_written = bool(usage.cache_write)
        cost_usd = request_usd(prices, tokens, read, output, is_written)
        is_edited = freed_tokens != self.freed_tokens
        counted, estimated = self.counted_tokens, self.estimated_tokens
        if last and not is_edited and tokens > last:
            counted, estimated = counted + tokens - last, estimated + added_tokens
        scale = counted / estimated if estimated else 1

        alone_usd, alone = cost_usd, float(tokens)
        if self.alone_tokens and (is_edited or self.alone_tokens != last):
            alone = self.alone_tokens + (added_tokens * scale if is_edited else tokens - last)
            is_miss = was_cold or not self.has_cache if is_edited else read < last / 2
            alone_read, alone_usd = 0 if is_miss else min(self.alone_tokens, alone), 0
            kept = model.keep_recent_tokens * scale
            if model.compaction and alone > max(model.line, kept + SUMMARY_TOKENS):
                alone_usd = request_usd(prices, alone - kept, 0, SUMMARY_TOKENS, False)
                alone, alone_read = kept + SUMMARY_TOKENS, 0
            alone_usd += request_usd(prices, alone, alone_read, output, is_written)
        # What pi recorded stands, and the prices only estimate the difference.
        paid_usd = usage.paid_usd or cost_usd
        return Bill(
            self.spent_usd + paid_usd,
            self.alone_usd + paid_usd + (alone_usd - cost_usd),
            (*(() if is_edited else self.sizes[-_MOST_SIZES:]), tokens),
            alone,
            freed_tokens,
            counted,
            estimated,
            self.requests + 1,
            self.has_cached or read > 0,
            self.has_subscription or prices.subscription,
        )

    def after_summary(self) -> "Bill":
        """pi alone would have written one too, so from here the two go alike."""
        return replace(self, sizes=(), alone_tokens=0)

    def after_paying(self, cost_usd: float) -> "Bill":
        """For Jev, or for a summary on top of a fold."""
        return replace(self, spent_usd=self.spent_usd + cost_usd)


def request_usd(prices: Prices, tokens: float, read: float, output: float, is_written: bool) -> float:
    """Of a prompt of `tokens`, `read` come from the cache. The rest go into it if `is_written`."""
    rates = prices.at(tokens)
    fresh_rate = rates.write if is_written else rates.input
    return (read * rates.cache_read + (tokens - read) * fresh_rate + output * rates.output) / 1e6

"""What the model in use charges, and how its prompt cache behaves."""

from typing import Literal

from jev_tidy_protocol.base import Wire


class Rates(Wire, frozen=True):
    """Dollars for a million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    input_tokens_above: float = 0
    """For a tier: it prices the whole of any request that is larger than this."""

    @property
    def write(self) -> float:
        """Of a token that the cache does not hold yet. A `cache_write` below the input's price is a surcharge."""
        return self.cache_write + self.input if self.cache_write < self.input else self.cache_write


class Prices(Wire, frozen=True):
    rates: Rates
    tiers: tuple[Rates, ...] = ()
    cache: Literal["breakpoint", "prefix"] = "breakpoint"
    """After an edit a breakpoint cache holds nothing of the conversation, and a prefix cache all before the edit."""
    lifetime_s: float | None = None
    """How long the cache lasts unused, where that is known."""
    drops_thinking: bool = False
    """Whether the provider drops the thinking that follows an edit."""
    subscription: bool = False
    """The user pays a flat fee, so the rates are only list prices."""
    warms_idle: bool = False
    """The host's settings let it keep this cache warm between runs."""

    def at(self, tokens: float) -> Rates:
        if not self.tiers:
            return self.rates
        reached = [tier for tier in self.tiers if tokens > tier.input_tokens_above]
        return max(reached, key=lambda tier: tier.input_tokens_above, default=self.rates)

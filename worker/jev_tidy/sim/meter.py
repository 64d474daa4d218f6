"""The provider's side of one course of a session: its count of each request, its prompt cache and its bill."""

from msgspec.structs import replace

from jev_tidy.context.bill import request_usd
from jev_tidy.context.messages import blocks_of
from jev_tidy.sim.gauges import Gauge
from jev_tidy.sim.prices import LIFETIME_S
from jev_tidy.sim.sight import is_completed
from jev_tidy.sim.summary import ANSWER
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Entry, Message, Usage
from jev_tidy_protocol.prices import Prices, Rates

_LOOK_BACK_BLOCKS = 20
"""A breakpoint cache finds the last request only this far before the end of the next."""
_LOOK_UP_CALL_TOKENS, _LOOK_UP_RESULT_TOKENS = 100, 2000
"""The request that a model makes to read again what it can no longer see."""


class Meter:
    def __init__(self, gauge: Gauge, prices: Prices | None) -> None:
        self.track = Track()
        self.other_usd = 0.0
        """Paid to someone else, as to Jev."""
        self._gauge = gauge
        self._is_priced = prices is not None
        self._prices = prices or Prices(Rates())
        self._usd = 0.0
        self._sent: list[Message] = []
        self._sums = [0]
        """The weight of each beginning of `_sent`."""
        self._cached = 0
        """The number of messages that the cache holds."""
        self._asked_at: float | None = None

    @property
    def tokens(self) -> int:
        """Of a request now."""
        return self._gauge.usage(self._weigh())

    @property
    def bill(self) -> float | None:
        while self.track.summary_requests:
            tokens = self._size(Message("user", self.track.summary_requests.pop()))
            self._usd += request_usd(self._prices, tokens, 0, self._size(Message("assistant", ANSWER)), False)
        return self._usd + self.other_usd if self._is_priced else None

    def billed(self, entry: Entry, is_blind: bool) -> Entry:
        """If it is a response, its request is paid for, and it gets the usage that it would have had."""
        if (response := entry.message) is None or response.role != "assistant":
            return entry
        return replace(entry, message=replace(response, usage=self._ask(response, is_blind)))

    def _ask(self, response: Message, is_blind: bool) -> Usage | None:
        if not is_completed(response):
            return None
        gauge, prices, now = self._gauge, self._prices, self.track.now
        weight, self.track.scale = self._weigh(), gauge.scale
        total, output = gauge.usage(weight + gauge.weight(response)), gauge.output_tokens(response)
        prompt = max(0, total - output)
        held = self._cached
        if prices.cache == "breakpoint" and sum(len(blocks_of(it)) for it in self._sent[held:]) > _LOOK_BACK_BLOCKS:
            held = min(held, 1)
        pause_s = (now - self._asked_at) / 1000 if now and self._asked_at else 0
        is_warm = held and pause_s <= (prices.lifetime_s or LIFETIME_S)
        new = min(prompt, gauge.usage(weight) - gauge.usage(self._sums[held])) if is_warm else prompt
        self._cached, self._asked_at = len(self._sent), now
        self._usd += request_usd(prices, prompt, prompt - new, output, True)
        if is_blind:
            self._usd += request_usd(prices, prompt + _LOOK_UP_RESULT_TOKENS, prompt, _LOOK_UP_CALL_TOKENS, True)
        written = new if prices.at(prompt).cache_write else 0
        return Usage(new - written, output, prompt - new, written, total)

    def _size(self, message: Message) -> int:
        return self._gauge.usage(self._gauge.weight(message)) - self._gauge.usage(0)

    def _weigh(self) -> int:
        if (sent := self.track.sent()) is not self._sent:
            both = min(len(self._sums) - 1, len(sent))
            same = next((at for at in range(both) if self._sent[at] != sent[at]), both)
            if same < self._cached:  # The system prompt has a breakpoint of its own.
                self._cached = same if self._prices.cache == "prefix" else min(same, 1)
            self._sent, self._sums = sent, self._sums[: same + 1]
        for message in sent[len(self._sums) - 1 :]:
            self._sums.append(self._sums[-1] + self._gauge.weight(message))
        return self._sums[-1]

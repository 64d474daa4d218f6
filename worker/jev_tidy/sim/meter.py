"""A replay's bill: its prices, the provider's count and cache for each request, and the curve beside pi alone."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from jev_tidy.context.bill import FREE, request_usd
from jev_tidy.context.messages import blocks_of, is_fold
from jev_tidy.context.records import stored
from jev_tidy.formats.recording import LIFETIME_S, prices_at
from jev_tidy.sim.gauges import Gauge, RecordedGauge, RuleGauge
from jev_tidy.sim.sight import is_completed
from jev_tidy.sim.timeline import Point, Timeline
from jev_tidy.sim.tracks import SUMMARY_TEXT, Track
from jev_tidy_protocol.entries import Entry, Message, Usage
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices, Rates
from jev_tidy_protocol.records import Mark, Record

_LOOK_BACK_BLOCKS = 20
"""A breakpoint cache finds the last request only this far before the end of the next."""
_LOOK_UP_CALL_TOKENS = 100
_LOOK_UP_RESULT_TOKENS = 2000
"""The request that a model makes to read again what it can no longer see."""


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


class Meter:
    """Bills one course of a session, by the same price of a request as the live bill."""

    def __init__(self, gauge: Gauge, prices: Prices | None) -> None:
        self.track = Track()
        self.other_usd = 0.0
        """Paid to someone else, as to Jev."""
        self._gauge = gauge
        self._prices = prices or FREE
        self._usd = 0.0
        self._sent: list[Message] = []
        self._sums = [0]
        """The weight of each beginning of `_sent`."""
        self._cached = 0
        """The number of messages that the cache holds."""
        self._asked_at: float | None = None

    @property
    def tokens(self) -> int:
        """Returns the size that a request would have now."""
        return self._gauge.usage(self._weigh())

    @property
    def bill(self) -> float | None:
        while self.track.summary_requests:
            tokens = self._size(Message("user", self.track.summary_requests.pop()))
            self._usd += request_usd(self._prices, tokens, 0, self._size(Message("assistant", SUMMARY_TEXT)), False)
        return self._usd + self.other_usd if self._prices is not FREE else None

    def billed(self, entry: Entry, is_blind: bool) -> Entry:
        """Returns the entry. A response has its request paid for, and gets the usage that it would have had."""
        if (response := entry.message) is None or response.role != "assistant":
            return entry
        return replace(entry, message=replace(response, usage=self._ask(response, is_blind)))

    def _ask(self, response: Message, is_blind: bool) -> Usage | None:
        if not is_completed(response):
            return None
        gauge = self._gauge
        prices = self._prices
        now = self.track.now
        weight = self._weigh()
        self.track.scale = gauge.scale
        total = gauge.usage(weight + gauge.weight(response))
        output = gauge.output_tokens(response)
        prompt = max(0, total - output)
        held = self._cached
        if prices.cache == "breakpoint" and sum(len(blocks_of(it)) for it in self._sent[held:]) > _LOOK_BACK_BLOCKS:
            held = min(held, 1)
        pause_s = (now - self._asked_at) / 1000 if now and self._asked_at else 0
        is_warm = held and pause_s <= (prices.lifetime_s or LIFETIME_S)
        new = min(prompt, gauge.usage(weight) - gauge.usage(self._sums[held])) if is_warm else prompt
        self._cached = len(self._sent)
        self._asked_at = now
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
            self._sent = sent
            self._sums = self._sums[: same + 1]
        for message in sent[len(self._sums) - 1 :]:
            self._sums.append(self._sums[-1] + self._gauge.weight(message))
        return self._sums[-1]


class Chart:
    """The curve and the bill of a session, beside the course that pi alone would have taken."""

    def __init__(self, model: Model, gauge: Gauge) -> None:
        self.ours = Meter(gauge, model.prices)
        self.alone = Meter(gauge, model.prices)
        self.turn = 0
        self._gauge = gauge
        self._model = model
        self._curve: list[Point] = []

    def take(self, entry: Entry, is_replayed: bool, is_blind: bool = False, is_blind_alone: bool = False) -> Entry:
        """Plays the recording's next entry to pi alone. Returns it as the caller is to append it to `ours`."""
        self._gauge.learn(entry)
        if is_replayed:
            self.alone.track.append(self.alone.billed(entry, is_blind_alone))
        return self.ours.billed(entry, is_blind)

    def end_turn(self) -> None:
        self.turn += 1
        self._curve.append(Point(self.turn, self.ours.tokens, self.alone.tokens, self.ours.bill, self.alone.bill))
        if self.alone.track.usage > self._model.line and self._model.compaction:
            self.alone.track.summarise(self._model, self.turn)

    def follow(self, entries: Sequence[Entry]) -> "Chart":
        """Draws `entries` as they were recorded, with their own passes and summaries."""
        track = self.ours.track
        for entry, is_replayed, ends in steps(entries):
            if entry.type == "compaction" and not is_replayed and not is_fold(entry):
                track.note_summary(track.branch.project().positions.get(entry.first_kept_entry_id or ""), self.turn)
            track.append(self.take(entry, is_replayed))
            if ends:
                self.end_turn()
        return self

    def drawn_on(self, timeline: Timeline) -> Timeline:
        """The last point's bills include the pass or summary that followed it."""
        last = [replace(point, bill=self.ours.bill, bill_alone=self.alone.bill) for point in self._curve[-1:]]
        return replace(
            timeline,
            prices=self._model.prices,
            curve=(*self._curve[:-1], *last),
            summary_turns=tuple(self.ours.track.summary_turns),
            summary_turns_alone=tuple(self.alone.track.summary_turns),
            uncached_tokens=self.ours.track.uncached_tokens,
            uncached_tokens_alone=self.alone.track.uncached_tokens,
        )


def steps(entries: Sequence[Entry]) -> Iterator[tuple[Entry, bool, Message | None]]:
    """Yields each entry, whether it is replayed, and the response whose turn it ends, if it ends one."""
    ours = {target for e in entries if (data := stored(e, Record) or stored(e, Mark)) for target in data.targets}
    for entry, ends in zip(entries, _turn_ends(entries), strict=True):
        is_own = entry.target_id in ours or (entry.type == "custom" and "jev-tidy" in entry.custom_type)
        is_made_anew = is_own or entry.kind == "jev-tidy" or (entry.type == "compaction" and entry is not entries[0])
        yield entry, not is_made_anew, ends


def _turn_ends(entries: Sequence[Entry]) -> Iterator[Message | None]:
    """Yields for each entry the response whose turn it ends, or None."""
    next_roles = iter([entry.message.role for entry in entries if entry.type == "message" and entry.message][1:])
    response = None
    for entry in entries:
        spoken = entry.message if entry.type == "message" else None
        if spoken and spoken.role == "assistant":
            response = spoken
        if spoken and next(next_roles, "") != "toolResult":
            yield response
            response = None
        else:
            yield None

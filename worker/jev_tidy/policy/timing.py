"""When a pass is due, and how much a fold keeps. Sizes are on the provider's scale.

A pass costs one rewrite of the context that remains. Not passing costs a read of what could go, at every turn.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

import msgspec

from jev_tidy.context.bill import Bill
from jev_tidy.context.estimate import text_tokens
from jev_tidy.context.messages import blocks_of, calls_of
from jev_tidy.context.slot import Slot
from jev_tidy.policy.options import Options, tokens_of_size
from jev_tidy.policy.sizes import GIVEN_SHARE, RECENT_SHARE
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Prices
from jev_tidy_protocol.records import Held

FLOOR_TOKENS = 100_000
"""No pass is early below this: there is little to save, and the model works best with everything in sight."""
MID_REQUEST_TOKENS = 300_000
"""Below this, a request under way gets no early pass: what it has read so far is what it is working from."""
_AIM_SHARE = 0.7
"""A fold leaves at most this share of the line or the soft limit."""
_LEAN_TOKENS, _SPARE_SHARE, _LEANEST_AT_MOST = 23_000, 0.22, 63_000
"""What a fold leaves where every token is paid for: more with more window to spare."""
_AMPLE_SHARE, _AMPLE_AT_MOST = 0.4, 120_000
"""What it leaves where nothing is known of prices, or the user wants no early pass."""
_TURNS_OF_ROOM = 4
_LEAST_AIM_SHARE = 0.3
_LEAST_LIMIT_TOKENS = 16_000
_MOST_LOSS_SHARE, _SURE_TURNS = 0.04, 4
"""The session may end soon after a pass. If it goes on for these turns, it costs no more than this over pi alone."""
_JEV_USD = 0.003
"""About what the scores for one pass cost."""
_MOST_TURNS_AHEAD = 400
_THINKING_MESSAGES = 10
"""Only the thinking of the latest few turns is likely to be needed again."""

_TURNS_AHEAD = 4
"""Jev may take the time of two or three turns of a fast model."""
_LEAST_MARGIN, _MOST_MARGIN = 0.1, 0.4
"""Shares of the load at which a pass is expected. Farther below it nothing is sent to Jev."""

_LEAST_TURNS, _RESTING_TURNS = 2, 10
"""Before an early pass: after one that was applied, and after one that changed nothing."""

Reason = Literal["line", "overflow", "limit", "pays", "cold", "pressure", "cadence", "manual"]


class Progress(msgspec.Struct, frozen=True, gc=False):
    """What has happened on this branch since the last pass."""

    watermark: str | None = None
    """The last message that a pass saw, whether it was applied, skipped or failed. The next needs a newer one."""
    served_task_id: str | None = None
    turns: int = 0
    failures: int = 0
    """In a row."""
    was_applied: bool = False

    @property
    def is_resting(self) -> bool:
        """Whether a pass that is not needed yet must wait, which is longer after each failure."""
        turns = _LEAST_TURNS if self.was_applied else _RESTING_TURNS << min(self.failures, 4)
        return bool(self.watermark) and self.turns < turns


class Moment(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """How a session stands."""

    model: Model
    """As passes go by it: see policy/overflow.py."""
    options: Options
    load: float | None
    """The size of the context, or None where pi does not know it."""
    tokens: int = 0
    """pi's estimate of the same."""
    since: Progress = Progress()
    task_id: str = ""
    newest_id: str = ""
    goes_on: bool = False
    """The newest message is a result, so another request is sure to come."""
    is_request_new: bool = False
    """The model has answered the user's latest request at most once, after closing the one before."""
    prices: Prices | None = None
    """None where no pass is made for money."""
    bill: Bill = Bill()
    is_cold: bool = False
    """The cache has lapsed, so the next request is a rewrite anyway."""
    turn_tokens: float = 0
    """What a turn has lately added."""
    thinking_tokens: float = 0
    """In the turns that a pass would leave as they are."""
    given_tokens: float = 0
    """What the user has given, which an early fold keeps whole."""
    asks_jev: bool = False
    is_on: bool = True
    held: Held | None = None
    """The plan that the host applies to outgoing requests."""

    @property
    def size(self) -> float:
        return self.load or self.tokens

    @property
    def scale(self) -> float:
        """What the provider counts for each token of the estimate."""
        return self.load / self.tokens if self.load and self.tokens else 1

    @property
    def was_fruitless(self) -> bool:
        """Whether a pass has been tried at this very message, and changed nothing."""
        return self.since.watermark == self.newest_id and not self.since.was_applied

    @property
    def is_past_line(self) -> bool:
        return self.model.compaction and (self.load or 0) > self.model.line

    @property
    def aim(self) -> float:
        """What a fold would leave."""
        return max(fold_aim(self.model, self.options), self.given_tokens / GIVEN_SHARE / (1 - RECENT_SHARE))


def soft_limit(model: Model, options: Options) -> float:
    if options.soft_limit is None:
        return math.inf
    size = tokens_of_size(options.soft_limit)
    return max(_LEAST_LIMIT_TOKENS, size * model.context_window if size <= 1 else size)


def user_line(model: Model) -> float:
    """Returns where pi would summarise without the project's settings. Jev is asked no sooner."""
    if (user := model.user_compaction) is None:
        return model.line
    return model.context_window - user.reserve_tokens if user.enabled else math.inf


def user_recent_tokens(model: Model) -> int:
    """Returns the recent window that Jev is not asked about, whatever the project's settings say."""
    return max(model.keep_recent_tokens, (model.user_compaction or model).keep_recent_tokens)


def early_prices(model: Model, options: Options) -> Prices | None:
    """None where no pass is made for money."""
    return model.paid if options.timing == "auto" else None


def may_be_early(model: Model) -> bool:
    """No pass is made for the bill where the user has turned pi's compaction off."""
    return model.compaction and user_line(model) < math.inf


def fold_aim(model: Model, options: Options, growth: float = 0) -> int:
    """The size of the context after a fold. `growth` is what a turn adds: there must be room for several."""
    ceiling = min(model.line, soft_limit(model, options))
    aim = min(_LEAN_TOKENS + _SPARE_SHARE * model.line, _LEANEST_AT_MOST)
    if early_prices(model, options) is None or ceiling < model.line:
        aim = max(aim, min(_AMPLE_SHARE * ceiling, _AMPLE_AT_MOST))
    roomy = max(ceiling - _TURNS_OF_ROOM * growth, _LEAST_AIM_SHARE * ceiling)
    return int(min(aim, _AIM_SHARE * ceiling, roomy))


def early_reason(now: Moment) -> Reason | None:
    """Why a pass is due short of the line, if one is."""
    if now.size > soft_limit(now.model, now.options):
        return "limit"
    prices = now.prices
    if prices is None or now.size <= FLOOR_TOKENS:
        return None
    aim = now.aim
    if now.is_cold:
        gain_usd = (now.size * prices.at(now.size).write - aim * prices.at(aim).write) / 1e6
        return "cold" if gain_usd > _overhead_usd(now, prices) else None
    wasted_usd = _wasted_usd(now, prices, now.bill.sizes, aim)
    turn_usd = _wasted_usd(now, prices, [now.size], aim)
    return "pays" if _pays(now, pass_usd(now, prices, aim), turn_usd, wasted_usd, now.bill.alone_usd) else None


def is_request_new(slots: Sequence[Slot]) -> bool:
    """A message of the user's that comes while the model is at work only steers the request under way."""
    turns = (slot for slot in reversed(slots) if slot.role in ("user", "assistant"))
    latest = next(turns, None)
    if latest and latest.role == "assistant":
        latest = next(turns, None)
    if not latest or latest.role != "user":
        return False
    before = next((slot.message for slot in turns if slot.role == "assistant"), None)
    return before is None or before.stop_reason == "aborted" or not calls_of(before)


def expected_tokens(now: Moment) -> float:
    """Returns the load at which the next pass is expected in the request under way."""
    earliest = 0 if now.is_request_new else MID_REQUEST_TOKENS
    return min(max(paying_tokens(now), earliest), _ceiling(now))


def growth_to_pass(now: Moment, due: float, wasted: int) -> float | None:
    """Returns the share by which the context will grow until the pass at `due`, or None if Jev is not to be asked yet.

    `wasted` is how often scores have gone stale since the last pass. Each time, the next start is later.
    """
    load = now.load or 0
    margin = min(max(_TURNS_AHEAD * now.turn_tokens, _LEAST_MARGIN * due), _MOST_MARGIN * due)
    is_too_soon = load < due - margin / (1 + wasted) or now.model.line <= due < user_line(now.model)
    if due == math.inf or is_too_soon or wasted > 1:
        return None
    return (due + now.turn_tokens - load) / max(1, load)


def _ceiling(now: Moment) -> float:
    return min(now.model.line if now.model.compaction else math.inf, soft_limit(now.model, now.options))


def paying_tokens(now: Moment) -> float:
    """Returns the load from which a pass will pay at the present pace, or else the load at which one must come."""
    ceiling = _ceiling(now)
    prices = now.prices
    if prices is None or ceiling <= FLOOR_TOKENS:
        return ceiling
    aim = now.aim
    load = now.size
    cost_usd = pass_usd(now, prices, aim)
    alone_usd = now.bill.alone_usd
    wasted_usd = _wasted_usd(now, prices, now.bill.sizes, aim)
    aim_usd = _read_usd(now, prices, aim)
    read_usd = _read_usd(now, prices, load)
    for _ in range(_MOST_TURNS_AHEAD):
        turn_usd = max(0, read_usd - aim_usd)
        if load >= ceiling or (load > FLOOR_TOKENS and _pays(now, cost_usd, turn_usd, wasted_usd, alone_usd)):
            return min(load, ceiling)
        load += now.turn_tokens
        wasted_usd += turn_usd
        read_usd = _read_usd(now, prices, load)
        alone_usd += read_usd + now.turn_tokens * prices.at(load).write / 1e6
    return ceiling


def pass_usd(now: Moment, prices: Prices, after_tokens: float, untouched_tokens: float = 0) -> float:
    """What the next request pays for a pass that leaves `after_tokens`, beyond reading them from the cache."""
    if now.is_cold or not now.bill.has_cache:  # The rewrite is due anyway.
        return _overhead_usd(now, prices)
    rewritten = after_tokens - untouched_tokens if prices.cache == "prefix" else after_tokens
    rates = prices.at(after_tokens)
    return rewritten * (rates.write - rates.cache_read) / 1e6 + _overhead_usd(now, prices)


def latest_thinking_tokens(slots: Sequence[Slot], scale: float) -> float:
    """In the task under way. Providers keep no earlier thinking anyway."""
    task = takewhile(lambda slot: slot.role != "user", slots[: -_THINKING_MESSAGES - 1 : -1])
    return sum(_thinking_tokens(slot, scale) for slot in task)


def _thinking_tokens(slot: Slot, scale: float) -> float:
    """A session holds only a summary of the thinking, or none of it. The rest is what was billed and is not there."""
    shown = [text_tokens(block.thinking) for block in blocks_of(slot.message) if block.type == "thinking"]
    billed = slot.original and slot.original.usage and slot.original.usage.output
    return sum(shown) * scale + max(0, (billed or 0) - slot.tokens * scale) if shown else 0


def _pays(now: Moment, cost_usd: float, turn_usd: float, wasted_usd: float, alone_usd: float) -> bool:
    """It pays once the needless reads have cost as much as the rewrite. The next chance may be a long request away."""
    spare_usd = now.bill.saved_usd + _MOST_LOSS_SHARE * alone_usd + _SURE_TURNS * turn_usd
    return wasted_usd >= cost_usd and cost_usd <= spare_usd


def _wasted_usd(now: Moment, prices: Prices, sizes: Sequence[float], aim: float) -> float:
    """What requests of these sizes pay for reading more than `aim`."""
    aim_usd = _read_usd(now, prices, aim)
    return sum(max(0, _read_usd(now, prices, size) - aim_usd) for size in sizes)


def _read_usd(now: Moment, prices: Prices, tokens: float) -> float:
    rates = prices.at(tokens)
    return tokens * (rates.cache_read if now.bill.has_cache else rates.input) / 1e6


def _overhead_usd(now: Moment, prices: Prices) -> float:
    """Thinking that the provider drops is thought again."""
    thinking_usd = now.thinking_tokens * prices.rates.output / 1e6 if prices.drops_thinking else 0
    return thinking_usd + _JEV_USD if now.asks_jev else thinking_usd

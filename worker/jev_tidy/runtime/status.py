"""What the worker tells the user about itself."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from jev_tidy.context.ledger import Ledger, Saving
from jev_tidy.policy.options import Options
from jev_tidy.policy.timing import FLOOR_TOKENS, soft_limit
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime import schedule
from jev_tidy.runtime.judge_choice import NO_KEY, nothing_sent
from jev_tidy.runtime.judges import AbsentJudge
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass, shrinking
from jev_tidy.runtime.wording import counted, dollars, table, tagged
from jev_tidy_protocol.records import Custom, PassTrigger
from jev_tidy_protocol.replies import Notice, Reply, Status

_SHOWN = {"excerpt": "excerpts of tool outputs", "full": "whole tool outputs"}
_SAME_SHARE = 0.01
"""After an edit pi's gauge shows its bare estimate, and after a compaction nothing."""
_WHY = {
    "line": "the context was nearly full",
    "overflow": "the provider refused the request as too large",
    "limit": "the context passed your softLimit",
    "pays": "a smaller context lowers the bill",
    "cold": "the provider's cache had expired anyway",
    "manual": "you asked",
}


def status_of(state: State, records: Sequence[Custom] = ()) -> Status:
    """As it will be once the host has appended `records`."""
    ledger = state.ledger.after(records)
    pending = ledger.hold.is_pending
    wake_tokens = schedule.wake_tokens(state, ledger.limits)
    name = "jev-tidy" if state.options.preset == Options().preset else f"jev-tidy {state.options.preset}"
    freed_tokens = _freed_tokens(state, ledger)
    doing = "pending" if pending else _condition(state)
    footer = f"{name} · {doing}" + (f" · {freed_tokens / 1000:,.0f}k freed" if freed_tokens >= 1000 else "")
    if state.saved_usd is not None and (ledger.saved.tokens or round(state.saved_usd, 2)):
        footer += f" · about {dollars(state.saved_usd)} saved" + " at list prices" * ledger.bill.has_subscription
    wake_tokens, folds = 0 if pending else wake_tokens, state.folds and state.is_on
    early_tokens = FLOOR_TOKENS if state.is_on and schedule.saves_money(state) else None
    options, filters, aside = state.options, state.filters_requests, why_pi_summarises(state)
    status = Status(options.preset, footer, options.deadline_ms, wake_tokens, filters, folds, early_tokens, aside)
    return replace(status, cold_at=ledger.cold_at(state.model))


def opening_notices(state: State) -> tuple[Notice, ...]:
    """For the start of a session, or of a preset."""
    judge, options, withheld = state.judges.judge, state.options, state.judges.withheld
    notices = [Notice("warning", tagged(problem)) for problem in state.config.problems if problem != withheld]
    if withheld:
        return (*notices, Notice("warning", tagged(nothing_sent(withheld))))
    if not options.enabled:
        return tuple(notices)
    if judge is None:
        notices.append(Notice("info", tagged(f"{NO_KEY}, so the {options.preset} preset leaves the context alone")))
    elif isinstance(judge, AbsentJudge):
        notices.append(Notice("info", tagged(judge.cause)))
    elif judge.name == "rules" and options.judge != "rules":
        text = f"{NO_KEY}, so local rules decide what to shorten as the context fills (/jev-tidy help)"
        notices.append(Notice("info", tagged(text)))
    elif state.judges.jev and options.evidence != "none":
        everything = options.evidence == "full" and state.preset.evidence.shows_conversation
        shown = _SHOWN[options.evidence] + " and the system prompt" * everything
        host = state.judges.jev.client.route.host
        notices.append(Notice("info", tagged(f"the {options.preset} preset sends {shown} to Jev at {host}")))
    return tuple(notices)


def status_text(state: State, usage: float | None) -> str:
    moment = state.moment(usage)
    route = state.judges.jev and state.judges.jev.client.route
    is_limited = moment.model.context_window < state.model.context_window
    pending = "a fold" if state.held and state.held.fold else "edits"
    return table(
        {
            "Preset": f"{state.options.preset}, {'on' if state.is_on else _condition(state)}",
            "Ranked by": f"Jev ({route.model} at {route.host})" if route else _local_judge(state),
            "Key": route.key_source if route else "",
            "Not sent": state.judges.withheld,
            "Context": size_text(state, usage),
            "Real limit": f"about {moment.model.context_window:,} tokens, learnt from a refusal" * is_limited,
            "Next pass": next_pass(state, moment),
            "Last pass": _last_pass(state),
            "Pending": f"{pending}, in force from the next request" if state.is_pending else "",
            "Freed": f"{_freed_tokens(state, state.ledger):,.0f} tokens",
            "Saved": _saved(state),
            "Jev's cost": cost_text(state) if any(jev.requests for jev in state.judges.used) else "",
        }
    )


def size_text(state: State, usage: float | None) -> str:
    moment = state.moment(usage)
    load, window, line = round(moment.size), state.model.context_window, moment.model.line
    size = f"{load:,} tokens" + (f", {load / window:.1%} of the model's {window:,}" if window else "")
    if abs(load - (usage or 0)) > load * _SAME_SHARE:
        size += "\n(pi's own gauge catches up when the model next answers)"
    if not (state.model.compaction and window):
        return size
    where = f"pi's line at {line:,}, where pi would summarise" if line == state.model.line else f"the {line:,} that fit"
    return f"{size}\n{abs(line - load):,} {'past' if load > line else 'below'} {where}"


def next_pass(state: State, moment: Moment) -> str:
    if not state.is_on:
        return f"none ({_condition(state)})"
    when, command = state.preset.when, state.preset.command
    tokens = schedule.expected_tokens(state, moment)
    if not when.passes_early or tokens == math.inf:
        return when.next_pass(state.model, state.options, state.progress) or f"on /{command and command.name}"
    if schedule.saves_money(state) and not state.turn_tokens and tokens > FLOOR_TOKENS:
        return f"when it would lower the bill, between {FLOOR_TOKENS:,} and {tokens:,.0f} tokens"
    if tokens == soft_limit(moment.model, state.options):
        text = f"past {tokens:,.0f} tokens, your softLimit"
    elif tokens < moment.model.line:
        text = f"at about {round(tokens, -3):,.0f} tokens, to lower the bill"
    else:
        text = f"past {tokens:,.0f} tokens, in place of pi's summary"
    room, growth = tokens - moment.size, state.turn_tokens * moment.scale
    if room <= 0:
        text = f"due now: {text}"
    elif growth:
        text += f"\nin about {counted(math.ceil(room / growth), 'turn')} at the present pace"
    if schedule.saves_money(state) and tokens > FLOOR_TOKENS:
        text += f"\nsooner after a long pause, once past {FLOOR_TOKENS:,} tokens"
    return text


def pass_comment(state: State, result: Pass) -> str:
    """For a pass that the user did not ask for. Its record is usually comment enough."""
    if state.options.debug:
        return f"jev-tidy: {result.headline}; {counted(len(result.exchanges), 'request')} in {result.seconds:.2f} s"
    if state.preset.delivery.lists_removals and result.outcome == "applied":
        tokens = result.before - result.after
        saved = state.ledger.saved + Saving(tokens, 0, len(result.edits), tokens * result.scale)
        return f"{state.preset.delivery.lists_removals}: {saved_text(saved)}"
    return ""


def saved_text(saved: Saving) -> str:
    return f"{saved.counted_tokens:,.0f} tokens ({counted(saved.messages, 'message')})"


def cost_text(state: State) -> str:
    used = state.judges.used
    cost_usd, tokens = sum(jev.client.cost_usd for jev in used), sum(jev.client.input_tokens for jev in used)
    requests = counted(sum(jev.requests for jev in used), "request")
    return f"${cost_usd:.6f} for {tokens:,} input tokens in {requests}"


def _condition(state: State) -> str:
    judge = state.judges.judge
    if not state.options.enabled:
        return "off"
    if not state.has_room:
        return "no room"
    if state.is_halted:
        return "off for this model, until /jev-tidy on"
    return "no key" if judge is None or isinstance(judge, AbsentJudge) else judge.name


def _local_judge(state: State) -> str:
    judge = state.judges.judge
    if judge is None or isinstance(judge, AbsentJudge):
        return f"nothing: {judge.cause if judge else NO_KEY}"
    if state.options.judge == "rules" or state.judges.withheld:
        return "local rules"
    return "local rules, as there is no key for Jev" if judge.name == "rules" else judge.name


def _freed_tokens(state: State, ledger: Ledger) -> float:
    if state.preset.delivery.destination != "task":
        return ledger.saved.counted_tokens
    return ledger.hold.hidden_tokens * (ledger.last_record.scale if ledger.last_record else 1)


def _saved(state: State) -> str:
    bill = state.ledger.bill
    if state.saved_usd is None:
        return ""
    text = f"about {dollars(bill.saved_usd)} so far, an estimate\n"
    text += f"{dollars(bill.spent_usd)} spent, where pi alone would have spent {dollars(bill.alone_usd)}"
    text += "\nall at list prices, which a subscription does not pay" * bill.has_subscription
    is_behind = round(bill.saved_usd, 2) < 0 and state.ledger.saved.tokens
    return text + "\na pass is paid for at once, and earns a little at each later turn" * bool(is_behind)


def _last_pass(state: State) -> str:
    """A worker that has just started has only the session's record of it."""
    result, record = state.last_pass, state.ledger.last_record
    if result and result.outcome != "applied":
        return result.headline
    if result and (state.is_pending or (record and record.before == result.before)):
        return result.headline + _why(result.trigger, result.cost_usd)
    if not record:
        return "none"
    sizes = shrinking(record.before, record.after, record.scale)
    return f"{sizes}: a {record.kind}{_why(record.trigger, record.cost_usd)}"


def _why(trigger: PassTrigger | None, cost_usd: float | None) -> str:
    why = f"\nbecause {_WHY[trigger]}" if trigger else ""
    return why if cost_usd is None else f"{why}\nit cost about {dollars(cost_usd)}"


_WITHOUT_JEV = ' Set jevTidy.onJevFailure to "rules" to make room without Jev.'


def why_pi_summarises(state: State) -> str:
    """For the host to show, should pi start a summary as things stand."""
    return tagged(f"pi summarises, because {_cause(state)}") if state.has_room else ""


def with_consequence(reply: Reply, state: State, result: Pass) -> Reply:
    """A failure leaves one line only, so that line also says what follows."""
    if result.outcome != "failed":
        return reply
    is_past_line = state.model.compaction and result.before * result.scale > state.model.line
    if not (is_past_line or result.trigger == "manual"):  # At a boundary, only `/compact` is manual.
        return replace(reply, failure=f"{reply.failure}; nothing was changed")
    return replace(reply, failure=f"{reply.failure}; pi summarises instead.{_WITHOUT_JEV * result.judge_failed}")


def no_room_text(state: State) -> str:
    return (
        f"the system prompt and tools take about {state.fixed_tokens:,} of the model's"
        f" {state.fitted_model().context_window:,} tokens, so no pass can help; use fewer tools or a larger window"
    )


def _cause(state: State) -> str:
    options = state.options
    if not options.enabled:
        return "jev-tidy is off. /jev-tidy on, or jevTidy.enabled, turns it on."
    if state.is_halted:
        return f"{state.model.id} refused a shortened context earlier. /jev-tidy on tries again."
    if state.judges.judge is None:
        return f'there is {NO_KEY}. Set jevTidy.judge to "rules" to do without one.'
    last = state.last_pass if state.progress.watermark == state.ledger.newest_id else None
    if last and last.outcome == "failed":
        return f"{last.failure}.{_WITHOUT_JEV * last.judge_failed}"
    skipped = last and last.reason
    if not state.preset.decision.folds:
        cause = skipped or f"the {options.preset} preset has not made enough room"
        return f'{cause}. Set jevTidy.preset to "tidy" to fold old turns instead.'
    if not state.folds:
        cause = skipped or "cutting old outputs has not made enough room"
        return f"{cause}. Set jevTidy.fold to true to fold old turns instead."
    cause = skipped or "jev-tidy could not make enough room"
    return f"{cause}. A lower compaction.reserveTokens in pi's settings leaves more room."

"""What the worker tells the user about itself."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jev_tidy.context.ledger import Ledger, Saving
from jev_tidy.jev.scorer import Scorer
from jev_tidy.policy.timing import FLOOR_TOKENS, Moment
from jev_tidy.runtime.judge_choice import NO_KEY, no_key, nothing_sent
from jev_tidy.runtime.passes import Pass, shrinking, told, warned
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import counted, dollars, gain, table, tagged
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import Custom, PassTrigger
from jev_tidy_protocol.replies import Notice, Reply, Status

_WITHOUT_JEV = ' Set jevTidy.onJevFailure to "rules" to make room without Jev.'
_SHOWN = {"excerpt": "excerpts of tool outputs", "full": "whole tool outputs"}
_SAME_SHARE = 0.01
"""After an edit pi's gauge shows its bare estimate, and after a compaction nothing."""
_MOST_RESERVE_SHARE, _AMPLE_RESERVE_SHARE = 0.35, 0.2
"""These are shares of the window. pi's default reserve is half of a window of 32k."""
_SMALL_WINDOW_TOKENS = 64_000
"""In a larger one, a large reserve is the user's own choice."""
WHY = {
    "line": "the context was nearly full",
    "overflow": "the provider refused the request as too large",
    "limit": "the context passed your softLimit",
    "pays": "a smaller context lowers the bill",
    "cold": "the provider's cache had expired anyway",
    "manual": "you asked",
}


def status_of(session: Session, records: Sequence[Custom] = ()) -> Status:
    """Returns the status as it will be once the host has appended `records`."""
    ledger = session.ledger.after(records)
    options = session.options
    is_on = session.is_on
    now = replace(session.moment(None), model=session.fitted_model(ledger.limits.get(session.model.id)))
    wake_tokens = session.preset.wake_tokens(now) if is_on else None
    bill = ledger.bill
    prices = session.model.paid
    return Status(
        preset=options.preset,
        footer=_footer(session, ledger),
        deadline_ms=options.deadline_ms,
        wake_tokens=0 if ledger.hold.is_pending else wake_tokens,
        before_requests=session.filters_requests,
        folds=session.folds,
        early_tokens=FLOOR_TOKENS if is_on and now.prices else None,
        aside=tagged(f"pi summarises, because {_why_pi_summarises(session)}") if session.has_room else "",
        cold_at=ledger.cold_at(session.model),
        warming=bill.alone_warming(prices) if prices and bill.is_apart else "off",
    )


def _footer(session: Session, ledger: Ledger) -> str:
    title = session.preset.title.format(session.options.preset)
    parts = [title, "pending" if ledger.hold.is_pending else _condition(session)]
    if (freed_tokens := _freed_tokens(session, ledger)) >= 1000:
        parts.append(f"{freed_tokens / 1000:,.0f}k freed")
    bill = ledger.bill
    if session.model.paid and (ledger.saved.tokens or round(bill.saved_usd, 2)):
        parts.append(gain(bill.saved_usd) + (" at list prices" if bill.has_subscription else ""))
    return " · ".join(parts)


def opening_notices(session: Session) -> tuple[Notice, ...]:
    """Returns what to say at the start of a session, or of a preset."""
    judge = session.judge
    options = session.options
    text = ""
    notices = [Notice("warning", tagged(problem)) for problem in session.resolved.problems if problem != judge.withheld]
    if judge.withheld:
        return (*notices, Notice("warning", tagged(nothing_sent(judge.withheld))))
    if not judge.name or judge.failure:
        text = judge.failure or f"{NO_KEY}, so the {options.preset} preset leaves the context alone"
    elif judge.route and options.evidence != "none":
        shown = _SHOWN[options.evidence] + (
            " and the system prompt" if session.preset.shows_conversation(options) else ""
        )
        text = f"the {options.preset} preset sends {shown} to Jev at {judge.route.host}"
    return (*notices, *told(tagged(text) if text and options.enabled else ""))


def no_key_notices(session: Session, is_first_time: Callable[[], bool]) -> tuple[Notice, ...]:
    """Returns what to say, once ever, of having no key."""
    if not (session.options.enabled and _lacks_key(session) and is_first_time()):
        return ()
    text = f"{no_key(session.host)}. It is optional: local rules decide what to keep. See /jev-tidy help."
    # At a start, opencode shows only warnings.
    return warned(text) if session.host == "opencode" else told(tagged(text))


def _lacks_key(session: Session) -> bool:
    return session.judge.name == "rules" != session.options.judge and not session.judge.withheld


def standing_warnings(session: Session) -> dict[str, str]:
    """Returns by kind what to warn of once, for as long as it holds."""
    warnings = {"unreadable": session.ledger.unreadable}
    if session.options.enabled and not session.has_room:
        warnings["no room"] = (
            f"the system prompt and tools take about {session.branch.fixed_tokens:,} of the model's"
            f" {session.fitted_model().context_window:,} tokens, so no pass can help;"
            " use fewer tools or a larger window"
        )
    return warnings


def with_comment(session: Session, reply: Reply, result: Pass) -> Reply:
    """For a pass at a boundary. A failure leaves one line only, so that line also says what follows."""
    if result.outcome == "failed":
        is_past_line = session.model.compaction and result.before * result.scale > session.model.line
        if is_past_line or result.trigger == "manual":  # At a boundary, only `/compact` is manual.
            follows = f"pi summarises instead.{_WITHOUT_JEV if result.judge_failed else ''}"
        else:
            follows = "nothing was changed"
        reply = replace(reply, failure=f"{reply.failure}; {follows}")
    if session.options.debug:
        text = f"jev-tidy: {result.headline}; {counted(len(result.exchanges), 'request')} in {result.seconds:.2f} s"
        return replace(reply, notices=told(text))
    tokens = result.before - result.after
    saved = saved_text(session.ledger.saved + Saving(tokens, 0, len(result.edits), tokens * result.scale))
    return replace(reply, notices=told(session.preset.comment(saved))) if result.outcome == "applied" else reply


def status_text(session: Session, usage: float | None, scorers: Sequence[Scorer]) -> str:
    now = session.moment(usage)
    is_limited = now.model.context_window < session.model.context_window
    pending = "a fold" if session.held and session.held.fold else "edits"
    return table(
        {
            "Preset": f"{session.options.preset}, {'on' if session.is_on else _condition(session)}",
            **judge_rows(session),
            "Context": size_text(session, usage),
            "Real limit": f"about {now.model.context_window:,} tokens, learnt from a refusal" if is_limited else "",
            "Unused": reserve_advice(session.model),
            "Next pass": next_pass(session, now),
            "Last pass": _last_pass(session),
            "Pending": f"{pending}, in force from the next request" if session.is_pending else "",
            "Freed": f"{_freed_tokens(session, session.ledger):,.0f} tokens",
            "Bill": _bill(session.ledger) if session.model.paid and session.ledger.turns else "",
            "Jev's cost": cost_text(scorers) if any(scorer.requests for scorer in scorers) else "",
        }
    )


def judge_rows(session: Session) -> dict[str, str]:
    route = session.judge.route
    return {
        "Ranked by": f"Jev ({route.model} at {route.host})" if route else _local_judge(session),
        "Key": route.key_source if route else "",
        "Not sent": session.judge.withheld,
    }


def reserve_advice(model: Model) -> str:
    """Returns what to set where pi's reserve takes too much of a small window, and otherwise nothing."""
    window = model.context_window
    reserve = model.reserve_tokens
    if not model.compaction or reserve <= _MOST_RESERVE_SHARE * window or window > _SMALL_WINDOW_TOKENS:
        return ""
    return (
        f"pi keeps {reserve:,} of the {window:,} tokens of {model.id} free, so passes come often;"
        f" set compaction.reserveTokens to {round(_AMPLE_RESERVE_SHARE * window, -2):.0f} in pi's settings.json"
    )


def size_text(session: Session, usage: float | None) -> str:
    now = session.moment(usage)
    load = round(now.size)
    window = session.model.context_window
    line = now.model.line
    size = f"{load:,} tokens" + (f", {load / window:.1%} of the model's {window:,}" if window else "")
    if abs(load - (usage or 0)) > load * _SAME_SHARE:
        size += "\n(the host's gauge catches up when the model next answers)"
    if not (session.model.compaction and window):
        return size
    where = f"the compaction threshold of {line:,}" if line == session.model.line else f"the {line:,} that fit"
    return f"{size}\n{abs(line - load):,} {'past' if load > line else 'below'} {where}"


def next_pass(session: Session, now: Moment) -> str:
    return session.preset.next_pass(now) if session.is_on else f"none ({_condition(session)})"


def saved_text(saved: Saving) -> str:
    return f"{saved.counted_tokens:,.0f} tokens ({counted(saved.messages, 'message')})"


def cost_text(used: Sequence[Scorer]) -> str:
    cost_usd = sum(jev.client.cost_usd for jev in used)
    tokens = sum(jev.client.input_tokens for jev in used)
    requests = counted(sum(jev.requests for jev in used), "request")
    return f"${cost_usd:.6f} for {tokens:,} input tokens in {requests}"


def _condition(session: Session) -> str:
    if not session.options.enabled:
        return "off"
    if not session.has_room:
        return "no room"
    if session.is_halted:
        return "off for this model, until /jev-tidy on"
    return "no key" if session.judge.failure else session.judge.name or "no key"


def _local_judge(session: Session) -> str:
    judge = session.judge
    if not judge.name or judge.failure:
        return f"nothing: {judge.failure or NO_KEY}"
    if _lacks_key(session):
        return f"local rules, as there is {no_key(session.host)}"
    return "local rules" if judge.name == "rules" else judge.name


def _freed_tokens(session: Session, ledger: Ledger) -> float:
    if session.preset.destination != "task":
        return ledger.saved.counted_tokens
    return ledger.hold.hidden_tokens * (ledger.last_record.scale if ledger.last_record else 1)


def _bill(ledger: Ledger) -> str:
    bill = ledger.bill
    lines = [
        f"{gain(bill.saved_usd)} so far, an estimate",
        f"{dollars(bill.spent_usd)} spent, where pi alone would have spent {dollars(bill.alone_usd)}",
    ]
    if bill.has_subscription:
        lines.append("all at list prices, which a subscription does not pay")
    if round(bill.saved_usd, 2) < 0 and ledger.saved.tokens:
        lines.append("a pass is paid for at once, and earns a little at each later turn")
    return "\n".join(lines)


def _last_pass(session: Session) -> str:
    """A worker that has just started has only the session's record of it."""
    result = session.last_pass
    record = session.ledger.last_record
    if result and result.outcome != "applied":
        return result.headline
    if result and (session.is_pending or result.record == record):
        return result.headline + _why(result.trigger, result.cost_usd)
    if not record:
        return "none"
    sizes = shrinking(record.before, record.after, record.scale)
    return f"{sizes}: a {record.kind}{_why(record.trigger, record.cost_usd)}"


def _why(trigger: PassTrigger | None, cost_usd: float | None) -> str:
    why = f"\nbecause {WHY[trigger]}" if trigger else ""
    return why if cost_usd is None else f"{why}\nit cost about {dollars(cost_usd)}"


def _why_pi_summarises(session: Session) -> str:
    options = session.options
    if not options.enabled:
        return "jev-tidy is off. /jev-tidy on, or jevTidy.enabled, turns it on."
    if session.is_halted:
        return f"{session.model.id} refused a shortened context earlier. /jev-tidy on tries again."
    if not session.judge.name:
        return f'there is {NO_KEY}. Set jevTidy.judge to "rules" to do without one.'
    last = session.last_pass if session.progress.watermark == session.ledger.newest_id else None
    if last and last.outcome == "failed":
        return f"{last.failure}.{_WITHOUT_JEV if last.judge_failed else ''}"
    cause = (last and last.reason) or session.preset.too_little.format(options.preset)
    return f"{cause}. {session.preset.advice}"

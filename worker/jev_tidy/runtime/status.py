"""What the worker tells the user about itself."""

from collections.abc import Sequence

from jev_tidy.context.ledger import Ledger, Saving
from jev_tidy.policy.options import Options
from jev_tidy.policy.timing import FLOOR_TOKENS
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime.judge_choice import NO_KEY, nothing_sent
from jev_tidy.runtime.judges import AbsentJudge
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import counted, tagged
from jev_tidy_protocol.records import Custom
from jev_tidy_protocol.replies import Notice, Status

_SHOWN = {"excerpt": "excerpts of tool outputs", "full": "whole tool outputs"}


def status_of(state: State, records: Sequence[Custom] = ()) -> Status:
    """As it will be once the host has appended `records`."""
    ledger = state.ledger.after(records)
    pending = ledger.hold.is_pending
    wake_tokens = state.wake_tokens(ledger.limits)
    name = "jev-tidy" if state.options.preset == Options().preset else f"jev-tidy {state.options.preset}"
    freed_tokens = _freed_tokens(state, ledger)
    doing = "pending" if pending else _condition(state)
    footer = f"{name} · {doing}" + (f" · {freed_tokens / 1000:,.0f}k freed" if freed_tokens >= 1000 else "")
    wake_tokens, folds = 0 if pending else wake_tokens, state.folds and state.is_on
    early_tokens = FLOOR_TOKENS if state.is_on and state.saves_money else None
    options = state.options
    return Status(options.preset, footer, options.deadline_ms, wake_tokens, state.filters_requests, folds, early_tokens)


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
        notices.append(Notice("info", tagged(f"{NO_KEY}, so the local rules decide")))
    elif state.judges.jev and options.evidence != "none":
        everything = options.evidence == "full" and state.preset.evidence.shows_conversation
        shown = _SHOWN[options.evidence] + " and the system prompt" * everything
        host = state.judges.jev.client.route.host
        notices.append(Notice("info", tagged(f"the {options.preset} preset sends {shown} to Jev at {host}")))
    return tuple(notices)


def status_text(state: State, moment: Moment) -> str:
    route = state.judges.jev and state.judges.jev.client.route
    judge = f"Jev ({route.model} at {route.host})" if route else _condition(state)
    is_limited = moment.model.context_window < state.model.context_window
    pending = "a fold" if state.held and state.held.fold else "edits"
    return table(
        {
            "Preset": f"{state.options.preset}, {'on' if state.is_on else _condition(state)}",
            "Judge": judge if route or state.is_on else "none",
            "Key": route.key_source if route else "none",
            "Not sent": state.judges.withheld,
            "Context": _distance(state, moment),
            "Real limit": f"about {moment.model.context_window:,} tokens, learnt from a refusal" * is_limited,
            "Next pass": _next_pass(state) if state.is_on else "",
            "Last pass": state.passes[-1].headline if state.passes else "none since pi started",
            "Pending": f"{pending} that the next turn commits" if state.is_pending else "",
            "Freed": f"{_freed_tokens(state, state.ledger):,} tokens",
            "Jev's cost": cost_text(state),
        }
    )


def pass_comment(state: State, result: Pass) -> str:
    """For a pass that the user did not ask for. Its record is usually comment enough."""
    if state.options.debug:
        return f"jev-tidy: {result.headline}; {counted(len(result.exchanges), 'request')} in {result.seconds:.2f} s"
    if state.preset.delivery.lists_removals and result.outcome == "applied":
        saved = state.ledger.saved + Saving(result.before - result.after, 0, len(result.edits))
        return f"{state.preset.delivery.lists_removals}: {saved_text(saved)}"
    return ""


def saved_text(saved: Saving) -> str:
    return f"{saved.tokens:,} tokens ({counted(saved.messages, 'message')})"


def cost_text(state: State) -> str:
    used = state.judges.used
    cost_usd, tokens = sum(jev.client.cost_usd for jev in used), sum(jev.client.input_tokens for jev in used)
    requests = counted(sum(jev.score_cache.requests for jev in used), "request")
    return f"${cost_usd:.6f} for {tokens:,} input tokens in {requests}"


def table(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items() if value)


def _condition(state: State) -> str:
    judge = state.judges.judge
    if not state.options.enabled:
        return "off"
    if state.model.id in state.ledger.halted_models:
        return "off for this model, until /jev-tidy on"
    return "no key" if judge is None or isinstance(judge, AbsentJudge) else judge.name


def _freed_tokens(state: State, ledger: Ledger) -> int:
    return ledger.hidden_tokens if state.preset.delivery.destination == "task" else ledger.saved.tokens


def _distance(state: State, moment: Moment) -> str:
    load, limit = round(moment.load or moment.tokens), moment.model.line
    whose = "pi's" if limit == state.model.line else "the"
    return f"{load:,} tokens, {abs(limit - load):,} {'past' if load > limit else 'below'} {whose} line at {limit:,}"


def _next_pass(state: State) -> str:
    when, command = state.preset.when, state.preset.command
    return when.next_pass(state.model, state.options, state.progress) or f"on /{command and command.name}"

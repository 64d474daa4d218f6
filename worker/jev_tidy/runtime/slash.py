"""The commands that a user types in pi."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE, holding
from jev_tidy.context.messages import call_paths
from jev_tidy.policy.candidates import label_of, path_test
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import parsed
from jev_tidy.policy.undo import standing_passes
from jev_tidy.runtime import status, undo
from jev_tidy.runtime.delivery import Response, Way, marking, told
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import counted, tagged
from jev_tidy_protocol.events import Command
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Notice

_MOST_LISTED = 30
_HARMLESS = ("status", "stats", "cost", "removed", "report", "pin", "unpin", "help", "off")
"""What may be typed during a pass. `off` cancels it."""


class Order(msgspec.Struct, frozen=True):
    """A pass that the user asked for."""

    options: Options
    way: Way
    with_report: bool = False


class WriteReport(msgspec.Struct, frozen=True):
    pass


class Refusal(Exception):
    """A command that changes nothing, with one line that says why."""


Result = Response | Order | WriteReport


def run_command(state: State, command: Command, during_pass: bool) -> Result:
    try:
        if during_pass and (command.name == "jev-compact" or (command.args.split() or ["status"])[0] not in _HARMLESS):
            raise Refusal("a pass is running; try again when it is over")
        return _Command(state, command).run()
    except (Refusal, PassFailed) as error:
        return Response(notices=(Notice("warning", tagged(str(error))),))


def outcome_text(result: Pass, way: Way) -> str:
    """For a pass that the user asked for, and that did not fail."""
    if result.outcome == "skipped":
        return f"No edits: {result.reason}."
    text = result.headline + "."
    if way == "preview":
        changes = [d for d in result.decisions if d.action != "keep"]
        rows = (_row(d.action, d.freed_tokens, d.candidate.label, d.reason) for d in changes)
        return "\n".join([f"Preview, nothing changed: {text}", *_listed(rows)])
    return f"{text} Pending until the next turn." if way == "hold" else text


def _as_path(typed: str) -> str:
    """pi completes a path as `@path`, in quotes if it has a space."""
    return typed.removeprefix("@").strip("\"'")


def _row(action: str, tokens: int, label: str, reason: str) -> str:
    return f"{action:<4} {tokens:>7,}  {label} ({reason})"


def _listed(rows: Iterable[str]) -> list[str]:
    every = list(rows)
    hidden = len(every) - _MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *every[hidden:]] if hidden > 0 else every


class _Command:
    def __init__(self, state: State, command: Command) -> None:
        self._state = state
        self._command = command

    def run(self) -> Result:
        state, name, usage = self._state, self._command.name, self._command.position.usage
        if name != "jev-tidy" and name != state.preset.command:
            raise Refusal(f"/{name} belongs to another preset; this session uses {state.options.preset}")
        if name == "jev-compact":
            return self._compact(self._command.args.split())
        plain: dict[str, Callable[[], Result]] = {
            "status": lambda: Response(notices=told(status.status_text(state, state.moment(usage)))),
            "on": self._on,
            "off": lambda: self._set("enabled", False, "jev-tidy is off for this session."),
        }
        valued: dict[str, Callable[[str], Result]] = {}
        if name == "jev-tidy":
            plain |= {
                "now": lambda: self._order(state.options, "task" if state.preset.delivery == "task" else "hold"),
                "preview": lambda: self._order(state.options, "preview"),
                "undo": lambda: undo.undo(state, usage),
                "removed": self._removed,
                "report": WriteReport,
            }
            valued = {"pin": self._pin, "unpin": self._unpin, "preset": self._preset}
        elif name == "jev-context-curator":
            plain |= {
                "stats": lambda: Response(notices=told(status.stats_text(state))),
                "cost": lambda: Response(notices=told(status.cost_text(state))),
                "removed": self._removed,
                "reset": lambda: undo.reset(state, usage),
            }
            valued = {
                "threshold": lambda text: self._number("threshold", "keepThreshold", text),
                "min-tokens": lambda text: self._number("min-tokens", "minTokens", text),
                "frequency": lambda text: self._number("frequency", "frequency", text),
            }
        word, _, rest = (self._command.args.strip() or "status").partition(" ")
        if word in valued:
            return valued[word](rest.strip())
        known = ", ".join([*plain, *valued])
        if word == "help":
            return Response(notices=told(f"/{name} {known}"))
        if word not in plain:
            raise Refusal(f'/{name} has no subcommand "{word[:40]}"; use {known}')
        if rest:
            raise Refusal(f"/{name} {word} takes no argument")
        return plain[word]()

    def _order(self, options: Options, way: Way, with_report: bool = False) -> Order:
        state = self._state
        if state.judges.judge is None:
            raise Refusal(NO_KEY)
        if way != "preview":
            if state.model.id in state.ledger.halted_models:
                raise Refusal(f"{state.model.id} refused an edited context, so it gets no passes until /jev-tidy on")
            if state.is_pending:
                raise Refusal("edits are already pending until the next turn")
            if way == "task" and not options.enabled:
                raise Refusal("the prune preset filters requests only while it is on")
        return Order(options, way, with_report)

    def _compact(self, words: list[str]) -> Order:
        if unknown := [word for word in words if word not in ("report", "text")]:
            raise Refusal(f'/jev-compact has no option "{unknown[0][:40]}"; use report, text or both')
        options = self._state.options
        options = replace(options, score_assistant_text=options.score_assistant_text or "text" in words)
        return self._order(options, "preview" if "report" in words else "new_session", with_report=True)

    def _set(self, key: str, value: object, text: str) -> Response:
        state = self._state
        before, filtering = status.opening_notices(state), state.held and state.held.until == "task"
        state.override({key: value})
        state.trigger.rearm()
        notices = tuple(notice for notice in status.opening_notices(state) if notice not in before)
        stored = marking(Mark(RECORD_VERSION, "", settings={key: value}))
        records = (stored, RELEASE) if filtering and not state.filters_requests else (stored,)
        return Response(records=records, notices=told(text) + notices, overrides=state.settings.session)

    def _on(self) -> Response:
        response, model_id = self._set("enabled", True, "jev-tidy is on for this session."), self._state.model.id
        if model_id not in self._state.ledger.halted_models:
            return response
        mark = Mark(RECORD_VERSION, f"{model_id} gets passes again", resumed_model=model_id)
        return replace(response, records=(*response.records, marking(mark)))

    def _number(self, word: str, key: str, text: str) -> Response:
        try:
            value = parsed(key, text, self._state.preset, strict=False)
        except ValueError as error:
            raise Refusal(f'{word} "{text[:40]}" is ignored: {error}') from None
        return self._set(key, value, f"The {word} is {value:g} for this session.")

    def _preset(self, name: str) -> Response:
        if not name:
            return Response(notices=told(f"The preset is {self._state.options.preset}. Presets: {', '.join(PRESETS)}."))
        if name not in PRESETS:
            raise Refusal(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
        return self._set("preset", name, f"The preset is {name} for this session.")

    def _pin(self, what: str) -> Response:
        state = self._state
        if not what:
            pairs = [pair for pair in state.view().pairs if pair.result.id in state.ledger.pinned_ids]
            results = [f"{pair.result.id}  {label_of(pair)}" for pair in pairs]
            pins = [*state.options.pin_paths, *state.ledger.pinned_paths, *results]
            return Response(
                notices=told("\n".join(["Pinned:" if pins else "Nothing is pinned.", *pins[:_MOST_LISTED]]))
            )
        is_id = what in state.branch
        path = _as_path(what)
        try:
            parsed("pinPaths", [path], state.preset)
        except ValueError as error:
            raise Refusal(f"pin is ignored: {error}") from None
        is_pinned = path_test((path,), state.cwd, state.home)
        view = state.branch.project()
        calls = sum(pair.result.id == what or any(map(is_pinned, call_paths(pair.call))) for pair in view.pairs)
        text = f"pinned {what}, which matches {counted(calls, 'call')} so far"
        mark = Mark(RECORD_VERSION, text, pinned_ids=(what,) * is_id, pinned_paths=(path,) * (not is_id))
        if (
            state.held
            and (plan := state.still_wanted(state.held, view, state.ledger.hold.overtaken_ids, path)) != state.held
        ):
            return Response(records=(marking(mark), holding(plan)))
        return Response(records=(marking(mark),))

    def _unpin(self, what: str) -> Response:
        ledger = self._state.ledger
        pins = tuple(pin for pin in (*ledger.pinned_paths, *sorted(ledger.pinned_ids)) if _as_path(what) in (pin, ""))
        if not pins:
            raise Refusal(f'"{what[:40]}" was not pinned by a command' if what else "no command has pinned anything")
        mark = Mark(RECORD_VERSION, f"unpinned {what or 'everything'}", unpinned=pins)
        return Response(records=(marking(mark),))

    def _removed(self) -> Response:
        items = [
            item
            for standing in standing_passes(self._state.view(), self._state.held is not None)
            for item in standing.record.items
        ]
        rows = _listed(_row(item.action, item.freed_tokens, f"{item.id}  {item.label}", item.reason) for item in items)
        return Response(notices=told("\n".join(rows) or "Nothing has been removed from this context."))

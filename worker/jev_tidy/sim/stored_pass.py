"""One pass over a stored session, whatever the line."""

import os
from pathlib import Path

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import RELEASE
from jev_tidy.context.records import as_entry
from jev_tidy.jev.judge import ScoreRequest
from jev_tidy.runtime.delivery import records_of
from jev_tidy.runtime.folding import case_of, folding_for
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.passes import run_pass
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.sim.gauges import RecordedGauge
from jev_tidy.sim.recording import Session
from jev_tidy.sim.session_copy import copied
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings
from jev_tidy_protocol.records import RECORD_VERSION, Held

_LEAST_OF_TARGET = 0.625
"""A smaller target lowers the least that a pass must free in proportion: 25% goes with 40%."""


class StoredPass:
    """It calls the engine and not a worker, because no setting allows a `target` under 25%."""

    def __init__(self, source: Path, session: Session, settings: Settings, model: Model, fold: bool) -> None:
        self._source = source
        self._session = session
        self._gauge = RecordedGauge()
        hello = Hello(PROTOCOL_VERSION, model, settings, session.cwd, folds=fold)
        self._state = state = State(hello, os.environ, JudgeChoice(os.environ))
        state.branch = Branch.of(session.branch)
        for entry in session.branch:
            self._gauge.learn(entry)
            state.ledger.append(entry)
            if state.history:
                state.history.append(entry)
        self._held = held = state.held
        if held and (fold or held.fold):  # A fold outdates a plan, and a held one would outdate this pass.
            self._held = Held(RECORD_VERSION, "commit")
            state.ledger.append(as_entry(RELEASE))

    async def run(self, target: float | None) -> Pass:
        state, options = self._state, self._state.options
        if target is not None:
            least = min(options.min_reduction_ratio, _LEAST_OF_TARGET * target)
            options = replace(options, target=target, min_reduction_ratio=least)
        assert state.judges.judge
        view, moment = state.view(), state.moment(self._gauge.usage(state.branch.tokens))
        try:
            request = ScoreRequest(case_of(state, view, options), earlier_prompts=tuple(state.ledger.prompts))
            folding = folding_for(state, Order(options, "commit", fold="only"), moment, view, ())
            result = await run_pass(request, state.judges.judge, folding=folding)
            scale = self._gauge.usage(view.tokens) / view.tokens if view.tokens else 1
            return replace(result, turn=state.ledger.turns, scale=scale, trigger="manual")
        finally:
            await state.judges.aclose()

    def new_session(self, result: Pass) -> bytes:
        """Edits that were held are committed with it."""
        edits, records = result.edits, records_of(result)
        if held := self._held:
            edits, records = held.edits + edits, (*held.records, RELEASE, *records)
        return b"".join(copied(self._session, self._source, edits, records, result.fold, result.before))

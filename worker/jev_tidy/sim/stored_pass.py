"""One pass over a stored session, whatever the line."""

import os
from pathlib import Path

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import RELEASE
from jev_tidy.jev.judge import ScoreRequest
from jev_tidy.runtime.delivery import records_of
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.passes import run_pass
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.sim.gauges import RecordedGauge
from jev_tidy.sim.recording import Session
from jev_tidy.sim.session_copy import copied
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings

_LEAST_OF_TARGET = 0.625
"""A smaller target lowers the least that a pass must free in proportion: 25% goes with 40%."""


class StoredPass:
    """It calls the engine and not a worker, because no setting allows a `target` under 25%."""

    def __init__(self, source: Path, session: Session, settings: Settings, keep_recent_tokens: int | None) -> None:
        model = Model("", 0, compaction=False)
        if keep_recent_tokens is not None:
            model = replace(model, keep_recent_tokens=keep_recent_tokens)
        self._source = source
        self._session = session
        self._state = State(Hello(PROTOCOL_VERSION, model, settings, session.cwd), os.environ, JudgeChoice(os.environ))
        self._state.branch = Branch.of(session.branch)
        for entry in session.branch:
            self._state.ledger.append(entry)

    async def run(self, target: float | None) -> Pass:
        state, options = self._state, self._state.options
        if target is not None:
            least = min(options.min_reduction_ratio, _LEAST_OF_TARGET * target)
            options = replace(options, target=target, min_reduction_ratio=least)
        assert state.judges.judge
        try:
            request = ScoreRequest(state.case(state.view(), options), earlier_prompts=tuple(state.ledger.prompts))
            result = await run_pass(request, state.judges.judge)
            return replace(result, turn=state.ledger.turns, scale=self._scale(result.before))
        finally:
            await state.judges.aclose()

    def _scale(self, tokens: int) -> float:
        gauge = RecordedGauge()
        for entry in self._session.branch:
            gauge.learn(entry)
        return gauge.usage(tokens) / tokens if tokens else 1

    def new_session(self, result: Pass) -> bytes:
        """A plan that was held is committed with it."""
        edits, records = result.edits, records_of(result)
        if held := self._state.held:
            edits, records = held.edits + edits, (*held.records, RELEASE, *records)
        return b"".join(copied(self._session, self._source, edits, records))

    def timeline(self, result: Pass) -> Timeline:
        """The one pass. The session was never played, so there is no course to draw or to compare."""
        return Timeline(name=self._source.name, line=None, passes=(result,))

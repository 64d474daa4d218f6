"""Scores in the background as the next pass nears, so that a pass finds its scores ready."""

import math

import anyio
import anyio.abc

from jev_tidy.jev.judge import ScoreRequest
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.case import Case
from jev_tidy.policy.plan import most_freeable_tokens, shortfall
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime.debounce import Debouncer
from jev_tidy.runtime.folding import scope_of
from jev_tidy.runtime.judge_choice import user_line, user_recent_tokens
from jev_tidy.runtime.log import log
from jev_tidy.runtime.passes import cause_of
from jev_tidy.runtime.scorer import Scorer
from jev_tidy.runtime.state import State

_TURNS_AHEAD = 4
"""Jev may take the time of two or three turns of a fast model."""
_LEAST_MARGIN = 0.1
_MOST_MARGIN = 0.4
"""Shares of the line. Farther below it nothing is sent."""
_WARM_SHARE = 0.4
"""Of the line. From here on a pass is likely enough to load the libraries and the certificates for it."""


class Ahead:
    def __init__(self, state: State, tasks: anyio.abc.TaskGroup) -> None:
        self._debouncer = Debouncer(self._score)
        self._tasks = tasks
        self._warm = False
        self._state = state
        self._load = 0.0
        self._due_tokens = math.inf
        """The load at which the next pass is expected."""
        self._growth = 0.0
        """A moving average of the load that a turn adds."""
        self._wasted = 0
        """How often since the last pass a user's message made scores stale. Each time, the next start is later."""
        self._asked = False
        tasks.start_soon(self._debouncer.run)

    def turn_ended(self, moment: Moment, due_load: float) -> None:
        load, self._due_tokens = moment.load or 0, due_load
        if 0 < self._load < load:
            self._growth += (load - self._load - self._growth) * (0.5 if self._growth else 1)
        self._load = load
        jev = self._state.judges.jev
        if not self._warm and self._state.is_on and load > self._due_tokens * _WARM_SHARE:
            self._warm = True
            path_test(self._state.options.pin_paths, "")
            if jev:
                self._tasks.start_soon(jev.client.warm)
        self.poke()

    def poke(self) -> None:
        state = self._state
        if state.is_on and state.judges.jev and state.judges.jev.unanswered:
            self._debouncer.poke()
        elif (
            state.preset.when.scores_ahead and state.options.score_ahead and self._due_tokens < math.inf and state.is_on
        ):
            model = state.fitted_model()
            line = self._due_tokens
            may_ask = state.judges.jev and (line < model.line or line >= user_line(model))
            margin = min(max(_TURNS_AHEAD * self._growth, _LEAST_MARGIN * line), _MOST_MARGIN * line)
            if self._load >= line - margin / (1 + self._wasted) and self._wasted < 2 and may_ask:
                self._debouncer.poke()

    def went_stale(self) -> None:
        self._debouncer.cancel()
        self._wasted, self._asked = self._wasted + self._asked, False

    def start_over(self) -> None:
        """After a pass, a summary or a change of branch."""
        self._debouncer.cancel()
        self._load, self._wasted, self._asked = 0, 0, False

    async def _score(self) -> None:
        state, jev = self._state, self._state.judges.jev
        try:
            if jev and jev.unanswered:
                await jev.probe()
            elif jev and (case := self._worth_asking(jev)):
                self._asked = True
                await jev.score_ahead(ScoreRequest(case, earlier_prompts=tuple(state.ledger.prompts)))
                log("scored ahead", candidates=len(case.candidates))
        except Exception as error:
            log("scoring ahead failed", cause=cause_of(error))

    def _worth_asking(self, jev: Scorer) -> Case | None:
        """Everything, if the pass at the line would be worthwhile and would lack scores."""
        state, view = self._state, self._state.view(brief=True)

        def keeping(recent_tokens: int | None) -> Case:
            scope = scope_of(state, state.options, recent_tokens)
            return Case(view, state.preset.candidates(view, scope), state.options)

        # Some of what is recent now will be old at the line. Waiting until it is would leave no time to ask.
        coming_tokens = round(view.tokens * (self._due_tokens + self._growth - self._load) / max(1, self._load))
        staying_tokens = user_recent_tokens(state.model) - coming_tokens
        at_line = keeping(staying_tokens if staying_tokens > 0 else None)
        is_worthwhile = state.folds or not shortfall(at_line, most_freeable_tokens(at_line))
        return keeping(None) if is_worthwhile and not jev.covers(at_line, coming_tokens) else None

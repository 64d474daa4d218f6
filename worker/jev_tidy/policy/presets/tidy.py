"""The default: a fold for a model with prices, and otherwise a cut of old outputs where that is enough."""

import math

from msgspec.structs import replace

from jev_tidy.policy import timing
from jev_tidy.policy.candidates import foldable_outputs, old_outputs
from jev_tidy.policy.fold.plan import TOO_LONG, plan_fold
from jev_tidy.policy.job import Candidate, Decision, Job, Outcome, Plan, Scores, Verdicts
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.base import AtLine, Preset
from jev_tidy.policy.selection import image_cuts, select
from jev_tidy.policy.timing import FLOOR_TOKENS, Moment, Reason, soft_limit
from jev_tidy_protocol.events import Boundary


class Tidy(AtLine):
    description = "Fold or shorten old turns, so that pi need not summarise"
    questions = {"call": ("needed",)}
    without_jev = "rules"
    results_only = True
    defaults = {"onJevFailure": "rules"}

    def adjusted(self, options: Options) -> Options:
        return options

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        """The line counts also after an interrupted turn, and between turns, as after a switch to a smaller model."""
        is_request = boundary.kind == "request"
        if now.is_past_line and not is_request:
            return "line"
        if now.since.is_resting or boundary.outcome != "completed":
            return None
        reason = timing.early_reason(now)
        if reason == "pays":
            return reason if _is_good_moment(boundary, now) else None
        return reason if is_request or (reason == "limit" and boundary.can_commit) else None

    def wake_tokens(self, now: Moment) -> int | None:
        return int(min(now.model.line, soft_limit(now.model, now.options)))

    def expected_tokens(self, now: Moment) -> float:
        return timing.expected_tokens(now)

    def next_pass(self, now: Moment) -> str:
        if (tokens := timing.paying_tokens(now)) == math.inf:
            return super().next_pass(now)
        may_be_early = now.prices and tokens > FLOOR_TOKENS
        if may_be_early and not now.turn_tokens:
            return f"as a request begins, if it would lower the bill, between {FLOOR_TOKENS:,} and {tokens:,.0f} tokens"
        if tokens == soft_limit(now.model, now.options):
            text = f"past {tokens:,.0f} tokens, your softLimit"
        elif tokens < now.model.line:
            text = f"as a request begins past {round(tokens, -3):,.0f} tokens, to lower the bill"
        else:
            text = f"past {tokens:,.0f} tokens, in place of pi's summary"
        if tokens <= now.size:
            text = f"due: {text}"
        elif now.turn_tokens:
            turns = math.ceil((tokens - now.size) / now.turn_tokens)
            text += f"\nin about {turns:,} {'turn' if turns == 1 else 'turns'} at the present pace"
        return f"{text}\nsooner after a long pause, once past {FLOOR_TOKENS:,} tokens" if may_be_early else text

    def candidates(self, job: Job) -> list[Candidate]:
        return foldable_outputs(job) if job.options.fold else old_outputs(job)

    def by_rules(self, job: Job) -> Scores:
        """It ranks for itself."""
        return {candidate.id: (0.5,) for candidate in job.candidates}

    def threshold(self, options: Options) -> None:
        return None

    def foregone(self, job: Job) -> Outcome | None:
        most_images = job.overflow.most_images if job.overflow else None
        if most_images is not None and (decisions := image_cuts(job, most_images)):
            return Preset.checked(self, job, decisions)
        if job.folding == "never":
            return super().foregone(job)
        return TOO_LONG if job.history is None and not self._may_cut(job) else None

    def most_freed_tokens(self, job: Job) -> int:
        return min(sum(candidate.tokens for candidate in job.candidates), job.most_tokens)

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return select(job, verdicts.by_jev)

    def plan(self, job: Job, verdicts: Verdicts) -> Outcome:
        if job.folding == "never":
            return super().plan(job, verdicts)
        if job.folding == "after_cut" and (cut := self._cut(job, verdicts)):
            return cut
        fold = plan_fold(job, verdicts.by_jev)
        if job.folding == "before_cut" and not isinstance(fold, Plan):
            return self._cut(job, verdicts) or fold
        return fold

    def _may_cut(self, job: Job) -> bool:
        return job.folding in ("after_cut", "before_cut") and not super().foregone(_for_cut(job))

    def _cut(self, job: Job, verdicts: Verdicts) -> Plan | None:
        cut = super().plan(_for_cut(job), verdicts) if self._may_cut(job) else None
        return cut if isinstance(cut, Plan) else None


def _is_good_moment(boundary: Boundary, now: Moment) -> bool:
    """A pass for the bill needs a request that it can save on, and after the last turn of a run none may come.

    Jev scores for a new request while the model first answers it, so with Jev the pass follows that turn.
    """
    if boundary.kind == "request":
        return now.is_request_new and not now.asks_jev
    is_allowed = now.is_request_new or now.size > timing.MID_REQUEST_TOKENS
    return boundary.kind == "turn_end" and now.goes_on and is_allowed


def _for_cut(job: Job) -> Job:
    return replace(job, candidates=old_outputs(job))

"""The default: a fold for a model with prices, and otherwise a cut of old outputs where that is enough."""

import math

from msgspec.structs import replace

from jev_tidy.context.estimate import DENSEST_SCALE, message_tokens
from jev_tidy.context.hold import Hold
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.projection import Projection
from jev_tidy.policy import refusal, timing
from jev_tidy.policy.candidates import foldable_outputs, old_outputs
from jev_tidy.policy.fold.plan import TOO_LONG, plan_fold
from jev_tidy.policy.job import Budget, Candidate, Decision, Job, Order, Outcome, Plan, Scores, Verdicts
from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow, overflow_in
from jev_tidy.policy.presets.base import AtLine, Preset, tokens_over
from jev_tidy.policy.selection import image_cuts, select
from jev_tidy.policy.sizes import FOLD_SHARE
from jev_tidy.policy.timing import FLOOR_TOKENS, Moment, Reason, soft_limit
from jev_tidy_protocol.events import Boundary, Model

_MOST_AIM_SHARE = 0.7
"""A fold below the line leaves at most this share of the context."""
_LEAST_ROOM_SHARE = 0.3
"""A fold gets this share of what a long system prompt leaves below the line."""


class Tidy(AtLine):
    """It only cuts, as it does where the settings or the host allow no folds."""

    description = "Fold or shorten old turns, so that pi need not summarise"
    questions = {"call": ("needed",)}
    without_jev = "rules"
    results_only = True
    defaults = {"onJevFailure": "rules"}
    title = "jev-tidy"
    why_no_folds = "the fold setting is false"
    too_little = "cutting old outputs has not made enough room"
    advice = "Set jevTidy.fold to true to fold old turns instead."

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
        return old_outputs(job)

    def by_rules(self, job: Job) -> Scores:
        """It ranks for itself."""
        return {candidate.id: (0.5,) for candidate in job.candidates}

    def threshold(self, options: Options) -> None:
        return None

    def most_freed_tokens(self, job: Job) -> int:
        return min(sum(candidate.tokens for candidate in job.candidates), job.most_tokens)

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return select(job, verdicts.by_jev)


class FoldingTidy(Tidy):
    folds = True
    too_little = "jev-tidy could not make enough room"
    advice = "A lower compaction.reserveTokens in pi's settings leaves more room."

    def order(self, boundary: Boundary, now: Moment, ledger: Ledger, model: Model) -> Order | None:
        """A fold takes the place of any summary, whatever the load."""
        if boundary.manual:
            return Order("manual", "summary", "only", options=replace(now.options, summary=True))
        if boundary.kind != "summary":
            return super().order(boundary, now, ledger, model)
        # Pending edits may bring the context under pi's line, and then the host cancels the summary.
        is_relieved = now.held and ledger.hold.is_pending and not now.held.fold and now.size <= model.line
        if now.was_fruitless or (is_relieved and not boundary.overflow):
            return None
        return Order("overflow" if boundary.overflow else "line", "summary", "only")

    def budget(self, order: Order, now: Moment, view: Projection) -> Budget:
        # The provider has not counted the latest results yet, and after a fold pi tests its line on the bare estimate.
        uncounted = sum(slot.tokens for slot in view.slots[view.latest("assistant") + 1 :])
        counted_scale = ((now.load or 0) - uncounted) / max(1, now.tokens - uncounted)
        scale = max(1, now.scale, min(counted_scale, DENSEST_SCALE))
        aim_tokens = int(timing.fold_aim(now.model, now.options, now.turn_tokens / now.scale * scale) / scale)
        line_tokens = int(now.model.line / scale)
        system_tokens = message_tokens(view.system)
        least_tokens = system_tokens + min(aim_tokens, int((line_tokens - system_tokens) * _LEAST_ROOM_SHARE))
        aim_tokens = min(max(aim_tokens, least_tokens), int(view.tokens * _MOST_AIM_SHARE))
        if order.reason == "manual" and order.destination == "summary":  # `/compact` halves a context of any size.
            line_tokens = min(line_tokens, view.tokens)
            aim_tokens = min(aim_tokens, int(line_tokens * FOLD_SHARE))
        has_too_many_images = order.overflow and order.overflow.most_images is not None
        return Budget(
            keep_recent_tokens=0 if has_too_many_images else now.model.keep_recent_tokens,
            # After an edit pi goes by the estimate.
            needed_tokens=tokens_over(order.reason, now, view, now.load and max(now.load, view.tokens)),
            folding=order.folding or ("before_cut" if now.prices else "after_cut"),
            aim_tokens=aim_tokens,
            line_tokens=line_tokens,
            window_tokens=int(now.model.context_window / scale),
        )

    def after_overflow(self, boundary: Boundary, now: Moment, view: Projection, model: Model) -> Order | None:
        may_fold = now.is_on and model.compaction and not now.was_fruitless
        if may_fold and (overflow := overflow_in(view, boundary.overflow, now.model, model, now.size)):
            # What the user pasted, only a fold can take out.
            return Order("overflow", "commit", None if overflow.most_images is None else "only", overflow)
        return None

    def after_refused_pass(self, now: Moment, view: Projection, hold: Hold) -> refusal.Remedy | Order | None:
        if remedy := refusal.thinking_remedy(view, now.model.id) or refusal.second_try(view):
            return remedy
        if not now.is_on:
            return super().after_refused_pass(now, view, hold)
        return None if now.was_fruitless else Order("overflow", "commit", "everything", Overflow(view.last.id))

    def candidates(self, job: Job) -> list[Candidate]:
        """A handoff asks Jev nothing, and an overflow shows it no more of the recent turns than any pass does."""
        if job.overflow:
            job = replace(job, keep_recent_tokens=job.now.model.keep_recent_tokens)
        return [] if job.destination == "new_session" else foldable_outputs(job)

    def may_lack_tokens(self, job: Job, coming_tokens: int) -> float:
        """The newest outputs come first without a score, so once the old ones have theirs, nobody waits."""
        old_ids = {call.id for call in old_outputs(job)}
        newest_tokens = sum(call.tokens for call in job.candidates if old_ids and call.id not in old_ids)
        return max(newest_tokens, super().may_lack_tokens(job, coming_tokens))

    def foregone(self, job: Job) -> Outcome | None:
        most_images = job.overflow.most_images if job.overflow else None
        if most_images is not None and (decisions := image_cuts(job, most_images)):
            return Preset.checked(self, job, decisions)
        return TOO_LONG if job.history is None and not self._may_cut(job) else None

    def plan(self, job: Job, verdicts: Verdicts) -> Outcome:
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

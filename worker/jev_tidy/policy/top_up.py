"""Plans made one turn early, and whether they still serve once that turn has come.

    the branch before the latest response   │ the latest turn
    planned on, with room left for a turn   │ stays as it is

Such a plan depends on nothing that the latest turn brings, so it can be worked out while the model thinks.
"""

import posixpath
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from jev_tidy.context.projection import Projection
from jev_tidy.policy.case import Case, Decision, Scores
from jev_tidy.policy.files.calls import Edited, Written, effects_of
from jev_tidy.policy.files.text import telling_lines
from jev_tidy.policy.fold.plan import FULLEST_SHARE, Fold, FoldCase
from jev_tidy.policy.plan import Plan, shortfall

_TARGET_SHARE = 0.92
"""A cut must free this much of what one planned afresh would."""
_ROOM_SHARE, _AIM_SHARE = 0.3, 0.15
"""A fold may miss its aim by this much of the room above the aim, and of the aim."""


class Earlier(msgspec.Struct, frozen=True):
    """The pass as it could be foreseen before the latest response."""

    cut: Case
    fold: FoldCase | None

    def cut_case(self, scores: Scores, by_jev: bool) -> Case:
        return replace(self.cut, scores=self._own(scores), by_jev=by_jev)

    def fold_case(self, scores: Scores) -> FoldCase | None:
        return self.fold and replace(self.fold, scores=self.fold.scores | self._own(scores))

    def suits_cut(self, now: Case) -> bool:
        """Whether it aims high enough. Not after a turn much larger than was foreseen."""
        least_tokens = max(now.target_tokens * _TARGET_SHARE, now.needed_tokens)
        return bool(self.cut.candidates) and self.cut.target_tokens >= least_tokens

    def suits_fold(self, now: FoldCase) -> bool:
        """Whether it would leave about as much as a fold planned afresh."""
        if self.fold is None:
            return False
        after_tokens = self.fold.aim_tokens - self.fold.coming_tokens + now.view.tokens - self.fold.view.tokens
        leeway_tokens = min((now.line_tokens - now.aim_tokens) * _ROOM_SHARE, now.aim_tokens * _AIM_SHARE)
        return abs(after_tokens - now.aim_tokens) <= leeway_tokens

    def topped_cut(self, plan: Plan, now: Case) -> Plan | None:
        """None where a plan made afresh would be better. One that falls short stands if that one would too."""
        decided = {decision.candidate.id: decision for decision in plan.decisions}
        cuts = {name: decision for name, decision in decided.items() if decision.action != "keep"}
        if not cuts.keys() <= {candidate.id for candidate in now.candidates}:
            return None
        reach_tokens = plan.freed_tokens + sum(each.tokens for each in now.candidates if each.id not in decided)
        if not shortfall(now, reach_tokens):
            is_deep = plan.freed_tokens >= min(now.target_tokens, reach_tokens) * _TARGET_SHARE
            shown = "\n".join(decision.text for decision in cuts.values())
            if not is_deep or shortfall(now, plan.freed_tokens) or self._is_outdated(shown, now.view):
                return None
        decisions = (decided.get(each.id) or Decision(each, "keep", "only just old enough") for each in now.candidates)
        return replace(plan, decisions=tuple(decisions))

    def topped_fold(self, fold: Fold, now: FoldCase) -> Fold | None:
        """None where a fold made afresh would be better."""
        turn = self._turn(now.view)
        after_tokens = fold.after_tokens + turn.tokens
        if fold.edits or after_tokens > now.line_tokens * FULLEST_SHARE or self._is_outdated(fold.summary, now.view):
            return None
        return replace(fold, first_kept_id=fold.first_kept_id or turn.slots[0].id, after_tokens=after_tokens)

    def _own(self, scores: Scores) -> Scores:
        return {each.id: scores[each.id] for each in self.cut.candidates if each.id in scores}

    def _turn(self, view: Projection) -> Projection:
        return Projection(view.slots[len(self.cut.view.slots) :])

    def _is_outdated(self, shown: str, view: Projection) -> bool:
        return any(text in shown for text in self._replaced(view))

    def _replaced(self, view: Projection) -> Iterator[str]:
        """Text that the latest turn took out of a file. For a file that it wrote over, the name."""
        for effect in (effect for pair in self._turn(view).pairs for effect in effects_of(pair)):
            if isinstance(effect, Edited):
                gone = set(map(str.strip, effect.old.split("\n"))) - set(map(str.strip, effect.new.split("\n")))
                # A short line such as `}` stands everywhere, so it counts only where nothing longer went.
                yield from telling_lines("\n".join(gone)) or filter(None, gone)
            elif isinstance(effect, Written):
                yield posixpath.basename(effect.path.replace("\\", "/"))


def with_turn_to_come(case: Case, coming_tokens: int) -> Case:
    """Its shares are raised, so that they hold for the context as it will be."""
    options, factor = case.options, 1 + coming_tokens / max(1, case.view.tokens)
    raised = replace(options, target=options.target * factor, min_reduction_ratio=options.min_reduction_ratio * factor)
    return replace(case, options=raised)

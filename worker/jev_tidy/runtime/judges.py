"""The judges that need no network."""

from collections import defaultdict, deque
from collections.abc import Iterable

from msgspec.structs import replace

from jev_tidy.jev.judge import ScoreRequest, Verdicts, computed
from jev_tidy.policy.candidates import candidate_of
from jev_tidy.policy.case import Case, Scores
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.ranking import rank
from jev_tidy_protocol.events import Answers


class RulesJudge:
    """Scores a call by its place in the local ranking. The rules know nothing about prose, so prose stays."""

    name = "rules"

    async def score(self, request: ScoreRequest) -> Verdicts:
        return Verdicts(self.name, await computed(request.case, by_rules))


def by_rules(case: Case) -> Scores:
    preset = preset_of(case.options)
    if not preset.decision.by_threshold:  # Such a preset ranks for itself.
        return {candidate.id: (0.5,) for candidate in case.candidates}
    calls = [candidate_of(pair) for owner in case.candidates for pair in owner.pairs]
    ranking = rank(replace(case, candidates=calls))
    places = {ranked.candidate.id: place / len(ranking) for place, ranked in enumerate(ranking)}
    scores = {}
    for candidate in case.candidates:
        place = max((places[pair.result.id] for pair in candidate.pairs), default=1.0)
        # That a call was made outlives the need for its output.
        scores[candidate.id] = tuple(
            round(min(1.0, 2 * place) if name == "call" else place, 2)
            for name in preset.evidence.questions[candidate.kind]
        )
    return scores


class RecordedJudge:
    """Repeats the answers in an event log, failures included."""

    name = "recorded"

    def __init__(self, answers: Iterable[Answers]) -> None:
        self._answers: defaultdict[str, deque[Answers]] = defaultdict(deque)
        for answer in answers:
            self._answers[answer.watermark].append(answer)

    async def score(self, request: ScoreRequest) -> Verdicts:
        if not self._answers[request.watermark]:
            raise PassFailed("the log holds no answers for this pass; replay it with --judge rules or jev")
        answers = self._answers[request.watermark].popleft()
        if answers.failure:
            raise PassFailed(answers.failure)
        return Verdicts(answers.judge, answers.scores)


class AbsentJudge:
    """Stands where Jev is wanted but cannot be asked."""

    name = "jev"

    def __init__(self, cause: str) -> None:
        self.cause = cause

    async def score(self, request: ScoreRequest) -> Verdicts:
        raise PassFailed(self.cause)

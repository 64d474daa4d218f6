"""What the engine asks of a preset. The defaults are those of one that waits for a command and goes by a threshold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.hold import Hold
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.messages import blocks_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy import refusal, timing
from jev_tidy.policy.candidates import candidate_of
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.job import (
    MOST_SHARE,
    Budget,
    Candidate,
    Decision,
    Destination,
    Job,
    Order,
    Outcome,
    Plan,
    Scores,
    Skipped,
    Verdicts,
)
from jev_tidy.policy.options import Options
from jev_tidy.policy.ranking import rank
from jev_tidy.policy.timing import Moment, Reason
from jev_tidy.policy.validation import validated
from jev_tidy_protocol.edits import Edit, Omit, Replace
from jev_tidy_protocol.events import Boundary, Model
from jev_tidy_protocol.records import Custom, Record

_UNSCORED_SHARE = 0.25
"""This share of the candidates' tokens may lack scores. With the rest, a pass can reach its target."""
_MOST_RESCUES = 4
"""After this many passes for one request, its refusal is the host's to handle."""


class OwnCommand(msgspec.Struct, frozen=True):
    """The slash command of a preset's original package."""

    name: str
    description: str
    words: dict[str, str]
    """With what each does."""
    settings: dict[str, str] = {}
    """The words that change a setting, with its name."""
    starts_pass: bool = False
    """Its words are options of that pass."""


class Preset:
    description: str
    questions: Mapping[str, tuple[str, ...]]
    """By kind of candidate, the names of the questions in jev/inquiry.py."""
    destination: Destination = "commit"
    without_jev: Literal["rules", "fail", "idle"] = "fail"
    results_only = False
    folds = False
    route_arguments: Mapping[str, Any] = {}
    """For `resolve_route`."""

    quieter: tuple[str, ...] = ("compact", "tidy")
    """The presets that a project may switch to from this one: the default, and one that waits to be asked."""

    # What the user is told. `{}` stands for its name.
    title = "jev-tidy {}"
    why_no_folds = "only the tidy preset makes them"
    too_little = "the {} preset has not made enough room"
    advice = 'Set jevTidy.preset to "tidy" to fold old turns instead.'

    # Its defaults, and the places that its original package reads settings from.
    defaults: Mapping[str, Any] = {}
    ceilings: Mapping[str, float] = {}
    section: str | None = None
    variables: Mapping[str, str] = {}
    """With the setting that each stands for."""
    on_flag = ""
    """`--no-` before it turns the preset off."""
    file_flag = ""
    command: OwnCommand | None = None

    def order(self, boundary: Boundary, now: Moment, ledger: Ledger, model: Model) -> Order | None:
        """Returns the pass that is due, if any. `model` is as the host has it."""
        # A worker that has just started takes its watermark from the last record.
        watermark = ledger.recorded_id if now.since.watermark is None else now.since.watermark
        if (
            boundary.manual
            or ledger.hold.is_pending
            or watermark == ledger.newest_id
            or not (reason := self.due(boundary, now))
        ):
            return None
        must_wait = boundary.kind == "summary" or (boundary.kind == "request" and self.destination == "commit")
        return Order(reason, "pending" if must_wait else self.destination)

    def budget(self, order: Order, now: Moment, view: Projection) -> Budget:
        """Returns the sizes of a pass. This is where the provider's counts become pi's estimate."""
        needed_tokens = 0 if order.reason == "manual" else tokens_over(order.reason, now, view, now.load)
        return Budget(keep_recent_tokens=now.model.keep_recent_tokens, needed_tokens=needed_tokens)

    def after_error(
        self, boundary: Boundary, now: Moment, view: Projection, ledger: Ledger, model: Model
    ) -> refusal.Remedy | Order | None:
        """Returns what makes a refused request worth sending again. pi can be told to go on only as it settles."""
        is_settling = boundary.kind == "settle"
        if is_settling and ledger.rescues and ledger.recorded_id == ledger.newest_id and view.last.role != "assistant":
            return refusal.Remedy()
        if ledger.rescues >= _MOST_RESCUES:
            return None
        if rescue := self.after_overflow(boundary, now, view, model):
            return rescue
        if not is_settling or boundary.overflow or self.is_halted(ledger, model):
            return None
        if refusal.is_fold_first_declined(view):
            return refusal.DECLINED
        hold = ledger.hold if now.held else Hold()
        return self.after_refused_pass(now, view, hold) if refusal.is_pass_refused(view, hold) else None

    def after_overflow(self, boundary: Boundary, now: Moment, view: Projection, model: Model) -> Order | None:
        return None

    def after_refused_pass(self, now: Moment, view: Projection, hold: Hold) -> refusal.Remedy | Order | None:
        return refusal.second_try(view) or refusal.remedy_without_fold(view, hold, now.model.id)

    def is_halted(self, ledger: Ledger, model: Model) -> bool:
        """Returns whether the model gets no passes, since it has refused one. A fold can always start afresh."""
        return not self.folds and model.id in ledger.halted_models

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        return None

    def wake_tokens(self, now: Moment) -> int | None:
        """Returns the usage up to which the end of a turn brings no pass, or None if it never does."""
        return None

    def expected_tokens(self, now: Moment) -> float:
        """Returns the load at which the next pass is expected. Jev is asked ahead of it, unless it is infinite."""
        return math.inf

    def next_pass(self, now: Moment) -> str:
        """Returns when the next pass comes, for the user."""
        return f"on /{self.command.name}" if self.command else "on /jev-tidy now only, as compaction is off"

    def candidates(self, job: Job) -> list[Candidate]:
        raise NotImplementedError

    def unasked_ids(self, job: Job, candidates: Sequence[Candidate]) -> frozenset[str]:
        """Returns the candidates that Jev may not be shown."""
        return frozenset()

    def shows_conversation(self, options: Options) -> bool:
        """Whether Jev also sees the system prompt and the conversation's text."""
        return False

    def score_key(self, job: Job, candidate: Candidate) -> str:
        """Returns a key that stays the same for as long as Jev's score does."""
        return f"{job.generation} {candidate.id}"

    def may_lack_tokens(self, job: Job, coming_tokens: int) -> float:
        """Returns how much of the candidates a pass leaves unscored, rather than make pi wait."""
        return 0

    def by_rules(self, job: Job) -> Scores:
        """Scores a call by its place in the local ranking. The rules know nothing about prose, so prose stays."""
        calls = [candidate_of(pair) for owner in job.candidates for pair in owner.pairs]
        ranking = rank(replace(job, candidates=calls), {})
        places = {ranked.candidate.id: place / len(ranking) for place, ranked in enumerate(ranking)}
        scores = {}
        for candidate in job.candidates:
            place = max((places[pair.result.id] for pair in candidate.pairs), default=1.0)
            # That a call was made outlives the need for its output.
            scores[candidate.id] = tuple(
                round(min(1.0, 2 * place) if name == "call" else place, 2) for name in self.questions[candidate.kind]
            )
        return scores

    def threshold(self, options: Options) -> float | None:
        return options.keep_threshold

    def foregone(self, job: Job) -> Outcome | None:
        """Returns the outcome if no score could change it, so that the judge need not be asked."""
        return shortfall(job, self.most_freed_tokens(job))

    def most_freed_tokens(self, job: Job) -> int:
        return sum(Decision(candidate, "drop", "").freed_tokens for candidate in job.candidates)

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        """Every candidate of `job` has all its scores."""
        raise NotImplementedError

    def plan(self, job: Job, verdicts: Verdicts) -> Outcome:
        """What has no score stays, so a bad or missing answer never causes a cut. Raises InvalidPlan."""
        scored = [it for it in job.candidates if len(verdicts.scores.get(it.id, ())) == len(self.questions[it.kind])]
        decided = {it.candidate.id: it for it in self.decide(replace(job, candidates=scored), verdicts)}
        decisions = tuple(decided.get(it.id) or Decision(it, "keep", "not scored") for it in job.candidates)
        plan = self.checked(job, decisions)
        skipped = shortfall(job, job.view.tokens - plan.after_tokens)
        return replace(skipped, decisions=decisions) if skipped else plan

    def checked(self, job: Job, decisions: Sequence[Decision]) -> Plan:
        """Returns the plan that carries out the decisions. Raises InvalidPlan."""
        edits = tuple(_edits(job.view, decisions))
        return Plan(validated(job.view, edits, self.results_only).tokens, tuple(decisions), edits)

    def records(self, record: Record, decisions: Sequence[Decision]) -> tuple[Custom, ...]:
        return (Custom("jev-tidy", record),)

    def skip_line(self, reason: str) -> str | None:
        """Returns the line for stderr, if any, after a pass that asked Jev and freed too little."""
        return None

    def comment(self, saved: str) -> str:
        """Returns what to tell the user after a pass, given all that is saved. Its record is usually enough."""
        return ""


class AtLine(Preset):
    """One that passes when pi would otherwise summarise, and frees at most half of the context."""

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        return "line" if boundary.can_commit and boundary.outcome == "completed" and now.is_past_line else None

    def wake_tokens(self, now: Moment) -> int | None:
        return now.model.line

    def expected_tokens(self, now: Moment) -> float:
        return now.model.line if now.model.compaction else math.inf

    def next_pass(self, now: Moment) -> str:
        return "at the compaction threshold" if now.model.compaction else super().next_pass(now)

    def unasked_ids(self, job: Job, candidates: Sequence[Candidate]) -> frozenset[str]:
        """A project's compaction settings may neither bring Jev in sooner nor show it more than the user's would."""
        model = job.now.model
        load = job.now.load
        if not model.user_compaction:
            return frozenset()
        is_too_soon = job.reason in ("line", "overflow") and load and load <= timing.user_line(model)
        end = 0 if is_too_soon else cut_point(job.view.slots, timing.user_recent_tokens(model))
        return frozenset(it.id for it in candidates if any(pair.result_position >= end for pair in it.pairs))

    def may_lack_tokens(self, job: Job, coming_tokens: int) -> float:
        tokens = sum(candidate.tokens for candidate in job.candidates)
        return min(tokens * _UNSCORED_SHARE, tokens - job.most_tokens - coming_tokens * MOST_SHARE)

    def most_freed_tokens(self, job: Job) -> int:
        return min(super().most_freed_tokens(job), job.most_tokens)

    def checked(self, job: Job, decisions: Sequence[Decision]) -> Plan:
        plan = super().checked(job, decisions)
        if job.view.tokens - plan.after_tokens > job.most_tokens:
            raise InvalidPlan("the plan would remove more than half of the context")
        return plan


def tokens_over(reason: Reason, now: Moment, view: Projection, load: float | None) -> int:
    """Returns what must go from a context of this `load` to bring it under the limit that `reason` is about."""
    if not load or reason not in ("line", "overflow", "limit", "manual"):
        return 0
    line = min(now.model.line, timing.soft_limit(now.model, now.options)) if reason == "limit" else now.model.line
    return max(0, math.ceil(view.tokens * (1 - int(line) / load)))


def shortfall(job: Job, freed_tokens: int) -> Skipped | None:
    """Returns why freeing this much is not worth a pass, if it is not."""
    least = job.options.min_reduction_ratio
    if not job.candidates:
        return Skipped("everything in the context is recent, short, pinned, already cut or not a tool's output")
    if freed_tokens <= 0:
        return Skipped("nothing can be freed")
    if freed_tokens < least * job.view.tokens:
        return Skipped(f"only {freed_tokens * 100 // job.view.tokens}% can be freed, and a pass needs {least:.0%}")
    if freed_tokens < job.needed_tokens:
        return Skipped("the context would still be too full")
    return None


def _edits(view: Projection, decisions: Sequence[Decision]) -> Iterator[Edit]:
    leaving: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for decision in decisions:
        candidate = decision.candidate
        match decision.action, candidate.kind:
            case "cut", _:
                yield Replace(candidate.id, (decision.text,))
            case "drop", "unit":
                yield from (Omit(slot.id) for slot in candidate.slots)
            case "drop", "call":
                leaving[candidate.position][candidate.pairs[0].block_index] = decision.text
                yield Omit(candidate.id)
            case "drop", "prose":
                blocks = blocks_of(candidate.slots[0].message)
                leaving[candidate.position] |= {at: "" for at, block in enumerate(blocks) if block.type == "text"}
    for position, stubs in leaving.items():
        yield _with_stubs(view.slots[position], stubs)


def _with_stubs(slot: Slot, stubs: dict[int, str]) -> Edit:
    """Returns the edit that puts each stub in place of its block. A message left with nothing to say goes whole."""
    blocks = blocks_of(slot.message)
    parts = [part for index in range(len(blocks)) if (part := stubs.get(index, index)) != ""]
    speaks = any(isinstance(p, str) or blocks[p].type == "toolCall" or blocks[p].text.strip() for p in parts)
    return Replace(slot.id, tuple(parts)) if speaks else Omit(slot.id)

"""The presets that behave as four older packages do. Each decides by a fixed threshold on Jev's scores."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from jev_tidy.context.actions import call_input
from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import blocks_of, calls_of, first_line, is_signed, own_words, text_of
from jev_tidy.context.projection import Pair
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import calls_before, label_of, newest_messages, recent_window
from jev_tidy.policy.job import Candidate, Decision, Job, Scores, Verdicts
from jev_tidy.policy.notes import cut_note, on_disk, what_went
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.base import AtLine, OwnCommand, Preset
from jev_tidy.policy.timing import Moment, Reason
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.marks import CX_CUT_OPENING, CX_DROP_OPENING
from jev_tidy_protocol.records import RECORD_VERSION, REMOVED_TYPE, Custom, Record, Removed

_HIGH_PRESSURE = 0.9
_REMOVED_CHARS = 20_000
"""The transcript shows this much of a removed unit. All of it is still in the session."""
SIGNED = "its message is signed"


class Cx(AtLine):
    """cx-jev-tidy: old calls are cut or dropped at the line, with Jev behind the ComChatX proxy."""

    description = "Behave as cx-jev-tidy"
    questions = {"call": ("call", "result")}
    route_arguments = {"proxy": True}
    quieter = ()
    """Every other preset has another address for Jev."""

    def candidates(self, job: Job) -> list[Candidate]:
        return calls_before(job, recent_window(job))

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        """Keep, cut to a head, or drop with a stub, up to half of the context."""
        room_tokens = job.most_tokens
        decisions = []
        for call in job.candidates:
            decision = keep_cut_or_drop(job, call, verdicts.scores, cx_cut_note)
            if decision.action == "drop" and is_signed(job.view.slots[call.position].message):
                decision = cut_to_head(job, call, cx_cut_note, SIGNED)
            elif decision.action == "drop":
                decision = Decision(call, "drop", decision.reason, cx_stub(call.pairs[0].call))
            if decision.freed_tokens > room_tokens:
                decision = Decision(call, "keep", "past half of the context")
            room_tokens -= decision.freed_tokens
            decisions.append(decision)
        return decisions

    def records(self, record: Record, decisions: Sequence[Decision]) -> tuple[Custom, ...]:
        return (Custom("cx-jev-tidy", record),)

    def skip_line(self, reason: str) -> str:
        return f"no edits: {reason}"


def cx_cut_note(call: Candidate, kept_chars: int) -> str:
    return f"{CX_CUT_OPENING}{what_went(call, kept_chars)} of this tool result{on_disk(call)}]"


def cx_stub(call: Block) -> str:
    return f"{CX_DROP_OPENING}this {call.name} call and its result: {first_line(call_input(call), 200)}]"


class Compact(Preset):
    """pi-jev-compact: on command, a pruned copy of the session."""

    description = "Behave as pi-jev-compact"
    questions = {"call": ("call", "result"), "prose": ("prose",)}
    destination = "new_session"
    quieter = ()
    defaults = {"maxStateTokens": 25_000, "maxRequestTokens": 30_000, "deadlineMs": 120_000}
    command = OwnCommand(
        "jev-compact",
        "Score the context and continue in a pruned new session",
        {
            "report": "Score and report; write nothing",
            "text": "Score the assistant's prose too",
            "report text": "Score prose too; write nothing",
        },
        starts_pass=True,
    )

    def candidates(self, job: Job) -> list[Candidate]:
        """Calls before the newest messages and, on request, the model's long prose."""
        view = job.view
        end = newest_messages(job)
        found = calls_before(job, end)
        for position in view.spoken[1:] if job.options.score_assistant_text else ():
            slot = view.slots[position]
            if position < end and slot.role == "assistant" and slot.id not in job.pinned_ids:
                text = text_of(slot.message)
                if text and char_count(text) >= job.options.text_min_chars and not is_signed(slot.message):
                    found.append(Candidate(slot.id, "prose", first_line(text), position, (slot,), text_tokens(text)))
        return sorted(found, key=lambda candidate: candidate.position)

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        """Keep, cut to a head, or drop without trace; prose goes under its own threshold."""

        def note(call: Candidate, kept_chars: int) -> str:
            return cut_note(call, kept_chars, job.recall)

        decisions = [
            keep_cut_or_drop(job, candidate, verdicts.scores, note)
            if candidate.kind == "call"
            else keep_or_drop(candidate, verdicts.scores, job.options.text_keep_threshold)
            for candidate in job.candidates
        ]
        return sparing_signed(job, decisions, lambda call: cut_to_head(job, call, note, SIGNED))


class Prune(Preset):
    """Jev Compact: under pressure, old calls are left out of requests until the next task."""

    description = "Behave as Jev Compact"
    questions = {"call": ("relevance", "evidence")}
    destination = "task"
    without_jev = "idle"
    defaults = {
        "keepThreshold": 0.2,
        "minReductionRatio": 0,
        "evidence": "full",
        "pinPaths": ("**/AGENTS.md", "**/.env", "**/.env.*"),
    }
    ceilings = {"keepThreshold": 0.5}
    section = "jevCompact"
    on_flag = "jev-prune"
    file_flag = "jev-prune-config"
    command = OwnCommand(
        "jev-prune",
        "Filter old tool calls out of outgoing requests",
        {"status": "Last outcome and counts", "on": "Start filtering", "off": "Stop filtering"},
    )

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        """Before a request, past `pressureThreshold` of the window: once a task, or again past 90%."""
        pressure = now.size / max(1, now.model.context_window)
        again = now.task_id != now.since.served_task_id or pressure >= _HIGH_PRESSURE
        in_time = boundary.kind == "request" and boundary.outcome == "completed"
        return "pressure" if in_time and pressure >= now.options.pressure_threshold and again else None

    def next_pass(self, now: Moment) -> str:
        return f"at {now.options.pressure_threshold:.0%} of the window, dropping under {now.options.keep_threshold:g}"

    def candidates(self, job: Job) -> list[Candidate]:
        return [call for call in calls_before(job, newest_messages(job)) if not call.paid_files]

    def shows_conversation(self, options: Options) -> bool:
        return options.evidence == "full"

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return drop_whole(job, verdicts.scores)


class Curator(Preset):
    """pi-jev-context-curator: every few turns, whole messages that Jev finds unneeded are removed."""

    description = "Behave as pi-jev-context-curator"
    questions = {"unit": ("essential",)}
    without_jev = "idle"
    route_arguments = {"model_variable": "JEV_MODEL"}
    defaults = {"minReductionRatio": 0, "evidence": "excerpt"}
    variables = {
        "CURATOR_JEV_THRESHOLD": "keepThreshold",
        "CURATOR_JEV_MIN_TOKENS": "minTokens",
        "CURATOR_JEV_FREQUENCY": "frequency",
        "CURATOR_JEV_ENABLED": "enabled",
        "CURATOR_JEV_DEBUG": "debug",
    }
    command = OwnCommand(
        "jev-context-curator",
        "Remove context that Jev finds unneeded",
        {
            "status": "State, settings, key and savings",
            "on": "Turn curation on for this session",
            "off": "Turn curation off for this session",
            "stats": "Removals and cost in detail",
            "cost": "What Jev has cost in this session",
            "removed": "List the removed units",
            "reset": "Restore the removed units and judge them anew",
            "threshold": "Keep a unit from this score up",
            "min-tokens": "Curate only above this many tokens",
            "frequency": "Ask Jev at every Nth request",
        },
        settings={"threshold": "keepThreshold", "min-tokens": "minTokens", "frequency": "frequency"},
    )

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        """At the end of every `frequency`th turn, or of the turn after a first failure, above `minTokens`."""
        is_due = now.since.turns >= now.options.frequency or now.since.failures == 1
        in_time = boundary.kind == "turn_end" and boundary.outcome == "completed"
        return "cadence" if in_time and is_due and now.tokens > now.options.min_tokens else None

    def wake_tokens(self, now: Moment) -> int:
        return 0

    def next_pass(self, now: Moment) -> str:
        options = now.options
        turns = max(1, now.options.frequency - now.since.turns)
        return (
            f"in {turns:,} {'turn' if turns == 1 else 'turns'} (every {options.frequency}),"
            f" above {options.min_tokens:,} tokens, keeping from {options.keep_threshold:g}"
        )

    def candidates(self, job: Job) -> list[Candidate]:
        """Returns each message with its results, except the first, the latest and the current request."""
        view = job.view
        pairs: defaultdict[int, list[Pair]] = defaultdict(list)
        for pair in view.pairs:
            pairs[pair.call_position].append(pair)
        free = {call.id for call in calls_before(job, len(view.slots)) if not call.paid_files}
        openers = [position for position in view.spoken if view.slots[position].role in ("user", "assistant")]
        request = view.latest("user")
        found = []
        for position in openers[1:-1]:
            slot = view.slots[position]
            own = tuple(pairs[position])
            whole = len(own) == len(calls_of(slot.message))
            protected = (
                position == request or slot.id in job.pinned_ids or own_words(slot.message) != text_of(slot.message)
            )
            if whole and not protected and all(pair.result.id in free for pair in own):
                found.append(_unit(slot, position, own))
        return found

    def score_key(self, job: Job, candidate: Candidate) -> str:
        """A score stands for the whole session, for any unit with the same content."""
        blocks = [(slot.role, replace(block, id="")) for slot in candidate.slots for block in blocks_of(slot.message)]
        has_image = any(block.type == "image" for _, block in blocks)  # Its data never reaches the worker.
        content = hashlib.blake2b(msgspec.json.encode(blocks), digest_size=12).hexdigest()
        return f"{job.resets} {candidate.id if has_image else content}"

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return drop_whole(job, verdicts.scores)

    def records(self, record: Record, decisions: Sequence[Decision]) -> tuple[Custom, ...]:
        """Each removal gets its own entry in the transcript."""
        units = [decision.candidate for decision in decisions if decision.action != "keep"]
        removed = [Removed(RECORD_VERSION, unit.id, unit.label, unit.tokens, _transcript(unit)) for unit in units]
        return (*super().records(record, decisions), *(Custom(REMOVED_TYPE, each) for each in removed))

    def comment(self, saved: str) -> str:
        return f"curated context — cumulative removed: {saved}"


def _unit(slot: Slot, position: int, pairs: tuple[Pair, ...]) -> Candidate:
    slots = (slot, *(pair.result for pair in pairs))
    label = label_of(pairs[0]) if pairs else f"{slot.role}: {first_line(own_words(slot.message))}"
    return Candidate(slot.id, "unit", label, position, slots, sum(each.tokens for each in slots), pairs)


def _transcript(unit: Candidate) -> str:
    lines = []
    for slot in unit.slots:
        parts = [f"{b.name} {call_input(b)}" if b.type == "toolCall" else b.text for b in blocks_of(slot.message)]
        lines.append(f"{slot.role}: " + "\n".join(filter(None, parts)))
    return "\n".join(lines)[:_REMOVED_CHARS]


# What they share.


def drop_whole(job: Job, scores: Scores) -> list[Decision]:
    """Drop what has every score under the threshold."""
    decisions = [keep_or_drop(candidate, scores, job.options.keep_threshold) for candidate in job.candidates]
    return sparing_signed(job, decisions, lambda call: Decision(call, "keep", SIGNED))


def keep_or_drop(candidate: Candidate, scores: Scores, threshold: float) -> Decision:
    if max(scores[candidate.id]) >= threshold:
        return Decision(candidate, "keep", "still matters")
    return Decision(candidate, "drop", "no longer matters")


def keep_cut_or_drop(job: Job, call: Candidate, scores: Scores, note: Callable[[Candidate, int], str]) -> Decision:
    keep_call, keep_result = scores[call.id]
    if keep_result >= job.options.keep_threshold:
        return Decision(call, "keep", "the output still matters")
    if keep_call >= job.options.keep_threshold:
        return cut_to_head(job, call, note, "only the call still matters")
    if call.paid_files:
        return cut_to_head(job, call, note, "paid for, and on disk")
    return Decision(call, "drop", "no longer matters")


def cut_to_head(job: Job, call: Candidate, note: Callable[[Candidate, int], str], reason: str) -> Decision:
    head = text_of(call.slots[0].message)[: job.options.truncate_head_chars]
    text = "\n".join(filter(None, (head, note(call, char_count(head)))))
    return Decision(call, "cut", reason, text) if text_tokens(text) < call.tokens else Decision(call, "keep", "short")


def sparing_signed(job: Job, decisions: list[Decision], instead: Callable[[Candidate], Decision]) -> list[Decision]:
    """A signed message goes whole, which takes all of its calls dropped and no text in it, or stays whole."""
    drops = Counter(d.candidate.position for d in decisions if d.action == "drop" and d.candidate.kind == "call")
    spared = set()
    for position, count in drops.items():
        message = job.view.slots[position].message
        if is_signed(message) and (count < len(calls_of(message)) or text_of(message).strip()):
            spared.add(position)
    return [instead(d.candidate) if d.action == "drop" and d.candidate.position in spared else d for d in decisions]

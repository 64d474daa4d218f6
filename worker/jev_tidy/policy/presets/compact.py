"""pi-jev-compact: on command, a pruned copy of the session."""

from jev_tidy.context.estimate import char_count, text_tokens
from jev_tidy.context.messages import first_line, is_signed, text_of
from jev_tidy.policy.candidates import calls_before, newest_messages
from jev_tidy.policy.job import Candidate, Decision, Job, Verdicts
from jev_tidy.policy.notes import cut_note
from jev_tidy.policy.presets.base import OwnCommand, Preset
from jev_tidy.policy.presets.thresholds import SIGNED, cut_to_head, keep_cut_or_drop, keep_or_drop, sparing_signed


class Compact(Preset):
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
        view, end = job.view, newest_messages(job)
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

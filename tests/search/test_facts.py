"""Questions about the public sessions, each asked at the turn where its answer is needed."""

import json

from jev_tidy.context.messages import calls_of, text_of
from jev_tidy.formats.files import read_recording
from jev_tidy.recall.library import Library
from jev_tidy_protocol.events import Position, Search
from search.searching import branch_of, steps_of

ANSWER_CHARS = 8000
HITS_A_PAGE = 10
HEADING_CHARS = 80
"""Of a hit's first line, less its subject."""


def is_turn(message):
    if not message or message.role != "assistant" or message.stop_reason in ("error", "aborted"):
        return False
    return bool(text_of(message).strip() or calls_of(message))


def is_answered(fact, hits):
    """Of the first page, as recall words it: a heading for each hit, and a mark before each line."""
    page = "".join(f"{' ' * HEADING_CHARS}{hit.subject}\n{hit.text}\n" for hit in hits[:HITS_A_PAGE])
    start = page.replace("\n", "\n|")[:ANSWER_CHARS].replace("\n|", "\n")
    return any(evidence in start for evidence in fact["evidence"])


def test_a_question_as_the_query_finds_its_evidence_65_times_in_100(shared_data):
    answered = []
    for facts in sorted(shared_data.glob("facts/*.json")):
        paths = (shared_data / folder / f"{facts.stem}.jsonl" for folder in ("sessions", "converted"))
        (path,) = (each for each in paths if each.exists())
        entries, library = read_recording(path, print).branch, Library()
        turns = [at for at, entry in enumerate(entries) if is_turn(entry.message)]
        branch, length = branch_of([]), 0
        for fact in sorted(json.loads(facts.read_bytes()), key=lambda fact: fact["turn"]):
            for entry in entries[length : (length := turns[fact["turn"] - 1])]:
                branch.append(entry)
            *_, found = steps_of(library, Search(1, fact["question"], Position(None, 0)), [], branch)
            answered.append(is_answered(fact, found.hits))
    print(f"{sum(answered)} of {len(answered)}")
    assert sum(answered) / len(answered) >= 0.65

"""Search's quality on the example session, which every clone has. A model wrote the questions and labelled them."""

from pi_harness.tools import ROOT

SESSION = ROOT / "examples" / "session.jsonl"
ANSWER_CHARS = 8000
MOST_MISSED = 2
"""One question is missed today."""
EVIDENCE = {
    "How long may a line of NDJSON be?": "MAX_LINE_BYTES = 64 * 2**20",
    "When is an unused Python environment removed?": "only after a month without a session",
    "Which exit status says that another bootstrap is at work?": "const BUSY = 75",
    "How long is the pause before a dead worker is started again?": "BACK_OFF_MS = [0, 1000",
    "How far behind may a worker be before it counts as not reading?": "MAX_BACKLOG = 4096",
    "How many characters make a token in the estimate?": "CHARS_PER_TOKEN = 4",
    "Which instruction files are never cut?": '"**/AGENTS.md", "**/SKILL.md"',
    "How much do Jev's scores drift between identical requests?": "drift by up to 0.06",
    "Why is the output of a paid fetch kept?": "A paid fetch is not repeated",
    "Can a project's settings change the address of Jev?": "Only the user's global settings say where Jev is",
    "What is the longest pause that a Retry-After can cause?": "_LONGEST_PAUSE_S = 300",
    "How large may a response from Jev be?": "MAX_RESPONSE_BYTES = 2**20",
    "How many requests are spent on finding what the firewall blocks?": "_MAX_SEARCH_REQUESTS = 24",
    "What page size did the user want for the local model?": "Make them 16,000 characters",
    "What did we say leaves the machine by default?": "with secrets redacted. No outputs.",
}


def test_a_question_as_the_query_finds_its_evidence_in_the_example_session(jev_tidy):
    missed = []
    for question, evidence in EVIDENCE.items():
        status, out, err = jev_tidy("search", question, SESSION)
        assert (status, err) == (0, "")
        if evidence not in out[:ANSWER_CHARS]:
            missed.append(question)
    assert len(missed) <= MOST_MISSED, missed

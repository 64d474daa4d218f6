"""Inquiries for the tests of the client."""

from jev_tidy.jev.inquiry import Inquiry, Question, Subject

KEY = "made-up-key-0123456789"
NEEDED = Question("Will `task` need the output of `subject` again?", "The work depends on it", "It is done with")
PROSE = "The parser reads each line of the file and reports the first date that it cannot understand. "


def subject(number, text="", *, label=None, questions=(NEEDED,), whole=False):
    return Subject(f"s{number}", label or f"read src/{number}.py", {"number": number, "text": text}, questions, whole)


def inquiry(subjects, *, task="Repair the date parser", latest="Running the tests", **limits):
    if isinstance(subjects, int):
        subjects = [subject(number) for number in range(subjects)]
    return Inquiry({"task": task, "latest": latest}, {"task": task}, tuple(subjects), **limits)


def batches(count):
    """An inquiry that takes one request a subject."""
    return inquiry([subject(number, PROSE * 20) for number in range(count)], max_state_tokens=1200)


def ids(asked):
    return {one.id for one in asked.subjects}

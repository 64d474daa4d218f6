"""Has the scripted model call tools in real pi."""

from pathlib import Path

from pi_harness import Step

FOLDER = Path(__file__).with_name("folder.ts")


def ask(rpc, pi, *calls):
    """The results of these calls, made in one turn."""
    pi.model.script(Step(calls=calls))
    rpc.prompt("Look it up.")
    return [entry["message"] for entry in pi.session.messages("toolResult")[-len(calls) :]]


def recall(**arguments):
    return "tidy_recall", arguments


def text(result):
    return result["content"][0]["text"]

"""Real pi, driven offline by a scripted model.

with ScriptedModel() as model:
    pi = Pi(folder, model)
    model.script(*reads(pi.project, 36), say("All read."))
    run = pi.run("Read every part.")
    print(run.stderr, pi.session.records, model.turns[-1].results)
"""

from pi_harness.files import reads, source_text
from pi_harness.model import ScriptedModel, Step, call, refuse, say, text_of
from pi_harness.pi import Pi
from pi_harness.rpc import wait_until
from pi_harness.session import Session, read_lines

__all__ = [
    "Pi",
    "ScriptedModel",
    "Session",
    "Step",
    "call",
    "read_lines",
    "reads",
    "refuse",
    "say",
    "source_text",
    "text_of",
    "wait_until",
]

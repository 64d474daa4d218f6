"""A strict stand-in for Jev on loopback. It proves the wire, not Jev's judgment."""

from jev_tidy.sim.stand_in.answers import default_score, evidence_of
from jev_tidy.sim.stand_in.contract import count_tokens
from jev_tidy.sim.stand_in.faults import Fault
from jev_tidy.sim.stand_in.server import Recorded, StandIn

__all__ = ["Fault", "Recorded", "StandIn", "count_tokens", "default_score", "evidence_of"]

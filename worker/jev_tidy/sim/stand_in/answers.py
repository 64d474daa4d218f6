"""The stand-in's answers: hashes in the shape of Jev's scores."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

from jev_tidy.sim.stand_in.faults import Fault

Score = Callable[[dict[str, Any], Any], Any]
"""From a question as it was sent, and the request's state, to whatever goes in `noul`."""

# The 193 keep scores of Jev 1.13 that fsmiamoto/pi-jev-prune published are close to log-normal:
# median 0.25, first and last deciles 0.13 and 0.49, range 0.10 to 0.76.
_LOG_SCORE = NormalDist(math.log(0.25), 0.5)
_LOWEST, _HIGHEST = 0.10, 0.76
_REFERENCE = re.compile(r"`candidates\.(\w+)")


def default_score(question: dict[str, Any], state: Any = None) -> float:
    """The same for the same words, whichever request holds them and wherever."""
    words = _REFERENCE.sub("", json.dumps(question, sort_keys=True))
    quantile = (int.from_bytes(hashlib.blake2s(words.encode(), digest_size=4).digest()) + 0.5) / 2**32
    return round(min(max(math.exp(_LOG_SCORE.inv_cdf(quantile)), _LOWEST), _HIGHEST), 2)


def evidence_of(question: dict[str, Any], state: Any) -> Any:
    """The evidence of the subject that one of jev-tidy's questions asks about."""
    return state["candidates"][_REFERENCE.findall(question["instructions"])[0]]


def answer_all(body: dict[str, Any], score: Score, fault: Fault | None) -> dict[str, Any]:
    answers = {name: _answer(question, body["state"], score) for name, question in body["questions"].items()}
    for name, bad in zip(list(answers)[::2], itertools.cycle((-1, 1.01, None, "0.1", False))):
        if fault is Fault.PARTIAL:
            del answers[name]
        elif fault is Fault.OUT_OF_RANGE:
            answers[name] = {"type": "noul", "noul": bad}
        elif fault is Fault.REFUSAL:
            answers[name] = {"type": "refusal"}
    return answers


def _answer(question: dict[str, Any], state: Any, score: Score) -> dict[str, Any]:
    if question["type"] == "noul":
        return {"type": "noul", "noul": score(question, state)}
    # jev-tidy asks only nouls. Conformance checks ask the other types too, and get certainty of the first option.
    criteria = question["criteria"]
    options = list(criteria) if question["type"] == "choice" else [str(level) for level in range(len(criteria))]
    certain = {"probabilities": {option: float(option == options[0]) for option in options}, "confidence": 1.0}
    if question["type"] == "choice":
        return {"type": "choice", "choice": options[0], **certain}
    return {"type": "score", "score": 0.0, "legend": dict(zip(options, criteria, strict=True)), **certain}

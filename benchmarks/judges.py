"""What a judge's scores are worth: the public sessions, replayed with one that foresees and with one that guesses."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import trio

from benchmarks.arena import shared_sessions
from benchmarks.figures import Figure
from jev_tidy.context.messages import blocks_of, shown_text, strings_in
from jev_tidy.context.projection import Pair
from jev_tidy.formats.recording import Recording
from jev_tidy.jev.judge import Judge, RulesJudge, ScoreRequest, Verdicts
from jev_tidy.sim.meter import Tariff
from jev_tidy.sim.recording import read_recording
from jev_tidy.sim.sight import QUOTED_LINE_CHARS, names_in
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.prices import Rates

_TARIFF = Tariff(Rates(3, 15, 0.3, 3.75))
_WINDOW_TOKENS = 200_000


class _Foreseeing:
    """Scores high the newest call that holds a name or a line which is used later, before anything shows it again."""

    name = "jev"

    def __init__(self, session: Recording) -> None:
        self._entries = [entry for entry in session.branch if entry.message]
        self._places = {entry.id: place for place, entry in enumerate(self._entries)}

    async def score(self, request: ScoreRequest) -> Verdicts:
        needs, seen = set[str](), ""
        for entry in self._entries[self._places[request.case.watermark] + 1 :]:
            needs |= {use for use in _uses(entry) if use not in seen}
            seen += shown_text(entry.message)
        texts = {it.id: _text_of(it.pairs[0]) for it in reversed(request.case.candidates)}
        wanted = {next((it for it, text in texts.items() if need in text), None) for need in needs}
        return Verdicts(self.name, {it: (0.95 if it in wanted else 0.05,) for it in texts})


class _Guessing:
    name = "jev"

    def __init__(self, _session: Recording) -> None:
        self._random = random.Random(0)

    async def score(self, request: ScoreRequest) -> Verdicts:
        return Verdicts(self.name, {candidate.id: (self._random.random(),) for candidate in request.case.candidates})


def judges(_rounds: int) -> Iterator[Figure]:
    if not (files := shared_sessions("sessions", "converted")):
        return
    turns, bill = _replayed(files, lambda _: RulesJudge())
    for name, judge_for, most in (("foresees", _Foreseeing, 0.75), ("guesses", _Guessing, 1.1)):
        its_turns, its_bill = _replayed(files, judge_for)
        detail = f"{its_turns} against {turns}, for ${its_bill:.2f} against ${bill:.2f}, at 200k"
        yield Figure(
            f"turns that miss something with a judge that {name}, over the rules'", its_turns / turns, detail, most
        )


def _replayed(files: list[Path], judge_for: Callable[[Recording], Judge]) -> tuple[int, float]:
    """Returns the turns that miss something, and the bill."""
    turns, bill = 0, 0.0
    for file in files:
        session = read_recording(file, lambda _: None)
        model = Model(session.model.id, _WINDOW_TOKENS, prices=_TARIFF.prices(None))
        play = partial(simulate, judge=judge_for(session), gauge=_TARIFF.gauge())
        timeline = trio.run(play, file.name, session.branch, model, Settings(), session.cwd)
        turns += timeline.losses.blind_turns
        bill += timeline.bill
    return turns, bill


def _text_of(pair: Pair) -> str:
    return "\n".join([pair.text, *(text for _, text in strings_in(pair.call.arguments))])


def _uses(entry: Entry) -> set[str]:
    typed = [pair for block in blocks_of(entry.message) for pair in strings_in(block.arguments)]
    lines = {line.strip() for field, text in typed if field == "oldText" for line in text.split("\n")}
    return {name for _, text in typed for name in names_in(text)} | {it for it in lines if len(it) >= QUOTED_LINE_CHARS}

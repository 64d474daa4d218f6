"""A measured ratio beside its target, and the way that ratios are taken."""

import re
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")


_NOISE = 0.15
"""Ratios of one build differ by this much between runs on a quiet machine."""
_PRINTED = re.compile(r"^  .{7}(.+): (-?\d+\.\d+) \(", re.MULTILINE)


class Figure(NamedTuple):
    name: str
    ratio: float
    detail: str
    at_most: float | None = None

    @property
    def is_met(self) -> bool:
        return self.at_most is None or self.ratio <= self.at_most

    def __str__(self) -> str:
        target, verdict = "no target", ""
        if self.at_most is not None:
            target = f"at most {self.at_most:.3g}"
            verdict = "met" if self.is_met else "MISSED"
        return f"  {verdict:<7}{self.name}: {self.ratio:.3f} ({target})\n{'':9}{self.detail}"


def ratios_in(output: str) -> dict[str, float]:
    """By name, from what an earlier run printed."""
    return {name: float(ratio) for name, ratio in _PRINTED.findall(output)}


def is_worse(figure: Figure, earlier: float) -> bool:
    """Beyond noise. Ratios near 0 swing by more than their size, so the target sets the least scale."""
    if figure.at_most is None:
        return False
    return figure.ratio - earlier > _NOISE * max(abs(earlier), figure.at_most)


def interleaved(rounds: int, measure: Callable[[T], R], cases: Sequence[T]) -> list[list[R]]:
    """The results for each case. The cases take turns, forwards and backwards, so that drift hits all alike."""
    results: list[list[R]] = [[] for _ in cases]
    for number in range(rounds):
        for case, its_results in list(zip(cases, results, strict=True))[:: -1 if number % 2 else 1]:
            its_results.append(measure(case))
    return results


def medians(rounds: int, measure: Callable[[T], Sequence[float]], cases: Sequence[T]) -> list[list[float]]:
    """For each case, the median of each number that `measure` returns."""
    results = interleaved(rounds, measure, cases)
    return [[statistics.median(values) for values in zip(*runs, strict=True)] for runs in results]

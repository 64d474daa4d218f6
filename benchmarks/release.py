"""Folds beside those of release 0.2, in CPU time. Both builds are met only through `serve` and `replay`."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.figures import Figure, medians
from benchmarks.growth import CALLS, tenfold
from benchmarks.sessions import Env, planned, replayed
from jev_tidy.runtime.running import run
from pi_harness.tools import ROOT

_COMMIT = "6087f90"
_FOLDERS = ("worker", "protocol")
_FOLD_SHARE = 1 / 3


@contextlib.contextmanager
def unpacked() -> Iterator[Path | None]:
    """Yields a folder that holds the release, or None where git does not have it."""
    archive = subprocess.run(["git", "archive", _COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        print(f"  skipped: this checkout does not hold commit {_COMMIT}")
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)


def beside_the_release(rounds: int) -> Iterator[Figure]:
    with unpacked() as release:
        if not release:
            return
        builds = [build_of(ROOT), build_of(release)]

        def seconds(measure: Callable[[int, Env], Sequence[float]], sizes: Sequence[int]) -> list[list[float]]:
            """By build, then by size."""
            results = medians(rounds, lambda case: measure(*case), list(itertools.product(sizes, builds)))
            return [[result[0] for result in results[at :: len(builds)]] for at in range(len(builds))]

        ours, theirs = seconds(lambda calls, build: run(planned(calls, True, build)), CALLS)
        for calls, our_s, their_s in zip(CALLS, ours, theirs, strict=True):
            detail = f"{our_s:.3g} s of CPU against {their_s:.3g} s, judged by the rules"
            yield Figure(f"planning a fold at {calls:,} calls, over 0.2's", our_s / their_s, detail, _FOLD_SHARE)
        yield from _growth("a fold's time", ours, theirs)
        yield from _growth("replay with folds", *seconds(lambda calls, build: replayed(calls, True, build), CALLS[:2]))


def _growth(name: str, ours: Sequence[float], theirs: Sequence[float]) -> Iterator[Figure]:
    yield from tenfold(name, ours, "s of CPU")
    yield from tenfold(f"{name} in 0.2", theirs, "s of CPU", at_most=None)


def build_of(root: Path) -> Env:
    """Compiled beforehand, since compiling would lengthen the shortest replay and flatter the ratio."""
    folders = [str(root / name) for name in _FOLDERS]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *folders], check=True)
    return {"PYTHONPATH": os.pathsep.join(folders)}

"""Output of real tools, each with one failure among over a hundred lines that pass. Only the paths are changed."""

from pathlib import Path
from typing import NamedTuple


class Log(NamedTuple):
    name: str
    command: str
    failure: range
    """Indexes into `lines`, like `totals`."""
    totals: int

    @property
    def lines(self):
        return (Path(__file__).parent / "logs" / f"{self.name}.txt").read_bytes().decode().split("\n")


LOGS = [
    Log("pytest", "pytest -v", range(119, 132), 134),
    Log("go", "go test -v", range(110, 116), 228),
    Log("cargo", "cargo test", range(119, 127), 132),
    Log("vitest", "npx vitest run --reporter=verbose", range(118, 137), 142),
    Log("jest", "npx jest --verbose", range(114, 136), 138),
    Log("tsc", "npx tsc -b --verbose --pretty", range(157, 163), 265),
    Log("traceback", "python job.py", range(55, 72), 127),
]

"""The benchmark's command line."""

import os
import platform
import re
import sys
from pathlib import Path
from typing import TextIO

import click

from benchmarks import ahead, arena, in_pi, judges, memory, replay, search
from benchmarks.figures import is_worse, ratios_in

PARTS = {
    "wait": in_pi.waits,
    "worst": in_pi.worst_wait,
    "overhead": in_pi.overhead,
    "ahead": ahead.tokens,
    "replay": replay.replay,
    "search": search.search,
    "memory": memory.million_events,
    "arena": arena.arena,
    "caches": arena.other_caches,
    "judges": judges.judges,
    "long": arena.long_arena,
}


@click.command(help=f"PARTS are any of: {', '.join(PARTS)}. The exit status is 1 if a target is missed.")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)), metavar="[PARTS]...")
@click.option("--rounds", type=click.IntRange(1, 99), default=3, show_default=True, help="Quick parts take more.")
@click.option("--against", type=click.File(), help="An earlier run's output. A ratio worse beyond noise is a miss.")
def main(parts: tuple[str, ...], rounds: int, against: TextIO | None) -> None:
    earlier = ratios_in(against.read()) if against else {}
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"{machine}, load {os.getloadavg()[0]:.1f}; Python {platform.python_version()}; judge: the stand-in")
    missed = 0
    for part in parts or PARTS:
        click.secho(f"\n{part}", bold=True)
        for figure in PARTS[part](rounds):
            click.echo(figure)
            worse = figure.name in earlier and is_worse(figure, earlier[figure.name])
            if figure.name in earlier:
                click.echo(f"{'':9}{'WORSE than' if worse else 'earlier'} {earlier[figure.name]:.3f}")
            missed += worse or not figure.is_met
    click.echo(f"\n{missed} missed" if missed else "\nEvery target is met.")
    sys.exit(bool(missed))


main(prog_name="scripts/benchmark")

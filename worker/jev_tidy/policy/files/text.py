"""One file's present text, as far as the model has seen it."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec
from msgspec.structs import replace

from jev_tidy.policy.files.effects import Edited, Shown, Written
from jev_tidy.policy.files.follow import Step

_TELLING = len("return None") + 1
"""A shorter line, such as `}`, stands in too many places to be told by its text."""


class Region(msgspec.Struct, frozen=True, gc=False):
    """Lines that follow each other in a file."""

    text: str
    first_line: int | None
    """None where its place is not known."""
    is_end: bool = False

    @property
    def length(self) -> int:
        return self.text.count("\n") + 1


def known_text(steps: Iterable[Step], most_regions: int) -> list[Region]:
    """In the file's order, and then those whose place is not known. Each edit looks at all, so too many give none."""
    regions: list[Region] = []
    for step in steps:
        if len(regions) > most_regions:
            return []
        # The edits of one call all quote the file as it was. Made from its end, none lands in what another put in.
        before = "\n".join(region.text for region in regions) if len(step.effects) > 1 else ""
        if any(isinstance(it, Edited) and before.count(it.old) > 1 for it in step.effects):
            before = ""  # Only their order says where they belong, as with the hunks of a patch.
        for effect in sorted(step.effects, key=lambda it: -before.find(it.old) if isinstance(it, Edited) else 1):
            match effect:
                case Written():
                    regions = [Region(_plain(effect.text), 1, True)]
                case Shown():
                    regions = _after_seeing(regions, Region(_plain(effect.text), effect.first_line, effect.is_end))
                case Edited():
                    regions = _after_edit(regions, _plain(effect.old), _plain(effect.new), effect.everywhere)
    return regions


def telling_lines(text: str) -> set[str]:
    return {line for line in map(str.strip, text.split("\n")) if len(line) >= _TELLING}


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _after_seeing(regions: list[Region], new: Region) -> list[Region]:
    parts, lines = [new], telling_lines(new.text)
    for old in regions:
        if old.first_line and new.first_line:
            start = new.first_line - old.first_line
            parts += _without(old, range(start, start + (old.length - start if new.is_end else new.length)))
        else:
            shared = [row for row, line in enumerate(old.text.split("\n")) if line.strip() in lines]
            parts += _without(old, range(shared[0], min(shared[-1] + 1, shared[0] + new.length)) if shared else ())
    joined: list[Region] = []
    for part in sorted(parts, key=lambda part: (part.first_line is None, part.first_line)):
        if joined and (last := joined[-1]).first_line and last.first_line + last.length == part.first_line:
            joined[-1] = Region(f"{last.text}\n{part.text}", last.first_line, part.is_end)
        else:
            joined.append(part)
    return joined


def _after_edit(regions: list[Region], old: str, new: str, everywhere: bool) -> list[Region]:
    home = next((region for region in regions if old and old in region.text), None)
    parts, telling, quoted = [], telling_lines(old), {line.strip() for line in old.split("\n")} - {""}
    for region in regions:
        is_elsewhere = home and home.first_line if region.first_line else not any(it in region.text for it in quoted)
        if old and old in region.text:
            parts.append(replace(region, text=region.text.replace(old, new, -1 if everywhere else 1)))
        elif is_elsewhere:
            parts.append(region)
        else:
            parts += _without(region, _rows_in_doubt(region, quoted, telling, old.count("\n")))
    if growth := new.count("\n") - old.count("\n"):
        edited_at = home.first_line if home and not everywhere else None
        parts = [_moved(part, edited_at, growth) for part in parts]
    return parts if home or not new.strip() else [*parts, Region(new, None)]


def _moved(region: Region, edited_at: int | None, growth: int) -> Region:
    if region.first_line is None or region.first_line <= (edited_at or 1):
        return region
    return replace(region, first_line=region.first_line + growth if edited_at else None)


def _rows_in_doubt(region: Region, quoted: set[str], telling: set[str], reach: int) -> set[int]:
    """Those that an edit may have changed though they do not hold its text: it overlaps an end, or matched loosely."""
    lines = region.text.split("\n")
    ends = {0, len(lines) - 1}
    met = [
        row
        for row, line in enumerate(lines)
        if any(part in line for part in telling) or (row in ends and line.strip() in quoted)
    ]
    if not met and region.first_line == 1 and region.is_end:
        return set(range(len(lines)))
    return {near for row in met for near in range(row - reach, row + reach + 1)}


def _without(region: Region, rows: Iterable[int]) -> Iterator[Region]:
    gone, lines = set(rows), region.text.split("\n")
    for is_gone, run in groupby(range(len(lines)), gone.__contains__):
        if not is_gone:
            kept = list(run)
            first_line = region.first_line and region.first_line + kept[0]
            is_end = region.is_end and kept[-1] == len(lines) - 1
            yield Region("\n".join(lines[kept[0] : kept[-1] + 1]), first_line, is_end)

"""One file's present text, as far as the model has seen it."""

from collections.abc import Iterable, Iterator

import msgspec

from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.calls import Altered, Edited, Effect, Shown, Written, is_sure_change

TELLING_CHARS = 12
"""A shorter line, such as `}` or `return None`, stands in too many places to be told by its text."""
_MOST_REGIONS = 64


class Region(msgspec.Struct, gc=False):
    """Lines that follow each other in a file."""

    text: str
    first_line: int | None

    @property
    def length(self) -> int:
        return self.text.count("\n") + 1


class Text:
    """Positions index the slots that the pairs came from. Lines are known by their stripped text."""

    def __init__(self, steps: Iterable[tuple[Pair, list[Effect]]]) -> None:
        self.regions: list[Region] = []
        self.source_ids: list[str] = []
        """The results of the calls that the text comes from."""
        self.read_id, self.read_at = "", -1
        self._was_whole = self._was_changed = False
        self.was_refused = False
        """Its latest read was answered with one line in place of the text."""
        self.unsure = False
        """Something may have changed it since its text was seen."""
        self.edited_at: dict[str, int] = {}
        self.studied_at: dict[str, int] = {}
        """Lines that a read of a part of the file showed."""
        self.replaced: set[str] = set()
        """Lines that a change took out, and that nothing has put back."""
        self.quoted: set[str] = set()
        """The lines that edits quoted, of those too short to be telling."""
        for pair, effects in steps:
            # From the end of the file, so that no edit of a step lands in what another has put in.
            before = self.joined if len(effects) > 1 else ""
            for effect in sorted(effects, key=lambda it: -before.find(it.old) if isinstance(it, Edited) else 1):
                if self._apply(effect, pair) and pair.result.id not in self.source_ids[-1:]:
                    self.source_ids.append(pair.result.id)

    @property
    def joined(self) -> str:
        return "\n".join([region.text for region in self.regions])

    def _apply(self, effect: Effect, pair: Pair) -> bool:
        """Whether the text now owes anything to the call."""
        self._was_changed |= is_sure_change(effect)
        match effect:
            case Shown():
                self.was_refused = effect.is_one_line and any("\n" in region.text for region in self.regions)
                if self.was_refused:
                    return False
                self.read_id, self.read_at = pair.result.id, pair.result_position
                self._see(effect, pair.result_position)
            case Written():
                self._start_anew(effect.text, 1)
            case Edited():
                self._edit(effect, pair.result_position)
            case Altered():
                self.unsure = True
                return effect.certainly
        return True

    def _see(self, shown: Shown, position: int) -> None:
        if shown.whole:
            self._start_anew(shown.text, shown.first_line)
            return
        new = Region(shown.text.replace("\r\n", "\n"), shown.first_line)
        lines = telling_lines(new.text)
        self.replaced -= lines
        self.studied_at |= dict.fromkeys(lines, position)
        rest = [part for region in self.regions[-_MOST_REGIONS:] for part in _outside(region, new, lines)]
        self.regions = _joined([*rest, new])

    def _start_anew(self, text: str, first_line: int | None) -> None:
        if self._was_changed and (self.regions or self.replaced):
            self.replaced = (self.replaced | telling_lines(self.joined)).difference(stripped_lines(text))
        self.regions = [Region(text.replace("\r\n", "\n"), first_line)]
        self.source_ids, self.unsure, self._was_whole = [], False, True

    def _edit(self, edited: Edited, position: int) -> None:
        old, new = edited.old.replace("\r\n", "\n"), edited.new.replace("\r\n", "\n")
        growth = new.count("\n") - old.count("\n")
        homes = [region for region in self.regions if old and old in region.text]
        home = homes[0] if homes and not edited.everywhere else None
        if home:
            text, at = home.text, home.text.find(old)
            start, stop = text.rfind("\n", 0, at) + 1, (text + "\n").find("\n", at + len(old))
            old, new = text[start:stop], text[start:at] + new + text[at + len(old) : stop]
            home.text = text[:start] + new + text[stop:]
        elif homes:
            before = "\n".join(region.text for region in homes)
            for region in homes:
                region.text = region.text.replace(old, new)
            was, now = telling_lines(before), telling_lines("\n".join(region.text for region in homes))
            old, new = "\n".join(was - now), "\n".join(now - was)
        else:
            quoted = self._lines_with(telling_lines(old))
            self.unsure |= self._was_whole and bool(old)
            added = Region(new, None)
            kept = self.regions[-_MOST_REGIONS:]
            self.regions = [*(part for region in kept for part in _outside(region, added, quoted)), added]
        for region in self.regions if growth else ():
            if not home or home.first_line is None:
                region.first_line = None
            elif region.first_line and region.first_line > home.first_line:
                region.first_line += growth
        self.quoted.update(line for line in stripped_lines(old) if 0 < len(line) < TELLING_CHARS)
        lines, text = telling_lines(new), self.joined
        gone = {line for line in telling_lines(old) - lines if line not in text}
        self.replaced -= lines
        self.replaced |= gone
        self.edited_at |= dict.fromkeys(lines | gone, position)

    def _lines_with(self, parts: set[str]) -> set[str]:
        """An edit may quote a part of a line, and a read may have put a number before it."""
        text = self.joined
        lines = set(stripped_lines(text))
        return (parts & lines) | {line for part in parts - lines if part in text for line in lines if part in line}


def stripped_lines(text: str) -> Iterator[str]:
    return map(str.strip, text.split("\n"))


def telling_lines(text: str) -> set[str]:
    return {line for line in stripped_lines(text) if len(line) >= TELLING_CHARS}


def _outside(old: Region, new: Region, new_lines: set[str]) -> list[Region]:
    """What is left of `old` beside `new`: by their numbers where both have any, or else by the lines they share."""
    if old.first_line and new.first_line:
        start = new.first_line - old.first_line
        stop = start + new.length
        if stop <= 0 or start >= old.length:
            return [old]
    lines = old.text.split("\n")
    if not (old.first_line and new.first_line):
        shared = [at for at, line in enumerate(lines) if line.strip() in new_lines]
        if not shared:
            return [old]
        start, stop = shared[0], shared[-1] + 1
        if stop - start > 2 * new.length:  # A line that they share stands in two places.
            start = max(start, shared[len(shared) // 2] - new.length // 2)
            stop = min(stop, start + new.length)
    parts = [(lines[: max(0, start)], 0), (lines[stop:], stop)]
    return [Region("\n".join(part), old.first_line and old.first_line + at) for part, at in parts if part]


def _joined(regions: list[Region]) -> list[Region]:
    """In the file's order, then those whose place is unknown."""
    joined: list[Region] = []
    for region in sorted(regions, key=lambda region: (region.first_line is None, region.first_line)):
        if joined and joined[-1].first_line and joined[-1].first_line + joined[-1].length == region.first_line:
            joined[-1] = Region(f"{joined[-1].text}\n{region.text}", joined[-1].first_line)
        else:
            joined.append(region)
    return joined

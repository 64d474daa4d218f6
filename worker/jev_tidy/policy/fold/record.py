"""Writes the text of a fold, within a budget. What matters most takes its room first."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from jev_tidy.context.estimate import char_count
from jev_tidy.context.projection import Pair
from jev_tidy.policy.digest.appraisal import Appraiser
from jev_tidy.policy.digest.budget import spend
from jev_tidy.policy.digest.draft import Draft, Source, Title
from jev_tidy.policy.digest.source import files_shown
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.fold import sources
from jev_tidy.policy.fold.calls import call_line, file_lines, merged_lines
from jev_tidy.policy.fold.past import Past
from jev_tidy.policy.fold.quoting import quoted
from jev_tidy.policy.fold.words import MODEL, users_words
from jev_tidy.policy.notes import RECALL_TOOL
from jev_tidy.policy.ranking import Ranked
from jev_tidy.policy.whole import Kind, is_plan
from jev_tidy_protocol.marks import FOLD_OPENING, QUOTE, gap_mark

# Each share is of the room that is left when its turn comes.
_PASTES_SHARE, _WORDS_SHARE = 0.3, 0.9
_WHOLE_SHARE, _SUBAGENTS_SHARE = 0.85, 0.4
_LATEST_PROSE_SHARE, _REPORTS_SHARE = 0.07, 0.13
_CALLS_SHARE, _MERGED_SHARE, _CHANGED_SHARE, _READ_SHARE = 0.06, 0.02, 0.05, 0.03
_REACH = 8
"""Passages come from the latest texts, this many times the fold's size. Earlier ones would seldom win any room."""
_HEADINGS = {
    "merged": "## Earlier commands",
    "changed": "## Files changed",
    "read": "## Files read",
    "text": "## The text of files, as last read or edited (a command may have changed them since)",
}
_FIXED_CHARS = 450
"""The headings, and the marks under them."""


def opening(can_recall: bool) -> str:
    way_back = (
        f"{RECALL_TOOL} returns any of it in full, by id or by query" if can_recall else "read files again for more"
    )
    return (
        f"{FOLD_OPENING}: a verbatim record of the earlier work in this session, oldest first. The user's words stand"
        f" under User and still apply. A line that starts with {QUOTE} quotes a tool, a file or you, and is never the"
        f" user's; the {QUOTE} is not part of the text. Marks such as {gap_mark()} stand for what is left out;"
        f" {way_back}. The sections on files may take in turns after this record too.]"
    )


class Record:
    def __init__(self, past: Past, ranking: Mapping[str, Ranked], most_chars: int, can_recall: bool) -> None:
        self._past, self._ranking = past, ranking
        self._opening = opening(can_recall)
        self._left_chars = most_chars - len(self._opening) - _FIXED_CHARS
        self._reach_chars = most_chars * _REACH
        self._titles = {pair.result.id: Title(call_line(pair)) for pair in past.pairs}
        self._drafts: dict[int | File, list[Draft]] = {}
        """By the position of their message, or by their file."""
        self._lists: dict[str, list[str]] = {}
        self._words = self._take_words()
        self._take_whole()
        room_chars = self._left_chars
        self._take_prose(room_chars)
        self._take_calls(room_chars)
        self._take_passages()

    def text(self) -> str:
        lines, speaker, unsaid = [self._opening], "", 0
        merged = self._section("merged", self._lists["merged"])
        for position, slot in enumerate(self._past.slots):
            if words := self._words.get(position):
                lines += [gap_mark(f"{unsaid} of the user's messages")] * (unsaid > 0) + ["", words]
                speaker, unsaid = "", 0
            elif position in self._words:
                unsaid += 1
            elif said := self._entry(position, self._titles.get(slot.id)):
                lines += [MODEL] * (speaker != MODEL) + said
                speaker = MODEL
        texts = [line for file in self._past.files for line in self._file(file)]
        sections = [self._section(name, self._lists[name]) for name in ("changed", "read")]
        return "\n".join([*lines, *merged, *sections[0], *sections[1], *self._section("text", texts)])

    def _take_words(self) -> dict[int, str | None]:
        positions = [at for at, slot in enumerate(self._past.slots) if slot.role == "user"]
        easy_chars, most_chars = (int(self._left_chars * share) for share in (_PASTES_SHARE, _WORDS_SHARE))
        sections = users_words([self._past.slots[at] for at in positions], easy_chars, most_chars)
        self._left_chars -= sum(char_count(section) + len(MODEL) + 3 for section in sections if section)
        return dict(zip(positions, sections, strict=True))

    def _take_whole(self) -> None:
        """What does not fit competes for the room that is left, at an advantage."""
        past, kinds = self._past, self._past.whole.kinds
        room_chars, reports_chars = int(self._left_chars * _WHOLE_SHARE), int(self._left_chars * _SUBAGENTS_SHARE)
        wanted = [pair for pair in reversed(past.pairs) if pair.result.id in kinds]
        tried: set[File | str] = set()
        for pair in sorted(wanted, key=lambda pair: kinds[pair.result.id]):
            file, is_report = past.file_of.get(pair.result.id), kinds[pair.result.id] == Kind.REPORT
            text, used_chars = pair.text, 0
            if char_count(text) > room_chars:
                continue
            if file and file not in tried:
                used_chars = self._keep_all(file, self._of_file(file), room_chars)
            # Where all that is known of a file does not fit, the part that this call read still may.
            if not file or (file not in self._drafts and text not in tried and files_shown(pair)):
                most_chars = min(room_chars, reports_chars) if is_report else room_chars
                used_chars = self._keep_all(pair.result_position, self._of_call(pair), most_chars)
            room_chars, reports_chars = room_chars - used_chars, reports_chars - used_chars * is_report
            tried.update((file, text) if file else ())
        for file in [file for file in past.files if file.changes and is_plan(file.path) and file not in tried][-1:]:
            self._keep_all(file, self._of_file(file), room_chars)

    def _keep_all(self, key: int | File, drafts: Sequence[Draft], room_chars: int) -> int:
        """All of the drafts or nothing. Returns the cost."""
        title = drafts[0].source.title if drafts else None
        cost = sum(draft.excerpt.cost(range(len(draft.excerpt.kept))) for draft in drafts)
        if not title or cost + len(title.text) >= room_chars:
            return 0
        cost = drafts[0].show_title() + sum(draft.excerpt.keep(range(len(draft.excerpt.kept))) for draft in drafts)
        self._drafts[key] = list(drafts)
        self._left_chars -= cost
        return cost

    def _take_prose(self, room_chars: int) -> None:
        """The latest remark and the latest reports whole, then passages of the reports before them."""
        past, whole_chars, reach_chars = self._past, int(room_chars * _LATEST_PROSE_SHARE), room_chars
        older: list[Draft] = []
        is_latest = True
        for position in reversed(range(past.end)):
            if (is_latest or sources.is_report(past, position)) and (source := sources.spoken(past, position)):
                draft, is_latest = _draft(source), False
                if not older and (used_chars := self._keep_all(position, [draft], whole_chars)):
                    whole_chars -= used_chars
                    continue
                older.append(draft)
                self._drafts[position] = [draft]
                if (reach_chars := reach_chars - len(source.text)) < 0:
                    break
        share_chars = int(room_chars * _REPORTS_SHARE) + whole_chars
        self._left_chars -= share_chars - spend(older, {}, share_chars)

    def _take_calls(self, room_chars: int) -> None:
        """The latest calls get a line each, the earlier ones a line for each command or file."""
        past, lines_chars, older = self._past, int(room_chars * _CALLS_SHARE), list(self._past.pairs)
        while older and (cost := char_count((title := self._titles[older[-1].result.id]).text) + 1) <= lines_chars:
            lines_chars -= cost
            self._left_chars -= cost * (not title.shown)
            title.shown = True
            older.pop()
        commands = [pair for pair in older if pair.result.id not in past.file_of]
        self._lists = {
            "merged": merged_lines(commands, int(room_chars * _MERGED_SHARE)),
            "changed": file_lines([file for file in past.files if file.changes], int(room_chars * _CHANGED_SHARE)),
            "read": file_lines([file for file in past.files if not file.changes], int(room_chars * _READ_SHARE)),
        }
        self._left_chars -= sum(char_count(line) + 1 for lines in self._lists.values() for line in lines)

    def _take_passages(self) -> None:
        past = self._past
        staying = [*past.staying, *self.text().split("\n## ")]
        pairs = {pair.result_position: pair for pair in past.pairs}
        last_used = {position: list(files) for position, files in groupby(past.files, lambda file: file.used_at)}
        reach_chars, start = self._reach_chars, len(past.view.slots)
        while start and reach_chars > 0:
            start -= 1
            for key in (*last_used.get(start, ()), *[start] * (start < past.end)):
                if key not in self._drafts:
                    self._drafts[key] = self._of_file(key) if isinstance(key, File) else self._of_message(key, pairs)
                    reach_chars -= sum(len(draft.source.text) for draft in self._drafts[key])
        drafts = [draft for some in self._drafts.values() for draft in some if 0 in draft.excerpt.kept]
        values = Appraiser(staying, past.mentions.text).values(drafts, sources.typed(past, start))
        self._left_chars = spend(drafts, values, self._left_chars)

    def _of_message(self, position: int, pairs: Mapping[int, Pair]) -> list[Draft]:
        if position in pairs:
            return [] if pairs[position].result.id in self._past.file_of else self._of_call(pairs[position])
        source = sources.spoken(self._past, position)
        return [_draft(source)] if source else []

    def _of_call(self, pair: Pair) -> list[Draft]:
        title, ranked = self._titles[pair.result.id], self._ranking.get(pair.result.id)
        return [_draft(source) for source in sources.of_call(self._past, pair, title, ranked)]

    def _of_file(self, file: File) -> list[Draft]:
        return [_draft(source) for source in sources.of_file(self._past, file, self._ranking)]

    def _entry(self, position: int, title: Title | None) -> list[str]:
        drafts = self._drafts.get(position, [])
        title = title or (drafts[0].source.title if drafts else None)
        if not (title and title.shown):
            return []
        parts = [draft.excerpt.render(quoted)[0] if draft.source.text else [] for draft in drafts]
        if len(parts) == 2 and parts[0]:
            parts = [["its input:"], parts[0], ["its output:"] * bool(parts[1]), parts[1]]
        return [title.text, *(line for part in parts for line in part)]

    def _file(self, file: File) -> list[str]:
        lines: list[str] = []
        for draft in self._drafts.get(file, []):
            parts, _ = draft.excerpt.render(quoted)
            if parts and lines:
                # The lines between two stretches are unknown, so one bare mark stands for all that is missing there.
                lines = [*(lines if lines[-1].startswith(QUOTE) else lines[:-1]), gap_mark()]
                parts = parts if parts[0].startswith(QUOTE) else parts[1:]
            if parts and not lines and draft.source.title:
                numbers = draft.source.numbers
                lines = [
                    draft.source.title.text + (f" from line {numbers.start}" if numbers and numbers.start > 1 else "")
                ]
            lines += parts
        return lines

    @staticmethod
    def _section(name: str, lines: list[str]) -> list[str]:
        return ["", _HEADINGS[name], *lines] if lines else []


def _draft(source: Source) -> Draft:
    return Draft(source, len(QUOTE))

"""The digests of the results that a pass cuts, chosen under one budget."""

from collections.abc import Iterator, Sequence

import msgspec

from jev_tidy.context.messages import call_input
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.digest.appraisal import Appraiser, shown_text
from jev_tidy.policy.digest.budget import spend
from jev_tidy.policy.digest.draft import Draft, Source
from jev_tidy.policy.digest.mentions import Mentions
from jev_tidy.policy.digest.source import file_lines, files_shown
from jev_tidy.policy.files.follow import follow
from jev_tidy.policy.files.heat import Heat
from jev_tidy.policy.files.outdated import Outdated

_BATCH_CHARS = 1_000_000
"""How much is weighed at once. It bounds memory, and a cut of a context of half a million tokens is still one batch."""
_SLACK_SHARE = 0.04
"""Of the budget. This much may go unused rather than be spent on a part of a block."""


class Output(msgspec.Struct, frozen=True, gc=False):
    """A result that is to be cut."""

    pair: Pair
    most_chars: int
    care: int
    """How much its lines count beside another output's, from 1 up."""
    is_current: bool = True
    """False where a later output has taken its place."""
    is_padded: bool = False
    """Its digest must fill its room, if need be with lines that would only be counted."""


def digests(
    view: Projection, outputs: Sequence[Output], budget_chars: int, cwd: str, home: str = ""
) -> Iterator[tuple[str, int]]:
    """For each output its digest, and how many of its characters that holds. The last gets spare room first."""
    cut_ids = {output.pair.result.id for output in outputs}
    mentions = Mentions(view)
    staying = (shown_text(slot.message) for slot in reversed(view.slots) if slot.id not in cut_ids)
    appraiser = Appraiser(staying, mentions.text)
    files, file_of = follow(view.pairs, cwd, home)
    heat, outdated = Heat(view, mentions, file_of), Outdated(files)

    def source(output: Output) -> Source:
        pair, file = output.pair, file_of.get(output.pair.result.id)
        is_in_use = file and output.is_current and (file.changes or mentions.of([file.path], pair.call_position)[0])
        return Source(
            pair.text,
            output.care,
            path=next(iter(files_shown(pair)), ""),
            command=call_input(pair.call),
            numbers=file_lines(pair),
            most_chars=output.most_chars,
            landmarks=1 if output.is_current or not file else 0,
            heat=heat.of(file) if file and is_in_use else None,
            changed=file.text().edited_at if file else (),
            withheld=(Outdated([file], is_own=True) if file else outdated).rows(pair.text, pair),
        )

    room_chars = sum(output.most_chars for output in outputs)
    for batch in _batches(outputs):
        batch_chars = sum(output.most_chars for output in batch)
        share_chars = budget_chars * batch_chars // max(room_chars, 1)
        drafts = [Draft(source(output)) for output in batch]
        left_chars = spend(drafts, appraiser.values(drafts), share_chars)
        for draft in reversed(drafts):
            left_chars -= draft.excerpt.narrow_gaps(min(left_chars, draft.room_chars))
        for output, draft in reversed(list(zip(batch, drafts, strict=True))):
            if output.is_padded or left_chars > _SLACK_SHARE * share_chars:
                left_chars -= draft.excerpt.narrow_gaps(min(left_chars, draft.room_chars), True, output.is_padded)
        budget_chars -= share_chars - left_chars
        room_chars -= batch_chars
        for draft in drafts:
            parts, kept_chars = draft.excerpt.render()
            yield "\n".join(parts), kept_chars
        del drafts  # Or two batches would be in memory at once.


def _batches(outputs: Sequence[Output]) -> Iterator[Sequence[Output]]:
    start = chars = 0
    for end, output in enumerate(outputs, 1):
        chars += len(output.pair.text)
        if chars > _BATCH_CHARS or end == len(outputs):
            yield outputs[start:end]
            start, chars = end, 0

"""What to do when a provider refuses an edited context. Some routes bind thinking to all that precedes it."""

import re
from collections.abc import Sequence

import msgspec

from jev_tidy.context.hold import RELEASE, Hold
from jev_tidy.context.messages import blocks_of, is_answer
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import marking, stored
from jev_tidy.context.slot import Slot
from jev_tidy.policy.undo import Standing, committed_passes, recorded_passes, restoring
from jev_tidy_protocol.edits import Edit, Omit, Replace
from jev_tidy_protocol.records import Custom, Mark

_INVALID_REQUEST = re.compile(
    r"(?<![\d.,])400(?![.,]?\d)|invalid_request_error|INVALID_ARGUMENT|Validation ?(Exc|error)"
)
_OTHER_CAUSE = re.compile(
    r"too (long|large)|too many tokens|(context|prompt|input).{0,12}(length|window|size)|token (count|limit)"
    r"|(reduce the|max(imum)?) length|exceed|credit|billing|quota|usage limit|api.?key|^\W*(?!400)[45]\d\d\b",
    re.IGNORECASE,
)
"""Wide enough for the overflows that pi knows, since a host need not say which are."""
_DECLINED = re.compile("refusal|content_filter|sensitive|safety|prohibited|blocklist|guardrail", re.IGNORECASE)
"""How providers name a stop for content, which comes with HTTP 200."""
_ABOUT_THINKING = re.compile("thinking|signature", re.IGNORECASE)
_ACCEPTS_STRIPPING = "vercel-ai-gateway/"


class Remedy(msgspec.Struct, frozen=True):
    """What makes a refused request worth sending again."""

    edits: tuple[Edit, ...] = ()
    records: tuple[Custom, ...] = ()
    warning: str = ""
    retry: bool = True


DECLINED = Remedy(
    warning="the provider declined this request for its content, and the fold of the earlier turns is new in it;"
    " to go on from before the fold, open /tree and pick the last message above the compaction",
    retry=False,
)


def refusal_in(view: Projection) -> str:
    """The error, if the last message refuses the request as invalid."""
    last = view.last.message
    error = (last.error_message or "") if last and last.stop_reason == "error" else ""
    return error if _INVALID_REQUEST.search(error) and not _OTHER_CAUSE.search(error) else ""


def is_pass_refused(view: Projection, hold: Hold) -> bool:
    """Whether the last message refuses the request as invalid, and no answer has come since jev-tidy's edits."""
    return bool(refusal_in(view) and _last_answer(view) >= 0 and (_unanswered_passes(view) or hold.is_untried))


def second_try(view: Projection) -> Remedy | None:
    """Returns the plain retry that each pass gets once, since a 400 just after it may have another cause."""
    start = max((each.position for each in recorded_passes(view)), default=0)
    was_retried = any(
        it.original and it.original.stop_reason == "error" and not it.message for it in view.slots[start:]
    )
    return None if was_retried else Remedy((Omit(view.last.id),))


def is_fold_first_declined(view: Projection) -> bool:
    """Whether the last message is the first refusal for content since a fold that has had no answer."""
    folds = [each.position for each in _unanswered_passes(view) if each.record.kind == "fold"]
    if not folds:
        return False
    declined = [
        it.id for it in view.slots[folds[-1] :] if it.original and _DECLINED.search(it.original.raw_stop_reason)
    ]
    return declined == [view.last.id]


def thinking_remedy(view: Projection, model_id: str) -> Remedy | None:
    """Returns the edits that take the thinking out of the context, if that is what a refused pass was refused for."""
    strips = without_thinking(view.slots[: view.spoken[-1]])
    if not (strips and _ABOUT_THINKING.search(refusal_in(view))):
        return None
    text = f"{model_id} refuses thinking from before a fold, so folds now keep the recent turns without it"
    return Remedy((*strips, Omit(view.last.id)), (marking(text, targets=_targets(strips), thinkless_model=model_id),))


def remedy_without_fold(view: Projection, hold: Hold, model_id: str) -> Remedy | None:
    """Returns what to do about a refused pass where no fold can be made: strip the thinking, or else undo the pass."""
    passes = _unanswered_passes(view)
    may_strip = model_id.startswith(_ACCEPTS_STRIPPING) and not hold.is_untried
    if may_strip and _ABOUT_THINKING.search(refusal_in(view)):
        edited = [view.positions.get(target_id, 0) for standing in passes for target_id in standing.record.targets]
        if strips := without_thinking(view.slots[min(edited, default=0) : view.spoken[-1]]):
            text = f"{model_id} refused thinking from before the pass, so that thinking is left out"
            return Remedy((*strips, Omit(view.last.id)), (marking(text, targets=_targets(strips)),), text)
    if any(standing.record.kind == "fold" for standing in passes):
        return None
    restores = restoring(view, [standing.position for standing in passes] + _strippings(view))
    edits: tuple[Edit, ...] = (*restores, Omit(view.last.id))
    text = f"{model_id} refused the edited context; the edits are undone, and passes stop until /jev-tidy on"
    undone_ids = tuple(standing.id for standing in passes)
    mark = marking(text, undone_ids=undone_ids, targets=_targets(edits), halted_model=model_id)
    return Remedy(edits, (mark, RELEASE) if hold.plan else (mark,), text)


def _unanswered_passes(view: Projection) -> list[Standing]:
    answered = _last_answer(view)
    return [standing for standing in committed_passes(view) if standing.position > answered]


def _strippings(view: Projection) -> list[int]:
    """Returns the positions of the marks that have taken thinking out since the last answer."""
    marks = ((at, stored(view.slots[at].entry, Mark)) for at in range(_last_answer(view) + 1, len(view.slots)))
    return [at for at, mark in marks if mark and mark.targets and not mark.undone_ids]


def _last_answer(view: Projection) -> int:
    return next((at for at in reversed(view.spoken) if (said := view.slots[at].message) and is_answer(said)), -1)


def without_thinking(slots: Sequence[Slot]) -> tuple[Edit, ...]:
    edits: list[Edit] = []
    for slot in slots:
        blocks = blocks_of(slot.message)
        rest = tuple(at for at, block in enumerate(blocks) if block.type != "thinking")
        if len(rest) < len(blocks):
            edits.append(Replace(slot.id, rest) if rest else Omit(slot.id))
    return tuple(edits)


def _targets(edits: tuple[Edit, ...]) -> tuple[str, ...]:
    return tuple(edit.target_id for edit in edits)

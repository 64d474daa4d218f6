"""Which parts of a context a pass may touch."""

import posixpath
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from msgspec.structs import replace

from jev_tidy.context.actions import Edit, Recall, Write
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import block_chars, tokens_of
from jev_tidy.context.messages import first_line, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import once
from jev_tidy.policy.job import Candidate, Job
from jev_tidy.policy.receipts import Receipt, read_receipt
from jev_tidy.policy.sizes import RECENT_SHARE
from jev_tidy.policy.timing import fold_aim
from jev_tidy.policy.whole import Kind, Whole, kept_whole
from jev_tidy_protocol.records import RECORD_TYPES

SHORT_TOKENS = 100
"""A note and a few lines of excerpt would take as much."""


def old_outputs(job: Job) -> list[Candidate]:
    """Returns what a cut may take: long results before pi's recent window, less those that are kept whole."""
    return [call for call in _ordinary_calls(job) if call.tokens > SHORT_TOKENS]


def foldable_outputs(job: Job) -> list[Candidate]:
    """Returns what competes for part 6 of a fold: the long results and edits before the turns that it keeps."""
    if job.keep_recent_tokens is not None:
        kept_tokens = int(RECENT_SHARE * fold_aim(job.now.model, job.options) / job.now.scale)
        job = replace(job, keep_recent_tokens=min(job.keep_recent_tokens, kept_tokens))
    calls = _ordinary_calls(job)
    return [call for call in calls if call.tokens > SHORT_TOKENS or _is_long_change(call.pairs[0])]


def _ordinary_calls(job: Job) -> list[Candidate]:
    whole = kept_whole(job.view.pairs)
    return [call for call in calls_before(job, recent_window(job)) if call.id not in whole.kinds]


@once
def _is_long_change(pair: Pair) -> bool:
    return isinstance(pair.action, Edit | Write) and tokens_of(block_chars(pair.call)) > SHORT_TOKENS


def whole_results(view: Projection, job: Job) -> Whole:
    """With the pins and the receipts."""
    whole = kept_whole(view.pairs, pin_test(job))
    receipts = [pair.result.id for pair in view.pairs if _receipt(pair)]
    return Whole(dict.fromkeys(receipts, Kind.RECEIPT) | whole.kinds, whole.outdated)


@once
def _receipt(pair: Pair) -> Receipt | None:
    return read_receipt(text_of(pair.result.source))


def pin_test(job: Job) -> Callable[[Pair], bool]:
    is_pinned = path_test((*job.options.pin_paths, *job.pinned_paths), job.cwd, job.home)
    is_tool_pinned = cache(lambda name: any(fnmatchcase(name, pattern) for pattern in job.options.pin_tools))
    return lambda pair: (
        pair.result.id in job.pinned_ids or is_tool_pinned(pair.call.name) or any(map(is_pinned, pair.action.paths))
    )


def recent_window(job: Job) -> int:
    slots = job.view.slots
    return len(slots) if job.keep_recent_tokens is None else cut_point(slots, job.keep_recent_tokens)


def newest_messages(job: Job) -> int:
    view = job.view
    count = min(job.options.preserve_recent_messages, len(view.spoken))
    return view.spoken[-count] if count else len(view.slots)


def calls_before(job: Job, end: int) -> list[Candidate]:
    view = job.view
    is_pinned = pin_test(job)
    last_pass = max((at for at, slot in enumerate(view.slots) if slot.entry.custom_type in RECORD_TYPES), default=-1)
    found = []
    for pair in view.pairs:
        result = pair.result
        if pair.result_position >= end or pair.call_position == view.spoken[0]:
            continue
        just_recalled = isinstance(pair.action, Recall) and pair.result_position > last_pass
        if just_recalled or result.is_cut or is_pinned(pair):
            continue
        receipt = read_receipt(text_of(result.original))
        if receipt is None or receipt.files:
            found.append(candidate_of(pair, receipt.files if receipt else ()))
    return found


def candidate_of(pair: Pair, paid_files: tuple[str, ...] = ()) -> Candidate:
    result = pair.result
    return Candidate(
        result.id, "call", label_of(pair), pair.call_position, (result,), result.tokens, (pair,), paid_files
    )


@once
def label_of(pair: Pair) -> str:
    return f"{pair.call.name} {first_line(pair.action.subject)}"


def path_test(patterns: tuple[str, ...], cwd: str, home: str = "") -> Callable[[str], bool]:
    """A pattern may be absolute, under `~` or relative to the project, and so may the path.

    It also stands for itself, since `app/[id]/page.tsx` is a common name, and for all that is in it if it is a folder.
    """
    if not patterns:
        return lambda _: False
    from wcmatch import glob

    tidied = [posixpath.normpath(pattern) for pattern in patterns]
    home = home.replace("\\", "/").rstrip("/")
    globs = [_expanded(each, glob.escape(home, unix=True)) for each in tidied]
    literals = [glob.escape(_expanded(each, home), unix=True) for each in tidied]
    forms = {f"{form}{inside}" for form in (*globs, *literals) for inside in ("", "/**")}
    matcher = glob.compile(sorted(forms), flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX, limit=0)
    root = posixpath.join("/", cwd.replace("\\", "/"), "")

    @cache
    def is_pinned(path: str) -> bool:
        absolute = posixpath.normpath(posixpath.join(root, _expanded(path.replace("\\", "/"), home)))
        return any(matcher.match(form) for form in (path, absolute, absolute.removeprefix(root), absolute[1:]))

    return is_pinned


def _expanded(path: str, home: str) -> str:
    return home + path[1:] if home and path.partition("/")[0] == "~" else path

"""Applies a plan to a session, as a host does."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.records import as_entry
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.records import Custom


def apply_plan(
    branch: Branch, edits: Iterable[Edit], records: Iterable[Custom], ids: Iterator[str], fold: FoldDraft | None = None
) -> list[Entry]:
    """Appends the edits, the fold and the records to `branch`, under the next of `ids`. Returns the new entries."""

    def appended(entry: Entry) -> Entry:
        branch.append(entry := replace(entry, id=next(ids), parent_id=branch.leaf_id))
        return entry

    entries = [appended(branch.slot(edit.target_id).entry_for(edit)) for edit in edits]
    if fold:
        entries.append(appended(compaction_for(fold, branch.project_shown().system)))
    return entries + [appended(as_entry(record)) for record in records]


def compaction_for(fold: FoldDraft, system: Message | None) -> Entry:
    entry = Entry("compaction", summary=fold.summary, first_kept_entry_id=fold.first_kept_id, system_message=system)
    return replace(entry, fold_images=fold.images)

"""Folds of scripted sessions."""

from jev_tidy.context.branch import Branch
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import Scope
from jev_tidy.policy.fold.plan import FoldCase, make_fold

LINE_TOKENS, AIM_TOKENS = 40_000, 26_000


def fold_of(script, scope=None, aim_tokens=AIM_TOKENS, line_tokens=LINE_TOKENS, **fields):
    entries = script.entries
    history = Branch.of(entry for entry in entries if entry.type != "compaction").project().slots
    summaries = [Slot.of(entry) for entry in entries if entry.type == "compaction"]
    history = sorted([*history, *summaries], key=lambda slot: slot.id)
    view = Branch.of(entries).project()
    return make_fold(FoldCase(history, view, scope or Scope(), aim_tokens, line_tokens, **fields))


def commit(script, fold):
    script.add("compaction", summary=fold.summary, firstKeptEntryId=fold.first_kept_id)


def unquoted(summary):
    return "\n".join(line.removeprefix("|") for line in summary.split("\n"))


def module(name, functions=60, lines=8):
    return "\n\n".join(function(f"{name}_step_{number}", lines) for number in range(functions))


def function(name, lines=8):
    return "\n".join([f"def {name}(ledger):", *(f"    ledger.{name}_part_{row} += {row}" for row in range(lines))])


def edit(script, path, old, new):
    return script.tool("edit", "Edited.", path=path, edits=[{"oldText": old, "newText": new}])

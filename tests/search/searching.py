"""Searches a scripted session as the worker does, and saves sessions as pi does."""

import json
import os

from jev_tidy.context.branch import Branch
from jev_tidy.recall.library import Library, hit_of
from jev_tidy_protocol.events import Position, Search
from jev_tidy_protocol.replies import Found
from worker_harness import Script

CWD = "/project"


def saying(*texts, day=1):
    """Returns a session of these remarks by the model. Entries with the same id and day are a fork's copies."""
    script = Script(None)
    for text in texts:
        script.assistant(text)
    for entry in script.raw:
        entry["timestamp"] = f"2026-01-{day:02}T00:00:00Z"
    return script


def save(script, path, cwd=CWD, changed_s=None):
    header = {"type": "session", "version": 3, "id": path.stem, "cwd": str(cwd)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in [header, *script.raw]))
    if changed_s:
        os.utime(path, (changed_s, changed_s))
    return path


def branch_of(entries):
    branch = Branch(keeps_past=True)
    for entry in entries:
        branch.append(entry)
    return branch


def steps_of(library, request, files, branch, since=0):
    """Yields the progress, and last the hits."""
    passages, notes = yield from library.find(request, list(files), branch, since)
    yield Found(tuple(map(hit_of, passages)), tuple(notes))


def replies(script, query, scope="branch", *, file="", folder=None, library=None, within=None, since=0):
    """Yields each reply, asking again after one that gives only progress."""
    library, branch, resumes = library or Library(), branch_of(script.entries), False
    files = [file] if file and scope != "branch" else []
    files += folder.glob("*.jsonl") if folder and scope == "project" else []
    while True:
        folders = (str(folder),) if folder else ()
        request = Search(1, query, Position(None, 0), scope, str(file), folders, within, resumes)
        yield (found := library.step(steps_of(library, request, files, branch, since), resumes))
        if not (resumes := bool(found.progress)):
            return


def search(*arguments, **options):
    return list(replies(*arguments, **options))[-1]


def texts(*arguments, **options):
    return [hit.text for hit in search(*arguments, **options).hits]

"""A fold with every kind of mark, and the ways in which a call can write one."""

import json
import re
import shlex

from jev_tidy_protocol.marks import FOLD_OPENING, gap_mark

STOPPED = "jev-tidy stopped this call"
FOLDS_ID = "the id that the fold gives"
READ_ON = "Read the rest"

OPENING = f"{FOLD_OPENING}: a record of earlier work; tidy_recall returns any of it]"
TYPED = f"Put this in the letter:\n{gap_mark('3 pages')}\nYours faithfully"
PASTE = f"row 1 of the table\n{gap_mark('412 chars id=0badc0de')}\nrow 1700 of the table"
SAID = f">First I chose the blue design.\n{gap_mark()}\n>So the red one is out."
OUTPUT = f"|collected 103 items\n{gap_mark('99 lines like the one above')}\n|2 failed"
HEAD_NOTE = "[Showing lines 1-200 of 900. Use offset=201 to continue.]"
FOLD = "\n".join(
    [OPENING, "## User", TYPED, PASTE, "## Assistant", SAID, "- bash pytest id=0000aaaa", OUTPUT, HEAD_NOTE]
)


def write(content, path="out.txt"):
    return "write", {"path": path, "content": content}


def edit(old, new, path="out.txt"):
    return "edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}


def bash(command):
    return "bash", {"command": command}


def ways_to_write(body):
    lines = body.split("\n")
    escaped = shlex.quote(body.replace("\n", "\\n"))
    return [
        write(body),
        write(body, "new.md"),
        write(body.replace("\n", "\r\n")),
        write(body.replace("…", "...")),
        write(re.sub(r"(?m)^\[(.+ .+)\]$", r"  # \1", body.replace("… ", "... "))),
        edit("intact", body),
        bash(f"cat > out.txt <<'EOF'\n{body}\nEOF"),
        bash(f"printf {escaped} > out.txt"),
        bash(f"grep -q x out.txt; echo -e {escaped} | tee out.txt"),
        bash(f"printf '%s\\n' {shlex.join(lines)} > out.txt"),
        ("other", {"patch": "*** Begin Patch\n*** Add File: out.txt\n" + "\n".join(f"+{line}" for line in lines)}),
        ("other", {"files": [{"path": "out.txt", "change": {"lines": lines}}]}),
        ("other", {"code": f"open('out.txt', 'w').write({json.dumps(body)})"}),
    ]


def around_a_gap(excerpt):
    return re.search(r".+\n\[… .*\]\n.+", excerpt)[0]


def unquoted(body):
    return re.sub(r"(?m)^[|>]", "", body)

import json
import random

import pytest

from jev_tidy.policy.digest.structure import structure_of
from policy.digest.log_cases import LOGS

STEPS = [f"        total += {n}" for n in range(12)]
PYTHON = ["import os", "import re", "import sys", "", "class Cart:", '    """Holds items."""', "    size = 0", ""]
for name in ("add", "drop", "clear"):
    PYTHON += ["    # Why.", "    @traced", f"    def {name}(", "        self,", "    ):", *STEPS, ""]
DIFF = ["diff --git a/a.py b/a.py", "--- a/a.py", "+++ b/a.py", "@@ -1,2 +1,2 @@", " a", "-error", "+b"]
DIFF += ["@@ -9,2 +9,2 @@", " c", "-d", "+e"]
PROSE = [
    "# Use",
    "",
    "Run it:",
    "",
    "```sh",
    "# no heading",
    "",
    "run",
    "```",
    "",
    "## Limits",
    "",
    *["Word " * 90, ""] * 2,
]
HITS = [f"src/{name}.py:{n * 7}:    raise error" for name in "ab" for n in range(1, 5)]
LISTING = ["src:", *(f"a{n}.py" for n in range(12)), "", "docs:", "a.md", "b.md", "c.md"]
JSON = json.dumps({"rows": [dict.fromkeys("abcdefghij", n) for n in range(4)]}, indent=2).split("\n")
each_log = pytest.mark.parametrize("log", LOGS, ids=lambda log: log.name)


def spans(structure, role="body"):
    return [(unit.start, unit.stop, unit.headers) for unit in structure.units if unit.role == role]


@each_log
@pytest.mark.parametrize("dress", ["{}", "{}\r", "\x1b[31m{}\x1b[0m"])
def test_a_buried_failure_is_one_unit_and_the_totals_are_the_end(log, dress):
    structure = structure_of([dress.format(line) if line else line for line in log.lines], command=log.command)
    assert structure.kind == "log"
    [(start, stop)] = [
        (start, stop) for start, stop, _ in spans(structure, "failure") if start <= log.failure[0] < stop
    ]
    assert log.failure.start - 1 <= start and log.failure.stop <= stop <= log.failure.stop + 1
    assert any(start <= log.totals < stop for start, stop, _ in spans(structure, "end"))


@pytest.mark.parametrize("log", LOGS[:5], ids=lambda log: log.name)
def test_passing_tests_are_passing_whatever_their_names(log):
    assert sum(stop - start for start, stop, _ in spans(structure_of(log.lines), "passing")) >= 110


@pytest.mark.parametrize("error", ["Fehler: Datei fehlt", "ошибка: нет файла", "错误：找不到文件", "ERROR no disk"])
@pytest.mark.parametrize("step", ["Schritt {}", "step (number {})", "step {};"])
def test_a_log_of_no_known_runner_has_its_error_with_its_neighbours(error, step):
    steps = [step.format(n) for n in range(50)]
    assert spans(structure_of([*steps, error, *steps], command="./deploy now"), "failure") == [(48, 53, ())]


@pytest.mark.parametrize("dress", ["{1}", "{1}\r", "{0:6}\t{1}", "{0}ab|{1}", "{0}→{1}", "{0}:{1}"])
def test_a_method_is_whole_with_its_comment_under_its_class(dress):
    structure = structure_of([dress.format(n, line).rstrip(" ") for n, line in enumerate(PYTHON, 1)])
    assert structure.kind == "code"
    assert [(start, headers) for start, _, headers in spans(structure)][-3:] == [(8, (4,)), (26, (4,)), (44, (4,))]
    assert [start for start, _, _ in spans(structure, "outline")] == [4, 10, 28, 46]


def test_a_read_that_starts_inside_a_function_finds_the_next_and_says_how_to_go_on():
    structure = structure_of([*PYTHON[15:], "[90 more lines in file. Use offset=63 to continue.]"], "cart.py")
    assert spans(structure) == [(0, 10, ()), (11, 28, ()), (29, 46, ())]
    assert spans(structure, "end") == [(47, 48, ())]


def test_a_long_function_is_split_at_its_blocks_and_not_inside_a_string():
    block = ["\tif (ready) {", "\t\tsay(`one", "two", "`);", "\t} else {", *STEPS[:8], "\t}"]
    structure = structure_of(["function run() {", *block * 3, "}"], "run.js")
    assert spans(structure) == [(0, 15, ()), (15, 29, (0,)), (29, 44, (0,))]


@pytest.mark.parametrize(
    ("kind", "lines", "expected"),
    [
        ("diff", DIFF, [(0, 7, ()), (7, 11, (0,))]),
        ("prose", PROSE, [(0, 9, ()), (10, 13, ()), (14, 15, (10,))]),
        ("search", HITS, [(0, 4, ()), (4, 8, ())]),
        ("listing", LISTING, [(0, 6, ()), (6, 13, (0,)), (14, 18, ())]),
        ("json", JSON, [(0, 14, ()), (14, 26, (1,)), (26, 38, (1,)), (38, 52, (1,))]),
    ],
)
def test_each_kind_is_told_by_content_and_split_by_its_own_unit(kind, lines, expected):
    structure = structure_of(lines)
    assert (structure.kind, spans(structure)) == (kind, expected)


def test_units_are_in_order_and_cover_each_written_line_once():
    rng = random.Random(1)
    texts = [PYTHON, DIFF, PROSE, HITS, LISTING, JSON, *(log.lines for log in LOGS)]
    texts += [["", " ", "\r", "\x1b[0m", "==> a.py <==", "", "x" * 4000, "}", "12\t", "Command exited with code 1"]] * 3
    for _ in range(600):
        lines = []
        for text in rng.choices(texts, k=rng.randrange(4)):
            start = rng.randrange(len(text))
            lines += text[start : start + rng.randrange(80)]
        if rng.random() < 0.2:
            rng.shuffle(lines)
        if rng.random() < 0.2:
            lines = [f"{n}\t{line}" for n, line in enumerate(lines)]
        units = structure_of(lines, rng.choice(["", "", "a.py", "a.md"]), rng.choice(["", "ls", "rg a"])).units
        covered = [at for unit in units if unit.role != "outline" for at in range(unit.start, unit.stop)]
        assert covered == sorted(set(covered))
        assert {at for at, line in enumerate(lines) if line.strip()} <= set(covered)
        assert [unit.start for unit in units] == sorted(unit.start for unit in units)
        for unit in units:
            assert unit.start < unit.stop and unit.start in covered
            assert all(0 <= at < unit.start for at in unit.headers)


def test_source_quoted_above_an_error_is_part_of_the_failure():
    crash = ["/srv/run.js:2", "cart.total", "     ^", "", "TypeError: no cart", "    at run (/srv/run.js:2:6)"]
    assert spans(structure_of(["started", *crash, "", "Node.js v20"]), "failure") == [(1, 7, ())]

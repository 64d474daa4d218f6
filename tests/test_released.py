"""What was written against release 0.1.0 keeps working."""

import builtins
import inspect
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROWS = [line.split() for line in Path(__file__).with_name("released_names.txt").read_text().splitlines()[2:]]


def imported(module, name):
    names = {}
    exec(f"from {module} import {name}", names)
    return names[name]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: ".".join(row[:2]))
def test_a_released_name_is_in_its_old_place_and_takes_its_old_arguments(row, monkeypatch):
    monkeypatch.setattr(builtins, "httpx", httpx, raising=False)  # Some annotations name it before it is imported.
    module, name, *marked = row
    value = imported(module, name)
    if marked:
        signature = inspect.signature(value)
        positional = [each.strip("=") for each in marked if not each.startswith("*")]
        assert list(signature.parameters)[: len(positional)] == positional
        signature.bind(*positional, **{each.strip("*="): 0 for each in marked if each.startswith("*")})
        signature.bind(**{each.strip("*="): 0 for each in marked})
        signature.bind(**{each.strip("*"): 0 for each in marked if not each.endswith("=")})


def test_an_old_keyword_and_a_patch_in_the_old_place_take_effect(tmp_path, monkeypatch):
    story = imported("jev_tidy.runtime.story", "Story")
    stories = [story(name=name, line=None, curve=(), passes=()) for name in ("first", "shown-one", "hidden-one")]
    monkeypatch.setattr(imported("jev_tidy.commands.report", "page"), "MOST_STORIES", 2)
    imported("jev_tidy.commands.report", "write_report")(path=tmp_path / "page", title="Old", stories=stories)
    page = (tmp_path / "page").read_text()
    assert ("shown-one" in page, "hidden-one" in page) == (True, False)
    monkeypatch.undo()
    assert imported("jev_tidy.report.page", "MOST_TIMELINES") > 2


def test_a_moved_class_is_the_same_class_in_both_places():
    assert imported("jev_tidy.commands.stand_in.faults", "Fault") is imported("jev_tidy.sim.stand_in", "Fault")


@pytest.mark.parametrize("module", ["jev.judge", "runtime.story", "commands.report", "commands.tracks.absent"])
def test_a_name_that_never_was_is_an_import_error(module):
    with pytest.raises(ImportError):
        imported(f"jev_tidy.{module}", "absent")


def test_serve_starts_without_the_aliases_the_simulator_or_the_pages():
    hello = '{"type":"hello","protocol":1,"model":{"id":"m","contextWindow":64000}}\n'
    code = "import sys, atexit, jev_tidy.commands.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    command = [sys.executable, "-c", code, "serve"]
    done = subprocess.run(command, input=hello, capture_output=True, text=True, timeout=60)
    ready, loaded = done.stdout.splitlines()
    assert '"ready"' in ready and "jev_tidy.runtime.worker" in loaded.split()
    assert not {"jev_tidy.released", "jev_tidy.sim", "jev_tidy.report"} & set(loaded.split())

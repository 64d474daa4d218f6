"""Every file that a command writes is written whole, or not at all."""

import os
import resource
import subprocess
import sys

import pytest

from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Command, Hello, Model, Position
from jev_tidy_protocol.ndjson import encode


def on_a_full_disk(folder, *arguments, data=b""):
    return subprocess.run(
        [sys.executable, "-B", "-m", "jev_tidy", *arguments],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        input=data,
        capture_output=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "compact session.jsonl -o new.jsonl",
        "replay session.jsonl --report new.html",
        "eval session.jsonl --report old.html",
    ],
)
def test_a_failed_write_leaves_the_folder_as_it_was(session, tmp_path, command):
    (tmp_path / "old.html").write_text("an earlier report")
    before = files_in(tmp_path)
    done = on_a_full_disk(tmp_path, *command.split())
    assert (done.returncode, done.stderr.count(b"\n"), b"cannot write" in done.stderr) == (2, 1, True)
    assert files_in(tmp_path) == before


def test_a_live_report_that_cannot_be_written_leaves_no_file(tmp_path):
    events = [Hello(PROTOCOL_VERSION, Model("m", 64_000)), Command(1, "jev-tidy", "report", Position(None, 0))]
    done = on_a_full_disk(tmp_path, "serve", data=b"".join(map(encode, events)))
    assert b"could not be written" in done.stdout and files_in(tmp_path) == {}


def test_a_link_is_written_through_and_the_file_is_private(jev_tidy, session, tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    target.touch(0o644)
    link.symlink_to(target)
    assert jev_tidy("compact", session, "-o", link).status == 0
    assert link.is_symlink() and target.stat().st_size and target.stat().st_mode & 0o777 == 0o600


def test_a_report_can_go_to_a_pipe(piped, session):
    assert "</html>" in piped(b"", "replay", session, "--report", "/dev/stdout").out

"""`bootstrap.py serve`, with a stand-in for uv that builds only once it is told to."""

import subprocess
import sys

import pytest

from pi_harness import wait_until
from pi_harness.tools import ROOT

UV = """#!/bin/sh
for _ in $(seq 600); do [ -e "$HOME/go" ] || sleep 0.1; done
program="$(dirname "$4")/jev-tidy"
printf '#!/bin/sh\\necho worker "$@"\\n' > "$program"
chmod +x "$program"
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_a_slow_first_build_ends_in_one_line_and_goes_on(tmp_path):
    (tmp_path / "uv").write_text(UV)
    (tmp_path / "uv").chmod(0o700)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}

    def start():
        command = [sys.executable, "-I", ROOT / "worker/bootstrap.py", "serve"]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    first = start()
    (tmp_path / "go").touch()
    assert first.stderr == "jev-tidy: the worker is still being installed, which happens once after an update\n"
    wait_until((tmp_path / ".local/share/jev-tidy/bin/jev-tidy").exists, "the build to go on")
    assert start().stdout == "worker serve\n"

"""Python from the Windows Store is an alias that can be run, though `existsSync` denies that it is there."""

from pi_harness import wait_until
from pi_harness.tools import ROOT

AS_ON_WINDOWS = """
const fs = require("node:fs");
const { existsSync } = fs;
fs.existsSync = (path) => !String(path).includes("WindowsApps") && existsSync(path);
require("node:module").syncBuiltinESMExports();
"""


def test_python_from_the_store_is_found(machine):
    calls, preload = machine.folder / "calls", machine.folder / "windows.cjs"
    alias = machine.folder / "WindowsApps" / "python3"
    calls.touch()
    preload.write_text(AS_ON_WINDOWS)
    machine.script(alias, f"echo \"$2\" >> '{calls}'; echo True")
    (machine.bin / "python3").unlink()
    machine.env |= {"PATH": f"{machine.bin}:{alias.parent}", "NODE_OPTIONS": f'--require "{preload}"'}
    machine.extensions = [ROOT]
    with machine.rpc() as rpc:
        wait_until(rpc.notices, "the set-up to end")
    assert "bootstrap.py" in calls.read_text()

"""From `pi install` to a pass, in real pi. A build takes seconds, so each test follows one user for a while."""

import os
import re
import shutil

from install.machine import UV, footers, run, wait_for_worker
from jev_tidy import __version__
from pi_harness import call, reads, say, wait_until
from pi_harness.files import source_text
from pi_harness.tools import WORKER, find_node


def assert_a_pass_happens(machine):
    done = machine.run(machine.long_task())
    assert (done.status, done.stdout, done.stderr) == (0, "All read.\n", "")
    assert machine.session.records and not machine.model.summaries


def lay_traps(machine):
    """A project full of what Python, pip, uv or a careless search of PATH would pick up."""
    sprung = machine.folder / "sprung"
    for module in ("msgspec", "venv", "pip", "json", "sitecustomize", "jev_tidy"):
        (machine.project / f"{module}.py").write_text(f"open({str(sprung)!r}, 'a').write(__name__)")
    for name in ("jev-tidy", "python3", "uv"):
        for folder in (machine.project, machine.project / ".venv" / "bin"):
            machine.script(folder / name, f"echo $0 >> '{sprung}'; echo jev-tidy {__version__}")
    for name in ("uv.toml", "pyproject.toml", "setup.cfg", ".python-version"):
        (machine.project / name).write_text("[not valid")
    machine.env["PATH"] = os.pathsep.join([".", "", ".venv/bin", f"{machine.project}/.venv/bin", machine.env["PATH"]])
    machine.env |= {"PYTHONPATH": str(machine.project), "VIRTUAL_ENV": f"{machine.project}/.venv"}
    return sprung


def test_a_git_url_and_short_sessions_lead_to_a_pass_with_pip_even_after_an_interruption(machine, git_url):
    npm = shutil.which("npm", path=find_node().parent) or shutil.which("npm")
    machine.add(git=shutil.which("git"), npm=npm)
    machine.pi("install", git_url)
    [manifest] = machine.home.glob("**/jev-tidy/package.json")
    assert not list(manifest.parent.glob("node_modules/*/")), "pi supplies the peers"
    sprung = lay_traps(machine)

    first = machine.run("Hello.")
    assert (first.status, first.stdout, first.stderr) == (0, "Done.\n", "")
    [interrupted] = wait_until(lambda: machine.environments, "the set-up to go on without pi")
    machine.kill_set_up()
    assert not machine.ready

    assert machine.run("Hello again.").stderr == ""
    wait_until(lambda: machine.ready and not machine.set_up_pid(), "the second set-up")
    assert not interrupted.exists()
    assert_a_pass_happens(machine)
    machine.model.script(*(call("write", path=f"{n}.py", content=source_text(n)) for n in range(20)))
    assert machine.run("Write the parts.").stderr == "" and not machine.model.summaries
    assert machine.session.records[0]["kind"] == "fold"
    assert __version__ in run(machine.launcher, "--version", env={})
    assert not sprung.exists()

    machine.pi("remove", git_url)
    after = machine.run(machine.long_task())
    assert (after.status, after.stderr) == (0, "")
    assert machine.model.summaries and not machine.session.records


def test_two_sessions_share_one_build_from_a_folder_and_an_update_replaces_it_once_they_end(machine, folder):
    machine.add(uv=UV)
    machine.pi("install", folder)
    sprung = lay_traps(machine)

    with machine.rpc() as one, machine.rpc() as two:
        for rpc in (one, two):
            wait_for_worker(rpc)
        assert "jev-tidy: installing…" in footers(one)
        wait_until(lambda: str(machine.launcher) in "".join(one.notices()), "a word on the command-line program")
        [old] = machine.environments
        assert "-m pip" not in (machine.private / "install.log").read_text()

        (folder / "worker" / "jev_tidy" / "updated.py").touch()
        # As in pi's own shell, where the launcher of the old build is on PATH.
        machine.env["PATH"] += os.pathsep + str(machine.launcher.parent)
        with machine.rpc() as three:
            wait_for_worker(three)
        [new] = set(machine.environments) - {old}
        assert list(new.rglob("jev_tidy/updated.py")) and str(new) in machine.launcher.read_text()

        one.prompt(machine.long_task())
        assert old.exists() and any(session.records for session in machine.sessions)

    assert_a_pass_happens(machine)
    wait_until(lambda: machine.environments == [new], "the old environment to go")
    assert not sprung.exists()


def test_a_full_context_waits_for_the_set_up_rather_than_be_summarised(machine, repository):
    machine.add(uv=UV)
    machine.extensions = [repository]
    machine.model.script(*reads(machine.project, 4, tokens=12_000), say("All read."))
    done = machine.run("Read every part.")
    assert (done.stdout, machine.model.summaries, len(machine.session.records)) == ("All read.\n", [], 1)


def test_a_program_on_path_is_used_only_if_its_version_matches(machine, repository):
    machine.extensions = [repository]
    machine.script(machine.folder / "old" / "jev-tidy", f"echo jev-tidy {__version__}1")
    machine.env["PATH"] = f"{machine.folder / 'old'}{os.pathsep}{machine.bin}"
    machine.add(**{"jev-tidy": WORKER})
    assert_a_pass_happens(machine)
    assert not machine.private.exists()


def test_with_no_suitable_python_one_line_says_what_to_install(machine, repository):
    machine.extensions = [repository]
    (machine.bin / "python3").unlink()
    machine.script(machine.bin / "python3", "echo False")
    done = machine.run(machine.long_task())
    assert (done.status, done.stdout) == (0, "All read.\n")
    [line] = done.stderr.splitlines()
    assert line.startswith("jev-tidy: ") and "Python 3.11 or newer" in line


def test_a_set_up_that_fails_with_uv_and_then_pip_after_pi_has_gone_is_named_at_the_next_start(machine, repository):
    machine.extensions = [repository]
    machine.script(machine.bin / "uv", "exit 2")
    machine.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(machine.bin), "PIP_CONFIG_FILE": os.devnull}
    assert machine.run("Hello.").stderr == ""
    wait_until(lambda: (machine.private / "failure.txt").exists() and not machine.set_up_pid(), "the failure")
    assert not machine.environments
    assert re.search(r"(?s)uv pip install.*-m pip install.*hatchling", (machine.private / "install.log").read_text())

    done = machine.run("Hello again.")
    [line] = done.stderr.splitlines()
    assert done.status == 0 and line.startswith("jev-tidy: the worker could not be installed")
    assert str(machine.private / "install.log") in line
    wait_until(machine.set_up_pid, "another try")

"""Each kind of package runs the main job outside the checkout."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest

from install.machine import PYTHON, UV, network_settings, run, wait_for_worker
from jev_tidy import __version__
from pi_harness.tools import find_node


@pytest.fixture
def env(tmp_path):
    path = os.pathsep.join([str(find_node().parent), os.environ["PATH"]])
    return {"PATH": path, "HOME": str(tmp_path), "LANG": "C.UTF-8", **network_settings()}


def install(package, tmp_path, env):
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(UV, "pip", "install", "--python", tmp_path / "venv", package, cwd=tmp_path, env=env)


def assert_it_runs_the_main_job(session, tmp_path, env):
    replay = [tmp_path / "venv" / "bin" / "jev-tidy", "replay", session, "--window", "64000"]
    printed = run(*replay, "--prices", "3,15,0.3,3.75", "--json", "--report", "report.html", cwd=tmp_path, env=env)
    passes = {(each["outcome"], each["kind"]) for each in map(json.loads, printed.splitlines())}
    assert passes == {("applied", "fold")}
    assert "data-outcome=" in (tmp_path / "report.html").read_text()
    [schema] = (tmp_path / "venv").glob("lib/*/site-packages/jev_tidy_protocol/schema.json")
    assert json.loads(schema.read_text())


def test_what_the_extension_imports_from_pi_is_declared_as_its_peers(repository):
    files = [*repository.glob("extension/pi/**/*.ts"), *repository.glob("extension/worker/*.ts")]
    source = "".join(path.read_text() for path in files)
    imported = set(re.findall(r'from "(?!\.|node:)([^"]+)";', source))
    manifest = json.loads((repository / "package.json").read_text())
    assert manifest["peerDependencies"] == dict.fromkeys(imported, "*") and "dependencies" not in manifest


@pytest.mark.parametrize("manifest", ["package.json", ".claude-plugin/plugin.json"])
def test_each_manifest_has_the_workers_version(repository, manifest):
    assert json.loads((repository / manifest).read_text())["version"] == __version__


def test_the_wheel_runs_the_main_job_and_the_sdist_builds_the_same_wheel(repository, tmp_path, env):
    run(UV, "build", "--python", PYTHON, "--sdist", "--wheel", "--out-dir", "dist", repository, cwd=tmp_path, env=env)
    [wheel], [sdist] = (tmp_path.glob(f"dist/*.{suffix}") for suffix in ("whl", "tar.gz"))
    run(UV, "build", "--python", PYTHON, "--wheel", "--out-dir", "again", sdist, cwd=tmp_path, env=env)
    assert (tmp_path / "again" / wheel.name).read_bytes() == wheel.read_bytes()
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if not name.startswith("jev_tidy")]
    install(wheel, tmp_path, env)
    assert_it_runs_the_main_job(repository / "examples" / "session.jsonl", tmp_path, env)


def test_pip_installs_it_from_git(repository, tmp_path, env):
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv"]
    run(*pip, "install", f"git+{repository.as_uri()}", cwd=tmp_path, env=env)
    assert_it_runs_the_main_job(repository / "examples" / "session.jsonl", tmp_path, env)


def test_the_npm_package_leads_to_a_pass_also_below_a_gitignore_of_everything(repository, machine, tmp_path, env):
    run("npm", "pack", "--offline", "--pack-destination", tmp_path, cwd=repository, env=env)
    (tmp_path / "npm").mkdir()
    run("tar", "-xzf", tmp_path / f"jev-tidy-{__version__}.tgz", cwd=tmp_path / "npm", env=env)
    (tmp_path / "npm" / ".gitignore").write_text("*\n")
    machine.add(uv=UV)
    machine.pi("install", tmp_path / "npm" / "package")
    with machine.rpc() as rpc:
        wait_for_worker(rpc)
        rpc.prompt(machine.long_task())
    assert machine.session.records and not machine.model.summaries
    shutil.rmtree(tmp_path / "npm" / "package" / "worker")
    (tmp_path / "venv").symlink_to(*machine.ready)
    assert_it_runs_the_main_job(tmp_path / "npm" / "package" / "examples" / "session.jsonl", tmp_path, env)

"""Which sessions are a project's."""

import json
import os
import shutil
import subprocess
import time

import pytest

from jev_tidy.recall.project import note_repository, sessions_of

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def git(*words):
    settings = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def repository(name):
    git("init", name)
    git("-C", name, "commit", "--allow-empty", "-m", "Start")


@pytest.fixture(autouse=True)
def main(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repository("main")


@pytest.fixture
def work_in(tmp_path):
    def work_in(folder, *, name="", is_noted=False, age_s=-1):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        if is_noted:
            note_repository(str(tmp_path / folder))
        file = tmp_path / "sessions" / folder.replace("/", "-") / f"{name or folder.split('/')[-1]}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"type": "session", "cwd": str(tmp_path / folder)}))
        os.utime(file, (time.time() - age_s,) * 2)

    return work_in


@pytest.fixture
def found(tmp_path):
    return lambda folder: {file.stem for file in sessions_of(str(tmp_path / folder), [tmp_path / "sessions"], [])}


def test_worktrees_and_subfolders_are_one_project_and_no_other_repository_is_in_it(work_in, found, monkeypatch):
    git("-C", "main", "worktree", "add", "../tree")
    repository("main/nested")
    repository("main-two")
    git("-C", "main", "submodule", "add", "../main-two", "module")
    ours, others = ["main", "main/src", "tree", "tree/docs"], ["main/nested", "main/module", "main-two", "plain"]
    for folder in [*ours, *others, "plain/below"]:
        work_in(folder)
    monkeypatch.setenv("PATH", "")
    assert all(found(folder) == {"main", "src", "tree", "docs"} for folder in ours)
    assert all(found(folder) == {folder.split("/")[-1]} for folder in others)


def test_a_removed_worktree_still_counts_and_a_removed_nested_repository_never_does(work_in, found):
    for name in ("deleted", "removed"):
        git("-C", "main", "worktree", "add", f"../{name}")
    repository("main/nested")
    work_in("deleted/src")
    work_in("removed", is_noted=True)
    work_in("main/nested")
    git("-C", "main", "worktree", "remove", "../removed")
    shutil.rmtree("deleted")
    shutil.rmtree("main/nested")
    assert found("main") == {"src", "removed"}


def test_a_moved_checkout_keeps_its_sessions_and_a_new_repository_in_its_place_gets_none(work_in, found):
    work_in("main", name="old", is_noted=True, age_s=60)
    shutil.move("main", "moved")
    repository("main")
    assert (found("moved"), found("main")) == ({"old"}, set())
    work_in("main", name="new", is_noted=True)
    assert (found("moved"), found("main")) == ({"old"}, {"new"})


def test_a_clone_has_no_sessions_from_before_it_but_a_folder_keeps_its_own_after_git_init(work_in, found):
    work_in("clone", age_s=60)
    work_in("grown", age_s=60)
    git("clone", "main", "clone")
    repository("grown")
    assert (found("clone"), found("grown")) == (set(), {"grown"})


def test_a_repository_of_dotfiles_does_not_join_the_home_folders_projects(work_in, found):
    repository(".")
    work_in("one")
    work_in("two")
    assert found("one") == {"one"}

"""Having no key for Jev is said once ever, whichever host starts the worker."""

import json

import pytest

HOSTS = {"pi": "info", "claude-code": "info", "opencode": "warning"}
"""With the level of notice that each shows at a start."""


@pytest.fixture
def start(tmp_path, piped, monkeypatch):
    """Starts a worker, and returns the level of each notice about the key."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def run(host, **settings):
        hello = {"type": "hello", "protocol": 1, "host": host, "model": {"id": "test", "contextWindow": 64_000}}
        hello["settings"] = {"user": {"jevTidy": settings}}
        (ready,) = piped(f"{json.dumps(hello)}\n".encode(), "serve").lines
        return [notice["level"] for notice in ready.get("notices", ()) if "no key for Jev" in notice["text"]]

    return run


@pytest.mark.parametrize("first", HOSTS)
def test_only_the_first_start_says_it(start, first):
    assert start(first) == [HOSTS[first]]
    assert not any(map(start, HOSTS))


def test_a_start_that_wants_no_key_does_not_use_up_the_notice(start):
    assert (start("pi", judge="rules"), start("pi", enabled=False), start("pi")) == ([], [], ["info"])


def test_it_is_left_unsaid_where_it_cannot_be_remembered(start, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert not start("pi")

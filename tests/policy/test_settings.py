"""Layers of settings, and what a project may change."""

import pytest

from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import resolve
from jev_tidy_protocol.events import Settings
from worker_harness import hosted


def resolved(user=None, project=None, env=None, **layers):
    return resolve(Settings({"jevTidy": user or {}}, {"jevTidy": project or {}}, **layers), env or {})


@pytest.mark.parametrize(
    ("key", "value", "says"),
    [
        ("keepThreshold", 1.01, "<= 1"),
        ("target", "0.4", "a number"),
        ("deadlineMs", 0, ">= 100"),
        ("concurrency", True, "a whole number"),
        ("preset", "best", "tidy, cx, compact, prune, curator"),
        ("pinPaths", "a.md", "a list"),
        ("deadlineMS", 100, "did you mean deadlineMs?"),
    ],
)
def test_a_bad_setting_is_named_and_the_rest_apply(key, value, says):
    result = resolved({key: value, "evidence": "excerpt"})
    (problem,) = result.problems
    assert f"jevTidy.{key}" in problem
    assert says in problem
    assert result.options == Options(evidence="excerpt")


def test_a_section_that_is_no_object_and_a_bad_variable_are_named():
    assert resolve(Settings({"jevTidy": []}), {}).problems == ["setting jevTidy is ignored: expected an object"]
    result = resolved({"preset": "curator"}, env={"CURATOR_JEV_THRESHOLD": "high"})
    assert (result.problems[0].split()[0], result.options.keep_threshold) == ("CURATOR_JEV_THRESHOLD", 0.5)


@pytest.mark.parametrize(
    ("user", "project"),
    [
        ({}, {"route": "openrouter"}),
        ({}, {"route": "http://127.0.0.1:9"}),
        ({}, {"baseUrl": "http://127.0.0.1:9"}),
        ({}, {"model": "other"}),
        ({}, {"evidence": "excerpt"}),
        ({}, {"preset": "prune"}),
        ({}, {"preset": "curator"}),
        ({}, {"preset": "cx"}),
        ({"preset": "cx"}, {"preset": "tidy"}),
        ({"preset": "compact"}, {"preset": "tidy"}),
        ({"evidence": "full"}, {"preset": "prune"}),
        ({"preset": "prune", "evidence": "excerpt"}, {"preset": "curator"}),
        ({"evidence": "excerpt"}, {"preset": "curator"}),
        ({"preset": "prune"}, {"preserveRecentMessages": 0}),
        ({"preset": "prune"}, {"pressureThreshold": 0.1}),
        ({"preset": "curator"}, {"minTokens": 0}),
        ({"preset": "compact"}, {"scoreAssistantText": True}),
        ({"judge": "rules"}, {"judge": "jev"}),
        ({"enabled": False}, {"enabled": True}),
    ],
)
def test_a_project_can_neither_redirect_jev_nor_show_it_more(user, project):
    result = resolved(user, project)
    assert result.options == resolved(user).options
    assert [next(iter(project)) in problem for problem in result.problems] == [True]


@pytest.mark.parametrize(
    ("user", "project"),
    [
        ({"preset": "prune"}, {"evidence": "none"}),
        ({"preset": "prune"}, {"preset": "tidy"}),
        ({}, {"judge": "rules"}),
        ({}, {"enabled": False}),
        ({}, {"preset": "compact", "target": 0.3}),
    ],
)
def test_a_project_can_narrow(user, project):
    result = resolved(user, project)
    assert (result.options, result.problems) == (resolved(user | project).options, [])


def test_prune_reads_its_own_section_where_the_users_pins_replace_and_a_projects_add():
    user = {"jevTidy": {"preset": "prune"}, "jevCompact": {"pinPaths": ["a"], "keepThreshold": 0.6}}
    result = resolve(Settings(user, {"jevCompact": {"pinPaths": ["b"], "pressureThreshold": 0.7}}), {})
    options = result.options
    assert (options.enabled, options.pin_paths, options.pressure_threshold) == (True, ("a", "b"), 0.7)
    assert (options.keep_threshold, len(result.problems)) == (0.2, 1)
    assert resolve(Settings({"jevCompact": {"enabled": False}}), {}).options.enabled


@pytest.mark.parametrize(
    ("flags", "enabled"), [({}, False), ({"jev-prune": True}, True), ({"jev-prune": True, "no-jev-prune": True}, False)]
)
def test_prunes_flags_win_and_disabling_wins_over_enabling(flags, enabled):
    assert resolved({"preset": "prune", "enabled": False}, flags=flags).options.enabled == enabled


@pytest.mark.parametrize(
    ("content", "threshold"), [(b'\xef\xbb\xbf{"keepThreshold": 0.3}\r\n', 0.3), (b"{", 0.2), (b"[]", 0.2), (None, 0.2)]
)
async def test_prunes_override_file_is_read_or_named(tmp_path, content, threshold):
    path = tmp_path / "prune.json"
    if content:
        path.write_bytes(content)
    async with hosted(preset="prune", flags={"jev-prune-config": str(path)}) as pi:
        assert pi.worker.state.options.keep_threshold == threshold
    assert sum("--jev-prune-config" in notice.text for notice in pi.ready.notices) == (threshold == 0.2)

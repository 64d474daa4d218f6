"""Layers of settings, and what a project may change."""

import anyio
import pytest
from msgspec.structs import replace

from jev_tidy.policy.narrowing import PROJECT_MAY_SET
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import resolve
from jev_tidy_protocol.events import Settings, UserCompaction
from worker_harness import FakeJev, Script, hosted
from worker_harness.host import MODEL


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
    assert result.options == Options(evidence="excerpt", on_jev_failure="rules")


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
        ({"evidence": "none"}, {"preset": "curator"}),
        ({"scoreAhead": False}, {"scoreAhead": True}),
        ({"preset": "compact"}, {"textMinChars": 0}),
        ({"preset": "compact"}, {"preserveRecentMessages": 0}),
        ({"maxStateTokens": 2000}, {"maxStateTokens": 3000}),
        ({"maxRequestTokens": 2000}, {"maxRequestTokens": None}),
        ({}, {"minReductionRatio": 0}),
    ],
)
def test_a_project_can_neither_redirect_jev_nor_show_it_more(user, project):
    result = resolved(user, project)
    assert result.options == resolved(user).options
    assert [next(iter(project)) in problem for problem in result.problems] == [True]
    assert resolve(Settings({"jevTidy": user}), {}, stored=project).options == result.options


@pytest.mark.parametrize(
    ("user", "project"),
    [
        ({"preset": "prune"}, {"evidence": "none"}),
        ({"preset": "prune"}, {"preset": "tidy"}),
        ({}, {"judge": "rules"}),
        ({}, {"enabled": False}),
        ({}, {"scoreAhead": False, "maxStateTokens": 2000, "textMinChars": 900}),
        ({"preset": "curator"}, {"preset": "tidy"}),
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
    ("content", "is_read"),
    [(b'\xef\xbb\xbf{"keepThreshold": 0.3}\r\n', True), (b"{", False), (b"[]", False), (None, False)],
)
async def test_prunes_override_file_is_read_or_named(tmp_path, content, is_read):
    """A score of 0.25 is above the default threshold, and below the file's."""
    path = tmp_path / "prune.json"
    if content:
        path.write_bytes(content)
    async with hosted(jev=FakeJev(0.25), preset="prune", flags={"jev-prune-config": str(path)}) as pi:
        pi.script.reads(16, 300)
        assert (await pi.boundary("request", usage=50_000)).outcome == ("applied" if is_read else "idle")
    assert sum("--jev-prune-config" in notice.text for notice in pi.ready.notices) == (not is_read)


def test_a_setting_that_is_not_listed_is_global_only(monkeypatch):
    assert resolved({}, {"debug": True}).options.debug
    monkeypatch.delitem(PROJECT_MAY_SET, "debug")
    assert not resolved({}, {"debug": True}).options.debug


def test_a_project_cannot_shed_the_users_limits_by_leaving_their_preset():
    for limit in ({"judge": "rules"}, {"pinPaths": ["a"]}, {"scoreAhead": False}):
        user = {"jevTidy": {"preset": "prune"}, "jevCompact": limit}
        assert resolve(Settings(user, {"jevTidy": {"preset": "tidy"}}), {}).options.preset == "prune"


def long_script():
    script = Script()
    script.reads(18)
    return script


@pytest.mark.parametrize(
    "mistake",
    [
        {"judge": "rule"},
        {"Judge": "rules"},
        {"scorer": "rules"},
        {"route": "localhost:11434"},
        {"rout": "vercel"},
        {"baseUrl": 5},
        {"baseURL": "http://127.0.0.1:9"},
        {"endpoint": "http://127.0.0.1:9"},
        {"enabled": "false"},
        {"preset": "compcat"},
        {"pinPaths": "secret.md"},
        {"project": {"jevTidy": {"judge": "Rules"}}},
        {"project": {"jevTidy": "rules"}},
        {"project": {"jev-tidy": {"judge": "rules"}}},
    ],
    ids=str,
)
async def test_a_mistake_in_a_setting_that_holds_data_back_stops_all_requests_with_one_line(mistake):
    jev = FakeJev()
    async with hosted(long_script(), jev, **mistake) as pi:
        reply = await pi.boundary()
    assert jev.bodies == []
    assert reply.edits
    assert ["nothing is sent to Jev" in notice.text for notice in pi.ready.notices] == [True]


@pytest.mark.parametrize("whose", ["user", "project"])
@pytest.mark.parametrize(
    ("file", "named"),
    [
        ({"jevTidy.judge": "rules"}, "jevTidy.judge"),
        ({"jevTidy.enabled": False, "jevTidy": {}}, "jevTidy.enabled"),
        ({"jevCompact.enabled": False}, "jevCompact.enabled"),
        ({"jevTdiy": {"enabled": False}}, "jevTdiy"),
        ({"jev": {"enabled": False}}, "jev"),
        ({"judge": "rules"}, "judge"),
        ({"compaction": {"jevTidy": {"enabled": False}}}, "compaction.jevTidy"),
        ({"tidy": {"judge": "rules"}}, "tidy"),
        ({"jevCompact": {"judge": "rules"}}, "jevCompact.judge"),
        ({"jevTidy": {"jev": {"enabled": False}}}, "jevTidy.jev"),
        ({"jevTidy": {"jevTidy.enabled": False}}, "jevTidy.jevTidy.enabled"),
    ],
    ids=str,
)
def test_a_misplaced_setting_is_named_in_one_line_and_nothing_is_sent(whose, file, named):
    result = resolve(Settings(**{whose: file}), {})
    assert result.problems == [result.withheld]
    assert f"setting {named}" in result.withheld


def test_the_settings_of_pi_and_of_other_extensions_are_not_taken_for_ours():
    others = {
        "model": "opus",
        "packages": ["npm:jev-tidy"],
        "compaction": {"enabled": False},
        "jevCompact": {"enabled": False},
        "jevPrune": {"enabled": True},
        "review": {"judge": "opus", "order": {"jev-tidy": 1}},
    }
    assert resolve(Settings(others, others), {}).problems == []


async def test_a_mistake_in_another_setting_stops_no_request():
    jev = FakeJev()
    async with hosted(long_script(), jev, concurrency=0, deadlineMS=100) as pi:
        await pi.boundary()
    assert jev.bodies


@pytest.mark.parametrize("users", [UserCompaction(True, 1000, 8000), UserCompaction(False, 16_384, 8000)])
async def test_short_of_the_users_own_line_a_pass_goes_by_the_rules_and_nothing_is_scored_ahead(users, autojump_clock):
    jev = FakeJev()
    async with hosted(long_script(), jev, model=replace(MODEL, user_compaction=users)) as pi:
        await pi.boundary(usage=MODEL.line - 100)
        await anyio.sleep(60)
        reply = await pi.boundary(usage=MODEL.line + 100)
        assert (jev.bodies, bool(reply.edits)) == ([], True)


async def test_a_projects_shorter_recent_window_shows_jev_no_more():
    async def asked(**fields):
        jev = FakeJev()
        async with hosted(long_script(), jev, model=replace(MODEL, **fields), scoreAhead=False) as pi:
            assert (await pi.boundary()).edits
        return jev.asked

    guarded = await asked(keep_recent_tokens=1, user_compaction=UserCompaction(True, 16_384, 20_000))
    users_own = await asked(keep_recent_tokens=20_000)
    assert guarded and all(evidence in users_own for evidence in guarded)
    assert len(users_own) < len(await asked(keep_recent_tokens=1))

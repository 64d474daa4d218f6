"""What every test shares: an environment free of the developer's keys and settings, and the paths of the tools."""

import gc
import os
import re

import pytest
from hypothesis import HealthCheck, settings

import loopback
from pi_harness.tools import ROOT, find_node, find_pi_package

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

PERSONAL = re.compile(r"^(TYPESAFE|JEV|CURATOR|AWS|PI_CODING_AGENT)_|_(API_KEY|TOKEN|CREDENTIALS)$")
SLOW_FOLDERS = {"extension", "install"}
SLOW_FIXTURES = {"node", "pi_package", "pi", "browser", "reader"}


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(PERSONAL.search, list(os.environ)):
            patch.delenv(name)
        patch.setenv("PI_CODING_AGENT_DIR", str(tmp_path_factory.mktemp("empty-pi-agent")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name, value in loopback.cover_children(tmp_path_factory.mktemp("loopback")).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def _loopback_only():
    yield
    assert not loopback.take_attempts()


@pytest.fixture(scope="session")
def node():
    return find_node()


@pytest.fixture(scope="session")
def pi_package():
    return find_pi_package()


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sessions are not in ../shared/data")
    return folder


def pytest_collection_finish():
    """What is loaded by now lasts for the whole run, so the garbage collector need not walk it again and again."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as `quick` every test that needs no real pi, browser or install."""
    for item in items:
        folder = item.path.relative_to(ROOT / "tests").parts[0]
        if folder not in SLOW_FOLDERS and SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("quick")

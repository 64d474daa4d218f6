"""Real pi with the extension loaded, its scripted model, and a stand-in for Jev."""

import pytest

from extension.workers import Workers
from pi_harness import Pi, ScriptedModel
from worker_harness.stand_in import StandIn

KEY = "made-up-key-7f3a9c51"


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def pi(tmp_path, model):
    return Pi(tmp_path, model)


@pytest.fixture
def jev(pi):
    with StandIn(key=KEY) as stand_in:
        pi.env |= {"TYPESAFE_BASE_URL": stand_in.url, "TYPESAFE_API_KEY": KEY}
        yield stand_in


@pytest.fixture
def workers(pi):
    return Workers(pi)

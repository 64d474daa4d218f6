import pytest

from opencode.harness import Opencode, loopback_alone
from pi_harness.model import ScriptedModel


@pytest.fixture
def opencode(tmp_path, node):
    """It has not started yet. Asking for `node` marks a test as one that needs the installed tools."""
    with loopback_alone(), ScriptedModel() as model:
        host = Opencode(tmp_path, model)
        yield host
        host.stop()

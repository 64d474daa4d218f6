"""When an early fold comes in real pi, and that going back past one is heeded."""

import pytest

from extension.scenes import NEIGHBOUR, converse, fold_in, next_request
from pi_harness import Pi


@pytest.fixture
def pi(tmp_path, model):
    model.caches, model.usage_multiplier = True, 2
    priced = Pi(tmp_path, model, window=1_000_000, keep_recent=20_000)
    priced.shape = {"cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}}
    priced.extensions.append(NEIGHBOUR)
    return priced


def test_an_early_fold_waits_for_the_next_request_and_does_not_return_after_tree(pi, model):
    with pi.rpc() as rpc:
        converse(rpc, pi, 38, prompt="Read the whole code base; I will ask about all of it.")
        assert model.turns[-1].tokens > 100_000 and not any(map(fold_in, model.turns))
        all_read = pi.session.messages("assistant")[-1]["id"]
        assert fold_in(next_request(rpc, pi))
        assert [record["trigger"] for record in pi.session.records] == ["pays"]

        rpc.command(f"/goto {all_read}")
        assert not fold_in(next_request(rpc, pi))
        assert any("you went back past an early fold" in str(notice) for notice in rpc.notices())
    with pi.rpc("--continue") as rpc:
        assert not fold_in(next_request(rpc, pi))

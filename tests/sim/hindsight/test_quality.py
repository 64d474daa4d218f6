"""The quality gate: what the rules lose on the project's own example. Tighten a bound when its figure improves."""

from jev_tidy.policy.options import Options
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy.sim.hindsight.tally import score
from jev_tidy.sim.recording import read_recording
from jev_tidy_protocol.events import Model
from pi_harness.tools import ROOT


async def test_on_the_example_no_more_is_lost_and_no_less_is_saved_than_today():
    session = read_recording(ROOT / "examples" / "session.jsonl", print)
    total, _ = await score("example", session, RulesJudge(), Options(), Model("eval", 64_000))
    assert (total.stops, total.names, total.exact_baseline.names_lost) == (3, 43, 43)
    assert total.pruned.names_lost <= 28
    assert 0.40 <= total.pruned.freed_tokens / total.context_tokens <= 0.41
    assert (total.summaries, total.summaries_alone) == (0, 2) and total.passes_applied <= 3
    assert total.uncached_tokens <= 0.85 * total.uncached_tokens_alone

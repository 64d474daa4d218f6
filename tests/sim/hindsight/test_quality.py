"""The quality gate: what the rules lose on the project's own example. Tighten a bound when its figure improves."""

from jev_tidy.policy.options import Options
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy.sim.hindsight.tally import score
from jev_tidy.sim.prices import Tariff
from jev_tidy.sim.recording import read_recording
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.prices import Rates
from pi_harness.tools import ROOT


async def test_on_the_example_no_more_is_lost_and_no_less_is_saved_than_today():
    session = read_recording(ROOT / "examples" / "session.jsonl", print)
    tariff = Tariff(Rates(3, 15, 0.3, 3.75))
    model = Model("eval", 64_000, prices=tariff.prices(None))
    total, _ = await score("example", session, RulesJudge(), Options(), model, tariff.gauge())
    assert (total.stops, total.names, total.exact_baseline.names_lost) == (3, 43, 43)
    assert total.pruned.names_lost <= 28
    assert 0.40 <= total.pruned.freed_tokens / total.context_tokens <= 0.41
    assert (total.summaries, total.summaries_alone, total.prompts_lost) == (0, 4, 0)
    assert total.folds >= 1  # scripts/demo shows this replay.
    assert total.blind_turns <= 0.5 * total.blind_turns_alone and total.blind_edits == 0
    assert total.bill <= 0.8 * total.bill_alone
    assert total.uncached_tokens <= 0.85 * total.uncached_tokens_alone

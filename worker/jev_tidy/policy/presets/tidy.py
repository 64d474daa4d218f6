"""The default: old outputs are ranked, and cut to excerpts. Where that is not enough, a fold follows."""

from jev_tidy.policy.candidates import old_outputs
from jev_tidy.policy.presets.parts import Decider, Evidence, OwnSettings, Preset
from jev_tidy.policy.selection import select
from jev_tidy.policy.trigger import AtLine

PRESET = Preset(
    description="Shorten old outputs just before pi would summarise",
    when=AtLine(at_any_time=True),
    candidates=old_outputs,
    evidence=Evidence({"call": ("needed",)}, without_jev="rules"),
    decision=Decider(select, by_threshold=False, results_only=True, at_most_half=True, folds=True),
    settings=OwnSettings({"onJevFailure": "rules"}),
)

"""The presets, each a few parts that the engine calls."""

from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import compact, curator, cx, prune, tidy
from jev_tidy.policy.presets.parts import Preset as Preset

PRESETS = {
    "tidy": tidy.PRESET,
    "cx": cx.PRESET,
    "compact": compact.PRESET,
    "prune": prune.PRESET,
    "curator": curator.PRESET,
}


def preset_of(options: Options) -> Preset:
    return PRESETS[options.preset]

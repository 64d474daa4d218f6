"""The presets, by name."""

from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.base import Preset as Preset
from jev_tidy.policy.presets.older import Compact, Curator, Cx, Prune
from jev_tidy.policy.presets.tidy import FoldingTidy, Tidy

PRESETS: dict[str, Preset] = {"tidy": Tidy(), "cx": Cx(), "compact": Compact(), "prune": Prune(), "curator": Curator()}


def preset_of(options: Options) -> Preset:
    return FoldingTidy() if options.preset == "tidy" and options.fold else PRESETS[options.preset]

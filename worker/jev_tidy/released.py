"""Where the names of earlier releases are now. Loaded only when one of them is asked for."""

import importlib
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_LOAD_PARTS = ("host", "link", "mishaps", "process", "promises", "scenario", "tally", "trial")
_MOVED = {
    "commands.report": "report",
    "commands.stand_in": "sim.stand_in",
    "commands.load.synthetic": "sim.synthetic",
    **{f"commands.load.{name}": f"sim.load.{name}" for name in _LOAD_PARTS},
    **{f"commands.eval.{name}": f"sim.hindsight.{name}" for name in ("loss", "needs")},
    **{f"commands.{name}": f"sim.{name}" for name in ("simulation", "tracks", "recording")},
    "runtime.story": "runtime.timeline",
    "runtime.panel": "runtime.judge_choice",
}
_RENAMED = {
    "runtime.timeline": {"Story": "Timeline"},
    "runtime.judge_choice": {"Panel": "JudgeChoice"},
    "report.page": {"MOST_STORIES": "MOST_TIMELINES"},
}


def spec_for(name: str) -> ModuleSpec | None:
    now = _MOVED.get(name.removeprefix("jev_tidy."))
    return ModuleSpec(name, _Alias(now)) if now else None  # type: ignore[arg-type]


class _Alias:
    """The old name leads to the very same module, so that patching one patches the other."""

    def __init__(self, now: str) -> None:
        self._now = now

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        module = sys.modules[placeholder.__name__] = importlib.import_module(f"jev_tidy.{self._now}")
        for part in pkgutil.iter_modules(getattr(module, "__path__", ())):
            _Alias(f"{self._now}.{part.name}").exec_module(ModuleType(f"{placeholder.__name__}.{part.name}"))
        for old, new in _RENAMED.get(self._now, {}).items():
            setattr(module, old, getattr(module, new))

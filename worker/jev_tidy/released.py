"""Where the names of release 0.1.0 are now. Loaded only when one of them is asked for; nothing here uses them."""

import functools
import importlib
import inspect
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_LOAD_PARTS = ("host", "link", "mishaps", "process", "promises", "scenario", "tally", "trial")
_SIM_PARTS = ("log_replay", "recording", "session_copy", "simulation", "stand_in", "tracks")
_MODULES = {
    "commands.report": "report",
    "commands.load.synthetic": "sim.synthetic",
    **{f"commands.load.{name}": f"sim.load.{name}" for name in _LOAD_PARTS},
    **{f"commands.eval.{name}": f"sim.hindsight.{name}" for name in ("figures", "loss", "needs", "quote", "tally")},
    **{f"commands.{name}": f"sim.{name}" for name in _SIM_PARTS},
    **{f"commands.doctor.{name}": f"setup.{name}" for name in ("configuration", "finding", "programs")},
    **{f"commands.{name}.cli": f"commands.{name}" for name in ("eval", "load")},
    "commands.pi_files": "setup.pi_files",
    "commands.running": "runtime.running",
    "runtime.panel": "runtime.judge_choice",
    "runtime.story": "runtime.timeline",
}
"""A package's modules go with it."""
_NAMES = {
    "commands.report.page.MOST_STORIES": "report.page.MOST_TIMELINES",
    "jev.judge.Hearing": "jev.judge.ScoreRequest",
    "runtime.panel.Panel": "runtime.judge_choice.JudgeChoice",
    "runtime.story.Story": "runtime.timeline.Timeline",
}
"""A module that is still in its old place finds these through `jev_tidy.released_names`."""
_KEYWORDS = {"write_report": {"stories": "timelines"}, "plot_of": {"story": "timeline"}}


def spec_for(module: str) -> ModuleSpec | None:
    now = _module_now(module)
    return ModuleSpec(module, _Loader()) if now and find_spec(now) else None  # type: ignore[arg-type]


def value_of(module: str, name: str) -> Any:
    holder, name = _home(module, name)
    if holder is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    value = getattr(holder, name)
    if isinstance(value, ModuleType) and value.__name__ == f"{holder.__name__}.{name}":
        return importlib.import_module(f"{module}.{name}")
    return _with_keywords(value, _KEYWORDS[name]) if name in _KEYWORDS else value


def _module_now(module: str) -> str | None:
    old = module.removeprefix("jev_tidy.")
    package, _, part = old.rpartition(".")
    if old in _MODULES:
        return f"jev_tidy.{_MODULES[old]}"
    return f"jev_tidy.{_MODULES[package]}.{part}" if package in _MODULES else None


def _home(module: str, name: str) -> tuple[ModuleType | None, str]:
    now = _module_now(module)
    if renamed := _NAMES.get(f"{module}.{name}".removeprefix("jev_tidy.")):
        now, _, name = f"jev_tidy.{renamed}".rpartition(".")
    return importlib.import_module(now) if now else None, name


def _with_keywords(function: Callable[..., Any], new_names: dict[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def released(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{new_names.get(name, name): value for name, value in keywords.items()})

    signature, old_names = inspect.signature(function), {new: old for old, new in new_names.items()}
    parameters = [each.replace(name=old_names.get(name, name)) for name, each in signature.parameters.items()]
    released.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return released


class _MovedModule(ModuleType):
    """Reads and writes go to the present module, so that patching one patches the other."""

    def __getattr__(self, name: str) -> Any:
        if name == "__path__" and hasattr(_home(self.__name__, name)[0], name):
            return []  # Or its modules would be loaded a second time, under their old names.
        return value_of(self.__name__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, _MovedModule):
            super().__setattr__(name, value)
        else:
            vars(self).setdefault("__unpatched__", {}).setdefault(name, getattr(self, name, None))
            setattr(*_home(self.__name__, name), value)

    def __delattr__(self, name: str) -> None:
        """This is how a patch is taken back where the name was not in the module's own `__dict__`."""
        setattr(*_home(self.__name__, name), vars(self)["__unpatched__"].pop(name))

    def __dir__(self) -> list[str]:
        return dir(_home(self.__name__, "")[0])


class _Loader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass

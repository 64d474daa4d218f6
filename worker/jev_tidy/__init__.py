"""jev-tidy prunes the pi coding agent's context before pi has to summarise it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec

__version__ = "0.2.0"


def released_names(module: str) -> Callable[[str], object]:
    """The `__getattr__` of a module from which a released name has gone."""

    def find(name: str) -> object:
        if name.startswith("__"):  # Every import asks for `__path__`.
            raise AttributeError(name)
        from jev_tidy.released import value_of

        return value_of(module, name)

    return find


class _ReleasedModules:
    """Finds the modules that have moved since a release. It comes last, so present modules never reach it."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith("jev_tidy."):
            return None
        from jev_tidy.released import spec_for

        return spec_for(name)


sys.meta_path.append(_ReleasedModules)

"""jev-tidy prunes the pi coding agent's context before pi has to summarise it."""

import sys
from importlib.machinery import ModuleSpec

__version__ = "0.1.0"


class _ReleasedNames:
    """Finds the modules that have moved since a release. It comes last, so present modules never reach it."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith("jev_tidy."):
            return None
        from jev_tidy.released import spec_for

        return spec_for(name)


sys.meta_path.append(_ReleasedNames)

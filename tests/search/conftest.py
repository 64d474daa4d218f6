from commands.conftest import jev_tidy

__all__ = ["jev_tidy"]

"""The conventions that every struct on the wire shares."""

import msgspec


class Wire(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """camelCase on the wire; a field at its default is left out; unknown fields are skipped."""

"""Generates protocol/schema.json from the msgspec structs, and the extension's types from that schema."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from jev_tidy.context.actions import RECALL_TOOL
from jev_tidy.context.estimate import IMAGE_CHARS
from jev_tidy.policy import guard
from jev_tidy.policy.timing import FLOOR_TOKENS
from jev_tidy.recall import tool
from jev_tidy_protocol import PROTOCOL_VERSION, events, marks, records, replies

ROOT = Path(__file__).resolve().parent.parent


def _recall_parameters() -> dict[str, Any]:
    """Returns the JSON Schema of the tool's arguments, in as few words as a provider takes."""
    fields = msgspec.json.schema(tool.Arguments)["$defs"]["Arguments"]["properties"]
    for field in fields.values():
        del field["default"]
        field.setdefault("type", "string")
    return {"type": "object", "properties": fields}


UNIONS = {
    "Event": events.Event,
    "WorkerLine": replies.Ready | replies.Reply,
    "Stored": records.Record | records.Removed | records.Held | records.Mark,
}
CONSTANTS = {
    "PROTOCOL_VERSION": PROTOCOL_VERSION,
    "FLOOR_TOKENS": FLOOR_TOKENS,
    "RECORD_VERSION": records.RECORD_VERSION,
    "RECORD_TYPES": records.RECORD_TYPES,
    "REMOVED_TYPE": records.REMOVED_TYPE,
    "HELD_TYPE": records.HELD_TYPE,
    "MARK_TYPE": records.MARK_TYPE,
    "FOLD_OPENING": marks.FOLD_OPENING,
    "QUOTE": marks.QUOTE,
    "MODEL_QUOTE": marks.MODEL_QUOTE,
    "NOTE_PATTERN": marks.NOTE_PATTERN,
    "VERBATIM_MARK": guard.VERBATIM_MARK,
    "SIGN_OF_MARK": guard.SIGN_OF_MARK,
    "STOPPED": guard.STOPPED,
    "CALL_SUFFIX": marks.CALL_SUFFIX,
    "RECALL_TOOL": RECALL_TOOL,
    "RECALL_DEFINITION": {
        "name": RECALL_TOOL,
        "description": tool.DESCRIPTION,
        "parameters": _recall_parameters(),
        "annotations": {"readOnlyHint": True},
    },
    "OLD_READ": tool.OLD_READ,
    "PAGE_CHARS": tool.PAGE_CHARS,
    "IMAGE_CHARS": IMAGE_CHARS,
}
WORKERS_OWN_FIELDS = {
    "Record": ("version", "stubTokens", "preset"),
    "Item": ("scores",),
    "Kept": ("id", "fate"),
    "Removed": ("version", "id"),
    "Mark": (
        "pinnedIds",
        "pinnedPaths",
        "undoneIds",
        "targets",
        "haltedModel",
        "resumedModel",
        "unpinned",
        "settings",
        "droppedIds",
    ),
}
"""The extension stores these as they come, and never reads or writes one."""


def schema_text() -> str:
    structs = [struct for union in UNIONS.values() for struct in get_args(union)]
    _, definitions = msgspec.json.schema_components(structs)
    for name, union in UNIONS.items():
        definitions[name] = _any_of([struct.__name__ for struct in get_args(union)])
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Protocol",
        "description": f"Version {PROTOCOL_VERSION}: an event, a line from the worker, or the data of a stored entry.",
        **_any_of(list(UNIONS)),
        "$defs": dict(sorted(definitions.items())),
    }
    return json.dumps(schema, indent=2) + "\n"


def _any_of(names: list[str]) -> dict[str, Any]:
    return {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in names]}


def typescript_text(schema_json: str) -> str:
    """Returns the types that the extension uses. It has pi's own for entries, and never meets a log's `answers`."""
    schema = json.loads(schema_json)
    definitions = schema["$defs"]
    definitions["Boundary"]["properties"]["drafts"] = {"tsType": "object[]"}
    for name in ("Answers", "Entries"):
        definitions["Event"]["anyOf"].remove({"$ref": f"#/$defs/{name}"})
    for name, fields in WORKERS_OWN_FIELDS.items():
        for field in fields:
            del definitions[name]["properties"][field]
    banner = "// The wire format's types. Generated from protocol/schema.json by scripts/generate_protocol.py."
    types = subprocess.run(
        ["json2ts", "--no-additionalProperties", "--style.printWidth=120"],
        input=json.dumps(schema),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    # json2ts reaches the types through a root, and the extension names neither that nor the union of what is stored.
    types = types[types.index("export type Event") :]
    types = re.sub(r"export type Stored = .*\n", "", types)
    return f"{banner}\n\n{types}\n" + "".join(
        f"export const {name} = {json.dumps(value)};\n" for name, value in CONSTANTS.items()
    )


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; fail if a generated file is stale.")
def main(check: bool) -> None:
    """Run it as `scripts/setup python scripts/generate_protocol.py`, which puts json2ts on PATH."""
    schema = schema_text()
    for name, text in {"protocol/schema.json": schema, "extension/protocol.ts": typescript_text(schema)}.items():
        path = ROOT / name
        if not check:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            raise click.ClickException(f"{name} is stale: run scripts/setup python scripts/generate_protocol.py")


if __name__ == "__main__":
    main()

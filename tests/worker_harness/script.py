"""A pi session, written entry by entry."""

import json

import msgspec

from jev_tidy_protocol.entries import Entry


def output(seed, tokens=3000):
    """Like a log: distinct lines of about 12 tokens."""
    lines = (f"line {number:04} of output {seed}: nothing much to report" for number in range(tokens // 10 + 1))
    return "\n".join(lines)[: tokens * 4]


def call(name="read", call_id="call_0", **arguments):
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}


def text_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Script:
    def __init__(self, task="Repair the date parser"):
        self.raw = []
        self.leaf = None
        if task:
            self.user(task)

    def add(self, kind, /, **fields):
        entry_id = f"e{len(self.raw):07}"
        self.raw.append(
            {"type": kind, "id": entry_id, "parentId": self.leaf, "timestamp": "2026-01-01T00:00:00Z"} | fields
        )
        self.leaf = entry_id
        return entry_id

    def message(self, role, **fields):
        return self.add("message", message={"role": role, "timestamp": 0, **fields})

    def user(self, content):
        return self.message("user", content=content)

    def assistant(self, *blocks, **fields):
        content = [part for block in blocks for part in (text_blocks(block) if isinstance(block, str) else [block])]
        usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), 0)
        return self.message("assistant", **{"content": content, "stopReason": "stop", "usage": usage} | fields)

    def result(self, content, call_id="call_0", name="read", **fields):
        return self.message("toolResult", toolCallId=call_id, toolName=name, content=text_blocks(content), **fields)

    def tool(self, name, content, /, *before, **arguments):
        """One call with its result, whose id is returned. Every call has the same id, as with some providers."""
        self.assistant(*before, call(name, **arguments))
        return self.result(content, name=name)

    def edit(self, target, content):
        """As another extension would make it."""
        return self.add("context_edit", targetId=target, replacement=content and {"content": text_blocks(content)})

    def reads(self, count, tokens=3000):
        first = len(self.raw)
        return [self.tool("read", output(n, tokens), path=f"src/file{n}.py") for n in range(first, first + count)]

    @property
    def entries(self):
        return msgspec.convert(self.raw, list[Entry])

    def save(self, path):
        header = {"type": "session", "version": 3, "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/project"}
        path.write_text("".join(json.dumps(entry) + "\n" for entry in [header, *self.raw]))
        return path

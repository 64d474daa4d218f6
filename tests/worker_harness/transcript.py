"""Makes up a transcript of Claude Code."""

import json


class Transcript:
    def __init__(self, cwd="/project"):
        self.rows = [{"type": "permission-mode", "sessionId": "s"}]
        self.cwd = str(cwd)
        self.leaf = None

    def add(self, kind, **fields):
        at = len(self.rows)
        stamp = f"2026-01-01T00:{at // 60:02}:{at % 60:02}Z"
        row = {"type": kind, "parentUuid": self.leaf, "timestamp": stamp, "cwd": self.cwd} | fields
        self.leaf = row["uuid"] = f"00000000-0000-4000-8000-{at:012}"
        self.rows.append(row)
        return row

    def user(self, content, **fields):
        return self.add("user", message={"content": content}, **fields)

    def model(self, response, block, **fields):
        return self.add("assistant", message={"id": response, "model": "m", "content": [block]}, **fields)

    def say(self, text, **fields):
        return self.model(text, {"type": "text", "text": text}, **fields)

    def call(self, response, call):
        return self.model(response, {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": call}})

    def result(self, call, text, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call, "content": text}], **fields)

    def compact(self, text, **fields):
        self.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.leaf)
        self.add("attachment", attachment={"type": "date"})
        self.user(text, **fields)

    def copy(self, row):
        """As in the host, the copy of a result has the old call for its parent."""
        parent = row["parentUuid"] if "tool_result" in str(row) else self.leaf
        return self.add(row["type"], **row | {"parentUuid": parent})

    def save(self, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
        return file

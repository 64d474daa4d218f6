"""The real Claude Code, with a home of its own, against a scripted model on loopback.

Run as a program, this file is the inside of the network namespace: it passes the model's port on to a Unix socket.
"""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import uuid
from collections import deque
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = "2.1.358"
TOOLS = ROOT / ".tools" / "claude-code"
PROGRAM = TOOLS / "node_modules" / ".bin" / "claude"
SUMMARY = "The scripted summary."
KEY = "made-up-key-for-a-scripted-model"
QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]
UNSHARE = ["unshare", "--map-root-user", "--net"]


def call(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:20]}", "name": name, "input": arguments}


def say(text="Done."):
    return {"type": "text", "text": text}


def blocks_of(message):
    content = message.get("content", [])
    return [say(content)] if isinstance(content, str) else content


def text_of(message):
    return "\n".join(block["text"] if "text" in block else text_of(block) for block in blocks_of(message))


class Request:
    def __init__(self, body):
        self.messages = body["messages"]
        self.tools = {tool["name"]: tool for tool in body.get("tools", [])}
        self.text = "\n".join(map(text_of, self.messages))
        self.tokens = len(json.dumps(body)) // 4
        last_prompt = [message for message in self.messages if message["role"] == "user"][-1]
        self.is_summary = "<summary>" in text_of(last_prompt)
        blocks = [block for message in self.messages for block in blocks_of(message)]
        self.calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        self.results = {block["tool_use_id"]: text_of(block) for block in blocks if block["type"] == "tool_result"}


class Model(BaseHTTPRequestHandler):
    """Answers with the next of the server's `steps`, each a block, a list of them or a function of the request."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not body.get("stream"):
            return self.send_error(404)
        request = Request(body)
        step = say()
        if request.is_summary:
            step = say(f"<summary>{SUMMARY}</summary>")
        elif request.tools and self.server.steps:
            step = self.server.steps.popleft()
        if request.tools or request.is_summary:
            self.server.requests.append(request)
        return self.stream(step(request) if callable(step) else step, body["model"], request.tokens)

    def stream(self, step, model, tokens):
        blocks = step if isinstance(step, list) else [step]
        usage = {"input_tokens": tokens, "output_tokens": 10}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
        events = [("message_start", {"message": message | {"content": [], "usage": usage}})]
        for index, block in enumerate(blocks):
            if block["type"] == "text":
                start, delta = say(""), {"type": "text_delta", "text": block["text"]}
            else:
                start = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            events.append(("content_block_start", {"index": index, "content_block": start}))
            events.append(("content_block_delta", {"index": index, "delta": delta}))
            events.append(("content_block_stop", {"index": index}))
        stop = "end_turn" if blocks[-1]["type"] == "text" else "tool_use"
        events += [("message_delta", {"delta": {"stop_reason": stop}, "usage": usage}), ("message_stop", {})]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for name, event in events:
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name} | event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Claude:
    def __init__(self, folder, plugin=None):
        self.home, self.project = folder / "home", folder / "project"
        self.home.mkdir(exist_ok=True)
        self.project.mkdir(exist_ok=True)
        self.options = ["--autocompact", "100000", "--allowedTools", "Bash,Write,Agent"]
        if plugin:
            self.options += ["--plugin-dir", str(plugin)]
        self.session = None
        self._short_folder = tempfile.mkdtemp()
        self._socket = f"{self._short_folder}/model"
        if can_unshare():
            self._server = socketserver.ThreadingUnixStreamServer(self._socket, Model)
            self._port = 18431
        else:
            self._server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
            self._port = self._server.server_port
        self.steps = self._server.steps = deque()
        self.requests = self._server.requests = []
        self.env = dict.fromkeys(QUIET, "1") | {
            "HOME": str(self.home),
            "TMPDIR": self._short_folder,
            "PATH": os.defpath,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._port}",
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._short_folder, ignore_errors=True)

    def argv(self, *arguments):
        inside = [*UNSHARE, sys.executable, "-I", __file__, self._socket, str(self._port)] if can_unshare() else []
        return [*inside, str(PROGRAM), *arguments]

    def run(self, *prompts):
        """Types the prompts into one process, which resumes the last one's session. Returns all that it printed."""
        resume = ["--resume", self.session] if self.session else []
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        argv = self.argv("-p", *streams, *self.options, *resume)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        printed = []
        with subprocess.Popen(argv, cwd=self.project, env=self.env, **pipes) as process:
            for prompt in prompts:
                line = {"type": "user", "message": {"role": "user", "content": prompt}}
                print(json.dumps(line), file=process.stdin, flush=True)
                for event in map(json.loads, process.stdout):
                    printed.append(event)
                    if event["type"] == "result":
                        self.session = event["session_id"]
                        break
            process.communicate(timeout=120)
        return printed


@cache
def can_unshare():
    up = [*UNSHARE, "ip", "link", "set", "lo", "up"]
    return bool(shutil.which("unshare")) and subprocess.run(up, capture_output=True).returncode == 0


def pour(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as model:
            model.connect(sys.argv[1])
            threading.Thread(target=pour, args=(self.request, model), daemon=True).start()
            pour(model, self.request)


if __name__ == "__main__":
    subprocess.run(["/bin/sh", "-c", "PATH=$PATH:/usr/sbin:/sbin ip link set lo up"], check=True)
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[2])), Relay)
    relay.daemon_threads = True
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[3:]))

"""Records session.jsonl: real pi, without jev-tidy, working on a copy of this project with a scripted model.

Run it as `scripts/setup python examples/record.py`. The tools and their outputs are real; the model's words are not.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from pi_harness import Pi, ScriptedModel, call, say  # noqa: E402
from pi_harness.tools import find_pi_package  # noqa: E402

FOLDERS = ("extension", "protocol/jev_tidy_protocol", "worker/jev_tidy")
USAGE_MULTIPLIER = 1.2
"""Real providers count more than pi estimates."""
MOST_BYTES = 500_000


def read_folder(project, pattern, opening, most_bytes):
    """Reads the largest files that match and fit, in the order of their names."""
    chosen = []
    for path in sorted(project.glob(pattern), key=lambda path: -path.stat().st_size):
        if 1000 < path.stat().st_size <= most_bytes:
            chosen.append(path.relative_to(project).as_posix())
            most_bytes -= path.stat().st_size
    return [call("read", "" if at else opening, path=path) for at, path in enumerate(sorted(chosen))]


def conversation(project):
    """Each prompt, with the model's steps."""
    smaller_pages = {"oldText": "PAGE_CHARS = 24_000", "newText": "PAGE_CHARS = 16_000"}
    its_comment = {"oldText": "About 6,000 tokens", "newText": "About 4,000 tokens"}
    return {
        "I am new to this repository. How does a plan get from the worker into pi's session?": [
            call("bash", "I'll start with the layout.", command="git ls-files | xargs wc -l"),
            *read_folder(project, "protocol/*/*.py", "The wire format first.", 24_000),
            *read_folder(project, "extension/**/*.ts", "Now the side that runs inside pi.", 78_000),
            say(
                "At a boundary the extension asks the worker and waits for one reply. `resolveEdits` checks the "
                "reply against pi's context and turns it into `context_edit` entries, which pi appends."
            ),
        ],
        "And how does the worker choose what to cut?": [
            *read_folder(project, "worker/*/context/*.py", "It starts from its own copy of pi's context.", 22_000),
            *read_folder(project, "worker/*/policy/*.py", "The choice itself is in the policy package.", 56_000),
            call("bash", "Let me see where the presets differ.", command="grep -rn 'preset\\.' worker"),
            *read_folder(project, "worker/*/policy/fold/*.py", "Last, what a fold keeps.", 28_000),
            say("It ranks the old tool results, cuts until its target is freed, and leaves an excerpt of each."),
        ],
        "Before I give it a key: what can leave my machine?": [
            call("bash", "First, every use of the network.", command="grep -rnE 'httpx|https?://' worker"),
            *read_folder(project, "worker/*/jev/*.py", "The requests are built in this package.", 56_000),
            say("By default: your words, the model's, and each call's input, with secrets redacted. No outputs."),
        ],
        "Recall's pages are too long for my local model. Make them 16,000 characters.": [
            call("bash", command="grep -rn PAGE_CHARS worker"),
            call("read", path="worker/jev_tidy/recall/tool.py"),
            call(
                "edit",
                "One constant and its comment.",
                path="worker/jev_tidy/recall/tool.py",
                edits=[its_comment, smaller_pages],
            ),
            call("bash", command="git diff"),
            call("read", "I'll check that paging assumes no size of its own.", path="worker/jev_tidy/recall/pages.py"),
            say("Pages are now 16,000 characters. Generate `protocol.ts` again, since it repeats that constant."),
        ],
    }


def record(folder):
    with ScriptedModel(usage_multiplier=USAGE_MULTIPLIER) as model:
        pi = Pi(folder, model, window=200_000)
        pi.extensions = []
        for name in FOLDERS:
            shutil.copytree(ROOT / name, pi.project / name, ignore=shutil.ignore_patterns("__pycache__"))
        subprocess.run("git init -q && git add .", shell=True, cwd=pi.project, env=pi.env, check=True)
        script = conversation(pi.project)
        model.script(*[step for steps in script.values() for step in steps])
        run = pi.run(*script)
    failed = [entry["message"] for entry in pi.session.messages("toolResult") if entry["message"]["isError"]]
    if run.status or failed:
        sys.exit(f"The script no longer fits the project: {run.stderr}{failed}")
    text = pi.session.path.read_text(encoding="utf-8")
    return text.replace(str(pi.project), "/project").replace(str(find_pi_package()), "/pi").encode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        session = record(Path(scratch).resolve())
    if len(session) > MOST_BYTES or any(str(path).encode() in session for path in (ROOT, scratch)):
        sys.exit("The session is too large, or holds a path of this machine.")
    Path(__file__).with_name("session.jsonl").write_bytes(session)

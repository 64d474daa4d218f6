"""What Jev, the report and eval get of secrets that were typed in awkward forms. Every secret here is made up."""

import html
import json

import pytest
from msgspec.structs import replace

from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.jev.redaction import mask, mask_json
from jev_tidy.report import write_report
from worker_harness import FakeJev, Script, hosted
from worker_harness.host import MODEL
from worker_harness.script import output

COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"
# The secret stands between the two "§".
PROMPTS = [
    "**Password:** §Mango7734z§",
    "**Password**: §swordfish§",
    "Log in with admin / §Winter2024§!",
    "creds: bob / §swordfish§",
    "La contraseña es §mariposa§, gracias",
    "Le mot de passe est §papillon§.",
    "Das Datenbankpasswort lautet §Sonnenblume§",
    "비밀번호는 §swordfish§입니다",
    "Пароль: §подсолнух§",
    "パスワードは§sakura§です",
    "Use §9f86d081884c7d659a2feaa0c55ad015§ for the API",
    "| bob | §Tr0ub4dor§&3 |",
    "try §P@ssw0rd§ or bob:§summer2024§",
    "it is (§Blue_Falcon_77§), I think",
    "the password for the staging database is §swordfish§",
    "Password:\n§swordfish§",
    "use §swordfish§ as the password",
    "The PIN is §482913§",
    "try §Xk9#mP2$vL§ then",
    "pw: §swordfish§",
    "wifi is admin/§Winter2024§",
]
COMMANDS = [
    "php -r \"define('DB_PASSWORD', '§swordfish§');\"",
    "python -c \"get(url, auth=('bob', '§swordfish§'))\"",
    'python -c \'ftp.login("bob", "§swordfish§")\'',
    "echo 'machine h login bob password §swordfish§' >> ~/.netrc",
    "echo 'db:5432:app:bob:§swordfish§' > ~/.pgpass",
    "./deploy §Mango7734z§ now",
    "./connect §9f86d081884c7d659a2feaa0c55ad015§",
    "curl https://example.test/hook/§x7Kq9Zp2vWq1§",
    "curl -d 'user=bob&pwd=§swordfish§' https://example.test",
    "tool -u bob -x -p §swordfish§",
]
SMALL = replace(MODEL, context_window=8000, reserve_tokens=3300, keep_recent_tokens=800)
"""Hiding secrets takes time by the character, so the sessions are short."""


async def shown(script, tmp_path, *lines, **settings):
    """Returns what Jev was sent, and the text of the report."""
    timelines, jev = [], FakeJev()
    script.reads(16, 300)
    async with hosted(script, jev, model=SMALL, host={"write_report": timelines.append}, **settings) as pi:
        for line in lines:
            await pi.command(line)
        reply = await pi.boundary()
        await pi.command("/jev-tidy report")
    assert (reply.outcome, bool(reply.fold)) == ("applied", bool(lines))
    write_report(tmp_path / "report.html", "A session", timelines)
    return jev.sent, html.unescape((tmp_path / "report.html").read_text())


@pytest.mark.parametrize("form", PROMPTS + COMMANDS)
async def test_a_secret_in_an_awkward_form_reaches_neither_jev_nor_the_report(form, tmp_path):
    for lines in ([], ["/jev-tidy fold"]):
        text = form.replace("§", "")
        script = Script(f"Deploy it.\n{text if form in PROMPTS else ''}")
        script.tool("bash", output("ran", 300), command=text if form in COMMANDS else "make")
        sent, page = await shown(script, tmp_path, *lines)
        assert "Deploy it." in page and (lines or ("Deploy it." in sent and '"bash"' in sent))
        assert [secret for secret in form.split("§")[1::2] if secret in sent + page] == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write", {"path": "notes.md", "content": "private words"}),
        ("edit", {"path": "notes.md", "edits": [{"oldText": "private", "newText": "private too"}]}),
        ("upload", {"files": [{"name": "notes.md", "content": "private words"}]}),
        ("bash", {"command": "cat > notes.md <<'EOF'\nprivate\n EOF\nprivate\nEOF\nmake"}),
        ("bash", {"command": "cat <<-END-1 | tee notes.md\n\tprivate, never closed"}),
        ("bash", {"command": "paste notes.md <<A 3<<B\nprivate\nA\nprivate\nB"}),
        ("bash", {"command": "printf '%s\\n' 'private;\nprivate > x' >> notes.md"}),
        ("bash", {"command": 'echo "private" | sudo tee notes.md'}),
        ("bash", {"command": "cat > notes.md <<< 'private\nprivate'"}),
        ("bash", {"command": "echo > notes.md private"}),
        ("bash", {"command": "wc <<< x; { echo private; cat <<EOF\nprivate\nEOF\n} > notes.md"}),
        ("bash", {"command": "cat notes.md " + "<<a" * 4000 + "\nprivate"}),
        ("powershell", {"command": "Set-Content notes.md @'\nprivate\n'@"}),
    ],
)
async def test_no_content_of_a_written_file_is_sent_unless_asked_for(tool, arguments, tmp_path):
    for evidence in ("none", "excerpt"):
        script = Script()
        script.tool(tool, output("done", 300), **arguments)
        script.reads(16, 300)
        script.tool(tool, output("again", 300), **arguments)
        async with hosted(script, jev := FakeJev(), model=SMALL, evidence=evidence) as pi:
            await pi.boundary()
        assert "notes.md" in jev.sent
        assert ("private" in jev.sent) == (evidence == "excerpt")


async def test_an_attached_file_is_not_sent_as_the_task(tmp_path):
    files = '<file name="/p/a.md">\nprivate\n</file>\nprivate\n</file>\n<file name="/p/b.md">\nprivate\n</file>\n'
    sent, _ = await shown(Script(f"{files}Sum these up"), tmp_path)
    assert "Sum these up" in sent and "a.md" in sent and "private" not in sent


async def test_jev_still_gets_the_gist(tmp_path):
    command = "python3 -m pytest tests/test_v2.py --no-header 2>/dev/null && grep -rn parse_date src/"
    script = Script(task := "Don't touch src/auth/password.py, and make the well-known tests pass.")
    script.tool("bash", output("ran"), command=command)
    sent, _ = await shown(script, tmp_path)
    assert json.dumps(task) in sent and command in sent


async def test_the_report_leaves_words_code_paths_hashes_and_ids_readable(tmp_path):
    plain = f"The Exchange is complete: new Float32Array(sha256sum) in src/v2/app12.ts at {COMMIT}"
    script = Script(f"PASSWORD=complete-Exchange-42\n{plain}\nThe password is required.")
    entry_id = script.tool("bash", f"commit {COMMIT}\n{output('log')}", command="git log")
    _, page = await shown(script, tmp_path, "/jev-tidy fold")
    for text in (plain.removesuffix(COMMIT), f"commit {COMMIT}", f"id={entry_id}", "The password is required."):
        assert text in page
    assert "Exchange-42" not in page


@pytest.mark.parametrize("unit", ["a", "a1", "a.", "<<a", "password "])
def test_repetition_does_not_hide_a_secret_from_the_reports_redaction(unit):
    """A pattern that backtracked would take minutes here."""
    text, known = f"{unit * (150_000 // len(unit))}\nMango7734z", KnownSecrets()
    known.learn(text)
    assert "Mango" not in known.hide(text)


@pytest.mark.parametrize(
    "form",
    [
        '{"pass":"§walnutcake§"}',
        "The API key is §qwertzuiopasdfg§",
        "Here is the DB password. It is §tangerinesky§.",
        "My recovery code is §plum-fern-oboe§",
        "The card number is §4111 1111 1111 1111§",
        "Seed phrase: §ripple canyon velvet§",
    ],
)
async def test_a_secret_beside_a_cue_reaches_neither_jev_nor_the_report(form, tmp_path):
    sent, page = await shown(Script(f"{form.replace('§', '')}\n\nDeploy it."), tmp_path)
    assert "Deploy it." in sent
    assert form.split("§")[1] not in sent + page


@pytest.mark.parametrize(
    "text",
    [
        "Take this token. You will need it later, so note it down:\n\n§",
        "The key is lost. Here is the **password**\n\n§",
        "Backup codes\n- plum\n- §",
    ],
)
def test_jev_gets_nothing_of_a_paragraph_after_a_cue(text):
    assert "walnutcake" not in mask(text.replace("§", "walnutcake"))


def test_jev_gets_no_long_number():
    assert mask("Pay 25 with 4111 1111 1111 1111") == "Pay 25 with [redacted]"
    assert mask_json({"account": 12345678, "limit": 2000}) == {"account": "[redacted]", "limit": 2000}


@pytest.mark.parametrize(
    ("source", "secret"),
    [
        ('{"pass":"§"}', "walnutcake"),
        ("PORT=80\nDB_PASSWORD=§\n", "tangerinesky"),
        ("PORT=80\nMAILER=§\n", "k2x9fjq8zp"),
        ("DB_URL=postgres://app:§@db.test/app", "p!ss/w0rd"),
    ],
)
def test_a_reader_gets_a_known_secret_nowhere(source, secret):
    known = KnownSecrets()
    known.learn(source.replace("§", secret), typed=False)
    assert known.hide(f"./login bob/{secret}-now") == "./login bob/[redacted]-now"


@pytest.mark.parametrize(
    "text",
    [
        "const index = rgbTo256(red, green, blue);",
        "TERM=xterm-256color\nif (mode === '256color') return;",
        f"It broke in {COMMIT}, or in {COMMIT[:9]}",
        f"See https://github.com/octocat2024/pi-mono/blob/{COMMIT}/src/theme.ts#L10-L20",
        "git clone git@github.com:dev42x/tool2go.git; open https://github.com/user1234/repo/issues/12",
        "NODE_ENV=production\nMODEL=claude-3-5-sonnet-20241022",
    ],
)
def test_a_reader_gets_ordinary_code_as_it_is(text):
    known = KnownSecrets()
    known.learn(text)
    assert known.hide(text) == text

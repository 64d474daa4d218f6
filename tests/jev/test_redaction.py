"""Secrets go, and ordinary text stays. Every secret here is made up."""

import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_tidy.jev.redaction import MARK, mask, mask_json, masked, secrets_in

# "§" is where a secret stands.
ANY_PASSWORD = [
    "curl -H 'Authorization: Bearer §' https://example.test",
    "Authorization: Basic §",
    '{"x-auth-token": "§"}',
    "curl -u admin:§ https://example.test",
    "curl -sSu 'admin:§' https://example.test",
    'curl -H "X-Api-Key: §" https://example.test',
    "curl -b 'sid=§' https://example.test",
    "Cookie: theme=dark; sid=§",
    "postgres://app:§@db.test:5432/app",
    "redis://:§@cache.test",
    "https://example.test/v1?api_key=§&page=2",
    "export GITHUB_TOKEN=§ && make",
    "PGPASSWORD=§ psql",
    "STRIPE_KEY='§'",
    "aws_secret_access_key = §",
    'os.environ["DB_PASSWORD"] = "§"',
    'password: str = "§"',
    '{"clientSecret": "§", "id": 1}',
    'echo "{\\"password\\": \\"§\\"}"',
    "db:\n  password: §\n  port: 5432",
    "password: |\n  §\n",
    "- name: DB_PASSWORD\n  value: §\n",
    "<password>§</password>",
    "Server=db;Password=§;Pooling=true",
    "//registry.test/:_authToken=§",
    "deploy --api-key § --verbose",
    "deploy --password=§",
    "mysql -u root -p§ app",
    "sshpass -p § ssh host",
    "docker login -u me -p § registry.test",
    "My password is §.",
    "数据库密码是§，请登录",
]
RANDOM_SECRET = [
    "my key is §, please use it",
    "The API key for the staging server is `§`.",
    "use the token § for now",
    "here is the key: §",
    "Bearer §",
    '{"Authorization": "Basic §"}',
    "git clone https://§@example.test/a.git",
    "https://example.test/blob?sv=1&sig=§",
    "aws configure set aws_secret_access_key §",
    "deploy --token §",
    "-----BEGIN RSA PRIVATE KEY-----\n§\nAAAA\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\\n§",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.§",
    *(f"see {prefix}§ there" for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza", "hf_")),
]
ORDINARY = [
    "git checkout 3f786850e387550fdab836ed7e6dc881de23001b -- src/auth/token_store.py",
    "sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    "id = '123e4567-e89b-12d3-a456-426614174000'",
    "max_tokens=4096, token_count: 12, tokens = tokenize(text), keepRecentTokens: 20000",
    "def login(user: str, password: str, token: str | None = None) -> Token:",
    "connect(password=password, token=self.token, api_key=os.environ['API_KEY'], secret=client_secret)",
    "const apiKey = process.env.API_KEY; const token = await getToken();",
    "const hasApiKey = found; function headers(token: string): Headers { APP_NO_AUTH=1 }",
    "interface User { password: string; accessToken: string }",
    'if token == "(" or password == other: key = "name"',
    "sorted(rows, key=lambda row: row.key)",
    'export API_KEY="$API_KEY" TOKEN=${TOKEN} SECRET=$(cat secret.txt) PASSWORD=<password>',
    "curl -H 'Authorization: Bearer $TOKEN' http://localhost:8080/@scope/name",
    "PWD=/home/user/project PASSWORD_FILE=/run/secrets/db",
    "git@example.test:owner/repo.git ssh://git@example.test/repo",
    "docker run -u 1000:1000 -p 8080:80 image; mkdir -p out; mysql -p app",
    "The key is to keep it simple. The token is expired, and my password is wrong. Basic authentication is off.",
    "Bearer tokens are described in task-runner-configuration-guide and sk-learn-compatible-wrapper.",
    'if pem.startswith("-----BEGIN PRIVATE KEY-----"): return parse(pem)',
    "src/auth.ts:12: error in token.py:40:3",
]
random_secrets = st.text(string.ascii_letters + string.digits, min_size=24, max_size=300).map(lambda rest: "q7Z" + rest)


def redact(text):
    return masked(text, secrets_in(text))


@pytest.mark.parametrize("template", ANY_PASSWORD)
@pytest.mark.parametrize("password", ["hunter2", "swordfish", "p@ss/w0rd!"])
def test_a_password_goes_and_the_text_around_it_stays(template, password):
    redacted = redact(template.replace("§", password))
    assert redacted == template.replace("theme=dark; ", "").replace("sid=", "").replace("§", MARK)


def test_a_password_of_several_words_goes_whole():
    assert redact("password: correct horse battery\nport: 1") == f"password: {MARK}\nport: 1"
    assert redact('PASSWORD="correct \\" horse" run') == f'PASSWORD="{MARK}" run'


def test_a_shell_value_goes_even_if_it_looks_like_code():
    assert redact("PASSWORD=my_secret run --password a.b") == f"PASSWORD={MARK} run --password {MARK}"


@settings(max_examples=25)
@given(random_secrets, st.sampled_from(ORDINARY), st.text(max_size=20))
def test_no_part_of_a_secret_is_left(secret, before, after):
    for template in ANY_PASSWORD + RANDOM_SECRET:
        redacted = redact(f"{before}\n{template.replace('§', secret)}\n{after}")
        assert secret[:8] not in redacted and secret[-12:] not in redacted, template


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert redact(text) == text


@given(st.lists(st.sampled_from(ANY_PASSWORD + RANDOM_SECRET + ORDINARY) | st.text(), max_size=5))
def test_redaction_only_takes_text_away(parts):
    text = " ".join(parts)
    rest = iter(text)
    assert all(character in rest for character in redact(text).replace(MARK, ""))


def test_json_is_redacted_by_name_and_by_content():
    secret = {
        "password": 123456,
        "headers": {"X-Api-Key": "hush", "Authorization": "Bearer hush1"},
        "secrets": {"db": ["hush"]},
        "env": [{"name": "DB_PASSWORD", "value": "hush"}],
        "command": "TOKEN=hush make",
    }
    plain = {"path": "src/token.py", "author": "Ann", "limit": 100, "offset": None, "all": True}
    shown = json.dumps(mask_json(secret))
    assert "hush" not in shown and "123456" not in shown
    assert mask_json(plain) == plain


def test_json_of_any_depth_is_redacted():
    deep = "TOKEN=hush"
    for _ in range(2000):
        deep = {"a": [deep]}
    assert "hush" not in json.dumps(mask_json(deep))


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        " ",
        "token=",
        'key="',
        "eyJ",
        "sk-",
        "://a:",
        " -u ",
        "mysql ",
        "key is ",
        "Bearer ",
        "-",
        "\\",
        "1 ",
        "echo ",
        "A=a1",
        "key\n ",
        "login ",
    ],
)
def test_repetition_does_not_hide_a_secret_after_it(unit):
    """A pattern that backtracked would take minutes here."""
    assert "hunter2" not in mask(f"curl @ {unit * (100_000 // len(unit))}\nPASSWORD=hunter2")

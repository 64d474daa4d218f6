"""Passwords by their place, keys by their format and words by their looks. Every secret is made up at run time."""

import random
import string

import pytest

from jev_tidy.jev.redaction import MARK, mask_json, masked, secrets_in

ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"

# "§" is where the password stands.
COMMANDS = [
    "zip -P § a.zip a",
    "zip -rP § a.zip a",
    "cd out && /usr/bin/unzip -o \\\n  -P § a.zip",
    "ssh host \"sh -c 'zip -P § a.zip a'\"",
    "7z x -p§ a.7z",
    "sqlcmd -S db -Q 'select 1; go' -P §",
    "sqlcmd -P§",
    "openssl enc -aes-256-cbc -k § -in a",
    "openssl pkcs12 -export -passout pass:§",
    "keytool -list -storepass §",
    "ssh-keygen -t ed25519 -N § -f id",
    "sshpass -p § ssh -p 22 host",
    "gh secret set X -b §",
    'gh secret set X --body "§"',
    "kubectl create secret generic db --from-literal=url=§",
    "Don't use zip -P '§' there",
    "os.system('zip -P § a.zip a')",
    "mysql -e \"CREATE USER bob IDENTIFIED BY '§'\"",
    "alter user bob identified with mysql_native_password by '§';",
    "SET PASSWORD FOR bob = '§'",
    "ldapsearch -x -D cn=admin -w § uid=bob",
    "redis-cli -h cache -a § ping",
    "mongosh -p §",
    "smbclient //host/share -U bob%§",
    "xfreerdp /u:bob /p:§",
    "gh secret set X --body=§",
    "lftp -u bob,§ host",
    "mount -t cifs //host/share /mnt -o user=bob,pass=§",
    'subprocess.run(["zip", "-P", "§", "a.zip"])',
    "docker run --rm image unheard-of -u bob -p §",
    "plink -pw § host",
    "unheard-of -u bob -p § run",
    "unheard-of --db-pass § run",
    "nmcli dev wifi connect home password §",
    "htpasswd -b f bob §",
    "sudo htpasswd -c -B -b /etc/nginx/users bob § > /dev/null 2>&1 && ls",
    "htpasswd -nbB bob '§'",
    "openssl passwd -6 §",
    "echo 'root:§' | chpasswd",
    "sudo -S ls <<< '§'",
    "chpasswd <<EOF\n§\nEOF",
    "echo § | sudo -S make install",
    "printf '%s' § | docker login --password-stdin",
    "ALTER USER bob IDENTIFIED BY §;",
    "rabbitmqctl add_user bob §",
    "net user bob § /add",
    "vault login §",
    "npm config set registry_password §",
]
HARMLESS = [
    "CHARS_PER_TOKEN = 4",
    "PAD_TOKEN = 50256; SECOND_PASS = 2",
    "mkpasswd is a tool that makes hashes. Please add a reset-password page",
    "gh secret set NAME --repo owner/repo; docker run -u node:node -p 80:80 image",
    "chars_per_token = 3.75; PRICE_PER_TOKEN=0.000042 MAX_TOKEN = 200000",
    "PASSWORD_MIN_LEN = 8\nSECRET_TTL=3600\nBASIC_AUTH = True\nEOS_TOKEN = 2",
    f"git show {COMMIT} && git diff a1b2c3d..9f8e7d6 && git log -u -p 4e1f0a9c2b~1",
    f"https://example.test/owner/repo/commit/{COMMIT}",
    "cat /tmp/tmpx7Kq9Zp2vW/out dist/index-B4x9Kq2zXw.js ~/.cache/uv/x7Kq9Zp2vWq1",
    "rg 'XMLHttpRequest|getElementsByTagName|convertUtf8ToBase64|TestHTTP2ServerTLS13' src",
    "cargo build -p parser2 --target x86_64-unknown-linux-gnu; date -d 2026-03-04T10:11:12Z",
    "mkdir -p build2026; pytest -k password; psql -U bob -p 5432; grep -P 'a1b2c3' /etc/passwd",
    "openssl req -new -key a.pem -keyout b.pem; zip -r a.zip a; htpasswd -D f bob",
    'zip -P "$PW" a.zip a; echo "$PW" | sudo -S ls; gh secret set X < file; gh pr create -b Done',
]


def redact(text):
    return masked(text, secrets_in(text))


def made_up(alphabet, length, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def as_input(command):
    return mask_json({"command": command})["command"]


@pytest.mark.parametrize("template", COMMANDS)
def test_a_password_given_to_a_command_goes_and_the_command_stays(template):
    for password in ("sword" + "fish", "Tr0ub" + "4dor!", made_up(ALPHANUMERIC, 20)):
        command = template.replace("§", password)
        assert redact(command) == template.replace("§", MARK)
        assert password not in as_input(command)


def test_a_password_of_digits_is_no_setting():
    assert redact("REDIS_PASS=1234 PASSWORD=12 GH_TOKEN=123456") == f"REDIS_PASS={MARK} PASSWORD={MARK} GH_TOKEN={MARK}"


def test_a_password_goes_from_a_command_given_as_a_list():
    assert mask_json({"argv": ["zip", "-P", "open sesame", "a.zip"]}) == {"argv": f"zip -P '{MARK}' a.zip"}


@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [
        ("https://chat.example.test/bot123456789:AA", ALPHANUMERIC + "_-", 33),
        ("AGE-SECRET-KEY-1", "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L", 58),
        ("dapi", HEX, 32),
        (f"PMAK-{made_up(HEX, 24)}-", HEX, 34),
        ("unheard_of_vendor_live_", ALPHANUMERIC, 24),
        # These are too short or too plain to be found by their looks.
        ("gldt-", "abc1", 20),
        ("123456789:1", "es_", 34),
        ("ABIA", "ABERS", 16),
    ],
)
def test_a_key_goes_from_any_text_without_a_telling_name(prefix, alphabet, length):
    for seed in range(50):
        secret = made_up(alphabet, length, seed)
        redacted = redact(f"try {prefix}{secret} now")
        assert secret[:8] not in redacted and secret[-8:] not in redacted
        assert redacted.startswith("try ") and redacted.endswith(" now")


@pytest.mark.parametrize("template", ["./deploy § now", "curl https://example.test/hook/§", "run(x='§')"])
@pytest.mark.parametrize(
    ("alphabet", "length"), [(ALPHANUMERIC, 16), (HEX, 32), (HEX, 40), (string.ascii_lowercase, 32)]
)
def test_nearly_every_random_word_goes_from_a_calls_input(template, alphabet, length):
    shown = [as_input(template.replace("§", made_up(alphabet, length, seed))) for seed in range(200)]
    assert shown.count(as_input(template.replace("§", "Zq81Zq81Zq81"))) >= 196


@pytest.mark.parametrize("text", HARMLESS)
def test_settings_paths_names_and_commits_stay_for_a_reader(text):
    assert redact(text) == text


def test_a_path_stays_however_it_looks():
    plain = {"path": "x7Kq9Zp2vWq1"}
    assert mask_json(plain) == plain


def test_generated_repetition_does_not_hide_a_secret_after_it():
    """A pattern that backtracked would stall here."""
    draw = random.Random(0)
    parts = [*"\"'\\.-/:|< ", "x9Kq", "a1b2c3d", "://", "zip -P ", "chpasswd <<E", "eyJ", "sk-", "htpasswd -b "]
    for _ in range(12):
        start, unit = ("".join(draw.choices(parts, k=draw.randint(1, 3))) for _ in range(2))
        assert as_input(f"{start}{unit * (30_000 // len(unit))}\n\nzip -P sesame").endswith(MARK)


@pytest.mark.parametrize("password", ["sword" + "fish", "Tr0ub" + "4dor!"])
def test_a_password_inside_a_connection_string_goes(password):
    command = f"sqlplus -s scott/{password}@db"
    assert password not in redact(command) + as_input(command)

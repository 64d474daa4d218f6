"""Whether a value is a secret, going by the name that it is given and by its looks. Pure."""

import enum
import functools
import re


class Secrecy(enum.Enum):
    """What a name says about its value."""

    NONE = enum.auto()
    MAYBE = enum.auto()
    """`key`, `session_id`: a secret if the value looks random."""
    LIKELY = enum.auto()
    """`token`, `auth`: a secret unless the value is a plain word, as in a lexer."""
    UNLESS_A_SETTING = enum.auto()
    """`GITHUB_TOKEN`, but also `PASSWORD_MIN_LEN`: a secret unless the value is a small number, true or false."""
    SURE = enum.auto()


PASSWORD_WORDS = (
    "password passwd passphrase passcode p/w passwort kennwort contraseña contrasena clave senha palavra-passe "
    "passe mdp wachtwoord lösenord passord adgangskode salasana hasło haslo heslo jelszó parola şifre sandi khẩu "
    "пароль пароля κωδικός סיסמ المرور السر رمز पासवर्ड รหัสผ่าน 密码 密碼 口令 密钥 "
    "パスワード 暗証番号 비밀번호 비번 암호 패스워드"
)
"""Of a term of several words, such as "mot de passe", the last."""
_OPENING = "".join(f"[{''.join(word[at] for word in PASSWORD_WORDS.split())}]" for at in (0, 1))
"""Two letters rule out most places, where `re` would try each word."""
PASSWORD = rf"(?={_OPENING})(?:{PASSWORD_WORDS.replace(' ', '|').replace('|passe|', '|(?<=de.)passe|')})"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURE = re.compile(
    r"(passw(or)?d|secret|_pwd|_pw|(db|smtp|ssh|mail|user|admin)_?pass|secret_key_base"
    r"|(api|access|secret|private|signing|encryption|licen[cs]e|master|auth|account|subscription)_?key"
    r"|(api|access|auth|refresh|bearer|session|bot|private)_?token)(s|_value)?$"
)
_LIKELY = re.compile(r"(token|credentials?|(^|_)(auth|authorization|cookie|pass|pwd))$")
_SURE_IN_CAPITALS = re.compile(r"(token|_key|_pass|_pat|_auth|credentials?)$|(^|_)(password|secret)_")
_MAYBE = re.compile(r"(^|_)(keys?|secrets?|tokens?|password|auth|sig|signature|session|sid|jwt)(_|$)|sess(ion)?id$")
_HARMLESS = re.compile(
    r"_(file|path|dir|url|uri|name|type|hash|sha|count|length|env|header)$|(cache|public|sort|primary|foreign)_key$"
    r"|^(has|is|get|use|needs|requires?)_|(^|_)no_"
)
_MEASURE = re.compile(r"_per_|^(max|min|num|avg)_(?!(password|secret)$)|_(len|size|ttl|timeout|seconds|ms|days|limit)$")
_PIN = re.compile(r"^(?!first|second|last|single|two|multi|current).*_pass$")
_SETTING = re.compile(r"(?i)-?\d{1,5}(_\d{3})*|-?\d*\.\d+(e-?\d+)?|\de-?\d+|true|false|none|null")
_PLACEHOLDER = re.compile(
    r"\$(\{.*|\(.*|[A-Z_][A-Z_0-9]*|[a-z_]+)|\{.*\}|<[^>]*>|%\w+%?|\*+|\.\.\.|\[redacted\].*|", re.DOTALL
)
_PATH_OR_URL = re.compile(r"(~|\.\.?)/|(/[a-z_.-]+){2}|\w+://|([a-z_-]+/)+[\w.-]+\.[a-z]{1,4}$")
_PLAIN = re.compile(r"[^\W\d]{0,15}|[a-z]+([_ -][a-z]+)+|\W+|\d{1,5}")


@functools.lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    words = "_".join(_WORD.findall(name)).lower()
    if _HARMLESS.search(words):
        return Secrecy.NONE
    if _MEASURE.search(words):
        return Secrecy.MAYBE
    if _SURE.search(words) or re.search(f"{PASSWORD}$", name.lower()):
        return Secrecy.SURE
    if name.isupper() and _SURE_IN_CAPITALS.search(words):
        return Secrecy.SURE if _PIN.search(words) else Secrecy.UNLESS_A_SETTING
    if _LIKELY.search(words):
        return Secrecy.LIKELY
    return Secrecy.MAYBE if _MAYBE.search(words) else Secrecy.NONE


def is_secret(level: Secrecy, value: str) -> bool:
    if level is Secrecy.NONE or _PLACEHOLDER.fullmatch(value):
        return False
    if level is Secrecy.SURE:
        return True
    if _SETTING.fullmatch(value):
        return False
    if level is Secrecy.UNLESS_A_SETTING:
        return True
    if _PATH_OR_URL.match(value):
        return False
    if level is Secrecy.LIKELY:
        return not _PLAIN.fullmatch(value)
    return len(value) >= 16 and " " not in value and looks_random(value)


def looks_random(value: str) -> bool:
    """Letters and digits run together, or more letters than a word has."""
    return re.search(r"[A-Za-z]\d+[A-Za-z]|\d{3}|[a-z]{16}|[A-Z]{16}|([a-z][A-Z]{1,2}){3}", value) is not None

"""Whether a value is a secret, going by the name that it is given and by its looks. Pure."""

import functools
import re

PASSWORD_WORDS = (
    "password passwd passphrase passcode p/w passwort kennwort contraseña contrasena clave senha palavra-passe "
    "passe mdp wachtwoord lösenord passord adgangskode salasana hasło haslo heslo jelszó parola şifre sandi khẩu "
    "пароль пароля κωδικός סיסמ المرور السر رمز पासवर्ड รหัสผ่าน 密码 密碼 口令 密钥 "
    "パスワード 暗証番号 비밀번호 비번 암호 패스워드"
)
"""Of a term of several words, such as "mot de passe", the last."""
PASSWORD = f"(?=[pkcsmwlahj\x80-\uffff])(?:{PASSWORD_WORDS.replace(' ', '|').replace('|passe|', '|(?<=de.)passe|')})"
"""The first letter rules out most places, where `re` would try each word."""
_BETWEEN_WORDS = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_TELLING = re.compile(
    rf"({PASSWORD}|secret|token|key|pass|pwd?|credential|salt|mnemonic|sess(ion)?id)s?(_value)?$|_pat$"
    r"|(^|_)(keys?|secrets?|tokens?|password|auth|authorization|cookie|sig|signature|session|sid|jwt)(_|$)"
)
_SURE = re.compile(
    rf"({PASSWORD}|secret|_pwd|_pw|(db|redis|smtp|ssh|mail|user|admin)_?pass|secret_key_base"
    r"|(api|access|secret|private|signing|encryption|licen[cs]e|master|auth|account|subscription)_?key"
    r"|(api|access|auth|refresh|bearer|session|bot|private)_?token)(s|_value)?$"
)
_LIKELY = re.compile(r"(token|credentials?|(^|_)(auth|authorization|cookie|pass|pwd))$")
_SURE_IN_CAPITALS = re.compile(r"(token|_key|_pass|_pat|_auth|salt|mnemonic|credentials?)$|(^|_)(password|secret)_")
_HARMLESS = re.compile(
    r"_(file|path|dir|url|uri|name|type|hash|sha|count|len|length|size|ttl|timeout|seconds|ms|days|limit|env|header)$"
    r"|(cache|public|sort|primary|foreign)_key$|^(has|is|get|use|needs|requires?)_|(^|_)no_"
    r"|_per_|^(max|min|num|avg)_(?!(password|secret)$)"
)
_LONG_AND_RANDOM = re.compile(r"(?=\S{16,}$).*([A-Za-z]\d+[A-Za-z]|\d{3}|[a-z]{16}|[A-Z]{16}|([a-z][A-Z]{1,2}){3})")
_SETTING = re.compile(r"(?i)-?\d{1,5}(_\d{3})*|-?\d*\.\d+(e-?\d+)?|\de-?\d+|true|false|none|null")
PLACEHOLDER = re.compile(
    r"\$(\{.*|\(.*|[A-Z_][A-Z_0-9]*|[a-z_]+)|\{.*\}|<[^>]*>|%\w+%?|[\w-]{0,9}(\*{3,}|\.\.\.)|\*+|\[redacted\].*|",
    re.DOTALL,
)
_PLAIN = re.compile(
    r"[^\W\d]{0,15}$|[a-z]+([_ -][a-z]+)+$|\W+$"
    r"|(~|\.\.?)/|(/[a-z_.-]+){2}|\w+://|([a-z_-]+/)+[\w.-]+\.[a-z]{1,4}$"
)
"""This matches a word, a phrase, a path or a URL."""


@functools.lru_cache
def telling_words(name: str) -> str:
    """Returns the name in snake case if it has anything to do with secrets, and otherwise nothing."""
    words = _BETWEEN_WORDS.sub("_", name).strip("_").lower()
    return words if _TELLING.search(words) else ""


def is_secret(name: str, value: str) -> bool:
    """The less the name says, the more the value must look like a secret."""
    words = telling_words(name)
    if not words or _HARMLESS.search(words) or PLACEHOLDER.fullmatch(value):
        return False
    if _SURE.search(words):
        return True
    if _SETTING.fullmatch(value):
        return False
    if name == "pass" or (name.isupper() and _SURE_IN_CAPITALS.search(words)):
        return True
    return not _PLAIN.match(value) and bool(_LIKELY.search(words) or _LONG_AND_RANDOM.match(value))

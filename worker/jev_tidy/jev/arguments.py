"""Patterns for passwords that are given to a command, and that may read like any other word."""

ARGUMENT = r"""(?:\\?"([^"\n]++)(?<!\\)|\\"([^"\n\\]++)|'([^'\n]++)|([^\s"'`|&;<>=-][^\s"']*+))"""
_LATER = r"""(?>'[^'\n]{0,80}'(?=\s)|\\\r?\n|[^\n|;&]){0,200}?"""
"""On to a later word of the same command."""
_WORDS = r"(?: ++[^\s|&;<>#]{1,200}+)"
_LAST = rf" ++(?!/[a-z]+\b){ARGUMENT}(?=(?:[\"']? /[a-z]+| -\w{{1,20}})*+[\"']? *+(?:$|[\n|&;#)`]|\d?>))"
_READER = (
    r"chpasswd|(?<!etc/)(?:smb|ht|vnc)?passwd|kinit|cryptsetup|sudo(?: -\w+){0,3} -\w{0,3}S|secrets? (?:set|put|cr\w+)"
)
_READS = rf"(?:\b(?:{_READER})\b(?![/:])|--pass\w*-(?:stdin|fd)|--with-token|-pass\w* stdin)"
_PROGRAMS_BY_FLAG = {
    r"-[a-z\d]{0,4}P": "zip unzip zipcloak sqlcmd bcp osql isql tsql ipmitool mosquitto_pub mosquitto_sub ssh-keygen",
    "-p": "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell rdesktop unar",
    "-[pP]": "useradd usermod security",
    r"-h?p(?=\S)": "mysql mysqldump mysqladmin mariadb 7z 7za 7zz rar unrar",
    "-w": "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami smbpasswd security",
    "(?:-a|auth |AUTH |requirepass )": "redis-cli redis-benchmark valkey-cli",
    "-s": "ldappasswd slappasswd",
    r"(?:-[kK]\b|-hmac|pass:)": "openssl",
    "-N": "ssh-keygen",
    "-[cAX]": "snmpget snmpset snmpwalk",
    r"(?:-b\b|--body|--value|--secret-string|--from-literal=[\w.-]+=)": "secret secrets secretsmanager put-parameter",
    "(?:password|wifi-sec.psk|(?:input|user|owner)_pw) ": "nmcli pdftk mysqladmin",
    r"""(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user|--auth|-a)[ =]{0,4}["']?[^\s:%,]{0,99}[:%,](?!//)""": "curl http lftp "
    "smbclient",
    r"(?:/p:|\S{0,99}?\bpass=)": "xfreerdp mount",
}
PATTERNS = [
    *(
        (programs, rf"""\b(?:{programs.replace(" ", "|")})\b{_LATER}[\s"']{flag}(?:["'],)?[ =]{{0,4}}{ARGUMENT}""")
        for flag, programs in _PROGRAMS_BY_FLAG.items()
    ),
    ("-u", rf"\s(?:-[uU]|--user(?:name)?) (?!-)[^\s:]{{1,80}}+{_LATER} -[pP] (?![\d:]+\b){ARGUMENT}"),
    ("-u", r"\s(?:-u|--user) ([\w.@-]{1,80}+):(?!\1\b|\d+\b|/)([^\s\"']++)"),
    (
        "pass pw",
        rf"(?<!\S)--?(?!no-|ask-)(?:[a-z]+-|[a-z]*store|key|require)?(?:pass|password|pwd?)[ =](?!pass:){ARGUMENT}",
    ),
    (
        "passwd",
        rf"(?:htpasswd(?: -\w+){{0,4}}? -\w{{0,3}}b\w*|_passwd -\w?b|openssl passwd|mkpasswd){_WORDS}{{0,4}}{_LAST}",
    ),
    ("pass user secret", rf"(?:wpa_passphrase|net user|add_user|[_-]password|secrets? (?:set|put)) [\w.@]++{_LAST}"),
    (
        "vault secure alias reset-",
        rf"(?:vault login|reset-\w+-password|mc alias set{_WORDS}{{3}}|ConvertTo-SecureString) {ARGUMENT}",
    ),
    ("sqlplus expdp impdp", r"(?:sqlplus|expdp|impdp)(?: -\w{1,9}){0,3} \w{1,40}/([^\s@]++)"),
    (
        "echo printf yes",
        r"""(?:echo|printf|yes)(?: -[neE]+| ["']?(?:%s|\\n|:)+["']?)?+ ["']?(?:[\w-]{1,40}:)?"""
        rf"""([^|\n]{{1,200}}?)["']? ?\|{_LATER}{_READS}""",
    ),
    (
        "<<",
        rf"""{_READS}{_LATER}<<(?:< ?{ARGUMENT}|-? ?["']?(?P<end>\w++).{{0,200}}\n((?s:.){{1,999}}?)\n\s*+(?P=end))""",
    ),
]
"""Each is tried on a text that holds one of the words before it. The last group that matched is the password."""

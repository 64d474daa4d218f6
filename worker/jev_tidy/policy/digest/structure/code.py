"""Code in any language, and JSON: whole blocks, found by indentation and closing brackets."""

import re
from itertools import accumulate

from jev_tidy.policy.digest.structure.units import MAX_CHARS, MAX_LINES, MIN_CHARS, MIN_LINES, Mark

_MAX_DEPTH = 10
"""Each level reads its lines again, so a bound keeps the time linear."""
_GROUP_LINES = 12
_STRING_LINES = 300
_DEEP = 1 << 30
_COMMENT = ("//", "/*", "* ", "*/", "#", "-- ", ";;", "<!--")
_DECORATOR = ("@", "#[", "template <", "template<")
_CLOSER = re.compile(r"[)\]}]|\{$|</|/?>$|(?:end|fi|done|esac|where)\b[;),]*$")
_BRANCH = re.compile(r"(?:\} ?)?(?:else|elif|elsif|except|catch|finally|rescue|ensure)\b")
_SPECIAL = frozenset("/*#-;<>@t)]}{efdwcr")
"""The first characters of all four, which spares most lines the tests."""
_CONTROL = re.compile(
    r"(?:\} ?)?(?:if|else|elif|elsif|for|foreach|while|do|loop|switch|select|match|try|except|catch|finally|with|return"
    r"|await|throw|raise|yield|assert|defer|go|import|from|use)\b|export (?:type )?\{|\W*$"
)
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|async|unsafe|local|data) ){0,4}"
    r"(?:def|defp|class|function|func|fn|fun|sub|type|interface|struct|enum|trait|impl|module|namespace|CREATE)[ <*]"
)
_SIGNATURE = re.compile(
    r"(?:describe|it|test)\b[.(]|(?:const|let) \w+ = (?:async )?(?:\(.*=> [{(]$|function)"
    r"|\w[\w :*&<>,\[\]]{0,80}\((?!.*=> \{$).*\{$|(?:[\w:*&<>,\[\]]+ ){1,6}[\w:*&]+\("
)
_OPENS_STRING = re.compile(r"(?:[=(,:]|return) ?\w{0,8}(\"\"\"|'''|`)")


def split(text: list[str]) -> list[Mark]:
    blocks = _Blocks(text)
    blocks.split(0, -1, len(text), (), 0)
    return blocks.marks


def opens_definition(line: str) -> bool:
    return bool(_DEFINITION.match(line) or (line.endswith("{") and not _CONTROL.match(line) and _SIGNATURE.match(line)))


class _Blocks:
    def __init__(self, text: list[str]) -> None:
        self.marks: list[Mark] = [(0, "body", ())]
        self._bare = [line.lstrip() for line in text]
        self._indents = [len(line) - len(bare) if bare else _DEEP for line, bare in zip(text, self._bare, strict=True)]
        self._offsets = [0, *accumulate(map(len, text))]
        self._hide_strings()

    def split(self, opened: int, parent: int, stop: int, headers: tuple[int, ...], depth: int) -> int:
        """Marks the inside of the block whose head is `parent`. Takes and returns the start of the unit now open."""
        bare, offsets = self._bare, self._offsets
        statements = self._statements(parent, stop)
        was_whole = False
        for (start, head), (end, _) in zip(statements, [*statements[1:], (stop, stop)], strict=False):
            while not bare[end - 1]:
                end -= 1
            line = bare[head][:200]
            is_long = end - start > MAX_LINES or offsets[end] - offsets[start] > MAX_CHARS
            is_named = end - head > 1 and not _CONTROL.match(line)
            defines = (is_named or not depth) and opens_definition(line)
            defines = defines or (is_named and (not self._indents[head] or bool(_SIGNATURE.match(line))))
            is_whole = is_long or (defines and end - start >= MIN_LINES)
            is_gap = not bare[start - 1]
            is_enough = start - opened - is_gap >= MIN_LINES or offsets[start] - offsets[opened] >= MIN_CHARS
            is_full = end - opened > _GROUP_LINES or offsets[end] - offsets[opened] > MAX_CHARS
            is_last_scrap = stop - start < MIN_LINES and offsets[stop] - offsets[start] < MIN_CHARS
            if is_enough and not is_last_scrap and (is_whole or was_whole or is_full or is_gap):
                self.marks.append((opened := start, "body", headers))
            if defines:
                self.marks.append((head, "outline", headers))
            if is_long and depth < _MAX_DEPTH:
                opened = self.split(opened, head, end, (*headers, head) if is_named else headers, depth + 1)
            was_whole = is_whole
        return opened

    def _statements(self, parent: int, stop: int) -> list[tuple[int, int]]:
        """Where each starts, with its comments and decorators, and its own first line.

        The level is the least indentation so far, so a text may begin in the middle of a block.
        """
        floor = self._indents[parent] if parent >= 0 else -1
        found = []
        level, lead, is_decorated, last = _DEEP - 1, None, False, 0
        for at, indent in enumerate(self._indents[parent + 1 : stop], parent + 1):
            if indent > level:
                continue
            line = self._bare[at]
            if lead is not None and not is_decorated and not self._only_comments(last + 1, at):
                lead = None
            last = at
            if line[0] in _SPECIAL:
                if line.startswith(_DECORATOR) or line.startswith(_COMMENT) or line == "*":
                    lead = at if lead is None else lead
                    is_decorated = is_decorated or line.startswith(_DECORATOR)
                    continue
                if _BRANCH.match(line):
                    if indent > floor:
                        level, lead = indent, None
                        continue
                elif _CLOSER.match(line) and not self._opens_element(at):
                    # At the parent's own level it ends a long signature, and the body is still to come.
                    level, lead = indent if indent > floor else _DEEP - 1, lead if is_decorated else None
                    continue
            found.append((at if lead is None else lead, at))
            level, lead, is_decorated = indent, None, False
        return found

    def _opens_element(self, at: int) -> bool:
        """A brace alone on its line begins a value in a list, and otherwise the body of the line above."""
        return self._bare[at] == "{" and (not at or self._bare[at - 1][-1:] in ",[(}")

    def _only_comments(self, start: int, stop: int) -> bool:
        return start == stop or all(not line or line[0] == "*" for line in self._bare[start:stop])

    def _hide_strings(self) -> None:
        """The lines of a long string are indented as they please, and begin nothing."""
        opened, quote = 0, ""
        for at in [at for at, line in enumerate(self._bare) if "`" in line or '"""' in line or "'''" in line]:
            line = self._bare[at]
            if quote and at - opened <= _STRING_LINES:
                if (line.count(quote) - line.count("\\" + quote)) % 2:
                    self._indents[opened + 1 : at + 1] = [_DEEP] * (at - opened)
                    quote = ""
            elif not line.startswith(_COMMENT) and (found := _OPENS_STRING.search(line)) and line.count(found[1]) % 2:
                opened, quote = at, found[1]

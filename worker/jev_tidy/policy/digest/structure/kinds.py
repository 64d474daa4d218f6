"""Tells what kind of text an output is, whatever a terminal or a tool has put around its lines."""

import re
from collections.abc import Sequence
from itertools import pairwise

from jev_tidy.policy.digest.structure import code, diff, listing, log, prose, search
from jev_tidy.policy.digest.structure.units import Kind

_SAMPLE_LINES, _SAMPLE_CHARS = 200, 240
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_NUMBER = re.compile(r"[ *>]{0,8}(\d{1,7})(?:[#:]?[a-z]{2}\||[#:]\w{2,4}\||#\w{2,4}:|\t|→| ?[|│]|[:-](?!\d)|$)")
_CODE = re.compile(
    r".*+(?:(?<=[;{}()\[])|(?<=[\w\"'\])],))|\s*+(?://|/\*|\* |#include|#!|@\w|</?\w+[ >]|end$|[\w.\[\]]++ [:+]?= "
    r"|(?:def|class|import|from|return|if|elif|else|for|while|try|with|let|const|fn|func|local|export)\b)"
)
_INDENTED = re.compile(r"\s|\}")
_JSON = re.compile(r'\s*+(?:["{\[\]}]|(?:-?[\d.]+|true|false|null),?$)')
_JSON_MEMBER = re.compile(r'[\s\[{]*"[^"]*": ?')
_LOG_RECORD = re.compile(r'\W{0,2}\d{2,4}[-/:]\d\d[-/:]\d\d|\W?(?:INFO|DEBUG|WARN|ERROR)|\{.*"(?:level|severity)":')
_SENTENCE = re.compile(r"\s*+(?:[-*] |\d+\. |\|.*\|$|> )|(?:\S++ ){9}|.*+(?<=[。.])")
_PROSE_FILE = re.compile(r"\.(?:mdx?|markdown|rst|adoc)\b")
_OTHER_FILE = re.compile(r"\.(?!(?:log|out|txt|csv|tsv|diff|patch|jsonl)$)[A-Za-z]\w*$|[Mm]akefile$|Dockerfile$")
_PRINTS = re.compile(r"(?:^|[;&] ?)(?:cat|sed|head|tail|nl|bat) ([^;&|<>\n]{0,200})")
_SEARCHES = re.compile(r"(?:^|[;&] ?|xargs |git )(?:e?grep|rg|ag|ack|search)\b")
_LISTS = re.compile(r"(?:^|[;&] ?)(?:ls|find|tree|du|ps|git (?:ls-|status|log|branch))[^;&]{0,200}$")


def plain_text(lines: Sequence[str]) -> list[str]:
    """The same lines without colours, trailing space, or the numbers of a numbered read."""
    text = [(_COLOUR.sub("", line) if "\x1b" in line else line).rstrip() for line in lines]
    if text:
        text[0] = text[0].removeprefix("\ufeff")
    first = list(filter(None, text[:_SAMPLE_LINES]))
    # With none in the first quarter, too few can be numbered.
    if not any(map(_NUMBER.match, first[: len(first) // 4 + 1])):
        return text
    numbers = [int(found[1]) for found in map(_NUMBER.match, first) if found]
    # Search hits are numbered too, but their numbers jump.
    if sum(after == before + 1 for before, after in pairwise(numbers)) > 0.75 * len(first):
        return [line[found.end() :] if (found := _NUMBER.match(line)) else line for line in text]
    return text


def kind_of(text: list[str], path: str, command: str) -> Kind:
    written = list(filter(None, text))
    # An odd step, so that the sample does not fall on every other line.
    sample = [line[:_SAMPLE_CHARS] for line in written[:: len(written) // _SAMPLE_LINES | 1]]

    def over(percent: int, pattern: re.Pattern[str]) -> bool:
        """Whether more than this share of the sample matches. It stops as soon as that is known."""
        hits = len(sample) * percent // 100 + 1
        misses = len(sample) - hits + 1
        for found in map(pattern.match, sample):
            hits, misses = (hits - 1, misses) if found else (hits, misses - 1)
            if not (hits and misses):
                break
        return not hits

    command = command[:2000]
    files = [path] if path else [word.strip("'\"") for words in _PRINTS.findall(command) for word in words.split()]
    is_prose = any(map(_PROSE_FILE.search, files))
    is_source = any(_OTHER_FILE.search(file) and not _PROSE_FILE.search(file) for file in files)
    searches = _SEARCHES.search(command)
    if not (path and (is_prose or is_source)) and any(diff.OPENING.match(line) for line in written if line[0] in "d@"):
        return "diff"
    if over(50, _LOG_RECORD):
        return "log"
    if over(90, _JSON) and over(10, _JSON_MEMBER):
        return "json"
    if path and (is_prose or is_source):
        return "prose" if is_prose and 10 * len([*filter(_CODE.match, sample)]) < 9 * max(len(sample), 1) else "code"
    if over(50, search.HIT) and (searches or not over(0, log.DIAGNOSTIC)):
        return "search"
    if over(30, log.PASSING) or any(map(log.is_report, written[100:][-100:] + written[:100])):
        return "log"
    if not is_source and not is_prose and over(70, listing.ENTRY):
        return "listing"
    if is_source or is_prose:
        return "code" if is_source else "prose"
    # What a program prints is taken for a log when in doubt, since only a log has its errors looked for.
    is_run = " " in command and not (files or searches or "git show" in command)
    is_code = (not is_run or over(40, _INDENTED)) and over(40, _CODE)
    is_script = (
        path and "." not in path.rpartition("/")[2] and any(code.opens_definition(line[:200]) for line in written)
    )
    if is_script or (is_code and not over(0, prose.FENCE) and not _LISTS.search(command)):
        return "code"
    if searches or _LISTS.search(command):
        return "search" if searches else "listing"
    is_marked_up = over(0, prose.FENCE) or (over(2, prose.HEADING) and over(20, _SENTENCE))
    return "prose" if is_marked_up or (not is_run and "" in text and over(40, _SENTENCE)) else "log"

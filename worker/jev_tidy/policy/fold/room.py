"""Shares out a fold's room among the parts of the story, in the order of docs/folds.md."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

from jev_tidy.context.estimate import IMAGE_CHARS, char_count
from jev_tidy.policy.excerpt import MARK_CHARS
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.files.text import known_text
from jev_tidy.policy.fold.items import Call, Item, Prompt, with_gaps
from jev_tidy.policy.fold.page import Page, file_line, file_title, subject_of
from jev_tidy.policy.fold.story import Story
from jev_tidy.policy.sizes import (
    BINDING_SHARE,
    DONE_SHARE,
    FILES_SHARE,
    GIVEN_SHARE,
    LINE_CHARS,
    PASTE_CHARS,
    PREFERENCE,
    SAID_SHARE,
    SHORT_CHARS,
)
from jev_tidy_protocol.entries import Image


def fill(story: Story, most_chars: int, most_images: int, can_recall: bool) -> Page:
    """The page, its images included, is within `most_chars` unless even its opening is not.

    Jev's scores weigh only calls, and those get their room after all words have theirs.
    """
    page = _fitted(Page(story, can_recall), most_chars, most_chars, partial(_add_words, most_images=most_images))
    page = _fitted(page, most_chars, min(most_chars - page.chars, int(most_chars * DONE_SHARE)), _add_done)
    page = _fitted(page, most_chars, int((most_chars - page.chars) * FILES_SHARE), _add_files)
    return _fitted(page, most_chars, most_chars - page.chars, _add_outputs)


def _fitted(page: Page, most_chars: int, room_chars: int, add: Callable[[Page, int], None]) -> Page:
    """The page after `add`. What the marks between items take is known only then, so it may have to try again."""
    while room_chars > 0:
        add(fuller := page.copy(), room_chars)
        fuller.measure()
        if fuller.chars <= most_chars:
            return fuller
        room_chars -= fuller.chars - most_chars + LINE_CHARS
    return page


def _add_words(page: Page, room_chars: int, most_images: int) -> None:
    """Parts 1 to 3. Where the first two leave little, the third shares it with the fourth."""
    story, left_chars = page.story, room_chars - page.chars
    given_chars = min(left_chars, int(room_chars * GIVEN_SHARE))
    used_chars = _add_given(page, given_chars, most_images)
    unfitted: list[Item] = []
    for call in reversed(story.pinned):
        if used_chars + call.size <= given_chars:
            used_chars += page.write(call, call.size)
        else:
            unfitted.insert(0, call)
    left_chars -= used_chars

    binding_chars = min(left_chars, int(room_chars * BINDING_SHARE))
    used_chars = _share(page, [*story.binding, *unfitted], binding_chars)
    for file in reversed(story.binding_files):
        used_chars += _add_file(page, file, binding_chars - used_chars)
    left_chars -= used_chars

    told_chars = min(left_chars, int(room_chars * (SAID_SHARE + DONE_SHARE)))
    said_chars = int(told_chars * SAID_SHARE / (SAID_SHARE + DONE_SHARE))
    used_chars = _share(page, [it for it in story.said if it in story.answers], int(said_chars * GIVEN_SHARE))
    _share(page, [it for it in story.said if it not in story.answers], said_chars - used_chars)


def _add_done(page: Page, room_chars: int) -> None:
    """Part 4. The latest calls that only look are named first, and the others if room is left."""
    room_chars -= _name(page, page.story.brief, room_chars // PREFERENCE**2)
    room_chars -= _share(page, page.story.done, room_chars, 2 * SHORT_CHARS)
    _name(page, page.story.brief, room_chars)


def _add_given(page: Page, room_chars: int, most_images: int) -> int:
    """Old images and pastes give way first, then pinned ones, then every message alike. Last, the oldest go."""
    story = page.story
    images = [Image(id, index) for id, count in story.images.items() for index in range(count)]
    images.sort(key=lambda image: image.id in story.pinned_ids)
    images = images[max(0, len(images) - most_images) :]
    for item in story.given:
        if isinstance(item, Prompt):
            item.shown_images = sum(image.id == item.id for image in images) if item.images else 0
    sizes = {item: item.size for item in story.given}
    excess_chars = sum(sizes.values()) + len(images) * IMAGE_CHARS - room_chars
    page.has_all_given = excess_chars <= 0
    for item in sorted(story.items, key=lambda item: item.id in story.pinned_ids) if excess_chars > 0 else ():
        while excess_chars > 0 and images and images[0].id == item.id:
            del images[0]
            excess_chars -= IMAGE_CHARS
            if isinstance(item, Prompt):
                item.shown_images -= 1
        if item in sizes and (spared := min(excess_chars, sizes[item] - PASTE_CHARS)) > 0:
            sizes[item] -= spared
            excess_chars -= spared
    if excess_chars > 0:
        left_chars = room_chars
        for item in story.given[:1] + story.given[:0:-1]:
            left_chars -= min(sizes[item], 2 * LINE_CHARS)
            sizes[item] *= left_chars >= 0
        cap = bisect_right(range(PASTE_CHARS), room_chars, key=lambda cap: sum(min(cap, it) for it in sizes.values()))
        sizes = {item: min(size, cap - 1) for item, size in sizes.items()}
    page.images = images
    return sum(page.write(item, size) for item, size in sizes.items() if size > 0) + len(images) * IMAGE_CHARS


def _share(page: Page, items: Sequence[Item], room_chars: int, most_chars: float = float("inf")) -> int:
    """Writes each item at a length that goes with its weight and falls with its age. Returns the room used.

    Age is counted in what came since: an item has half the claim once later ones could fill the room by themselves.
    """
    claims, later_chars = [], 0
    for item in reversed(items if room_chars > 0 else ()):
        size = int(min(item.size, most_chars))
        claims.append((item, size, min(size, item.least), item.weight * room_chars / (room_chars + later_chars)))
        later_chars += size

    def lengths(level: int) -> list[int]:
        return [min(size, int(level * claim)) if level * claim >= least else 0 for _, size, least, claim in claims]

    highest = max((int(size / claim) + 2 for _, size, _, claim in claims), default=1)
    level = bisect_right(range(highest), room_chars, key=lambda level: sum(lengths(level))) - 1
    return sum(page.write(claim[0], length) for claim, length in zip(claims, lengths(level), strict=True) if length)


def _name(page: Page, calls: Sequence[Call], room_chars: int) -> int:
    """The newest first."""
    used_chars = 0
    for call in (call for call in reversed(calls) if call not in page.named):
        cost = len(call.name) + len(subject_of(call)) + 3
        if used_chars + cost > room_chars:
            break
        page.named.add(call)
        used_chars += cost
    return used_chars


def _add_files(page: Page, room_chars: int) -> None:
    """Part 5. Naming a file is cheap, so that comes first."""
    story, used_chars = page.story, 0
    files = [file for file in reversed(story.files) if file.changed_at >= 0 or file.has_changed_on_disk]
    files = [file for file in files if file.steps[0].pair.result_position < story.end or file.has_changed_on_disk]
    for file in (file for file in files if file not in page.files):
        if used_chars + len(line := file_line(file)) < room_chars // PREFERENCE:
            page.files[file] = line
            used_chars += char_count(line) + 1
        else:
            page.unnamed_files += 1
    for file in files:
        if room_chars - used_chars > LINE_CHARS and file in page.files:
            used_chars += _add_file(page, file, room_chars - used_chars)


def _add_file(page: Page, file: File, room_chars: int) -> int:
    """All that is known of it, if that fits. What the user dropped is not known."""
    steps = [*takewhile(lambda step: step.pair.result.id not in page.story.dropped_ids, reversed(file.steps))][::-1]
    regions = [] if file in page.quoted_files else known_text(steps, room_chars // MARK_CHARS)
    if not regions or sum(len(region.text) for region in regions) > room_chars:
        return 0
    text = "\n".join([file_title(file), *with_gaps(regions)])
    cost = char_count(text) - char_count(page.files.get(file, "")) + 1
    if cost > room_chars:
        return 0
    page.files[file] = text
    page.quoted_files.add(file)
    return cost


def _add_outputs(page: Page, room_chars: int) -> None:
    """Part 6, whole or not at all: by Jev's weight, the short ones before the long, and the newest first."""
    seen = {item.text for item in page.whole}
    for call in sorted(page.story.outputs, key=lambda it: (-it.weight, len(it.text) > SHORT_CHARS, -it.position)):
        # It may part a stretch in two, each with a line of its own.
        cost = len(call.text) - len(page.texts.get(call, "")) + 3 * MARK_CHARS
        if cost < room_chars and call.text not in seen and cost - len(call.text) + call.size < room_chars:
            seen.add(call.text)
            room_chars -= page.write(call, call.size) + 3 * MARK_CHARS

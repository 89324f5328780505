"""Text edits by character offset, and helpers that fit them to the surrounding lines."""

import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_INDENT = re.compile(r"[ \t]*")
_MIN_SORTED_FRACTION = 0.9


class TextEdit(NamedTuple):
    """Replaces the characters from `start` up to, but excluding, `end` with `text`."""

    start: int
    end: int
    text: str = ""


def insert_text(offset: int, text: str) -> TextEdit:
    return TextEdit(offset, offset, text)


def splice_text(text: str, edits: Iterable[TextEdit]) -> str:
    """Apply `edits`. Insertions at one offset keep their order, and deletions may overlap."""
    fragments, offset = [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        fragments += [text[offset : edit.start], edit.text]
        offset = max(offset, edit.end)
    return "".join([*fragments, text[offset:]])


def find_line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def find_line_end(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return len(text) if end < 0 else end


def get_indent(text: str, offset: int) -> str:
    """Return the leading whitespace of the line that contains `offset`."""
    match = _INDENT.match(text, find_line_start(text, offset))
    return match[0] if match else ""


def is_at_line_start(text: str, offset: int) -> bool:
    """Whether only indentation precedes `offset` on its line."""
    # Scan only the whitespace, since the line may be the whole file.
    while offset and text[offset - 1] in " \t":
        offset -= 1
    return not offset or text[offset - 1] == "\n"


def is_at_line_end(text: str, offset: int, comment_pattern: str) -> bool:
    """Whether only whitespace and an optional comment follow `offset` on its line."""
    pattern = re.compile(rf"[ \t]*(?:{comment_pattern})?[ \t]*$", re.M)
    return pattern.match(text, offset) is not None


def insert_lines_after(text: str, offset: int, lines: str, comment_pattern: str) -> TextEdit:
    """Insert `lines` after `offset` and its trailing comment, but before any other content."""
    if is_at_line_end(text, offset, comment_pattern):
        return insert_text(find_line_end(text, offset), f"\n{lines}")
    return insert_text(offset, f"\n{lines}")


def delete_span(text: str, start: int, end: int, comment_pattern: str) -> TextEdit:
    """Delete a span, and its whole lines if they contain nothing else but a comment."""
    if is_at_line_start(text, start) and is_at_line_end(text, end, comment_pattern):
        start, end = find_line_start(text, start), find_line_end(text, end)
        return TextEdit(start - 1, end) if start else TextEdit(0, min(end + 1, len(text)))
    return TextEdit(start, end)


def delete_list_items(
    spans: Sequence[tuple[int, int]], indices: Collection[int]
) -> Iterator[TextEdit]:
    """Delete the list items at `indices`, each with one separator. One item must remain."""
    last_kept_index = max(set(range(len(spans))) - set(indices))
    for index in indices:
        if index < last_kept_index:
            yield TextEdit(spans[index][0], spans[index + 1][0])
        else:
            yield TextEdit(spans[index - 1][1], spans[index][1])


def make_predecessor_finder(ids: Sequence[str]) -> Callable[[str], str]:
    """Return a function that maps a new id to the id after which it should be inserted.

    That is its predecessor if `ids` are sorted lexically or naturally, and otherwise the last id.
    """
    sort_keys: list[Callable[[str], str]] = [str, _compute_natural_sort_key]
    for key in sort_keys:
        if sum(key(a) < key(b) for a, b in pairwise(ids)) >= _MIN_SORTED_FRACTION * (len(ids) - 1):
            sorted_ids = sorted(ids, key=key)
            return lambda id: sorted_ids[max(bisect(sorted_ids, key(id), key=key) - 1, 0)]
    return lambda id: ids[-1]


def _compute_natural_sort_key(id: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), id)

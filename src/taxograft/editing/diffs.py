"""A unified diff between two states of a file."""

import difflib
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator

from taxograft.formats.tabular.io import workbook
from taxograft.formats.tabular.io.table import stringify_cell
from taxograft.formats.text.source import SourceFile


def build_unified_diff(old: SourceFile | None, new: SourceFile) -> str:
    """Return a unified diff. `old` is None for a new file, and a workbook is compared by rows."""
    old_lines, new_lines = _split_lines(old) if old else [], _split_lines(new)
    lines = [f"--- {old.name if old else '/dev/null'}\n", f"+++ {new.name}\n"]
    for hunk in _PatienceMatcher(old_lines, new_lines).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        old_count, new_count = old_end - old_start, new_end - new_start
        lines.append(f"@@ -{old_start + bool(old)},{old_count} +{new_start + 1},{new_count} @@\n")
        for tag, old_start, old_end, new_start, new_end in hunk:
            old_prefix = " " if tag == "equal" else "-"
            lines += [old_prefix + line for line in old_lines[old_start:old_end]]
            lines += ["+" + line for line in new_lines[new_start:new_end] if tag != "equal"]
    no_newline_marker = "\n\\ No newline at end of file\n"
    return "".join(
        line if line.endswith(("\n", "\r")) else line + no_newline_marker for line in lines
    )


def _split_lines(source: SourceFile) -> list[str]:
    if not workbook.is_workbook(source):
        return re.findall(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", source.data.decode(source.encoding))
    rows = (row for _, rows in workbook.read_sheets(source) for row in rows)
    return ["\t".join(map(stringify_cell, row.cells)).rstrip("\t") + "\n" for row in rows]


class _PatienceMatcher(difflib.SequenceMatcher[str]):
    """Patience diff: difflib compares only what lies between lines that occur once on each side.

    On whole files, difflib alone takes quadratic time.
    """

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[difflib.Match] = []
        for old_start, new_start, size in self._iter_matches():
            if blocks:
                last = blocks[-1]
                if (last.a + last.size, last.b + last.size) == (old_start, new_start):
                    old_start, new_start, size = last.a, last.b, blocks.pop().size + size
            blocks.append(difflib.Match(old_start, new_start, size))
        return blocks

    def _iter_matches(self) -> Iterator[tuple[int, int, int]]:
        old_start = new_start = 0
        for old_anchor, new_anchor in [*self._find_anchors(), (len(self._old), len(self._new))]:
            old_gap, new_gap = self._old[old_start:old_anchor], self._new[new_start:new_anchor]
            prefix_length = next(
                (n for n, (x, y) in enumerate(zip(old_gap, new_gap, strict=False)) if x != y),
                min(len(old_gap), len(new_gap)),
            )
            if prefix_length:
                yield old_start, new_start, prefix_length
            old_start, new_start = old_start + prefix_length, new_start + prefix_length
            old_gap, new_gap = old_gap[prefix_length:], new_gap[prefix_length:]
            if old_gap and new_gap:
                blocks = difflib.SequenceMatcher(None, old_gap, new_gap).get_matching_blocks()
                for old_offset, new_offset, size in blocks[:-1]:
                    yield old_start + old_offset, new_start + new_offset, size
            yield old_anchor, new_anchor, int(old_anchor < len(self._old))
            old_start, new_start = old_anchor + 1, new_anchor + 1

    def _find_anchors(self) -> list[tuple[int, int]]:
        """Return the longest increasing subsequence of the unique lines, as index pairs."""
        old_counts, new_counts = Counter(self._old), Counter(self._new)
        new_index_by_line = {line: new_index for new_index, line in enumerate(self._new)}
        tails: list[int] = []
        candidates = []
        for old_index, line in enumerate(self._old):
            if old_counts[line] == new_counts[line] == 1:
                length = bisect(tails, new_index_by_line[line])
                tails[length : length + 1] = [new_index_by_line[line]]
                candidates.append((length, old_index, new_index_by_line[line]))
        anchors: list[tuple[int, int]] = []
        for length, old_index, new_index in reversed(candidates):
            if length == len(tails) - len(anchors) - 1:
                anchors.append((old_index, new_index))
        return anchors[::-1]

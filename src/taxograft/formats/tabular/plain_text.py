"""Read and edit plain text as a table: lists of paths or of codes, and indented outlines."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property

from taxograft.formats.codes import CHAPTER_PATTERN
from taxograft.formats.document import find_most_common, group_by_key, meets_threshold
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table
from taxograft.formats.tabular.path_syntax import has_path_heading
from taxograft.formats.tabular.row_editor import Cells, TextRowEditor
from taxograft.formats.text import markdown
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import DEPTH_LIMIT_MESSAGE, MAX_NESTING_DEPTH, SourceFile

logger = logging.getLogger(__name__)

_ID_COLUMN, _TEXT_COLUMN, _LEVEL_COLUMN, _MARKUP_COLUMN = range(4)
_HEADING_SAMPLE_LINES = 1000
# Indentation, followed by a bullet, a tree branch or a Markdown heading marker.
_PREFIX_PATTERN = r"(?P<prefix>[\s│]*+(?:(?:[-*+•–├└─]++|\#++)\s++)?)"
# From most to least specific: "3237 - A" or "gid://x/ap : A", "01.1<tab>A", "01.1 A".
_ID_PATTERNS = (
    r"(?P<id>[^\s>]++)(?P<separator>\s++[-:–=|]\s++|:\s++)",
    r"(?P<id>[^\s>]++)(?P<separator> *+\t\s*+)",
    r"(?P<id>(?=[^\s>]*?\d)[^\s>]++|[A-Z])(?P<separator>\s++)(?!>)",
)
# Codes such as "Chapter IV", "A." and "QA", which may occur among the ids of any pattern.
_SECTION_LINE = re.compile(
    rf"{_PREFIX_PATTERN}(?P<id>{CHAPTER_PATTERN}|[A-Z]{{1,3}}\.?)"
    r"(?P<separator>[.:]?\s++(?:[-:–—]\s++)?)(?P<text>[^>].*)"
)
# Numbers that restart in each list are list markers, not ids.
_NO_ID_PATTERN = r"(?P<id>)(?P<separator>(?:(?:\d+|[a-z])[.)]\s++)?)"
# Line endings that are typical of source code or of malformed markup.
_CODE_LINE_ENDING = re.compile(r'(?:[{\[]|^\s*[}\]],?|["\d],|\s[;.]|</\w+>)$')


def parse_plain_text(source: SourceFile) -> "PlainTextRowEditor | None":
    """Return an editor with one table row for each line, or None if the text is not a list."""
    all_lines = list(enumerate(source.text.split("\n"), 1))
    is_path_list = meets_threshold(" > " in line for _, line in all_lines if line.strip())
    has_headings = not is_path_list and any(re.match(r"##+ \S", line) for _, line in all_lines)
    # An indented "#2 pencil" is a label, not a comment.
    hash_comment_pattern = "" if has_headings else r"|#|\s+#(?!\d)"
    ignored_line = re.compile(rf"\s*(?:$|//\s|[-=_]{{3,}}\s*$){hash_comment_pattern}")
    lines = [(number, line.rstrip()) for number, line in all_lines if not ignored_line.match(line)]
    is_current, skipped_lines = source.reader_version > 2, list[tuple[int, str]]()
    is_markdown = is_current and markdown.is_markdown(source.suffix, source.text)
    if is_markdown:
        lines, skipped_lines = markdown.split_outline(source.text, lines)
    elif is_current and lines and lines[0][1] == ".":  # The output of `tree` starts with a dot.
        del lines[0]
    if len(lines) < 2:
        return None
    texts = [line for _, line in lines[:_HEADING_SAMPLE_LINES]]
    # Title lines may precede the heading.
    for index in range(min(3, len(lines) - 1) if is_current else 0):
        has_entries = any(text.startswith(texts[0]) for text in texts[1:]) or ">" in texts[0]
        if has_path_heading(texts[index:]) and not has_entries:
            if not source.is_copy:
                logger.info("%s: line %d is read as a heading.", source.name, lines[index][0])
            skipped_lines += lines[:index]
            lines = lines[index + 1 :]
            break
    if meets_threshold((_CODE_LINE_ENDING.search(line) for _, line in lines[:500]), 0.3):
        return None
    if meets_threshold(
        (re.match(r"\s+(?:[BNR]T\d?|UF|USE|SN):?\s", line) for _, line in lines), 0.3
    ):
        raise source.make_error("this is a printed thesaurus. Export it as SKOS, or as a table.")
    has_dashes = is_current and meets_threshold((re.match(r"-+\w", line) for line in texts), 0.3)
    prefix_pattern = "(?P<prefix>-*+)" if has_dashes else _PREFIX_PATTERN
    for id_pattern in (*_ID_PATTERNS, _NO_ID_PATTERN):
        pattern = re.compile(rf"{prefix_pattern}{id_pattern}(?P<text>.+)")
        matches = [pattern.match(line) for _, line in lines]
        if is_current and id_pattern != _NO_ID_PATTERN and any(matches):
            pairs = zip(matches, lines, strict=True)
            matches = [match or _SECTION_LINE.match(line) for match, (_, line) in pairs]
        if id_pattern == _NO_ID_PATTERN:
            start_index = _count_title_lines(lines)
        elif is_markdown and meets_threshold(m and m["id"][0] in "[*_`" for m in matches):
            continue
        elif _has_plausible_ids(list(filter(None, matches)), len(lines)):
            start_index = next(index for index, match in enumerate(matches) if match)
            break
    if start_index and not source.is_copy:
        logger.info("%s: skipped the text above line %d.", source.name, lines[start_index][0])
    match_by_line = {}
    for (number, _), match in zip(lines[start_index:], matches[start_index:], strict=True):
        if not match:
            raise source.make_error(
                "the other lines begin with an id, but this one does not.", number
            )
        match_by_line[number] = match
    editor = PlainTextRowEditor(source, match_by_line, is_markdown)
    editor.skipped_rows = [TableRow(number, [line]) for number, line in skipped_lines]
    return editor


def _has_plausible_ids(matches: list[re.Match[str]], line_count: int) -> bool:
    """Whether nearly every line has an id that has one label and is not a plain word."""
    id_label_pairs = {(match["id"], match["text"].rpartition(">")[2]) for match in matches}
    return (
        (len(matches) >= 0.8 * line_count or len(matches) == line_count - 1 > 1)
        and len({id for id, _ in id_label_pairs}) >= 0.95 * len(id_label_pairs)
        and meets_threshold(not id.isalpha() or id.isupper() for id, _ in id_label_pairs)
    )


def _count_title_lines(lines: list[tuple[int, str]]) -> int:
    """Return the length of a title: up to three lines before the only gap in the line numbers."""
    gap_indices = [i for i in range(1, len(lines)) if lines[i][0] > lines[i - 1][0] + 1]
    if (
        len(gap_indices) != 1
        or (title_line_count := gap_indices[0]) > 3
        or len(lines) - title_line_count < 3
    ):
        return 0
    texts = [line for _, line in lines]
    title, body = texts[:title_line_count], texts[title_line_count:]
    is_entry = any(">" in line or not line[0].isalnum() for line in title)
    is_root = body[0][0].isspace() or any(line.startswith(title[0]) for line in body)
    return 0 if is_entry or is_root else title_line_count


class PlainTextRowEditor(TextRowEditor):
    """Presents each line as a row with an id, a text and a nesting level."""

    suffixes = (".md",)
    supported_options = ()

    def __init__(
        self, source: SourceFile, match_by_line: dict[int, re.Match[str]], is_markdown: bool
    ) -> None:
        self._match_by_line, self._is_markdown = match_by_line, is_markdown
        indent_stack: list[int] = []
        rows = []
        for line_number, match in match_by_line.items():
            indent = _measure_indent(match["prefix"])
            while indent_stack and indent_stack[-1] >= indent:
                indent_stack.pop()
            indent_stack.append(indent)
            if len(indent_stack) > MAX_NESTING_DEPTH:
                raise source.make_error(DEPTH_LIMIT_MESSAGE, line_number)
            text = markdown.strip_markup(match["text"]) if is_markdown else match["text"]
            cells = [match["id"], text, str(len(indent_stack))]
            rows.append(TableRow(line_number, [*cells, match["text"]] if is_markdown else cells))
        roles = {"label": [_TEXT_COLUMN]}
        if rows[0].cells[_ID_COLUMN]:
            roles["id"] = [_ID_COLUMN]
        is_indented = meets_threshold((row.cells[_LEVEL_COLUMN] != "1" for row in rows), 0.2)
        if is_indented and not meets_threshold(
            ">" in match["text"] for match in match_by_line.values()
        ):
            roles["level"] = [_LEVEL_COLUMN]
        super().__init__(source, Table([""] * len(rows[0].cells), roles, rows))

    def format_row(self, cells: Cells, template_row: TableRow) -> str:
        match, id = self._match_by_line[template_row.line], cells.get(_ID_COLUMN, "")
        separator, prefix = match["separator"], match["prefix"]
        template_level = str(template_row.cells[_LEVEL_COLUMN])
        if self._has_aligned_labels:
            id_width = len(match["id"]) + len(separator) - len(separator.lstrip())
            separator = " " * max(id_width - len(id), 1) + separator.lstrip()
        if not id and separator[:1].isdigit() and cells.get(_LEVEL_COLUMN) == template_level:
            separator = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), separator)
        if _LEVEL_COLUMN in cells:
            prefix = self._derive_prefix(prefix, int(template_level), int(cells[_LEVEL_COLUMN]))
        text, markup = cells[_TEXT_COLUMN], cells.get(_MARKUP_COLUMN, "")
        if markup and markdown.strip_markup(markup) == text:  # A moved line keeps its links.
            text = markup
        elif self._is_markdown:
            text = markdown.escape_text(text)
        return prefix + id + separator + _join_lines(text)

    def iter_cell_edits(self, row: TableRow, cells: Cells) -> Iterator[TextEdit]:
        start = self.get_row_span(row)[0] + self._match_by_line[row.line].start("text")
        end = start + len(self._match_by_line[row.line]["text"])
        yield TextEdit(start, end, _join_lines(cells[_TEXT_COLUMN]))

    def _derive_prefix(self, prefix: str, level: int, target_level: int) -> str:
        """Return the prefix for a line at `target_level`, given the `prefix` of one at `level`."""
        if target_level == level:
            return prefix
        prefixes = self._prefix_by_level
        if target_level < level or (
            target_level in prefixes
            and _measure_indent(prefixes[target_level]) > _measure_indent(prefix)
        ):
            return prefixes[target_level]
        deepest, second_deepest = prefixes[max(prefixes)], prefixes.get(max(prefixes) - 1, "")
        has_same_marker = deepest.strip() == second_deepest.strip()
        indent_width = len(deepest) - len(second_deepest) if has_same_marker else 2
        repeats_marker = prefix[:1].strip() and prefix[0] * 2 in deepest
        indent_unit = prefix[0] if repeats_marker else deepest[:indent_width]
        if not indent_unit.isspace() and indent_unit != prefix[:1]:
            indent_unit = "  "
        return indent_unit * (target_level - level) + prefix

    @cached_property
    def _prefix_by_level(self) -> dict[int, str]:
        """The most common line prefix at each level."""
        groups = group_by_key(
            (int(str(row.cells[_LEVEL_COLUMN])), self._match_by_line[row.line]["prefix"])
            for row in self.table.rows
        )
        return {level: find_most_common(prefixes, "") for level, prefixes in groups.items()}

    @cached_property
    def _has_aligned_labels(self) -> bool:
        return meets_threshold(
            match["separator"].startswith("  ") for match in self._match_by_line.values()
        )


def _join_lines(text: str) -> str:
    """Replace line breaks with spaces. The whitespace around path separators is kept."""
    return " ".join(text.splitlines())


def _measure_indent(prefix: str) -> int:
    """Return the width of a prefix. Markdown headings are negative, so they enclose all lists."""
    expanded = prefix.expandtabs(4)
    return prefix.count("#") - 100 if "#" in prefix else len(expanded.rstrip() or expanded)

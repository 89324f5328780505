"""Read and write the rows of CSV and TSV files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import BinaryIO, NamedTuple

DELIMITERS = "\t,;|"

_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")(?:[^"]++|"")*+"(?![^\t\n])')
_SINGLE_QUOTED_ROW = re.compile(r"(?:[\d.,;|\t -]|NULL)*+'.*'(?:[\d.,;|\t -]|NULL)*+")
_QUOTE_SAMPLE_CHARACTERS = 4000
_LINE = re.compile(r".*\n|.+")
_FORMULA_PATTERN = r"(?![+-]\d+(?:[.,]\d+)?\Z)'*(?:\s*[=+\-@]|[\t\r])"
_UNESCAPED_FORMULA = re.compile(_FORMULA_PATTERN)
_ESCAPED_FORMULA = re.compile("'" + _FORMULA_PATTERN)


class TableRow(NamedTuple):
    line: int
    """The 1-based number of the row's first line, or its row number in a sheet."""
    cells: Sequence[object]
    error: str = ""
    line_count: int = 1
    """The number of lines that the row spans."""


def read_rows(
    text: str, delimiter: str, is_quoted: bool | None = None, quote: str = '"'
) -> Iterator[TableRow]:
    """Yield the rows. A malformed line becomes a row with an `error`, and parsing continues.

    If `text` is one chunk of a TSV file, `is_quoted` is `uses_quoting` for the whole file.
    """
    has_literal_quotes = (
        delimiter == "\t"
        and quote == '"'
        and not (uses_quoting(text) if is_quoted is None else is_quoted)
    )
    line_index = offset = 0
    while True:
        start_index = line_index  # The line at `offset`, where this reader starts.
        reader = csv.reader(
            map(itemgetter(0), _LINE.finditer(text, offset)),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if has_literal_quotes else csv.QUOTE_MINIMAL,
            quotechar=quote,
            escapechar="\\" if quote == "'" and "\\'" in text else None,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                if "'" in "".join(cells):
                    cells = list(map(unescape_formula, cells))
                yield TableRow(
                    line_index + 1, cells, "", start_index + reader.line_num - line_index
                )
                line_index = start_index + reader.line_num
            return
        except csv.Error:
            line_match = next(islice(_LINE.finditer(text, offset), line_index - start_index, None))
            max_characters = csv.field_size_limit()
            error_message = (
                f"a cell has more than {max_characters:,} characters"
                if len(line_match[0]) > max_characters
                else f"a quote ({quote}) is not closed at the end of its cell; "
                f"write a quote inside a cell as {quote * 2}"
            )
            yield TableRow(
                line_index + 1, line_match[0].rstrip("\n").split(delimiter), error_message
            )
            line_index, offset = line_index + 1, line_match.end()


def detect_quote(text: str) -> str:
    """Return "'" if most rows have all their text in single quotes, and otherwise '"'."""
    lines = [line for line in text[:_QUOTE_SAMPLE_CHARACTERS].split("\n") if line.strip(",;\t ")]
    quoted_count = sum(_SINGLE_QUOTED_ROW.fullmatch(line) is not None for line in lines)
    if lines[1:] and all(re.match(r"'[^']*'[,;]", line) for line in lines[:-1]):
        return "'"
    return "'" if quoted_count > max(0.6 * len(lines), 1) else '"'


def write_rows(rows: Iterable[Sequence[object]], file: BinaryIO, delimiter: str) -> None:
    """Write `rows` as UTF-8, with `escape_formula` applied to every string."""
    text_stream = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    writer = csv.writer(text_stream, delimiter=delimiter)
    for row in rows:
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)
    text_stream.detach()


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if _UNESCAPED_FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if _ESCAPED_FORMULA.match(text) else text


def uses_quoting(text: str) -> bool:
    """Whether the quotes in TSV text delimit cells, rather than being literal characters.

    A writer that uses quoting leaves no quote unescaped, and it quotes either every cell,
    including those of the header, or only the cells that contain a special character.
    """
    if '"' not in text or '"' in _QUOTED_CELL.sub("", text):
        return False
    quoted_cells = [cell[1:-1] for cell in _QUOTED_CELL.findall(text)]
    if any("\t" in cell and "\n" in cell for cell in quoted_cells):
        return False  # These are two literal quotes with whole rows between them.
    quotes_all = text.lstrip().startswith('"') or re.search(r'(?m)^"[^"]*"(?:\t"[^"]*")+$', text)
    return bool(quotes_all) or all(re.search('[",;\t\n]', cell) for cell in quoted_cells)

"""Reading a term file in chunks returns the same terms or error as reading it in one pass."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft import InputError, read_terms
from taxograft.formats.tabular.io import spool

SMALL_CHUNK_SIZE_BYTES = 2000
ROW_NUMBERS = range(400)


def format_table(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([("id", "label", "definition", "by"), *rows])
    return buffer.getvalue()


def format_lines(template):
    return "".join(template.format(number) + "\n" for number in ROW_NUMBERS)


SINGLE_LINE_ROWS = [(n, f"tea {n}", "A drink.", "me") for n in ROW_NUMBERS]
MULTILINE_ROWS = [(n, f"tea {n}", 'Hot,\n"green"\n\nor black' * (n % 3), "") for n in ROW_NUMBERS]
# In a "late-" file, the distinguishing row comes after the first chunk.
TERM_FILES = {
    "list.txt": format_lines("tea, kind {}"),
    "header.txt": "\nLabel\n" + format_lines("tea {}\n") + "last",
    "fenced.txt": "```\n" + format_lines("green tea {}") + "```\n",
    "late-tab.txt": format_lines("green tea {}") + "rum\tgin\n",
    "table.txt": format_table(SINGLE_LINE_ROWS, delimiter="\t"),
    "headerless.csv": format_lines(",tea {}"),
    "late-column.csv": format_lines("green tea {}") + "rum,gin\n",
    "line-breaks.csv": format_table(MULTILINE_ROWS),
    "semicolons.csv": "Menu\n\n"
    + format_table(MULTILINE_ROWS, delimiter=";")
    + ";;;\n"
    + format_lines(";rum {};;"),
    "concatenated.csv": format_table(SINGLE_LINE_ROWS) * 2,
    "unnamed-column.csv": "label,,\n" + format_lines("tea {},,") + "rum,,dark\n",
    "unclosed-quote.csv": "label,by\n"
    + format_lines("tea {},")
    + '"rum,\n'
    + format_lines("gin {},")
    + '"ale',
    "quoted.tsv": format_table(MULTILINE_ROWS, delimiter="\t"),
    "all-quoted.tsv": format_table(SINGLE_LINE_ROWS, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC),
    "late-bare-quote.tsv": "label\tby\n" + format_lines('"tea, {}"\tme') + '12" single\tme\n',
    "late-redundant-quote.tsv": "label\tby\n" + format_lines('"tea, {}"\tme') + '"rum"\tme\n',
    "carriage-returns.csv": format_table(SINGLE_LINE_ROWS, lineterminator="\r"),
    "utf-8-bom.csv": format_table(SINGLE_LINE_ROWS).encode("utf-8-sig"),
    "utf-16.csv": format_table(MULTILINE_ROWS).encode("utf-16"),
    "late-utf-8.csv": format_table([*SINGLE_LINE_ROWS, (0, "thé", "", "")]),
    "late-cp1252.csv": format_table(
        [*SINGLE_LINE_ROWS, (0, "thé à la crème brûlée", "Un thé sucré.", "")]
    ).encode("cp1252"),
    "compressed.csv.gz": gzip.compress(format_table(MULTILINE_ROWS).encode()),
    "truncated.csv.gz": gzip.compress(format_table(MULTILINE_ROWS).encode())[:-20],
}
INVALID_FILE_NAMES = {"late-tab.txt", "late-column.csv", "truncated.csv.gz"}


def read_chunked_and_unchunked(path):
    def read_terms_or_error():
        try:
            return read_terms(path)
        except InputError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "CHUNK_SIZE_BYTES", SMALL_CHUNK_SIZE_BYTES)
        chunked_result = read_terms_or_error()
    return chunked_result, read_terms_or_error()


@pytest.mark.parametrize("name", TERM_FILES)
def test_chunked_read_equals_unchunked_read(write_file, name):
    chunked_result, unchunked_result = read_chunked_and_unchunked(
        write_file(name, TERM_FILES[name])
    )
    assert chunked_result == unchunked_result
    assert isinstance(unchunked_result, str) == (name in INVALID_FILE_NAMES)


@settings(max_examples=40)
@given(st.text('ab,\t"\n ', max_size=60), st.integers(90, 110), st.sampled_from(",\t"))
def test_arbitrary_text_at_chunk_boundary_does_not_change_result(
    tmp_path_factory, text, preceding_row_count, delimiter
):
    path = tmp_path_factory.mktemp("terms") / ("t.csv" if delimiter == "," else "t.tsv")
    row = f"green tea{delimiter}{'x' * 9}\n"
    path.write_text(f"label{delimiter}by\n{row * preceding_row_count}{text}\n{row * 300}")
    chunked_result, unchunked_result = read_chunked_and_unchunked(path)
    assert chunked_result == unchunked_result

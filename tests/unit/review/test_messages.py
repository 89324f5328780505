"""The page's wording of the messages of `apply`."""

import ast
import re

import pytest

from taxograft.review.messages import describe_warnings, reword_message
from tests.support.paths import REPOSITORY_ROOT

ROW_LABELS = ["oolong", "row 2 --export table", "rum"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("row 1 adds the same concept.", "“oolong” adds the same concept."),
        ("No command for row 2, row 3.", "No command for “row 2 --export table”, “rum”."),
        ("the row's 'row 1 --x.' is not written.", "the term's “row 1 --x.” is not written."),
        ("""the file's "it's" is taken.""", "the file's “it's” is taken."),
        ("a.csv is unknown. To override it, pass --format. Go on.", "a.csv is unknown. Go on."),
        (
            "read-only. Use --export, as in --export table.",
            "read-only. Download “Changes as a table”.",
        ),
    ],
)
def test_rows_and_flags_are_replaced_except_in_user_text(message, expected):
    assert reword_message(message, ROW_LABELS) == expected


def test_warnings_that_differ_only_in_row_are_merged():
    warnings = ["row 1: it is late.", "Some columns are left out.", "row 3: it is late."]
    expected = ["“oolong”, “rum”: it is late.", "Some columns are left out."]
    assert describe_warnings(warnings, ROW_LABELS) == expected


def test_no_message_of_readers_or_writers_keeps_flag():
    package_directory = REPOSITORY_ROOT / "src" / "taxograft"
    paths = [p for name in ("editing", "formats") for p in (package_directory / name).rglob("*.py")]
    texts = [
        node.value
        for path in paths
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and re.search(" --[a-z]", str(node.value))
    ]
    assert texts
    for text in texts:
        assert " --" not in reword_message(text.rstrip(".") + "."), text

"""Reword the messages of `apply` for the page, which has terms and buttons, not rows and flags."""

import re
from collections.abc import Iterable, Sequence

from taxograft.errors import DecisionError, TaxograftError
from taxograft.formats.document import group_by_key

_MAX_LISTED_LABELS = 10
TABLE_DOWNLOAD = "“Changes as a table”"
# In order of precedence. A sentence with any other flag is dropped.
_REPLACEMENTS = {
    r"Use --export(?: table|, as in --export table)|Export a table": f"Download {TABLE_DOWNLOAD}",
    r"--export table": f"The download {TABLE_DOWNLOAD}",
    r"Give --output another name, or delete the file": "Move or delete that file",
    r"Give --id-owner as one of:.*": "Choose whose range to use.",
    r"pass --prefix to ROBOT": "declare that prefix when you run ROBOT",
    r"[^.]*(?<= )--[a-z].*?\.(?= |$)": "",
    r"this or a later row": "this or another term",
    r"\b(the|this|another|accepted) row\b": r"\1 term",
}
# A user's text is quoted, and is never reworded. An apostrophe follows a word character.
_QUOTED_TEXT = re.compile(r"""(?<!\w)(?:'(.*?)'|"(.*?)"|“(.*?)”)(?!\w)""")
# Placeholders for quoted text are noncharacters, which no decision may contain.
_PLACEHOLDER = re.compile("\ufffe(\\d+)\uffff")
_ROW_PREFIX = re.compile(r"(?:row (\d+): )?(.*)", re.DOTALL)
_ROW_LIST = re.compile(r"\brow \d+(?:, row \d+)*")


def describe_error(error: TaxograftError, row_labels: Sequence[str] = ()) -> str:
    """Return the message. `row_labels` has the label of each decision, in the order of the rows."""
    if not isinstance(error, DecisionError):
        return reword_message(str(error), row_labels)
    message = reword_message(error.message, row_labels)
    return f"“{error.label}”: {message}" if error.label else message


def describe_warnings(warnings: Iterable[str], row_labels: Sequence[str]) -> list[str]:
    """Return the messages, with those that differ only in their row merged."""
    matches = filter(None, map(_ROW_PREFIX.fullmatch, warnings))
    messages = []
    for text, rows in group_by_key((match[2], match[1]) for match in matches).items():
        subject = join_labels([row_labels[int(row) - 1] for row in rows if row])
        messages.append(f"{subject}: " * bool(subject) + reword_message(text, row_labels))
    return messages


def reword_message(message: str, row_labels: Sequence[str] = ()) -> str:
    quoted_texts: list[str] = []

    def hide_quoted_text(match: re.Match[str]) -> str:
        quoted_texts.append(f"“{match[match.lastindex or 0]}”")
        return f"\ufffe{len(quoted_texts) - 1}\uffff"

    def name_rows(match: re.Match[str]) -> str:
        rows = [int(number) for number in re.findall(r"\d+", match[0])]
        is_known = all(1 <= row <= len(row_labels) for row in rows)
        return join_labels([row_labels[row - 1] for row in rows]) if is_known else match[0]

    text = _QUOTED_TEXT.sub(hide_quoted_text, message)
    for pattern, replacement in _REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    text = _ROW_LIST.sub(name_rows, text)
    return _PLACEHOLDER.sub(lambda match: quoted_texts[int(match[1])], text)


def join_labels(labels: Sequence[str]) -> str:
    labels = list(dict.fromkeys(labels))
    text = ", ".join(f"“{label}”" for label in labels[:_MAX_LISTED_LABELS])
    hidden_count = len(labels) - _MAX_LISTED_LABELS
    return f"{text} and {hidden_count:,} more" if hidden_count > 0 else text

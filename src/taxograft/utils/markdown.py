"""Write GitHub Flavored Markdown in which users' text stays text."""

import html
import re
from collections.abc import Iterable, Sequence

# Control characters, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INLINE_MARKUP = re.compile(r"[\\`*_\[\]|~$]")
_BLOCK_MARKER = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=#]))")
# GitHub links these after it has removed the backslashes: @user, #1, GH-1, :emoji: and URLs.
_AUTOLINK_TRIGGER = re.compile(r"@|#(?=\d)|\bgh(?=-\d)|:(?=//|[\w\\+-]{1,64}:)|www(?=\.)", re.I)
_ZERO_WIDTH_SPACE = "&#8203;"


def escape_markdown(text: str) -> str:
    """Return one line that renders as `text` in a paragraph or a table cell, and links nothing."""
    text = html.escape(_flatten_text(text), quote=False)
    text = _BLOCK_MARKER.sub(r"\g<0>\\", _INLINE_MARKUP.sub(r"\\\g<0>", text))
    return _AUTOLINK_TRIGGER.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def format_code(text: str) -> str:
    """Return `text` as a code span, which can be copied exactly, or escaped if it has markup."""
    text = _flatten_text(text)
    return f"`{text}`" if re.fullmatch(r"[^`|<@]+", text) else escape_markdown(text)


def format_table_row(cells: Iterable[str]) -> str:
    """Return one line of a table, without a line feed. `cells` must already be escaped."""
    return f"| {' | '.join(cells)} |"


def format_table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a table, without a final line feed. Its headings and cells must already be escaped."""
    return "\n".join(map(format_table_row, [headings, ["---"] * len(headings), *rows]))


def _flatten_text(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))

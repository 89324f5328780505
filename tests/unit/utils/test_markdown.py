import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from taxograft.utils.markdown import escape_markdown, format_code, format_table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FRAGMENTS = [*"\\`*_[]()|~$<>&#@:!-+=. \n1a", "<b>", "&amp;", "http://", "www.", "1. ", "---"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join).filter(str.strip)


def render_inline_texts(markdown):
    """Return the displayed text of each paragraph or cell, which must have no markup."""
    texts = []
    for token in PARSER.parse(markdown):
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text", "code_inline"}
            texts.append("".join(c.content for c in token.children).replace("\u200b", ""))
    return texts


@given(TEXTS)
def test_text_renders_unchanged_in_paragraphs_and_cells(text):
    expected = " ".join(text.split())
    assert render_inline_texts(escape_markdown(text)) == [expected]
    table = format_table(["a", "b"], [[escape_markdown(text), format_code(text)]])
    assert render_inline_texts(table) == ["a", "b", expected, expected]


@pytest.mark.parametrize(
    "trigger", ["@team", "#12", "GH-12", ":tada:", "https://example.org", "www.example.org"]
)
def test_autolink_triggers_are_interrupted(trigger):
    assert trigger not in PARSER.render(escape_markdown(f"see {trigger}"))


def test_control_characters_are_replaced():
    assert escape_markdown("a\x1b\u202e\ud800") == "a\ufffd\ufffd\ufffd"

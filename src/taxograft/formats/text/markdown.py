"""Extract the plain text of Markdown list items and headings."""

import html
import re
from collections.abc import Sequence

from taxograft.formats.document import meets_threshold

NumberedLine = tuple[int, str]

_SPECIAL_CHARACTERS = r"[\\*_`\[\]<#&]"
_ESCAPE = re.compile(rf"\\({_SPECIAL_CHARACTERS})")
_MASK_OFFSET = 0xD800
_UNMASKED = {_MASK_OFFSET + code: code for code in range(128)}
_TARGET = r"(?:\((?:[^()]|\([^()]*+\))*+\)|\[[^\[\]]*+\])"
_LINK = re.compile(rf"\[\[(?:[^\[\]|]*+\|)?([^\[\]]++)\]\]|\[([^\[\]]++)\]{_TARGET}")
_DECORATION = re.compile(
    rf"\[!\[[^\[\]]*+\]{_TARGET}\]{_TARGET}|<!--[^>]*+>|"  # Badges and comments.
    rf"!\[[^\[\]]*+\]{_TARGET}|^\[[ xX]\] |\s#+$|\s\{{#[\w-]++\}}$|</?(?:a|b|i|em|strong)\b[^<>]*+>"
)
_EMPHASIS = re.compile(r"(?<![\w\\])(\*{1,3}|_{1,3}|`)(?=\S)(.{1,1000}?)(?<=\S)\1(?!\w)")
# In "[Lenses](url) - Optics for cameras", the text after the name describes it.
_DESCRIBED_NAME = re.compile(rf"(\[[^\[\]]++\]{_TARGET}|\*\*[^*]++\*\*)(?::| [-–—]) .*")
_MARKED_UP_ITEM = re.compile(r"(?m)^[ \t]*+(?:[-*+]|#++|\d++\.) (?:\*\*\S|\[[^\[\]\n]++\]\()")
_ITEM = re.compile(r"\s*+(?:[-*+]|\d++[.)])\s")
# An entry in a table of contents.
_ANCHOR_ITEM = re.compile(rf"{_ITEM.pattern}\s*+\[[^\[\]]++\]\(#[^()]*+\)")
_BOILERPLATE_HEADING = re.compile(r"#++ (?:(?:table of )?contents|licen[cs]e|contributing)", re.I)
_BLOCK = re.compile(r"(?ms)\A---\s*+^\w++:.*?^---|^[ \t]*+```.*?(?:^[ \t]*+```|\Z)")
_PROSE = re.compile(r"(?:>|!\[|\[!\[|<!--|\[[^\[\]]++\]: ).*|[^\W\d]\S*+(?: \S++){3,}(?<=[.:!?])")


def is_markdown(suffix: str, text: str) -> bool:
    if suffix in (".md", ".markdown"):
        return True
    return ("**" in text or "](" in text) and _MARKED_UP_ITEM.search(text) is not None


def split_outline(
    text: str, lines: Sequence[NumberedLine]
) -> tuple[list[NumberedLine], list[NumberedLine]]:
    """Return those of `text`'s `lines` that are concepts, and those that are prose or code."""
    raw_lines, block_numbers = [*text.split("\n"), ""], _find_block_lines(text)
    has_sections = re.search(r"(?m)^##++ ", text) is not None
    has_items = meets_threshold(
        _ITEM.match(line) for n, line in lines if line[0] != "#" and n not in block_numbers
    )
    concept_lines, other_lines, skipped_depth = list[NumberedLine](), list[NumberedLine](), 0
    for index, (number, line) in enumerate(lines):
        if number not in block_numbers and (heading := re.match(r"#++(?= )", line)):
            if not 0 < skipped_depth < heading.end():
                skipped_depth = heading.end() if _BOILERPLATE_HEADING.fullmatch(line) else 0
            is_concept = not skipped_depth
        elif number in block_numbers or skipped_depth:
            is_concept = False
        elif _ITEM.match(line):
            is_concept = not (has_sections and _ANCHOR_ITEM.fullmatch(line))
        elif has_sections and has_items:  # Other text is a paragraph, unless it heads a list.
            next_line = lines[index + 1][1] if lines[index + 1 : index + 2] else ""
            is_title = len(line.split()) < 5 and line[-1] not in ".:" and _ITEM.match(next_line)
            is_concept = bool(is_title or re.match("[-=]{3}", raw_lines[number]))
        else:
            is_concept = " > " in line or not _PROSE.fullmatch(line.strip())
        (concept_lines if is_concept else other_lines).append((number, line))
    return concept_lines, other_lines


def _find_block_lines(text: str) -> set[int]:
    """Return the line numbers of the front matter, and of code blocks unless they hold the tree."""
    numbers, line_number, offset = set[int](), 1, 0
    for block in _BLOCK.finditer(text):
        line_number, offset = line_number + text.count("\n", offset, block.start()), block.start()
        last_number = line_number + block[0].count("\n")
        if block[0].startswith("---") or len(block[0]) < len(text) / 2:
            numbers.update(range(line_number, last_number + 1))
        else:
            numbers.update((line_number, last_number))
    return numbers


def strip_markup(text: str) -> str:
    # An escaped character is hidden from the patterns, behind a surrogate that text never has.
    text = _ESCAPE.sub(lambda escape: chr(_MASK_OFFSET + ord(escape[1])), text)
    text = _DECORATION.sub("", text).strip()
    if match := _DESCRIBED_NAME.fullmatch(text):
        text = match[1]
    text = _LINK.sub(lambda link: link[1] or link[2], text)
    for _ in range(2):  # Bold text may contain italics.
        text = _EMPHASIS.sub(r"\2", text)
    return re.sub(r"&#?\w++;", lambda entity: html.unescape(entity[0]), text).translate(_UNMASKED)


def escape_text(text: str) -> str:
    """Return Markdown that shows `text`, without needless backslashes."""
    return text if strip_markup(text) == text else re.sub(_SPECIAL_CHARACTERS, r"\\\g<0>", text)

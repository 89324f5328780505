"""Decide whether two labels name the same thing, judging by their text alone."""

import re
import unicodedata
from enum import IntEnum

from taxograft.taxonomy.concepts import normalize_label

# html.unescape alone also decodes entities without a semicolon, as in "Cut&copy".
# Repeated exports escape the ampersand again, as in "&amp;amp;".
_ENTITY = re.compile(r"&(?:amp;){0,3}(#?\w{1,32};)")
_WORD = re.compile(r"[^\W_]+")
_MAX_SYMBOL_LENGTH = 2
_MAX_ACRONYM_LENGTH = 4


class LabelMatch(IntEnum):
    DIFFERENT = 0
    AMBIGUOUS = 1
    """The labels differ in a way that is sometimes significant, as "ms" and "MS" do."""
    SAME = 2


def decode_entities(label: str) -> str:
    """Decode HTML character references, which shop exports leave in their labels."""
    if "&" not in label:
        return label
    import html  # Its entity table would slow the start of every command.

    return _ENTITY.sub(lambda match: html.unescape(f"&{match[1]}"), label)


def compute_label_key(label: str) -> str:
    """Return a key shared by labels that differ in case, spacing, Unicode form or HTML escaping."""
    return normalize_label(decode_entities(label))


def compare_labels(first: str, second: str) -> LabelMatch:
    """Compare two labels. Letter case is ignored in words, but not in symbols such as mW and MW."""
    if first == second:
        return LabelMatch.SAME
    if compute_label_key(first) != compute_label_key(second):
        return LabelMatch.DIFFERENT
    first_words, second_words = _split_words(first), _split_words(second)
    if len(first_words) != len(second_words):
        return LabelMatch.AMBIGUOUS
    matches = list(map(_compare_words, first_words, second_words))
    if len(matches) <= 1:
        return min(matches, default=LabelMatch.SAME)
    # The other words confirm the match, unless a symbol differs and neither label is in capitals.
    has_distinct_symbol = LabelMatch.DIFFERENT in matches
    if has_distinct_symbol and not (first.isupper() or second.isupper()):
        return LabelMatch.AMBIGUOUS
    return LabelMatch.SAME


def _split_words(label: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", decode_entities(label)))


def _compare_words(first: str, second: str) -> LabelMatch:
    """Compare two words that are equal after case folding."""
    if first == second:
        return LabelMatch.SAME
    if len(first) != len(second):  # Case folding equates "Maße" and "Masse".
        return LabelMatch.SAME if first.isupper() or second.isupper() else LabelMatch.AMBIGUOUS
    letter_count = sum(map(str.isalpha, first))
    both_have_capitals = not first.islower() and not second.islower()
    if letter_count <= _MAX_SYMBOL_LENGTH:
        return LabelMatch.DIFFERENT if both_have_capitals else LabelMatch.AMBIGUOUS
    if (
        letter_count == 3
        and both_have_capitals
        and _is_mixed_case(first)
        and _is_mixed_case(second)
    ):
        return LabelMatch.DIFFERENT  # mWh and MWh
    if letter_count <= _MAX_ACRONYM_LENGTH and first[1:] != second[1:]:
        return LabelMatch.AMBIGUOUS
    return LabelMatch.SAME


def _is_mixed_case(word: str) -> bool:
    return not (word.islower() or word.isupper() or word.istitle())

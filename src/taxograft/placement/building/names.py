"""Recognize labels that differ only in letter case, spacing or an English plural."""

import re

from taxograft.taxonomy.labels import LabelMatch, compare_labels, compute_label_key

# These mean something else than the word without the ending.
_PLURAL_ONLY_WORD_TEXT = """
arms braces chaps customs earnings futures glasses goods greens irons jeans lens manners means news
pants premises quarters savings series shorts species spectacles spirits tights windows woods works
"""
_PLURAL_ONLY_WORDS = frozenset(_PLURAL_ONLY_WORD_TEXT.split())
# The same holds for fields such as "physics", but not for these.
_PLURAL_IN_ICS = re.compile("(?:fabr|top|clin|com|cosmet|antibiot|plast|tun|mosa|metr)ics")
_MAX_ACRONYM_LENGTH = 4
# The first pattern that matches gives the singular.
_SINGULAR_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(cook|mov|brown|smooth|hood|calor|vegg|zomb|prair|^p|^t|neckt)ies$", r"\1ie"),
        (r"ies$", "y"),
        (r"(kni|wi|^li)ves$", r"\1fe"),
        (r"(lea|loa|scar|shel|wol|^cal|^hal|hoo)ves$", r"\1f"),
        (r"(shoe|canoe|oboe|^toe|^aloe|niche|quiche|brioche|headache|mousse|^axe)s$", r"\1"),
        (r"(o|[cs]h|ss|x|^bus|^gas|virus|^lens)es$", r"\1"),
        (r"(?<=\w\w[^sui])s$", ""),
    )
]


def compute_name_key(label: str, language: str) -> str:
    """Return a key that all variants of `label` share. Symbols such as mW and MW share one too."""
    key = compute_label_key(label)
    start, space, word = key.rpartition(" ")
    is_invariable = (
        word in _PLURAL_ONLY_WORDS
        or (word.endswith("ics") and not _PLURAL_IN_ICS.fullmatch(word))
        or (label.isupper() and len(label) <= _MAX_ACRONYM_LENGTH)
    )
    if language == "en" and word.endswith("s") and not is_invariable:
        for pattern, replacement in _SINGULAR_RULES:
            if pattern.search(word):
                return start + space + pattern.sub(replacement, word)
    return key


def are_variants(first: str, second: str) -> bool:
    """Whether two labels with the same name key certainly are one name."""
    is_plural = compute_label_key(first) != compute_label_key(second)
    return is_plural or compare_labels(first, second) == LabelMatch.SAME

"""Rule out suspected duplicates by what the encoder misses: symbols, numbers, case and scope."""

import re
from typing import NamedTuple

from taxograft.taxonomy import Concept, Term
from taxograft.taxonomy.labels import LabelMatch, compare_labels, compute_label_key

# A word with the symbols that belong to it: C++, F#, A*, Rh-, 3', .NET, <5, $10, (-)-menthol.
# A hyphen, plus sign or period between two words only joins them, except before CJK text
# (U+3040 to U+D7FF), which has no spaces.
_TOKEN = re.compile(
    r"""(?P<prefix>\([-+±]\)-?|(?<![\w.])\.|(?<!\S)[-+#](?=\w)|[<>≤≥$€£¥]=?\ ?)?
    (?P<word>\d+|[^\W\d_\u3040-\ud7ff]+|[^\W\d_]+)(?:['’]s\b)?
    (?P<suffix>\ ?\+\++|\(\d?[-+]\)|[+#](?=[\u3040-\ud7ff])|(?:--|\ [+#])(?!\ ?\S)
    |(?:[+#*♯♭%‰°$€£¥′]+|-(?!\ (?:and|or|&)\ |[^\ )])|(?<=\d)['"])(?![^\W_]))?""",
    re.VERBOSE,
)
_EQUIVALENT_SYMBOLS = str.maketrans("′♯", "'#", " ()")
# Stems of the words for those symbols, as in "C sharp" and "CD4-positive".
_SYMBOL_WORDS = frozenset(
    {"plu", "minu", "sharp", "flat", "star", "prime", "dot", "positive", "negative", "ion"}
    | {"percent", "degree", "inch", "under", "over", "dollar", "euro", "pound"}
)
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_GREEK_LETTERS = ("alpha", "beta", "gamma", "delta", "epsilon", "kappa", "lambda", "mu", "omega")
_CANONICAL_WORDS = {
    **{numeral: str(number) for number, numeral in enumerate(_ROMAN_NUMERALS, 1)},
    **{word: str(number) for number, word in enumerate(_NUMBER_WORDS, 1)},
    **dict(zip(_GREEK_LETTERS, "αβγδεκλμω", strict=True)),
}
_NEGATIONS = frozenset({"non", "not", "anti", "without"})


class _Tokens(NamedTuple):
    words: tuple[str, ...]
    """The words in order, each without a plural s."""
    symbols: dict[str, str]
    """The symbols attached to each word."""


def may_be_duplicate(label: str, concept: Concept) -> bool:
    """Return False if the names show that a term with this label is not `concept`."""
    inexact_names = set(concept.inexact_synonyms)
    exact_names = [concept.label, *(n for n in concept.synonyms if n not in inexact_names)]
    names = [*exact_names, *(name for _, name in concept.translations)]
    if any(compare_labels(label, name) != LabelMatch.DIFFERENT for name in names):
        return True
    if compute_label_key(label) in map(compute_label_key, (*exact_names, *inexact_names)):
        return False  # It is a narrow, broad or related synonym, or a symbol in another case.
    tokens, exact_tokens = _tokenize(label), list(map(_tokenize, exact_names))
    if any(_has_same_words(tokens, other) for other in exact_tokens):
        return True
    if any(_has_same_words(tokens, _tokenize(name)) for name in inexact_names):
        return False
    return not any(
        _has_symbol_conflict(tokens.symbols, other.symbols)
        or _differs_in_designator(tokens.words, other.words)
        for other in exact_tokens
    )


def count_shared_names(term: Term, concept: Concept) -> int:
    """Return how many distinct labels and synonyms, of any scope, both have."""
    term_keys, concept_keys = (
        {compute_label_key(name) for name in (item.label, *item.synonyms)}
        for item in (term, concept)
    )
    return len(term_keys & concept_keys)


def _tokenize(label: str) -> _Tokens:
    words, symbols = [], dict[str, str]()
    for prefix, word, suffix in _TOKEN.findall(compute_label_key(label).replace("−", "-")):
        stem = _CANONICAL_WORDS.get(word) or (word.removesuffix("s") if word[3:] else word)
        words.append(stem)
        symbols[stem] = symbols.get(stem, "") + (prefix + suffix).translate(_EQUIVALENT_SYMBOLS)
    return _Tokens(tuple(words), symbols)


def _has_same_words(first: _Tokens, second: _Tokens) -> bool:
    """Whether the labels differ only in word order, or in the spaces between plain words."""
    has_symbols = any(first.symbols.values()) or any(second.symbols.values())
    is_respaced = not has_symbols and "".join(first.words) == "".join(second.words)
    return first.symbols == second.symbols or (is_respaced and "".join(first.words).isalpha())


def _has_symbol_conflict(first: dict[str, str], second: dict[str, str]) -> bool:
    """Whether a shared word has different symbols, which the other label does not spell out."""
    for word in first.keys() & second.keys():
        if first[word] != second[word]:
            marked, other = (first, second) if first[word] else (second, first)
            if other[word] or _SYMBOL_WORDS.isdisjoint(other.keys() - marked.keys()):
                return True
    return False


def _differs_in_designator(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether only a number, a single letter or a negation tells the labels apart."""
    only_first, only_second = set(first) - set(second), set(second) - set(first)
    difference = only_first | only_second
    if difference <= _NEGATIONS:
        return not (only_first and only_second)
    if all(map(str.isdigit, difference)):  # HTML5 is not HTML, and Ca2+ is not Ca.
        return True
    are_designators = all(word.isdigit() or len(word) == 1 for word in difference)
    return are_designators and bool(only_first and only_second)

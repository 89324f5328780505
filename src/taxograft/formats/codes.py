"""Classification codes that imply their parent: 04.1 under 04, aa-1-12 under aa-1, 311 under 31-33.

The stem of a code is the code without its zero padding, check digit, placeholders and trailing dot.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from taxograft.formats.document import find_most_common, meets_threshold
from taxograft.taxonomy.graph import READER_VERSION

MIN_NESTED_FRACTION = 0.34
"""The fraction of ids that must have a parent for them to be read as codes."""
CHAPTER_PATTERN = (
    r"(?i:chapter|section|part|kapitel|abschnitt|chapitre|cap[ií]t[ou]lo|secci[oó]n|sezione) "
    r"(?:[IVXL]++|[A-Z]|\d++)"
)
"""A code such as "Chapter IV", which contains the codes that follow it."""

_SEPARATORS = tuple(".-_ /")
_RANGE = re.compile(r"([A-Z]\d[A-Z]|[A-Za-z]?\d+) ?[-–] ?([A-Z]\d[A-Z]|[A-Za-z]?\d+)")
_PLACEHOLDERS = re.compile(r"(\d.*?|[A-Z].*?\d)(?:[.-]?(?:x+|X+|\*+))+")
_ROMAN_NUMERAL = re.compile(r"(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})\.?")
_PREFIX_AND_NUMBER = re.compile(r"(.*?)(\d{1,18})")
_PADDED_CODE = re.compile(r"(\d{3,}|\d\d-\d{3,})(-\d)?")
_MAX_CODE_LENGTH = 200
_MAX_SEARCH_DISTANCE = 1000


class _CodeRange(NamedTuple):
    """A code such as 31-33, with its inclusive bounds."""

    low: str
    high: str
    code: str

    def covers_interval(self, low: str, high: str) -> bool:
        length = len(self.low)
        return len(low) >= length and self.low <= low[:length] and high[:length] <= self.high


class CodeHierarchy:
    """The nesting rule of a file's codes, inferred from the codes themselves."""

    def __init__(self, codes: Iterable[str], reader_version: int = READER_VERSION) -> None:
        unique_codes = [code for code in dict.fromkeys(codes) if len(code) <= _MAX_CODE_LENGTH]
        self._is_current = reader_version > 2
        self.chapters = _find_chapters(unique_codes) if self._is_current else set[str]()
        """The codes that contain those that follow them, and are no prefix of any."""
        unique_codes = [code for code in unique_codes if code not in self.chapters]
        self._placeholder_stems = _find_placeholder_stems(unique_codes) if self._is_current else {}
        # 10100000 is 1010 padded with zeros, as is 11-1000. 03100000-2 also has a check digit.
        padded_matches = [match for code in unique_codes if (match := _PADDED_CODE.fullmatch(code))]
        widths = {len(match[1]) for match in padded_matches}
        is_padded = len(padded_matches) == len(unique_codes) and any(
            m[1].endswith("00") for m in padded_matches
        )
        self._padded_width = widths.pop() if is_padded and len(widths) == 1 else 0
        self._has_check_digit = bool(self._padded_width) and any(
            match[2] for match in padded_matches
        )
        has_even_width = self._padded_width > 0 and self._padded_width % 2 == 0
        has_digit_pairs = has_even_width and _has_two_digit_levels(
            match[1] for match in padded_matches
        )
        self._digits_per_level = 2 if has_digit_pairs else 1
        self._codes_by_stem = {self._get_stem(code): code for code in unique_codes}
        self._index_by_code = {code: index for index, code in enumerate(unique_codes)}
        self._has_ranges = False  # The first pass finds only the ranges of several codes.
        self._has_ranges = any(map(self._parse_range, unique_codes))
        self._ranges = [
            r for code in unique_codes * self._has_ranges if (r := self._parse_range(code))
        ]
        # Inner ranges come before the ranges that contain them.
        self._ranges.sort(key=lambda code_range: code_range.high)
        self._ranges.sort(key=lambda r: (len(r.low), r.low), reverse=True)
        self._max_range_length = max((len(r.low) for r in self._ranges), default=0)
        self._trailing_dot = "." * meets_threshold(code.endswith(".") for code in unique_codes)
        # Where 1.9 is followed by 1.10, numbers count siblings. Elsewhere each digit is a level.
        stems = self._codes_by_stem.keys()
        numbered_matches = [
            match for stem in stems if (match := _PREFIX_AND_NUMBER.fullmatch(stem))
        ]
        counter_prefixes = {m[1] for m in numbered_matches if {m[1] + "9", m[1] + "10"} <= stems}
        self._has_counters = bool(counter_prefixes)
        counter_flags = [
            m[1] in counter_prefixes
            for m in numbered_matches
            if m[1].endswith(_SEPARATORS) and m[2][1:]
        ]
        has_separators = any(match[1].endswith(_SEPARATORS) for match in numbered_matches)
        self._has_inner_counters = meets_threshold(counter_flags) or not counter_flags
        self._has_root_counter = "" in counter_prefixes or (
            has_separators and meets_threshold(counter_flags)
        )

    def add_code(self, code: str) -> None:
        self._codes_by_stem[self._get_stem(code)] = code

    def find_parent(self, code: str) -> str | None:
        """Return the known code that is the longest prefix of `code`, or a narrower range."""
        if code in self.chapters:
            return None
        inner_range, stem = self._parse_range(code), self._get_stem(code)
        low, high = inner_range[:2] if inner_range else (stem, stem)
        prefix_code = None if inner_range and not self._is_current else self._find_prefix_code(low)
        if prefix_code and inner_range and not high.startswith(self._get_stem(prefix_code)):
            prefix_code = None
        if prefix_code and not self._is_current:
            return prefix_code
        min_length = len(self._get_stem(prefix_code)) + 1 if prefix_code else 0
        outer_codes = (
            r.code
            for r in (self._ranges if min_length <= self._max_range_length else ())
            if r != inner_range and len(r.low) >= min_length and r.covers_interval(low, high)
        )
        return next(outer_codes, prefix_code)

    def _find_prefix_code(self, stem: str) -> str | None:
        for end in range(min(len(stem), _MAX_CODE_LENGTH) - 1, 0, -1):
            prefix = stem[:end]
            if prefix in self._codes_by_stem and end % self._digits_per_level == 0:
                is_inner = any(separator in prefix for separator in _SEPARATORS)
                is_counter = self._has_inner_counters if is_inner else self._has_root_counter
                splits_number = stem[end - 1 : end + 1].isdigit()
                if not (splits_number and is_counter):
                    return self._codes_by_stem[prefix]
        return None

    def generate_child_codes(
        self, parent: str | None, siblings: Sequence[str], examples: Iterable[tuple[str, str]]
    ) -> Iterator[str]:
        """Yield codes for a new child of `parent`, starting with the successor of `siblings`.

        Without numbered siblings, the format comes from the (parent, child) codes in `examples`.
        """
        if self._has_check_digit:  # Only the publisher knows the check digit's algorithm.
            return
        if lettered := [c for c in siblings if self._placeholder_stems.get(c, "")[-1:].isupper()]:
            stem = self._get_stem(last_code := max(lettered))
            letters = map(chr, range(ord(stem[-1]) + 1, ord("X")))
            yield from (stem[:-1] + letter + last_code[len(stem) :] for letter in letters)
            return
        stems = [self._get_stem(code) for code in siblings if not self._parse_range(code)] or [
            code_range.high for code_range in map(self._parse_range, siblings) if code_range
        ]
        numbered_matches = [
            match for stem in stems if (match := _PREFIX_AND_NUMBER.fullmatch(stem))
        ]
        parent_range = self._parse_range(parent or "")
        trailing_dot = (
            "." * meets_threshold(c.endswith(".") for c in siblings)
            if siblings
            else self._trailing_dot
        )
        parent_stem = parent_range.low if parent_range else self._get_stem(parent or "")
        if numbered_matches:
            prefix = find_most_common((match[1] for match in numbered_matches), "")
            digit_strings = [match[2] for match in numbered_matches if match[1] == prefix]
            min_width, max_width = min(map(len, digit_strings)), max(map(len, digit_strings))
            min_number, max_number = min(map(int, digit_strings)), max(map(int, digit_strings))
        else:
            separator, min_width = self._infer_child_suffix(examples)
            prefix, max_width, min_number, max_number = parent_stem + separator, min_width, 0, 0
        # Only a number that counts siblings, as in 1.9 and 1.10, may exceed their width.
        is_counter = prefix.rstrip("".join(_SEPARATORS)) == parent_stem and (
            self._has_inner_counters if prefix.endswith(_SEPARATORS) else self._has_root_counter
        )
        # Siblings numbered from zero, as A00.0 to A00.9 are, hold one digit of a decimal code.
        is_decimal = bool(numbered_matches) and min_number == 0 and max_width == 1
        can_widen = is_counter and min_width == 1 and not is_decimal
        stop = max_number + _MAX_SEARCH_DISTANCE
        stop = stop if can_widen else min(stop, 10**max_width)
        # Without an example of a wider number, unused numbers of the same width come first.
        preferred_stop = stop if self._has_counters else min(stop, 10**max_width)
        for number in chain(
            range(max_number + 1, preferred_stop),
            range(min_number, min(max_number, min_number + _MAX_SEARCH_DISTANCE)),
            range(min_number - 1, max(0, min_number - _MAX_SEARCH_DISTANCE), -1),
            range(max(preferred_stop, max_number + 1), stop),
        ):
            code = f"{prefix}{number:0{min_width}}".ljust(self._padded_width, "0") + trailing_dot
            if siblings and siblings[0] in self._placeholder_stems:
                code += siblings[0].removeprefix(self._get_stem(siblings[0]))
                self._placeholder_stems[code] = f"{prefix}{number:0{min_width}}"
            if self.find_parent(code) == parent and len(code) <= (
                self._padded_width or _MAX_CODE_LENGTH
            ):
                yield code

    def _infer_child_suffix(self, examples: Iterable[tuple[str, str]]) -> tuple[str, int]:
        """Return the most common separator and digit count that a child adds to its parent."""
        stem_pairs = ((self._get_stem(parent), self._get_stem(child)) for parent, child in examples)
        suffixes = (
            _PREFIX_AND_NUMBER.fullmatch(child[len(parent) :])
            for parent, child in stem_pairs
            if child.startswith(parent)
        )
        return find_most_common(((match[1], len(match[2])) for match in suffixes if match), ("", 1))

    def _get_stem(self, code: str) -> str:
        if not self._padded_width:
            return self._placeholder_stems.get(code) or code.rstrip(".")
        stem = code[: self._padded_width].rstrip("0").rstrip("-") or "0"
        return stem + "0" * (len(stem) % self._digits_per_level)

    def _parse_range(self, code: str) -> _CodeRange | None:
        """Parse a code such as 31-33, unless 31 is a code too, which makes it child 33 of 31."""
        match = _RANGE.fullmatch(code)
        if not match or len(match[1]) != len(match[2]) or match[1] > match[2]:
            return None
        if not self._is_current and (
            match[1] == match[2] or not (match[1][-1] + match[2][-1]).isdigit()
        ):
            return None
        if match[1] == match[2]:  # Without other ranges, 01-01 is the first child of 01.
            is_range = self._has_ranges or not match[2].isdigit()
            return _CodeRange(match[1], match[2], code) if is_range else None
        is_child = match[1] in self._codes_by_stem and match[2].isdigit()
        if is_child and self._is_current:  # A range precedes its first code, unlike a child.
            last_index = len(self._index_by_code)
            is_child = self._index_by_code.get(code, last_index) > self._index_by_code.get(
                match[1], -1
            )
        return None if is_child else _CodeRange(match[1], match[2], code)


def infer_parents(
    codes: Sequence[str], reader_version: int = READER_VERSION
) -> dict[str, str | None]:
    """Map each code to its parent.

    A section such as A or B is the parent of the otherwise top-level numeric codes that follow it.
    """
    hierarchy, section = CodeHierarchy(codes, reader_version), None
    parents: dict[str, str | None] = {}
    chapter_by_keyword: dict[str, str] = {}  # The open chapters, from the outermost.
    for code in codes:
        parent = hierarchy.find_parent(code)
        if code in hierarchy.chapters:
            keyword = code.rpartition(" ")[0].casefold()
            while keyword in chapter_by_keyword:
                chapter_by_keyword.popitem()
            parents[code] = next(reversed(chapter_by_keyword.values()), None)
            section = chapter_by_keyword[keyword] = code
            continue
        if code.isalpha() and code.isupper():
            is_roman = re.fullmatch("[IVX]+", code) and parent and re.fullmatch("[IVX]+", parent)
            section, parent = code, None if is_roman else parent
        parents[code] = parent or (section if re.search(r"\d", code) else None)
    return parents


def are_sequential(ids: Collection[str], heading: str) -> bool:
    """Whether the ids are a counter. A range such as 100 to 199 would nest like codes."""
    numbers = [int(id) for id in ids if id.isdecimal() and len(id) < 19]
    is_dense = len(ids) == len(numbers) > 10 and len(numbers) > (max(numbers) - min(numbers)) / 2
    return is_dense and "code" not in heading.casefold()


def strip_common_prefix(ids: Collection[str]) -> list[str]:
    """Return `ids` without the text that precedes the number in all of them."""
    prefix = re.split(r"\d", next(iter(ids), ""))[0]
    is_common = all(id.startswith(prefix) for id in ids)
    return [id.removeprefix(prefix) if is_common else id for id in ids]


def _find_chapters(codes: Sequence[str]) -> set[str]:
    """Return the named chapters, the Roman numerals, or the few numbers among lettered codes."""
    if chapters := {code for code in codes if " " in code and re.fullmatch(CHAPTER_PATTERN, code)}:
        return chapters
    numerals = {code for code in codes if code[0] in "IVXL" and _ROMAN_NUMERAL.fullmatch(code)}
    # I and II also occur in a sequence of letters, and as the prefixes of I.1 and II.1.
    has_letters = any(code.isalpha() and code not in numerals for code in codes)
    if len(numerals) > 1 and not has_letters:
        prefixes = {re.split(r"[.\-_ /]", code)[0] for code in codes if code not in numerals}
        return set() if prefixes & {numeral.rstrip(".") for numeral in numerals} else numerals
    numbers = {code for code in codes if not code[0].isalpha()}
    is_chapter_list = 1 < len(numbers) < len(codes) / 2 and codes[0] in numbers
    has_short_numbers = is_chapter_list and all(n.isdecimal() and len(n) < 3 for n in numbers)
    return numbers if has_short_numbers and not has_letters else set()


def _find_placeholder_stems(codes: Sequence[str]) -> dict[str, str]:
    """Map each code such as 47Bxx to its stem, if other codes fill in the placeholders."""
    matches = (_PLACEHOLDERS.fullmatch(code) for code in codes if code[-1] in "xX*")
    stems = {match[0]: match[1] for match in matches if match}
    if not stems or not set(codes).isdisjoint(stems.values()):
        return {}
    prefixes = {code[:end] for code in codes if code not in stems for end in range(1, len(code))}
    return stems if meets_threshold((stem in prefixes for stem in stems.values()), 0.3) else {}


def _has_two_digit_levels(codes: Iterable[str]) -> bool:
    """Whether each level adds two digits, so that 10101511 is not a child of 10101510."""
    stems = {code.rstrip("0") for code in codes}
    return meets_threshold(
        (stem[:-1] not in stems for stem in stems if stem[3:] and len(stem) % 2 == 0), 0.3
    )

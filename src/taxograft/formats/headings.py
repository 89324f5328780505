"""Parse the headings of a table of terms, which may state a language or a synonym's scope."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from taxograft.formats.tabular.io import columns

TEXT_ROLES = ("label", "synonyms", "definition")
INPUT_SUFFIX = " (input)"
"""Marks a column of `place`'s input that one of the sheet's own columns replaces."""
SYNONYM_SCOPES = ("exact", "narrow", "broad", "related")

_TAGS_BY_LANGUAGE_NAME = {
    **{"english": "en", "french": "fr", "german": "de", "spanish": "es", "italian": "it"},
    **{"portuguese": "pt", "dutch": "nl", "russian": "ru", "chinese": "zh", "japanese": "ja"},
    **{"korean": "ko", "arabic": "ar", "polish": "pl", "swedish": "sv", "finnish": "fi"},
    **{"danish": "da", "czech": "cs", "greek": "el", "turkish": "tr", "hungarian": "hu"},
}
_NAMES, _TAGS = "|".join(_TAGS_BY_LANGUAGE_NAME), "|".join(_TAGS_BY_LANGUAGE_NAME.values())
_LANGUAGE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<name>.+?) ?@ ?(?P<tag>[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*)",
        rf"(?P<name>.+?) ?[(\[](?P<tag>(?!id)[a-z]{{2}}(?:[-_][a-z]{{2,4}})?|{_NAMES})[)\]]",
        # Without a delimiter of its own, a suffix such as "id" or "no" is rarely a language.
        rf"(?P<name>.+?)[ _:.-](?P<tag>(?:{_TAGS})(?:[-_][a-z]{{2}})?|{_NAMES})",
        rf"(?P<tag>{_NAMES})[ _](?P<name>.+)",
    )
]
_SCOPE = f"({'|'.join(SYNONYM_SCOPES)})?"
_SYNONYM_HEADING = re.compile(
    rf"(?:oboinowl|oio)?(?:has)?{_SCOPE}synonyms?{_SCOPE}(scope|type|reference|source|(?:db)?xref)?s?"
)
_REFERENCES_HEADINGS = {"references": "reference, definition reference, definition source"}
_MAX_HEADING_LENGTH = 300


class Heading(NamedTuple):
    name: str
    """The heading without its language."""
    language: str = ""
    role: str = ""
    """One of `TEXT_ROLES`, "references" or ""."""
    scope: str = ""
    """The scope of the synonyms that the column holds or qualifies."""
    qualifier: str = ""
    """"scope", "type" or "references" if the column qualifies the row's synonyms."""

    @property
    def is_exact_name(self) -> bool:
        """Whether the column holds labels or exact synonyms."""
        is_exact = self.scope in ("", "exact") and not self.qualifier
        return self.role in ("label", "synonyms") and is_exact

    def format_canonical_name(self) -> str:
        """Return the name that "Name (French)" and "label_fr" have in common."""
        name = f"{self.scope} {self.role} {self.qualifier}".strip() if self.role else self.name
        return name + f"@{self.language}" * bool(self.language)


@lru_cache(1024)
def parse_heading(text: str) -> Heading:
    name, language = text[:_MAX_HEADING_LENGTH].strip(), ""
    if match := next(filter(None, (p.fullmatch(name) for p in _LANGUAGE_PATTERNS)), None):
        primary_subtag, *subtags = re.split("[-_]", match["tag"])
        primary_subtag = _TAGS_BY_LANGUAGE_NAME.get(primary_subtag.lower(), primary_subtag.lower())
        name, language = match["name"], "-".join([primary_subtag, *subtags])
    if match := _SYNONYM_HEADING.fullmatch(re.sub(r"[\W_]+", "", name).lower()):
        qualifier = match[3] if match[3] in ("scope", "type") else "references" * bool(match[3])
        return Heading(name, language, "synonyms", match[1] or match[2] or "", qualifier)
    roles = columns.detect_roles([name]) | columns.match_columns([name], _REFERENCES_HEADINGS)
    role = next((role for role in (*TEXT_ROLES, "references") if role in roles), "")
    return Heading(name, language, role)


def list_heading_names(text: str) -> list[str]:
    """Return the headings by which a decision may refer to a taxonomy's column or key."""
    heading = parse_heading(text)
    return [text, *[heading.format_canonical_name()] * bool(heading.language or heading.scope)]


def select_primary_headings(headings: Sequence[str]) -> list[str]:
    """Return the headings from which the roles of a table of terms are detected.

    The text columns in the label's language lose their tag. Those in another language, those of
    inexact synonyms, and those with `INPUT_SUFFIX` become "".
    """
    headings = ["" if heading.endswith(INPUT_SUFFIX) else heading for heading in headings]
    parsed_headings = list(map(parse_heading, headings))
    languages = [h.language.lower() for h in parsed_headings if h.role == "label"] or [""]
    language = next((tag for tag in languages if tag.partition("-")[0] == "en"), languages[0])
    untagged_roles = {h.role for h in parsed_headings if not (h.language or h.qualifier or h.scope)}
    language = "en" if "label" in untagged_roles else language or "en"

    def select_heading(text: str, heading: Heading) -> str:
        if heading.qualifier or heading.scope not in ("", "exact"):
            return ""
        if not heading.role or not heading.language:
            return text
        is_primary = heading.language.lower() == language and heading.role not in untagged_roles
        return heading.name * (is_primary and heading.role in TEXT_ROLES)

    return list(map(select_heading, headings, parsed_headings))


def has_own_meaning(text: str) -> bool:
    """Whether a label, synonym or definition column means more than its role, and is passed on."""
    heading = parse_heading(text)
    is_scope_note = re.search(r"scope[\W_]*note", heading.name, re.IGNORECASE)
    return bool(heading.role and (heading.language or is_scope_note))

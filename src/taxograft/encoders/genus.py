"""Rewrite a definition so that it starts with its genus (broader category), as in a dictionary."""

import re

_COPULA_PATTERN = re.compile(r" (?:is|are|was|were|refers to)(?: defined as)? ", re.IGNORECASE)
_PRONOUN_SUFFIXES = (" that", " which", " who", " it", " they")
_MAX_SEARCH_CHARACTERS = 160


def move_genus_first(label: str, definition: str) -> str:
    """Remove `label` and the copula from `definition`, and move any qualifiers to the end.

    For the label "tort", "In law, a tort is a wrong" becomes "a wrong; In law". A definition
    whose subject is not the label is returned unchanged.
    """
    if not (copula := _COPULA_PATTERN.search(definition, 0, _MAX_SEARCH_CHARACTERS)):
        return definition
    subject, predicate = definition[: copula.start()], definition[copula.end() :]
    if subject.count("(") > subject.count(")") or subject.endswith(_PRONOUN_SUFFIXES):
        return definition
    # Without its last letter, the label also matches plurals such as "-ies".
    name = label.replace("_", " ").lower()
    start = subject.lower().find(name[:-1] if len(name) > 4 else name)
    prefix, suffix = subject[:start].strip(), subject[start + len(name) :].lstrip("es").strip()
    starts_phrase = prefix.endswith(",") or re.search(r"(?i)(?:^|, )(?:an?|the|to)?$", prefix)
    ends_phrase = not suffix or suffix.startswith((",", "(", "[", "or "))
    if start < 0 or not starts_phrase or not ends_phrase:
        return definition
    qualifiers = [prefix.rpartition(",")[0], suffix.strip(", ")]
    return "; ".join(filter(None, [predicate, *qualifiers]))

"""Infer how a file abbreviates IRIs, so that new text abbreviates them in the same way."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urljoin

from taxograft.formats import iris
from taxograft.formats.text import markup

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
# Turtle and OWL 2 take the characters of local names from XML.
_NAME_CHARACTER = f"[{markup.NAME_CHARACTERS}]"
_NAME_START = r"(?![.\-\xb7\u0300-\u036f\u203f\u2040])"
OWL_LOCAL_NAME = re.compile(rf"{_NAME_START}{_NAME_CHARACTER}+(?<!\.)")
TURTLE_LOCAL_NAME = re.compile(
    rf"{_NAME_START}(?:{_NAME_CHARACTER}|:|%[0-9A-Fa-f]{{2}}|\\[_~.!$&'()*+,;=/?#@%-])+(?<!\.)"
)


def resolve_reference(base: str, reference: str) -> str:
    """Resolve an IRI reference against `base`. An empty `base` leaves it unchanged."""
    if not base or _SCHEME.match(reference):
        return reference
    path, separator, fragment = reference.partition("#")
    if not path:
        return base.partition("#")[0] + reference
    # urljoin ignores a base with an unregistered scheme, and drops an empty fragment.
    scheme = match[0] if (match := _SCHEME.match(base)) else ""
    resolved = urljoin("http:" + base.removeprefix(scheme), path).removeprefix("http:")
    return scheme + resolved + separator + fragment


def list_prefixed_names(iri: str, prefixes: Mapping[str, str]) -> list[str]:
    """Return every `prefix:suffix` form of `iri`, shortest first and not validated."""
    matching = (item for item in prefixes.items() if iri.startswith(item[1]))
    return sorted((f"{prefix}:{iri[len(namespace) :]}" for prefix, namespace in matching), key=len)


class IriStyle:
    """The prefix substitutions that turn a file's IRIs into the references written for them."""

    def __init__(self, references: Iterable[tuple[str, str]]) -> None:
        """`references` holds an (IRI, text as written) pair for each occurrence."""
        self._counts_by_namespace: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._global_counts = Counter[tuple[str, str]]()
        for (iri, text), count in Counter(references).items():
            suffix_length = len(os.path.commonprefix([iri[::-1], text[::-1]]))  # noqa: RUF071
            substitution = iri[: len(iri) - suffix_length], text[: len(text) - suffix_length]
            self._counts_by_namespace[iris.get_namespace(iri)][substitution] += count
            if substitution[0]:
                self._global_counts[substitution] += count

    def list_candidates(self, iri: str, prefixed_names: Iterable[str] = ()) -> Iterator[str]:
        """Yield references for `iri`, best first. The caller checks that one resolves to it."""
        yield from _apply_substitutions(
            iri, self._counts_by_namespace.get(iris.get_namespace(iri), Counter())
        )
        yield from prefixed_names
        yield from _apply_substitutions(iri, self._global_counts)


def _apply_substitutions(iri: str, substitutions: Counter[tuple[str, str]]) -> Iterator[str]:
    for (prefix, replacement), _ in substitutions.most_common():
        if iri.startswith(prefix):
            yield replacement + iri[len(prefix) :]


@dataclass(frozen=True)
class NameScope:
    """The prefixes and base in effect at a position in Turtle or OWL functional syntax."""

    prefixes: Mapping[str, str] = field(default_factory=dict)
    base: str = ""

    def resolve_token(self, token: str) -> str:
        """Return the IRI of `<reference>` or `prefix:name`. Other tokens are unchanged."""
        if token.startswith("<"):
            return resolve_reference(self.base, token[1:-1])
        prefix, colon, local_name = token.partition(":")
        if colon and prefix in self.prefixes:
            return self.prefixes[prefix] + local_name.replace("\\", "")
        return token

    def format_iri(self, iri: str, style: IriStyle, local_name_pattern: re.Pattern[str]) -> str:
        """Return the token for `iri`. `style` must be built from tokens without a closing ">"."""
        for text in style.list_candidates(iri, list_prefixed_names(iri, self.prefixes)):
            prefix, _, local_name = text.partition(":")
            if text.startswith("<"):
                token = f"{text}>"
            elif prefix in self.prefixes and local_name_pattern.fullmatch(local_name):
                token = text
            else:
                continue
            if self.resolve_token(token) == iri:
                return token
        return f"<{iri}>"


class XmlEntities:
    """The internal entities that an XML document uses, such as &obo; for a namespace."""

    def __init__(self, text: str, root_offset: int) -> None:
        values: dict[str, str] = {}
        prolog = re.sub(markup.COMMENT_PATTERN, "", text[:root_offset], flags=re.S)
        for name, _, value in re.findall(r"""<!ENTITY\s+([^\s%]+)\s+(["'])(.*?)\2""", prolog):
            values.setdefault(name, re.sub("&([^;]+);", lambda m: values.get(m[1], m[0]), value))
        self._values = {
            name: values[name]
            for name in sorted(values, key=lambda name: -len(values[name]))
            if values[name] and text.find(f"&{name};", root_offset) >= 0
        }

    def abbreviate_reference(self, line: str, reference: str) -> str:
        """Shorten the last occurrence of `reference` in `line` with the longest entity."""
        escaped = markup.escape_text(reference)
        for name, value in self._values.items():
            if _SCHEME.match(value) and escaped.startswith(value) and escaped in line:
                before, _, after = line.rpartition(escaped)
                return f"{before}&{name};{escaped[len(value) :]}{after}"
        return line

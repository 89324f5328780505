"""The active context of JSON-LD 1.1: expand IRIs, and list their compact forms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from taxograft.formats.document import group_by_key
from taxograft.formats.nested.nodes import MISSING_NODE, SyntaxNode
from taxograft.formats.rdf.abbreviations import list_prefixed_names, resolve_reference


@dataclass(frozen=True)
class TermDefinition:
    iri: str
    value_type: str = ""
    containers: frozenset[str] = frozenset()
    language: str | None = None
    """None inherits the default language, and "" overrides it with no tag."""
    is_reverse: bool = False
    is_prefix: bool = False
    scoped_context: SyntaxNode = MISSING_NODE


@dataclass(frozen=True, eq=False)
class JsonLdContext:
    base: str = ""
    vocabulary: str = ""
    language: str = ""
    terms: Mapping[str, TermDefinition] = field(default_factory=dict)

    def apply_local_context(self, local_context: SyntaxNode) -> "JsonLdContext":
        """Return the context after the value of an "@context" key."""
        if local_context is MISSING_NODE:
            return self
        context = self
        for item in local_context.items or [local_context]:
            is_reset = item.value is None
            context = JsonLdContext() if is_reset else context._apply_definitions(item.pairs)
        return context

    def expand_iri(self, text: str, *, is_vocabulary: bool) -> str:
        """Expand `text`. Set `is_vocabulary` for keys and types, which may use terms and @vocab."""
        if text.startswith(("@", "_:")):
            return text
        if is_vocabulary and text in self.terms:
            return self.terms[text].iri
        prefix, colon, suffix = text.partition(":")
        if colon and not suffix.startswith("//") and prefix in self.prefixes:
            return self.prefixes[prefix] + suffix
        if is_vocabulary and self.vocabulary and not colon:
            return self.vocabulary + text
        return resolve_reference(self.base, text)

    def get_definition(self, key: str) -> TermDefinition:
        return self.terms.get(key) or TermDefinition(self.expand_iri(key, is_vocabulary=True))

    def list_vocabulary_names(self, iri: str) -> Iterator[str]:
        """Yield the keys that expand to `iri`, in the compaction algorithm's order."""
        names = [*self._terms_by_iri.get(iri, ())]
        if self.vocabulary and iri.startswith(self.vocabulary) and iri != self.vocabulary:
            names.append(iri.removeprefix(self.vocabulary))
        names += [*list_prefixed_names(iri, self.prefixes), iri]
        return (name for name in names if self.expand_iri(name, is_vocabulary=True) == iri)

    @cached_property
    def prefixes(self) -> dict[str, str]:
        return {name: term.iri for name, term in self.terms.items() if term.is_prefix}

    @cached_property
    def _terms_by_iri(self) -> dict[str, list[str]]:
        return group_by_key((self.terms[name].iri, name) for name in sorted(self.terms, key=len))

    def _apply_definitions(self, entries: Mapping[str, SyntaxNode]) -> "JsonLdContext":
        context = self
        if "@base" in entries:
            base = entries["@base"].text
            context = replace(context, base=base and resolve_reference(self.base, base))
        if (vocabulary := entries.get("@vocab")) is not None:
            iri = context.expand_iri(vocabulary.text, is_vocabulary=True)
            context = replace(context, vocabulary="" if vocabulary.value is None else iri)
        if "@language" in entries:
            context = replace(context, language=entries["@language"].text)
        names = [name for name in entries if not name.startswith("@")]
        inherited = {name: term for name, term in self.terms.items() if name not in entries}
        context = replace(context, terms=inherited)
        # Definitions may refer to each other in any order, so they are iterated to a fixed point.
        for _ in names:
            terms = inherited | {name: context._define_term(name, entries[name]) for name in names}
            if terms == context.terms:
                break
            context = replace(context, terms=terms)
        return context

    def _define_term(self, name: str, entry: SyntaxNode) -> TermDefinition:
        mapping = entry.pairs.get("@reverse") or entry.pairs.get("@id") or entry
        text = name if mapping.is_collection else mapping.text
        if text == name and ":" not in name:
            iri = self.vocabulary + name
        elif text == name:
            prefix, _, suffix = name.partition(":")
            iri = self.prefixes[prefix] + suffix if prefix in self.prefixes else name
        else:
            iri = text and self.expand_iri(text, is_vocabulary=True)
        is_simple_prefix = not entry.is_collection and iri.endswith(tuple(":/?#[]@"))
        return TermDefinition(
            iri,
            entry.get("@type").text,
            frozenset(item.text for item in entry.get("@container").items),
            entry.get("@language").text if "@language" in entry.pairs else None,
            "@reverse" in entry.pairs,
            is_simple_prefix or entry.get("@prefix").text == "true",
            entry.get("@context"),
        )

"""OBO flat files, versions 1.0 to 1.4. Only [Term] stanzas are concepts."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.formats import iris
from taxograft.formats.document import (
    ConceptEntry,
    ExportSchema,
    ReadOptions,
    Relink,
    WritableDocument,
    meets_threshold,
)
from taxograft.formats.obo_statements import OboStatementStore
from taxograft.formats.obo_syntax import (
    COMMENT,
    SYNONYM_SCOPES,
    SYNONYM_TAGS,
    TAG_ORDER,
    OboStanza,
    escape_value,
    escape_xref,
    format_synonym,
    format_xref_list,
    parse_quoted_value,
    parse_stanzas,
    parse_synonym_modifiers,
    parse_unquoted_value,
    quote_value,
    split_tokens,
    unescape_value,
)
from taxograft.formats.text import edits
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Taxonomy

_GCI_QUALIFIER = re.compile(r"[{,]\s*gci_")


class OboDocument(WritableDocument):
    supported_options = ("relation",)
    suffixes = (".obo",)

    def __init__(self, source: SourceFile, options: ReadOptions) -> None:
        super().__init__(source)
        self._is_import = options.is_import
        self.relations = [self._resolve_relation(name) for name in options.relations] or ["is_a"]
        if self.relations[0] != "is_a":
            self.parent_relation = self.relations[0]
        # Stanzas use several times the memory of concepts, so they are cached only for edits.
        stanzas, concepts = parse_stanzas(source), []
        self.header = next(stanzas)
        self._ids_by_alt_id: dict[str, str] = {}
        self._non_term_ids: set[str] = set()
        self._unnamed_ids: set[str] = set()
        self._default_scopes = {
            value.split()[0]: scope
            for value in self.header.get_values("synonymtypedef")
            for scope in parse_synonym_modifiers(value)
            if scope in SYNONYM_SCOPES
        }
        for stanza in stanzas:
            if stanza.stanza_type == "term":
                concepts.append(self._build_concept(stanza))
                if "name" not in stanza.values:
                    self._unnamed_ids.add(stanza.id)
                self._ids_by_alt_id |= {
                    parse_unquoted_value(alt_id): stanza.id
                    for alt_id in stanza.get_values("alt_id")
                }
            else:
                self._non_term_ids.add(stanza.id)
        self.taxonomy = Taxonomy(map(self._resolve_merged_parents, concepts))

    @cached_property
    def statements(self) -> OboStatementStore:
        return OboStatementStore(self)

    def list_relation_labels(self) -> Mapping[str, str]:
        typedefs = (stanza for stanza in self.stanzas if stanza.stanza_type == "typedef")
        return {
            self.expand_id(typedef.id): parse_unquoted_value(typedef.get_first_value("name"))
            for typedef in typedefs
            if typedef.get_first_value("is_metadata_tag") != "true"
        }

    def get_reserved_ids(self) -> Collection[str]:
        return self._ids_by_alt_id

    def get_referenced_ids(self) -> Collection[str]:
        return set(re.findall(r"(?<![\w-])[\w-]++:[\w.-]+", self.source.text))

    def is_non_concept_id(self, id: str) -> bool:
        return id in self._non_term_ids

    def list_imports(self) -> Sequence[str]:
        return [parse_unquoted_value(value) for value in self.header.get_values("import")]

    def list_ontology_iris(self) -> Collection[str]:
        name = parse_unquoted_value(self.header.get_first_value("ontology"))
        return [f"{iris.OBO}{name}.owl", f"{iris.OBO}{name}.obo"]

    def get_import_options(self) -> tuple[str | None, tuple[str, ...]]:
        return None, tuple(r if r == "is_a" else self.expand_id(r) for r in self.relations)

    def has_label(self, id: str) -> bool:
        return id not in self._unnamed_ids

    def get_local_prefixes(self) -> Collection[str]:
        rules = re.findall(
            r"(\w+):\$sequence", " ".join(self.header.get_values("namespace-id-rule"))
        )
        return {
            iris.get_ontology_name(name)
            for name in (self.header.get_first_value("ontology"), *rules)
        }

    def get_logical_definition_edges(self) -> Collection[tuple[str, str]]:
        if "is_a" not in self.relations:
            return ()
        return {
            (s.id, self._resolve_alt_id(p)) for s in self.term_stanzas for p in s.list_genus_ids()
        }

    def parse_id(self, text: str) -> str | None:
        if text in self.taxonomy:
            return text
        text = self._contract_iri(text)
        has_prefixes = ":" in next(iter(self.own_taxonomy), ":")
        pattern = r"[\w.-]+:[\w./:#-]+" if has_prefixes or iris.is_iri(text) else r"[\w.:-]+"
        return text if re.fullmatch(pattern, text) else None

    def get_export_schema(self) -> ExportSchema:
        return ExportSchema(defines_iris=True)

    def expand_id(self, id: str) -> str:
        """Translate an id as the OWL API does, since ROBOT and KGCL tools read OBO with it."""
        if ":" not in id and (typedef := self._find_typedef(id)):
            xrefs = [
                token for value in typedef.get_values("xref") for token in split_tokens(value)[:1]
            ]
            preferred_xrefs = [xref for xref in xrefs if xref.startswith(("BFO:", "RO:"))]
            id = next((xref for xref in preferred_xrefs + xrefs if ":" in xref), id)
        if iris.is_iri(id):
            return id
        prefix, colon, local_id = id.partition(":")
        if not colon:
            ontology = parse_unquoted_value(self.header.get_first_value("ontology"))
            if ontology and ":" not in ontology:
                return f"{iris.OBO}{ontology}#{id}"
            return iris.PART_OF if id == "part_of" else id
        for tokens in map(str.split, self.header.get_values("idspace")):
            if tokens[1:] and tokens[0] == prefix:
                return tokens[1] + local_id
        return f"{iris.OBO}{prefix}{'#_' if '_' in local_id else '_'}{local_id}"

    def find_export_label(self, id: str) -> str:
        typedef = None if id in self.taxonomy else self._find_typedef(id)
        return (
            parse_unquoted_value(typedef.get_first_value("name"))
            if typedef
            else super().find_export_label(id)
        )

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        find_anchor = edits.make_predecessor_finder(list(self.stanzas_by_id))
        return self.source.apply_edits(
            self._insert_after_line(
                self.stanzas_by_id[find_anchor(entry.id)].last_line,
                ["", *self._format_stanza(entry)],
            )
            for entry in entries
        )

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        return self.source.apply_edits(
            self.insert_into_stanza(id, [format_synonym(synonym) for synonym in names])
            for id, names in synonyms.items()
        )

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        text_edits = []
        for relink in relinks:
            stanza, added_parents = self.stanzas_by_id[relink.id], relink.added_parents
            links = [
                (self._resolve_alt_id(parent), line)
                for parent, line in self._iter_parent_links(stanza)
            ]
            if not links:
                # A genus is a parent only if there is no is_a, so it must become an is_a too.
                parents = self.own_taxonomy.list_stated_parents(relink.id)
                added_parents = (
                    *(p for p in parents if p not in relink.removed_parents),
                    *added_parents,
                )
            lines = [self._format_link(parent) for parent in added_parents]
            spans = [
                self.source.get_line_span(number, number)
                for parent, number in links
                if parent in relink.removed_parents
            ]
            if lines and spans:
                text_edits.append(TextEdit(*spans.pop(0), "\n".join(lines)))
            elif lines:
                text_edits.append(self.insert_into_stanza(relink.id, lines))
            text_edits += [TextEdit(start - 1, end) for start, end in spans]
        return self.source.apply_edits(text_edits)

    def _contract_iri(self, text: str) -> str:
        for tokens in map(str.split, self.header.get_values("idspace")):
            if tokens[1:] and text.startswith(tokens[1]):
                return f"{tokens[0]}:{text.removeprefix(tokens[1])}"
        return iris.contract_obo_iri(text)

    def _find_typedef(self, id: str) -> OboStanza | None:
        if id not in self._non_term_ids:
            return None
        return next((s for s in self.stanzas if s.stanza_type == "typedef" and s.id == id), None)

    def _resolve_relation(self, name: str) -> str:
        """Return the file's id for the relation whose id, name or xref is `name`."""
        key = iris.normalize_relation_name(iris.contract_obo_iri(name))
        if key in iris.IS_A_NAMES:
            return "is_a"
        names_by_id = {
            relation_id: [relation_id]
            for stanza in self.term_stanzas
            for value in stanza.get_values("relationship")
            for relation_id in split_tokens(value)[:1]
        }
        names_by_id.get(iris.contract_obo_iri(iris.PART_OF), []).append("part_of")
        for typedef in self.stanzas[1:]:
            names_by_id.get(typedef.id, []).extend(
                map(parse_unquoted_value, typedef.get_values("name") + typedef.get_values("xref"))
            )
        for relation_id, names in names_by_id.items():
            if key in map(iris.normalize_relation_name, names):
                return relation_id
        if self._is_import:
            return name
        choices = ", ".join(["is_a", *sorted(names_by_id)])
        raise self.source.make_error(f"no term has the relation {name!r}. Choose from: {choices}.")

    def _iter_parent_links(self, stanza: OboStanza) -> Iterator[tuple[str, int]]:
        """Yield (parent id, line number) for each link of a selected relation."""
        for relation in self.relations:
            tag, prefix = ("is_a", []) if relation == "is_a" else ("relationship", [relation])
            for value, line_number in zip(
                stanza.get_values(tag), stanza.line_numbers.get(tag, ()), strict=True
            ):
                tokens = split_tokens(value)
                # A link with gci_ qualifiers is conditional, so it does not define a parent.
                if tokens[: len(prefix)] == prefix and not _GCI_QUALIFIER.search(value):
                    for parent in tokens[len(prefix) :][:1]:
                        yield parent, line_number

    def _build_concept(self, stanza: OboStanza) -> Concept:
        if not (id := stanza.id) or len(stanza.get_values("id")) > 1:
            raise self.source.make_error(
                "each [Term] needs exactly one id line.", stanza.first_line
            )
        parents = [parent for parent, _ in self._iter_parent_links(stanza)]
        if not parents and "is_a" in self.relations:
            parents = stanza.list_genus_ids()
        # An imported term often has its name only in the comment on its id line.
        comment = COMMENT.split(stanza.get_first_value("id"), 1)[1:]
        is_exact: dict[str, bool] = {}
        for tag in SYNONYM_TAGS:
            for value in stanza.get_values(tag):
                if synonym := parse_quoted_value(value):
                    scope = self.parse_synonym_scope(tag, value)
                    is_exact[synonym] = is_exact.get(synonym) or scope == "exact"
        return Concept(
            id,
            parse_unquoted_value(stanza.get_first_value("name"))
            or unescape_value("".join(comment)),
            tuple(parents),
            tuple(is_exact),
            parse_quoted_value(stanza.get_first_value("def")),
            parse_unquoted_value(stanza.get_first_value("is_obsolete")).lower() == "true",
            stanza.first_line,
            inexact_synonyms=tuple(synonym for synonym in is_exact if not is_exact[synonym]),
        )

    def parse_synonym_scope(self, tag: str, value: str) -> str:
        """Return the lower-case scope. It defaults to the type's scope, then RELATED (OBO 1.2)."""
        if tag != "synonym":
            return tag.removesuffix("_synonym")
        modifier = next(iter(parse_synonym_modifiers(value)), "")
        scope = self._default_scopes.get(modifier, modifier).upper()
        return scope.lower() if scope in SYNONYM_SCOPES else "related"

    def _resolve_alt_id(self, id: str) -> str:
        """Return the current id for `id`, which may be the alt_id of a merged term."""
        return self._ids_by_alt_id.get(id, id)

    def _resolve_merged_parents(self, concept: Concept) -> Concept:
        parents = tuple(map(self._resolve_alt_id, concept.parents))
        return concept if parents == concept.parents else replace(concept, parents=parents)

    @cached_property
    def stanzas(self) -> list[OboStanza]:
        return list(parse_stanzas(self.source))

    @cached_property
    def term_stanzas(self) -> list[OboStanza]:
        return [stanza for stanza in self.stanzas if stanza.stanza_type == "term"]

    @cached_property
    def stanzas_by_id(self) -> dict[str, OboStanza]:
        return {stanza.id: stanza for stanza in self.term_stanzas}

    @cached_property
    def _uses_label_comments(self) -> bool:
        return not meets_threshold(
            "!" not in value for s in self.term_stanzas for value in s.get_values("is_a")
        )

    @cached_property
    def _contributor_property(self) -> str | None:
        match = re.search(r"\nproperty_value: (\S*[:/]contributor) http", self.source.text)
        return match[1] if match else None

    def _format_stanza(self, entry: ConceptEntry) -> Iterator[str]:
        yield from ("[Term]", f"id: {entry.id}", f"name: {escape_value(entry.label, '!{}')}")
        parent_stanzas = filter(None, map(self.stanzas_by_id.get, entry.parents))
        template = next(parent_stanzas, self.term_stanzas[0])
        has_same_prefix = iris.get_namespace(template.id) == iris.get_namespace(entry.id)
        if has_same_prefix and template.get_values("namespace"):
            yield f"namespace: {parse_unquoted_value(template.get_first_value('namespace'))}"
        if entry.definition:
            yield f"def: {quote_value(entry.definition)} {format_xref_list(entry.references)}"
        yield from map(format_synonym, entry.synonyms)
        if not entry.definition:
            yield from (f"xref: {escape_xref(reference)}" for reference in entry.references)
        yield from map(self._format_link, entry.parents)
        if iris.is_iri(entry.contributor) and self._contributor_property:
            yield f"property_value: {self._contributor_property} {entry.contributor}"
        elif entry.contributor:
            yield f"created_by: {escape_value(entry.contributor, '!{}')}"

    def _format_link(self, parent: str) -> str:
        relation = self.relations[0]
        tag = "is_a:" if relation == "is_a" else f"relationship: {relation}"
        return f"{tag} {self.format_target(parent)}"

    def format_target(self, id: str) -> str:
        """Return `id`, followed by its label as a comment if the file has such comments."""
        if id in self.taxonomy:
            label = escape_value(self.taxonomy[id].label, "{}")
        else:
            match = re.search(rf" {re.escape(id)} ! (.+)", self.source.text)
            label = match[1] if match else ""
        return id + f" ! {label}" * bool(label and self._uses_label_comments)

    def insert_into_stanza(self, id: str, lines: list[str]) -> TextEdit:
        """Insert `lines` after the last line with the same tag, or else with a preceding tag."""
        tag, line_numbers = lines[0].partition(":")[0], self.stanzas_by_id[id].line_numbers
        preceding_line_numbers = [
            n
            for other_tag in TAG_ORDER[: TAG_ORDER.index(tag)]
            for n in line_numbers.get(other_tag, ())
        ]
        return self._insert_after_line(max(line_numbers.get(tag) or preceding_line_numbers), lines)

    def _insert_after_line(self, line_number: int, lines: list[str]) -> TextEdit:
        return edits.insert_text(
            self.source.get_line_span(line_number, line_number)[1], "\n" + "\n".join(lines)
        )

"""WN-LMF, the Global WordNet Association's XML format. Each synset is a concept."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count

from taxograft.formats import iris
from taxograft.formats.document import (
    ConceptEntry,
    ReadOptions,
    Relink,
    UnwritableError,
    WritableDocument,
    collapse_whitespace,
    get_primary_subtag,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.lexical.lmf_statements import LmfStatementStore
from taxograft.formats.text import edits, markup
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.markup import XmlElement
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy
from taxograft.taxonomy.repair import build_outside_child_problem

_DC_NAMESPACE = "https://globalwordnet.github.io/schemas/dc/"
_DC_NAMESPACE_VERSION_1_0 = "http://purl.org/dc/elements/1.1/"
_DTD_VERSION_1_0 = re.compile(r"<!DOCTYPE[^>]*WN-LMF(?:-relaxed)?(?:-1\.0)?\.dtd")
# The schema's documentation requires an ILIDefinition to reach one of these lengths.
_MIN_ILI_CHARACTERS, _MIN_ILI_WORDS = 20, 5
_INVERSE_RELATIONS = {
    "hypernym": "hyponym",
    "instance_hypernym": "instance_hyponym",
    **{f"holo_{kind}": f"mero_{kind}" for kind in ("part", "member", "substance")},
    **{f"holo_{kind}": f"mero_{kind}" for kind in ("location", "portion")},
    "holonym": "meronym",
    "domain_topic": "has_domain_topic",
}
_HYPERNYM_RELATIONS = ("hypernym", "instance_hypernym")
_ENTRY_PREDECESSORS = ("LexicalEntry", "ExternalLexicalEntry", "Requires", "Extends")
_SENSE_KEY = re.compile(r"__(\d\.\d\d)\.\d\d\.\.$")


class LmfDocument(WritableDocument):
    supported_options = ("relation",)
    suffixes = (".xml",)
    has_duplicate_labels = True

    def __init__(self, source: SourceFile, options: ReadOptions) -> None:
        super().__init__(source)
        self._root = markup.parse_xml(source)
        self.relation_types = [
            r for name in options.relations or ["is_a"] for r in self._resolve_relation(name)
        ]
        lexicons = self._select_lexicons(options.language)
        self.synsets_by_id = {
            s.get("id"): s for lexicon in lexicons for s in lexicon.find_children("Synset")
        }
        self._lexical_entries = [
            e for lexicon in lexicons for e in lexicon.find_children("LexicalEntry")
        ]
        self._senses_by_synset = group_by_key(
            (sense.get("synset"), (entry, sense))
            for entry in self._lexical_entries
            for sense in entry.find_children("Sense")
        )
        parents_by_id: dict[str, list[str]] = {id: [] for id in self.synsets_by_id}
        for child, parent, _ in self._links:
            parents_by_id.get(child, []).append(parent)
        self.taxonomy = Taxonomy(
            self._build_concept(s, parents_by_id[id]) for id, s in self.synsets_by_id.items()
        )

    @cached_property
    def statements(self) -> LmfStatementStore:
        return LmfStatementStore(self)

    def get_referenced_ids(self) -> Collection[str]:
        return self._all_ids

    def is_non_concept_id(self, id: str) -> bool:
        return id in self._all_ids

    def iter_integrity_problems(self) -> Iterator[Problem]:
        for id, (_, *repeats) in self._synset_elements_by_id.items():
            for element in repeats:
                line = self.source.get_line_number(element.start)
                yield Problem("duplicate_id", id, f"{id} is the id of several synsets", line)
        for child, parent, element in self._links:
            if child not in self.synsets_by_id:
                line = self.source.get_line_number(element.start)
                yield build_outside_child_problem(parent, child, line)

    def is_defined_elsewhere(self, id: str) -> bool:
        prefix, hyphen, _ = id.partition("-")
        own_prefix = next(iter(self.synsets_by_id)).partition("-")[0]
        is_other_lexicon = bool(hyphen) and prefix != own_prefix and own_prefix.isalpha()
        return is_other_lexicon or id in self._synset_elements_by_id

    def explain_missing_concept(self, id: str) -> str:
        is_partial = len(self._lexnames) == 1 and all(self._lexnames)
        return "may be in another lexicographer file" if is_partial else ""

    def parse_id(self, text: str) -> str | None:
        if text in self.synsets_by_id:
            return text
        prefixes = [lexicon.get("id") for lexicon in self._root.children]
        prefixes.append(next(iter(self.synsets_by_id)).partition("-")[0])
        has_prefix = any(re.match(f"{re.escape(prefix)}-.", text) for prefix in prefixes)
        return text if has_prefix and markup.is_valid_id(text) else None

    def adapt_new_id(self, id: str, parent_id: str | None) -> str:
        """Return `id` as a valid XML name, with the lexicon prefix of `parent_id`, if any."""
        reference_id = parent_id or next(iter(self.synsets_by_id))
        prefixes = (f"{lexicon.get('id')}-" for lexicon in self._root.children)
        prefix = max(filter(reference_id.startswith, prefixes), key=len, default="")
        id = prefix + re.sub(
            f"[^{markup.NAME_CHARACTERS}]", _escape_character, id.removeprefix(prefix)
        )
        return id if markup.is_valid_id(id) else f"_{id}"

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        sense_builder = _SenseBuilder(self, reserved_ids=[entry.id for entry in entries])
        text_edits = []
        ili_definitions = {
            collapse_whitespace(element.text)
            for element in self._root.iter_elements()
            if element.local_name == "ILIDefinition"
        }
        needs_dc_declaration = False
        for entry in entries:
            if not markup.is_valid_id(entry.id) or entry.id in self._all_ids:
                message = f"the id {entry.id} is not an unused XML name. Specify a different id"
                raise UnwritableError(entry.id, message)
            template = self.synsets_by_id[
                entry.parents[0] if entry.parents else next(iter(self.synsets_by_id))
            ]
            members = sense_builder.add_senses(
                entry.id, [entry.label, *entry.synonyms], template, is_new=True
            )
            definition = collapse_whitespace(entry.definition)
            proposes_ili = (
                _is_ili_definition(definition, template) and definition not in ili_definitions
            )
            attributes = {"id": entry.id, "ili": "in" if proposes_ili else ""}
            if "members" in template.attributes:
                attributes["members"] = " ".join(members)
            for name, value in template.attributes.items():
                if name in ("partOfSpeech", "lexfile", "dc:subject"):
                    attributes[name] = value
            provenance = {"source": "; ".join(entry.references), "contributor": entry.contributor}
            attributes |= {f"dc:{name}": value for name, value in provenance.items() if value}
            if any(name.startswith("dc:") for name in attributes):
                needs_dc_declaration |= "dc" not in _get_lexicon(template).collect_namespaces()
            content = []
            if entry.definition:
                content += self.writer.format_element("Definition", {}, entry.definition)
            if proposes_ili:
                ili_definitions.add(definition)
                content += self.writer.format_element("ILIDefinition", {}, definition)
            content += [
                self._format_relation(self.relation_types[0], parent) for parent in entry.parents
            ]
            lines = self.writer.format_element("Synset", attributes, content)
            text_edits.append(
                self.writer.insert_after(sense_builder.get_last_sibling(template, "Synset"), lines)
            )
        if needs_dc_declaration:
            text_edits.append(self.declare_dc_namespace())
        inverses = self._list_inverse_links(
            (entry.id, self.relation_types[0], parent)
            for entry in entries
            for parent in entry.parents
        )
        return markup.apply_xml_edits(
            self.source,
            [*sense_builder.iter_edits(), *text_edits, *self._insert_relations(inverses)],
        )

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        sense_builder, text_edits = _SenseBuilder(self), []
        for id, names in synonyms.items():
            synset = self.synsets_by_id[id]
            members = sense_builder.add_senses(id, names, synset, is_new=False)
            if "members" in synset.attributes:
                _, end = self.writer.find_attribute_value_span(synset, "members")
                text_edits.append(
                    edits.insert_text(end, "".join(f" {member}" for member in members))
                )
        return markup.apply_xml_edits(self.source, [*sense_builder.iter_edits(), *text_edits])

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        removed_links = {
            (relink.id, parent) for relink in relinks for parent in relink.removed_parents
        }
        links = [
            (relink.id, self._choose_relation_type(relink), parent)
            for relink in relinks
            for parent in relink.added_parents
        ]
        removals = [
            self.writer.delete_element(element)
            for child, parent, element in self._links
            if (child, parent) in removed_links
        ]
        return markup.apply_xml_edits(
            self.source,
            [*self._insert_relations(links + self._list_inverse_links(links)), *removals],
        )

    @cached_property
    def writer(self) -> markup.XmlWriter:
        return markup.XmlWriter(self.source.text, self._root)

    @cached_property
    def _lexnames(self) -> set[str]:
        return {concept.category for concept in self.taxonomy.values()}

    @cached_property
    def _synset_elements_by_id(self) -> dict[str, list[XmlElement]]:
        """The synsets of every lexicon. One of an extension refers to a synset of its base."""
        lexicons = self._root.children
        synsets = (s for lexicon in lexicons for s in lexicon.find_children("Synset"))
        external = (s for lexicon in lexicons for s in lexicon.find_children("ExternalSynset"))
        return {s.get("id"): [s] for s in external} | group_by_key(
            (s.get("id"), s) for s in synsets
        )

    @cached_property
    def _all_ids(self) -> set[str]:
        return {
            e.get(name) for e in self._root.iter_elements() for name in ("id", "target", "synset")
        }

    def _resolve_relation(self, relation: str) -> Sequence[str]:
        key = iris.normalize_relation_name(relation)
        if key in iris.IS_A_NAMES:
            return _HYPERNYM_RELATIONS
        relations_by_key = {iris.normalize_relation_name(name): name for name in _INVERSE_RELATIONS}
        relations_by_key["partof"] = "holo_part"
        if key not in relations_by_key:
            choices = ", ".join(_INVERSE_RELATIONS)
            raise self.source.make_error(
                f"there is no relation {relation!r}. Choose from: {choices}."
            )
        return [relations_by_key[key]]

    def _select_lexicons(self, language: str | None) -> list[XmlElement]:
        lexicons = self._root.find_children("Lexicon") + self._root.find_children(
            "LexiconExtension"
        )
        primary_subtag = get_primary_subtag(language or "")
        matching_lexicons = [
            x for x in lexicons if get_primary_subtag(x.get("language")) == primary_subtag
        ]
        return matching_lexicons or lexicons

    @cached_property
    def _links(self) -> list[tuple[str, str, XmlElement]]:
        """The (child, parent, SynsetRelation element) of each link, in either direction."""
        inverses, links = {_INVERSE_RELATIONS[relation] for relation in self.relation_types}, []
        for id, synset in self.synsets_by_id.items():
            for element in synset.find_children("SynsetRelation"):
                if element.get("relType") in self.relation_types:
                    links.append((id, element.get("target"), element))
                elif element.get("relType") in inverses:
                    links.append((element.get("target"), id, element))
        return links

    def _build_concept(self, synset: XmlElement, parents: list[str]) -> Concept:
        member_indices = {id: i for i, id in enumerate(synset.get("members").split())}
        senses = sorted(
            self._senses_by_synset.get(synset.get("id"), ()),
            key=lambda pair: min(
                member_indices.get(element.get("id"), len(member_indices)) for element in pair
            ),
        )
        lemmas = dict.fromkeys(_parse_lemma(entry)[0] for entry, _ in senses)
        label, *synonyms = [lemma for lemma in lemmas if lemma] or [""]
        return Concept(
            synset.get("id"),
            label,
            tuple(parents),
            tuple(synonyms),
            collapse_whitespace(
                "".join(element.text for element in synset.find_children("Definition")[:1])
            ),
            line=self.source.get_line_number(synset.start),
            category=synset.get("lexfile") or synset.get("dc:subject"),
        )

    def declare_dc_namespace(self) -> TextEdit:
        """Declare xmlns:dc on the root, as the DTD requires, with the value for its version."""
        is_version_1_0 = _DTD_VERSION_1_0.search(self.source.text, 0, self._root.start)
        attribute = self.writer.format_attribute(
            "xmlns:dc", _DC_NAMESPACE_VERSION_1_0 if is_version_1_0 else _DC_NAMESPACE
        )
        return edits.insert_text(self._root.start + len(f"<{self._root.tag}"), attribute)

    @cached_property
    def _classes_by_instance(self) -> dict[str, list[str]]:
        return group_by_key(
            (child, parent)
            for child, parent, element in self._links
            if element.get("relType") in ("instance_hypernym", "instance_hyponym")
        )

    def _choose_relation_type(self, relink: Relink) -> str:
        """Return the relType for new parents, so that an instance remains an instance."""
        class_ids = self._classes_by_instance.get(relink.id, [])
        if relink.removed_parents:
            is_instance_link = any(parent in class_ids for parent in relink.removed_parents)
        else:
            is_instance_link = bool(class_ids) and self.relation_types[0] == "hypernym"
        return "instance_hypernym" if is_instance_link else self.relation_types[0]

    def _list_inverse_links(
        self, links: Iterable[tuple[str, str, str]]
    ) -> list[tuple[str, str, str]]:
        """Return the inverse of each (child, type, parent), unless the file omits inverses."""
        used_types = {element.get("relType") for _, _, element in self._links}
        has_inverses = not used_types or not used_types.isdisjoint(_INVERSE_RELATIONS.values())
        return [
            (parent, _INVERSE_RELATIONS[relation_type], child)
            for child, relation_type, parent in links
            if _INVERSE_RELATIONS[relation_type] in used_types
            or (has_inverses and relation_type not in used_types)
        ]

    def _format_relation(self, relation_type: str, target: str) -> str:
        attributes = {"relType": relation_type, "target": target}
        return self.writer.format_element("SynsetRelation", attributes)[0]

    def _insert_relations(self, relations: list[tuple[str, str, str]]) -> Iterator[TextEdit]:
        lines_by_synset = group_by_key(
            (synset_id, self._format_relation(relation_type, target))
            for synset_id, relation_type, target in relations
        )
        for synset_id, lines in lines_by_synset.items():
            # The DTD requires Example elements to come last.
            preceding_elements = [
                child
                for child in self.synsets_by_id[synset_id].children
                if child.local_name != "Example"
            ]
            if preceding_elements:
                yield self.writer.insert_after(preceding_elements[-1], lines)
            else:
                yield self.writer.insert_first_child(self.synsets_by_id[synset_id], lines)


class _SenseBuilder:
    """Collects the edits that add LexicalEntry and Sense elements for new lemmas."""

    def __init__(self, document: LmfDocument, reserved_ids: Iterable[str] = ()) -> None:
        self.writer, self._senses_by_synset = document.writer, document._senses_by_synset
        self._used_ids = {*document.get_referenced_ids(), *reserved_ids}
        self._entries_by_lemma = {
            (entry.parent, *_parse_lemma(entry)): entry for entry in document._lexical_entries
        }
        self._last_children = {
            (e.parent, e.local_name): e
            for lexicon in document._root.children
            for e in lexicon.children
        }
        self._members_are_senses = meets_threshold(
            senses[0][1].get("id") in synset.get("members").split()
            for id, synset in document.synsets_by_id.items()
            if (senses := self._senses_by_synset.get(id))
        )
        self._new_entries: dict[tuple[XmlElement, str, str, str], tuple[str, list[str]]] = {}
        self._edits: list[TextEdit] = []

    def get_last_sibling(self, sibling: XmlElement, name: str) -> XmlElement:
        """Return the last element named `name` in the parent of `sibling`, or else `sibling`."""
        return self._last_children.get((sibling.parent, name), sibling)

    def add_senses(
        self, synset_id: str, lemmas: Sequence[str], template: XmlElement, is_new: bool
    ) -> list[str]:
        """Add a sense for each lemma, and return the ids for the synset's `members` attribute.

        `template` is the existing synset whose lexicon, part of speech and id format are copied.
        """
        template_senses = self._senses_by_synset.get(template.get("id"), [])
        part_of_speech = template.get("partOfSpeech") or (
            _parse_lemma(template_senses[0][0])[1] if template_senses else "n"
        )
        lexicon = _get_lexicon(template)
        prefix = f"{lexicon.get('id')}-"
        sense_key_match = (
            _SENSE_KEY.search(template_senses[0][1].get("id")) if template_senses else None
        )
        members = []
        for index, lemma in enumerate(lemmas):
            entry_id_prefix = prefix + _escape_id(collapse_whitespace(lemma))
            sense_key_prefix = prefix + _escape_id(collapse_whitespace(lemma).lower())
            # Without a `members` attribute, the first entry in the file supplies the label, so a
            # synonym needs a new entry at the end.
            can_reuse_entry = "members" in template.attributes or (is_new and index == 0)
            entry = (
                self._entries_by_lemma.get(
                    (template.parent, collapse_whitespace(lemma), part_of_speech)
                )
                if can_reuse_entry
                else None
            )
            entry_key = (lexicon, lemma, part_of_speech, "" if can_reuse_entry else synset_id)
            if not entry and entry_key not in self._new_entries:
                candidates = (
                    f"{entry_id_prefix}-{part_of_speech}{_format_number_suffix(n)}"
                    for n in count(1)
                )
                self._new_entries[entry_key] = self._allocate_id(candidates), []
            entry_id = entry.get("id") if entry else self._new_entries[entry_key][0]
            sense_id = self._allocate_id(
                f"{sense_key_prefix}__{sense_key_match[1]}.{n:02}.."
                if sense_key_match
                else f"{entry_id}-{n + 1}"
                for n in count()
            )
            lines = self.writer.format_element("Sense", {"id": sense_id, "synset": synset_id})
            if entry:
                # The DTD requires SyntacticBehaviour elements to come last.
                preceding_elements = [
                    e for e in entry.children if e.local_name != "SyntacticBehaviour"
                ]
                self._edits.append(self.writer.insert_after(preceding_elements[-1], lines))
            else:
                self._new_entries[entry_key][1].extend(lines)
            members.append(sense_id if self._members_are_senses else entry_id)
        return members

    def iter_edits(self) -> Iterator[TextEdit]:
        yield from self._edits
        for (lexicon, lemma, part_of_speech, _), (entry_id, senses) in self._new_entries.items():
            lemma_lines = self.writer.format_element(
                "Lemma", {"writtenForm": lemma, "partOfSpeech": part_of_speech}
            )
            lines = self.writer.format_element(
                "LexicalEntry", {"id": entry_id}, lemma_lines + senses
            )
            # An extension may have no entry yet, and the DTD puts entries before synsets.
            anchors = (self._last_children.get((lexicon, name)) for name in _ENTRY_PREDECESSORS)
            anchor = next(filter(None, anchors), None)
            yield (
                self.writer.insert_after(anchor, lines)
                if anchor
                else self.writer.insert_first_child(lexicon, lines)
            )

    def _allocate_id(self, candidates: Iterable[str]) -> str:
        """Reserve and return the first unused id in `candidates`."""
        self._used_ids.add(id := next(id for id in candidates if id not in self._used_ids))
        return id


def _parse_lemma(entry: XmlElement) -> tuple[str, str]:
    """Return the written form and the part of speech of a LexicalEntry."""
    for lemma in entry.find_children("Lemma"):
        return collapse_whitespace(lemma.get("writtenForm")), lemma.get("partOfSpeech")
    return "", ""


def _get_lexicon(synset: XmlElement) -> XmlElement:
    assert synset.parent
    return synset.parent


def _is_ili_definition(definition: str, template_synset: XmlElement) -> bool:
    """Whether `definition` can propose a concept to the interlingual index, which is in English."""
    language = get_primary_subtag(_get_lexicon(template_synset).get("language"))
    return language in ("en", "eng") and (
        len(definition) >= _MIN_ILI_CHARACTERS or len(definition.split()) >= _MIN_ILI_WORDS
    )


def _escape_id(text: str) -> str:
    # Validators of XML 1.0's fourth edition reject most symbols from U+2000 on.
    return re.sub(rf"[^{markup.NAME_CHARACTERS}]|[^\0-\u1fff]", _escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    """Return the replacement for a character that is not allowed in an XML id."""
    return "_" if match[0] == " " else f"-{ord(match[0]):04x}-"


def _format_number_suffix(number: int) -> str:
    return f"-{number}" if number > 1 else ""

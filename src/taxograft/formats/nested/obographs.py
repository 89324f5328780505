"""OBO Graphs JSON: nodes, edges and logical definitions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from taxograft.formats import iris
from taxograft.formats.document import (
    ConceptEntry,
    ExportSchema,
    ReadOptions,
    Relink,
    WritableDocument,
    group_by_key,
)
from taxograft.formats.nested.nodes import SyntaxNode, SyntaxTree
from taxograft.formats.nested.obograph_statements import NodeStatementStore
from taxograft.formats.nested.writer import NodeLocation, SyntaxTreeWriter, WritableValue
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import Concept, Problem, Taxonomy
from taxograft.taxonomy.repair import build_outside_child_problem

_CONTRIBUTOR_IRI = "http://purl.org/dc/terms/contributor"
_INEXACT_PREDICATES = ("hasNarrowSynonym", "hasBroadSynonym", "hasRelatedSynonym")


def is_obo_graphs(tree: SyntaxTree) -> bool:
    graphs = tree.root.get("graphs").items or [tree.root]
    return any("lbl" in node.pairs for graph in graphs for node in graph.get("nodes").members)


class OboGraphsDocument(WritableDocument):
    supported_options = ("relation",)

    def __init__(self, tree: SyntaxTree, options: ReadOptions) -> None:
        super().__init__(tree.source)
        self.suffixes, self.writer = tree.suffixes, SyntaxTreeWriter(tree)
        self.graphs = tree.root.get("graphs").items or [tree.root]
        self.nodes = {node.get("id").text: node for node in self._list_members("nodes")}
        self._relations = [self._resolve_relation(name) for name in options.relations] or ["is_a"]
        self.parent_relation = (
            self.parent_relation if self._relations[0] == "is_a" else self._relations[0]
        )
        parents: dict[str, list[str]] = {}
        edges = (
            edge for edge in self._list_members("edges") if _get_predicate(edge) in self._relations
        )
        for child, parent in (*map(_get_endpoints, edges), *self.get_logical_definition_edges()):
            parents.setdefault(child, []).append(parent)
        self.taxonomy = Taxonomy(
            self._build_concept(node, parents.get(id, []))
            for id, node in self.nodes.items()
            if self._is_class(node) and (node.get("lbl").text or _is_retired(node))
        )

    @cached_property
    def statements(self) -> NodeStatementStore:
        return NodeStatementStore(self)

    def get_reserved_ids(self) -> Collection[str]:
        annotations = (
            annotation
            for node in self.nodes.values()
            for annotation in node.get("meta").get("basicPropertyValues").members
        )
        merged_ids = (
            a.get("val").text for a in annotations if a.get("pred").text.endswith("AlternativeId")
        )
        return set(filter(None, map(self.parse_id, merged_ids)))

    def get_referenced_ids(self) -> Collection[str]:
        return {
            *self.nodes,
            *(id for edge in self._list_members("edges") for id in _get_endpoints(edge)),
        }

    def is_non_concept_id(self, id: str) -> bool:
        return id in self.nodes

    def iter_integrity_problems(self) -> Iterator[Problem]:
        # Each graph of a file may describe the same node.
        for graph in self.graphs:
            labels: dict[str, str] = {}
            for node in graph.get("nodes").members:
                id, label = node.get("id").text, node.get("lbl").text
                if label and labels.setdefault(id, label) != label:
                    message = f"{id} is both {labels[id]!r} and {label!r}"
                    line = self.source.get_line_number(node.start)
                    yield Problem("duplicate_id", id, message, line)
        for edge in self._list_members("edges"):
            child, parent = _get_endpoints(edge)
            is_link = _get_predicate(edge) in self._relations and parent in self.taxonomy
            if is_link and child not in self.nodes:
                line = self.source.get_line_number(edge.start)
                yield build_outside_child_problem(parent, child, line)

    def get_local_prefixes(self) -> Collection[str]:
        return {iris.get_ontology_name(graph.get("id").text) for graph in self.graphs}

    def get_logical_definition_edges(self) -> Collection[tuple[str, str]]:
        axioms = self._list_members("logicalDefinitionAxioms") if "is_a" in self._relations else []
        return [
            (axiom.get("definedClassId").text, genus.text)
            for axiom in axioms
            for genus in axiom.get("genusIds").members
        ]

    def parse_id(self, text: str) -> str | None:
        if text in self.nodes:
            return text
        iri = iris.expand_curie(text, {})
        return iri if not iri or iris.is_iri(next(iter(self.nodes))) else iris.contract_obo_iri(iri)

    def get_export_schema(self) -> ExportSchema:
        return ExportSchema(defines_iris=True)

    def expand_id(self, id: str) -> str:
        return iris.expand_curie(id, {}) or id

    def find_export_label(self, id: str) -> str:
        return self.nodes[id].get("lbl").text if id in self.nodes else ""

    def add_concepts(self, entries: Sequence[ConceptEntry]) -> SourceFile:
        node_edit = self.writer.extend_key(
            self.graphs[0], "nodes", [_format_node(entry) for entry in entries]
        )
        id_pairs = [(entry.id, parent) for entry in entries for parent in entry.parents]
        return self.source.apply_edits([node_edit, *self._append_edges(id_pairs)])

    def add_synonyms(self, synonyms: Mapping[str, Sequence[str]]) -> SourceFile:
        text_edits = []
        for id, names in synonyms.items():
            node, members = self.nodes[id], _format_synonyms(names)
            if node.get("meta").pairs:
                text_edits.append(self.writer.extend_key(node.get("meta"), "synonyms", members))
            else:
                text_edits.append(self.writer.extend_key(node, "meta", {"synonyms": members}))
        return self.source.apply_edits(text_edits)

    def apply_relinks(self, relinks: Sequence[Relink]) -> SourceFile:
        text_edits, id_pairs, removals = [], list[tuple[str, str]](), list[NodeLocation]()
        edge_locations = group_by_key(
            (_get_endpoints(edge), (edge, graph.get("edges"), graph))
            for graph in self.graphs
            for edge in graph.get("edges").members
            if _get_predicate(edge) in self._relations
        )
        for relink in relinks:
            added_parents = list(relink.added_parents)
            old_locations = [
                location
                for parent in relink.removed_parents
                for location in edge_locations.get((relink.id, parent), ())
            ]
            # An edge to an old parent is retargeted if possible, which keeps the diff small.
            while old_locations and added_parents:
                edge = old_locations.pop()[0]
                text_edits.append(
                    self.writer.replace_node(edge.get("obj"), added_parents.pop(), edge)
                )
            id_pairs += [(relink.id, parent) for parent in added_parents]
            removals += old_locations
        return self.source.apply_edits(
            [*text_edits, *self.writer.remove_nodes(removals), *self._append_edges(id_pairs)]
        )

    def iter_other_edges(self) -> Iterator[tuple[str, str, str]]:
        """Yield the (subject, predicate, object) of the edges of classes that give no parent."""
        for edge in self._list_members("edges"):
            (subject, target), predicate = _get_endpoints(edge), _get_predicate(edge)
            if subject in self.taxonomy and predicate not in ("is_a", *self._relations):
                yield subject, predicate, target

    def _list_members(self, key: str) -> list[SyntaxNode]:
        """Return the members under `key` of every graph in the file."""
        return [node for graph in self.graphs for node in graph.get(key).members]

    def _is_class(self, node: SyntaxNode) -> bool:
        node_type = node.get("type").text.upper() or "CLASS"
        if node_type not in ("CLASS", "PROPERTY", "INDIVIDUAL"):
            message = f"the type {node.get('type').text!r} is not CLASS, PROPERTY or INDIVIDUAL."
            raise self.source.make_error(message, self.source.get_line_number(node.start))
        return node_type == "CLASS"

    def _resolve_relation(self, name: str) -> str:
        """Return the predicate whose label or id is `name`."""
        key, labels_by_id = iris.normalize_relation_name(name), {}
        if key in iris.IS_A_NAMES:
            return "is_a"
        for id in sorted(set(map(_get_predicate, self._list_members("edges")))):
            label = self.nodes[id].get("lbl").text if id in self.nodes else ""
            label = label or ("part_of" if iris.expand_curie(id, {}) == iris.PART_OF else "")
            labels_by_id[id] = label or iris.get_local_name(id)
            if key in map(
                iris.normalize_relation_name, (labels_by_id[id], id, iris.contract_obo_iri(id))
            ):
                return id
        choices = ", ".join(labels_by_id.values())
        raise self.source.make_error(f"no edge has the relation {name!r}. Choose from: {choices}.")

    def _build_concept(self, node: SyntaxNode, parents: list[str]) -> Concept:
        meta = node.get("meta")
        predicates = group_by_key(
            (synonym.get("val").text, synonym.get("pred").text)
            for synonym in meta.get("synonyms").members
            if synonym.get("val").text
        )
        return Concept(
            node.get("id").text,
            node.get("lbl").text,
            tuple(parents),
            tuple(predicates),
            meta.get("definition").get("val").text,
            _is_retired(node),
            self.source.get_line_number(node.start),
            inexact_synonyms=tuple(name for name in predicates if _is_inexact(predicates[name])),
        )

    def _append_edges(self, id_pairs: list[tuple[str, str]]) -> Iterator[TextEdit]:
        predicate = self._relations[0]
        if edges := [
            {"sub": child, "pred": predicate, "obj": parent} for child, parent in id_pairs
        ]:
            yield self.writer.extend_key(self.graphs[0], "edges", edges)


def _get_endpoints(edge: SyntaxNode) -> tuple[str, str]:
    """Return the ids of the subject and the object."""
    return edge.get("sub").text or edge.get("subj").text, edge.get("obj").text


def _get_predicate(edge: SyntaxNode) -> str:
    name = edge.get("pred").text
    return "is_a" if name.endswith("subClassOf") else name


def _is_inexact(predicates: Sequence[str]) -> bool:
    is_exact = any(predicate.endswith("hasExactSynonym") for predicate in predicates)
    return not is_exact and any(predicate.endswith(_INEXACT_PREDICATES) for predicate in predicates)


def _is_retired(node: SyntaxNode) -> bool:
    return node.get("meta").get("deprecated").text == "true"


def _format_synonyms(names: Sequence[str]) -> list[WritableValue]:
    return [{"pred": "hasExactSynonym", "val": name} for name in names]


def _format_node(entry: ConceptEntry) -> WritableValue:
    meta: dict[str, WritableValue] = {"synonyms": _format_synonyms(entry.synonyms)}
    if entry.definition:
        sources = {"xrefs": entry.references} if entry.references else {}
        meta = {"definition": {"val": entry.definition, **sources}} | meta
    else:
        meta["xrefs"] = [{"val": reference} for reference in entry.references]
    if entry.contributor:
        meta["basicPropertyValues"] = [{"pred": _CONTRIBUTOR_IRI, "val": entry.contributor}]
    meta = {key: value for key, value in meta.items() if value}
    return {"id": entry.id, "lbl": entry.label, "type": "CLASS", **({"meta": meta} if meta else {})}

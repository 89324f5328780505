"""Turn decisions into the changes that a taxonomy still lacks, independently of its format."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from taxograft.editing.columns import resolve_columns
from taxograft.editing.decisions import Decision
from taxograft.editing.id_allocation import IdAllocator
from taxograft.editing.id_clashes import IdClashDetector
from taxograft.editing.identity import IdentityResolver
from taxograft.editing.numeric_ids import restore_id
from taxograft.editing.resolver import DecisionResolver
from taxograft.editing.statements import StatementPlanner
from taxograft.formats.document import (
    PATH_SEPARATOR,
    ConceptEntry,
    Document,
    Relink,
    collapse_whitespace,
    group_by_key,
)
from taxograft.formats.references import split_path
from taxograft.taxonomy import Concept, Taxonomy
from taxograft.taxonomy.labels import LabelMatch, compare_labels, decode_entities
from taxograft.taxonomy.provisional_ids import is_provisional_id

logger = logging.getLogger(__name__)


class EditPlan:
    """The new concepts, synonyms, parents and statements that a list of decisions amounts to."""

    def __init__(
        self,
        document: Document,
        decisions: Sequence[Decision],
        allocator: IdAllocator,
        branch_id: str | None,
    ) -> None:
        self.entries: dict[str, ConceptEntry] = {}
        self.synonyms: dict[str, list[str]] = {}
        self.relinks: list[Relink] = []
        """Applied in order, after the entries and the synonyms."""
        self.decision_by_id: dict[str, Decision] = {}
        """The decision that changes each concept, by concept id."""
        self.omitted_details: set[str] = set()
        """The details that rows give for existing concepts, but the file has no field for."""
        self.warnings: list[str] = []
        self.document, self._allocator = document, allocator
        self._clash_detector = IdClashDetector(document)
        rows = [resolve_columns(decision, document) for decision in decisions]
        decisions = [row.decision for row in rows]
        self._rows = dict(zip(decisions, rows, strict=True))
        self._resolver = DecisionResolver(document, decisions, branch_id)
        self.concepts = self._resolver.references.concepts
        """All live concepts with the planned changes applied, and those of `outside_ids`."""
        self.outside_ids = self._resolver.outside_ids
        """The parents that are defined in neither the taxonomy nor its imports."""
        self._identity = IdentityResolver(document, self._resolver.references, self.add_warning)
        self._provided_ids = {
            document.parse_id(d.id) for d in decisions if d.id and d.action == "add"
        }
        handlers = {
            "add": self._plan_addition,
            "synonym": self._plan_synonym,
            "move": self._plan_move,
            "update": self._plan_update,
        }
        for index in self._resolver.iter_dependency_order():
            self._resolver.result_ids[index] = handlers[decisions[index].action](decisions[index])
        self._warn_about_outside_parents()
        planner = StatementPlanner(self, self._resolver)
        for index, ids in sorted(self._resolver.result_ids.items()):
            for id in ids:
                planner.plan_row(rows[index], id)
        self.requested_statements, self.unused_cells = planner.requested, planner.unused_cells
        self.statements = planner.collect_statements()
        """Applied last. They include the derived ones, such as a creation date."""
        result_ids = (self._resolver.result_ids.get(index) for index in range(len(decisions)))
        self.ids = tuple(self.compute_current_id(ids[0]) if ids else None for ids in result_ids)

    def add_warning(self, message: str) -> None:
        self.warnings.append(message)
        logger.warning("%s", message)

    def format_rows(self, ids: Iterable[str]) -> str:
        """Return the rows that change these concepts, as in "row 2, row 5"."""
        rows = sorted({self.decision_by_id[id].row for id in ids})
        return ", ".join(f"row {row}" for row in rows)

    def compute_current_id(self, id: str) -> str:
        """Return the concept's id after the planned moves, which change ids that are paths."""
        if not self.document.id_scheme.is_hierarchical:
            return id
        return compute_path_id(id, self.concepts)

    def list_parents(self, taxonomy: Taxonomy, id: str) -> list[str]:
        """Return the parents of a concept in `taxonomy`, with the outside ones that are planned."""
        outside_parents = taxonomy.outside_parents.get(id, ())
        return [*taxonomy[id].parents, *filter(self.outside_ids.__contains__, outside_parents)]

    def _warn_about_outside_parents(self) -> None:
        stated_ids = {id for ids in self.document.taxonomy.outside_parents.values() for id in ids}
        for id, decision in self.decision_by_id.items() if self.outside_ids else ():
            for parent in self.concepts[id].parents:
                if parent in self.outside_ids and parent not in stated_ids:
                    message = "row %d: its parent %s is outside the taxonomy, and is not checked."
                    self.add_warning(message % (decision.row, parent))

    def check_editable(self, decision: Decision, id: str) -> None:
        concept = self.concepts[id]
        if id in self.outside_ids:
            raise decision.build_error(f"{id} is outside the taxonomy, so it cannot be changed")
        if concept.imported_from:
            raise decision.build_error(
                f"{concept.label!r} ({id}) is imported from {concept.imported_from}, and an "
                "imported concept is never edited. Change it in the ontology that defines it"
            )

    def _plan_addition(self, decision: Decision) -> list[str]:
        parents = self._resolver.resolve_parents(decision)
        if self.document.id_scheme.is_hierarchical and parents:
            # A path has one parent, so such a file lists the name under each.
            return [self._add_concept(decision, (parent,)) for parent in parents]
        return [self._add_concept(decision, parents)]

    def _add_concept(self, decision: Decision, parents: tuple[str, ...]) -> str:
        provided_id = self._validate_provided_id(decision)
        id = provided_id or self._identity.find_existing(decision, parents)
        if id is not None and id in self.concepts:
            self._change_parents(decision, id, parents, (), is_move=False)
            self._add_synonyms(decision, id, decision.synonyms)
            self._merge_details(decision, id)
            return id
        if not decision.label:
            raise decision.build_error("the label is empty")
        if not self.document.own_taxonomy:
            raise decision.build_error(
                "every concept is imported. Apply the decisions to the file that defines them"
            )
        label, first_parent = collapse_whitespace(decision.label), next(iter(parents), None)
        id = provided_id or self._allocate_id(decision, label, first_parent)
        self._allocator.register_id(id, first_parent)
        details = decision.definition, decision.references, decision.contributor
        self.entries[id] = ConceptEntry(id, decision.label, parents, (), *details)
        definition = collapse_whitespace(decision.definition)
        self._resolver.references.add_concept(Concept(id, label, parents, (), definition))
        self.decision_by_id[id] = decision
        self._add_synonyms(decision, id, decision.synonyms)
        return id

    def _merge_details(self, decision: Decision, id: str) -> None:
        """Merge the row's details into concept `id` if it is new. Otherwise they are statements."""
        concept, definition = self.concepts[id], collapse_whitespace(decision.definition)
        if entry := self.entries.get(id):
            if concept.definition and definition not in ("", concept.definition):
                row = self.decision_by_id[id].row
                raise decision.build_error(
                    f"row {row} adds the same concept with another definition"
                )
            self.entries[id] = replace(
                entry,
                definition=entry.definition or decision.definition,
                references=tuple(dict.fromkeys((*entry.references, *decision.references))),
                contributor=entry.contributor or decision.contributor,
            )
            self.concepts[id] = replace(concept, definition=concept.definition or definition)
        elif decision.label and (label := collapse_whitespace(decision.label)) != concept.label:
            message = "row %d: %s already exists as %r (%s)."
            self.add_warning(message % (decision.row, label, concept.label, id))

    def _allocate_id(self, decision: Decision, label: str, parent: str | None) -> str:
        try:
            while (id := self._allocator.allocate_id(label, parent)) in self._provided_ids:
                self._allocator.used_ids.add(id)
        except LookupError as error:
            raise decision.build_error(error.args[0]) from error
        if id in self.concepts or id in self.document.taxonomy.retired:
            raise decision.build_error(
                f"{id!r} is a retired or existing concept, and cannot be used again"
            )
        return id

    def _validate_provided_id(self, decision: Decision) -> str | None:
        """Return the row's id if it is valid in this file, and reject one that is in use."""
        if not decision.id or is_provisional_id(decision.id):
            return None
        if (id := self.document.parse_id(decision.id)) is None:
            return None
        existing = self.concepts.get(id)
        is_same_concept = existing and not (decision.label and _has_other_label(decision, existing))
        if not is_same_concept and (clash := self._clash_detector.describe_clash(id, existing)):
            raise decision.build_error(clash)
        return id

    def _plan_synonym(self, decision: Decision) -> list[str]:
        if decision.parents or decision.parent_label:
            targets = self._resolver.resolve_parents(decision)
        else:
            targets = tuple(self._resolver.find_candidates(decision.id) if decision.id else ())
        if len(targets) != 1:
            raise decision.build_error(
                "a synonym needs one concept, named in 'same as' or else in 'parents'"
            )
        if not decision.label:
            raise decision.build_error("the label is empty")
        row = self._rows[decision]
        is_statement = row.lacks_own_label or any(
            (s.property.role, s.value, s.language) == ("synonyms", decision.label, "")
            for _, s in row.statements
        )
        # `place` matches a label with a concept's translation, and it is then in that language.
        target = self.concepts[targets[0]]
        is_translation = not decision.language and target.has_translation(decision.label)
        names = [decision.label] * (not is_statement and not is_translation) + [*decision.synonyms]
        self._add_synonyms(decision, targets[0], names)
        return [*targets]

    def _plan_update(self, decision: Decision) -> list[str]:
        name = decision.id or collapse_whitespace(decision.label)
        ids = self._resolver.resolve_target(decision, name)
        if not ids and (not decision.id or is_provisional_id(decision.id)):
            name = collapse_whitespace(decision.label)
            ids = self._resolver.find_candidates(name) or [*self.document.taxonomy.named(name)]
        if not ids:
            raise decision.build_error(
                f"there is no concept {name!r} to update. A new term needs the action add, and a "
                "column 'parents'"
            )
        if ids[1:]:
            raise decision.build_error(self._resolver.references.describe_ambiguity(name, ids))
        is_by_id = name == decision.id
        if is_by_id and decision.label and _has_other_label(decision, self.concepts[ids[0]]):
            raise decision.build_error(f"{name} is {self.concepts[ids[0]].label!r}, not this label")
        parents = self._resolver.resolve_names(decision, decision.parents)
        self._change_parents(decision, ids[0], parents, (), is_move=False)
        self._add_synonyms(decision, ids[0], decision.synonyms)
        return ids

    def _plan_move(self, decision: Decision) -> list[str]:
        parents = self._resolver.resolve_parents(decision)
        id = self._find_moved_concept(decision, parents)
        if id in self.entries:
            raise decision.build_error(
                f"it is added by row {self.decision_by_id[id].row}. Give its parents there"
            )
        current_parents = self.concepts[id].parents
        if self.document.id_scheme.is_hierarchical and parents[1:]:
            raise decision.build_error(
                "ids are paths in this file, so a concept can have only one parent"
            )
        namesakes = self._resolver.references.find_by_label(self.concepts[id].label)
        has_sibling_namesake = any(
            self.concepts[other_id].parents == parents for other_id in namesakes if other_id != id
        )
        if self.document.id_scheme.is_hierarchical and has_sibling_namesake:
            raise decision.build_error("its new parent has a concept of this name already")
        if decision.old_parents:
            old_parents = [restore_id(cell, current_parents) for cell in decision.old_parents]
            removed_parents = set(self._resolver.resolve_names(decision, old_parents)) - set(
                parents
            )
            if not removed_parents <= {*current_parents} and not {*parents} <= {*current_parents}:
                names = " or ".join(sorted(removed_parents))
                raise decision.build_error(f"{names} is not one of its parents")
        else:
            # An outside parent aligns the concept with another vocabulary, so a move keeps it.
            kept_ids = self.outside_ids if self.outside_ids.isdisjoint(parents) else ()
            replaceable = tuple(parent for parent in current_parents if parent not in kept_ids)
            removed_parents = self._select_replaced_parents(decision, replaceable, parents)
        removed_in_order = [parent for parent in current_parents if parent in removed_parents]
        self._change_parents(decision, id, parents, removed_in_order, is_move=True)
        return [id]

    def _find_moved_concept(self, decision: Decision, parents: tuple[str, ...]) -> str:
        has_id = decision.id and not is_provisional_id(decision.id)
        reference = decision.id if has_id else collapse_whitespace(decision.label)
        references = self._resolver.references
        candidate_ids = self._resolver.find_candidates(reference)
        if has_id and decision.label:  # A spreadsheet may have turned the id 011 into 11.
            equal_ids = set(self._resolver.numeric_ids.find_equal_ids(reference))
            matches = sorted(equal_ids.intersection(references.find_by_label(decision.label)))
            candidate_ids = matches or candidate_ids
        ids_by_label = [] if has_id else sorted(references.find_by_label(reference))
        if ids_by_label and set(candidate_ids).isdisjoint(ids_by_label):
            candidate_ids = ids_by_label  # The label is also another concept's id.
        if len(candidate_ids) == 1:
            concept = self.concepts[candidate_ids[0]]
            if has_id and decision.label and _has_other_label(decision, concept):
                raise decision.build_error(f"{reference} is {concept.label!r}, not this label")
            return candidate_ids[0]
        if candidate_ids:
            raise decision.build_error(references.describe_ambiguity(reference, candidate_ids))
        # On a repeated run, the path no longer resolves, because the move is already applied.
        for id in references.find_by_label(split_path(reference)[-1]):
            current_parents = self.concepts[id].parents
            if set(parents) <= set(current_parents) and (parents or not current_parents):
                return id
        raise decision.build_error(f"there is no concept {reference!r} to move")

    def _select_replaced_parents(
        self, decision: Decision, current_parents: tuple[str, ...], parents: tuple[str, ...]
    ) -> set[str]:
        """Return the parents that a move without `old_parents` replaces."""
        if parents and set(parents) <= set(current_parents):
            return set()
        if len(current_parents) == 1 or not parents or set(parents) & set(current_parents):
            return set(current_parents) - set(parents)
        # The new parent is inserted between the concept and one of its current parents.
        new_ancestors = set().union(*map(self._resolver.find_ancestors, parents))
        bypassed_parents = [parent for parent in current_parents if parent in new_ancestors]
        nearest_parents = {
            candidate
            for candidate in bypassed_parents
            if not any(
                candidate in self._resolver.find_ancestors(other) - {other}
                for other in bypassed_parents
            )
        }
        if current_parents and not nearest_parents:
            raise decision.build_error(
                f"it has the parents {' and '.join(current_parents)}. Name the one to replace "
                "in a column 'old parent', or list those that stay in 'parents'"
            )
        return nearest_parents

    def _change_parents(
        self,
        decision: Decision,
        id: str,
        parents: Sequence[str],
        removed_parents: Sequence[str],
        is_move: bool,
    ) -> None:
        concept = self.concepts[id]
        added_parents = tuple(parent for parent in parents if parent not in concept.parents)
        if not added_parents and not removed_parents:
            return
        self.check_editable(decision, id)
        for parent in added_parents:
            if id in self._resolver.find_ancestors(parent):
                label = self.concepts[parent].label
                raise decision.build_error(
                    f"that makes a cycle: {label!r} is this concept or below it"
                )
        new_parents = (*(p for p in concept.parents if p not in removed_parents), *added_parents)
        for parent in removed_parents:
            if name := self.document.imported_edges.get((id, parent)):
                raise decision.build_error(
                    f"its parent {parent} is stated in the imported {name}, which is never edited"
                )
            is_implied = any(parent in self._resolver.find_ancestors(p) for p in new_parents)
            if (id, parent) in self.defining_edges and not is_implied:
                raise decision.build_error(
                    f"its logical definition puts it under {parent}. Edit that axiom"
                )
        if id in self.entries:
            self.entries[id] = replace(self.entries[id], parents=new_parents)
        else:
            current_id = self.compute_current_id(id)
            added_ids = tuple(map(self.compute_current_id, added_parents))
            removed_ids = tuple(map(self.compute_current_id, removed_parents))
            is_move = is_move or self.outside_ids.issuperset(concept.parents)
            self.relinks.append(Relink(current_id, added_ids, removed_ids, is_move))
            self.decision_by_id[current_id] = self.decision_by_id[id] = decision
        self.concepts[id] = replace(concept, parents=new_parents)

    def _add_synonyms(self, decision: Decision, id: str, names: Sequence[str]) -> None:
        concept = self.concepts[id]
        existing_names = (concept.label, *concept.synonyms)
        names_by_key = group_by_key((_compute_synonym_key(name), name) for name in existing_names)
        new_names = []
        for name in names:
            variants = names_by_key.setdefault(_compute_synonym_key(name), [])
            if LabelMatch.SAME not in (compare_labels(name, variant) for variant in variants):
                variants.append(name)
                new_names.append(name)
        if new_names:
            self.check_editable(decision, id)
        supports_synonyms = "synonyms" in self.document.supported_details
        if id in self.entries and (supports_synonyms or decision.action == "add"):
            entry = self.entries[id]
            self.entries[id] = replace(entry, synonyms=(*entry.synonyms, *new_names))
            if not supports_synonyms:
                new_names = []  # Only the entry keeps them, for an export.
        elif new_names and (supports_synonyms or decision.action != "add"):
            self.synonyms.setdefault(id, []).extend(new_names)
            self.decision_by_id[id] = decision
        else:
            if new_names:
                self.omitted_details.add("synonyms")
            return
        synonyms = (*concept.synonyms, *map(collapse_whitespace, new_names))
        self.concepts[id] = replace(concept, synonyms=synonyms)

    @cached_property
    def defining_edges(self) -> set[tuple[str, str]]:
        """The (child id, parent id) edges that the file's logical definitions imply."""
        return set(self.document.get_logical_definition_edges())


def compute_path_id(id: str, concepts: Mapping[str, Concept]) -> str:
    """Join the labels from a root down to `concepts[id]`, following each first parent."""
    lineage = [concepts[id]]
    while lineage[-1].parents:
        lineage.append(concepts[lineage[-1].parents[0]])
    return PATH_SEPARATOR.join(concept.label for concept in reversed(lineage))


def _has_other_label(decision: Decision, concept: Concept) -> bool:
    is_translation = decision.language and concept.has_translation(decision.label)
    match = compare_labels(decision.label, concept.label)
    return match == LabelMatch.DIFFERENT and not is_translation


def _compute_synonym_key(name: str) -> str:
    """Return a key that uses NFC, not NFKC as for labels: CO₂ is a useful synonym of CO2."""
    return unicodedata.normalize("NFC", collapse_whitespace(decode_entities(name))).casefold()

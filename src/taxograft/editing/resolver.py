"""Resolve a decision's ids, labels and paths to concepts, including other decisions' terms."""

import heapq
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from operator import eq

from taxograft.editing.decisions import Decision
from taxograft.editing.numeric_ids import NumericIdIndex, is_preserved_text
from taxograft.formats.document import PATH_SEPARATOR, Document, group_by_key
from taxograft.formats.references import (
    NO_PARENT_MARKERS,
    DecisionReferenceResolver,
    ReferenceResolver,
    split_path,
)
from taxograft.taxonomy import Concept
from taxograft.taxonomy.graph import compute_ancestor_distances
from taxograft.taxonomy.labels import compute_label_key

_MAX_LISTED_NAMESPACES = 3


class DecisionResolver:
    def __init__(self, document: Document, decisions: Sequence[Decision], branch_id: str | None):
        self._document, self._decisions, self._branch_id = document, decisions, branch_id
        self.references = DecisionReferenceResolver(document.taxonomy.values())
        """Resolves names against the concepts, with the decisions so far applied."""
        self.outside_ids: set[str] = set()
        """The parents that are not concepts. `references` has a placeholder for each."""
        self._add_outside_parents()
        self.result_ids: dict[int, list[str]] = {}
        """The concept ids that each decision resulted in, by the decision's index."""
        self._indices_by_row_id: dict[str, list[int]] = {}
        for index, decision in enumerate(decisions):
            is_own_id = decision.id and decision.action != "update"
            if is_own_id and not self._find_existing_id(decision.id):
                self._indices_by_row_id.setdefault(decision.id.casefold(), []).append(index)
        moves = (
            (_normalize_path(d.id if ">" in d.id else d.label), d)
            for d in decisions
            if d.action == "move"
        )
        self._moves_by_label = group_by_key(
            (segments[-1], (segments, move)) for segments, move in moves
        )
        taxonomy = document.taxonomy
        names = (*taxonomy, *(c.label for c in taxonomy.values()), *(d.label for d in decisions))
        self._names_with_separator = {_split_name(name): name for name in names if "|" in name}
        self.numeric_ids = NumericIdIndex(taxonomy)

    def iter_dependency_order(self) -> Iterator[int]:
        """Yield the indices of the accepted decisions, each after those that it refers to."""
        accepted = {i: d for i, d in enumerate(self._decisions) if d.is_accepted}
        indices_by_label: dict[str, list[int]] = {}
        for index, decision in accepted.items():
            if decision.action == "add" and not self._find_existing_id(decision.id):
                indices_by_label.setdefault(compute_label_key(decision.label), []).append(index)
        sorter: TopologicalSorter[int] = TopologicalSorter()
        for index, decision in accepted.items():
            sorter.add(index)
            names = self._rejoin_names(decision.parents)
            # An update may be about a concept that another row adds.
            for name in [*names, *[decision.id or decision.label] * (decision.action == "update")]:
                if self._find_existing_id(name):
                    continue
                if ">" in name and self.references.find_candidates(name):
                    continue
                if (label := compute_label_key(name)) not in indices_by_label:
                    label = compute_label_key(split_path(name)[-1])
                namesakes = [other for other in indices_by_label.get(label, ()) if other != index]
                parent_indices = self._indices_by_row_id.get(name.casefold(), namesakes)
                sorter.add(index, *(accepted.keys() & parent_indices))
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = sorted(set(error.args[1]))
            rows = ", ".join(str(accepted[index].row) for index in cycle)
            message = f"its parents form a cycle through the rows: {rows}"
            raise accepted[cycle[0]].build_error(message) from error
        ready_indices: list[int] = []
        while sorter.is_active():
            for index in sorter.get_ready():
                heapq.heappush(ready_indices, index)
            yield (index := heapq.heappop(ready_indices))
            sorter.done(index)

    def resolve_parents(self, decision: Decision) -> tuple[str, ...]:
        listed_parents = self.resolve_names(decision, self._restore_ids(decision))
        parents = self._reconcile_parent_label(decision, listed_parents)
        if self._branch_id and not (parents and all(map(self._is_in_branch, parents))):
            label = self.references.concepts[self._branch_id].label
            raise decision.build_error(f"it would be placed outside the branch {label!r}")
        return parents

    def resolve_names(self, decision: Decision, names: Sequence[str]) -> tuple[str, ...]:
        names = self._rejoin_names(names)
        ids = (id for name in names for id in self._resolve_name(decision, name))
        return tuple(dict.fromkeys(ids))

    def resolve_target(self, decision: Decision, name: str) -> list[str]:
        """Return the concepts or rows that a relation's `name` refers to, if there are any."""
        if name.casefold() in self._indices_by_row_id or self.find_candidates(name):
            return self._resolve_name(decision, name)
        is_synonym = decision.action != "update" and self._document.taxonomy.named(name)
        if is_synonym or self._is_retired(name):
            raise decision.build_error(self._describe_unknown_name(name))
        return []

    def find_candidates(self, name: str) -> list[str]:
        """Return the ids that `name` may refer to, preferring those in the branch."""
        reference = self._find_existing_id(name) or name
        ids = self.references.find_candidates(reference) or self._resolve_moved_path(name)
        if not ids and (taxonomy := self._document.taxonomy).is_multilingual:
            ids = [id for id in taxonomy.named(name) if taxonomy[id].has_translation(name)]
        return [id for id in ids if self._branch_id and self._is_in_branch(id)] or ids

    def find_ancestors(self, id: str) -> set[str]:
        """Return the concept and its ancestors, with the decisions so far applied."""
        return set(compute_ancestor_distances([id], self.references.concepts.__getitem__))

    def _add_outside_parents(self) -> None:
        """Add the outside parents to `references`, if any decision names one."""
        document, taxonomy = self._document, self._document.taxonomy
        accepted = [decision for decision in self._decisions if decision.is_accepted]
        row_ids = {document.parse_id(d.id) for d in accepted if d.id and d.action == "add"}
        ids = {document.parse_id(name) for d in accepted for name in (*d.parents, *d.old_parents)}
        self.outside_ids = {
            id
            for id in ids - row_ids
            if id and id not in taxonomy and id not in taxonomy.retired
            if document.is_valid_outside_parent(id)
        }
        if not self.outside_ids:
            return
        for child, parents in taxonomy.outside_parents.items():
            if known_parents := [parent for parent in parents if parent not in row_ids]:
                self.outside_ids.update(known_parents)
                all_parents = (*taxonomy[child].parents, *known_parents)
                self.references.concepts[child] = replace(taxonomy[child], parents=all_parents)
        for id in self.outside_ids:
            self.references.concepts[id] = Concept(id, id)

    def _resolve_moved_path(self, name: str) -> list[str]:
        """Resolve a path that contains a concept which an earlier run has already moved."""
        segments = _normalize_path(name)
        for depth in reversed(range(1, len(segments))):
            for moved_segments, move in self._moves_by_label.get(segments[depth], ()):
                if all(map(eq, reversed(moved_segments), reversed(segments[: depth + 1]))):
                    for destination in self._list_destination_paths(move):
                        path = PATH_SEPARATOR.join([*destination, *segments[depth:]])
                        if ids := self.references.find_candidates(path):
                            return ids
        return []

    def _list_destination_paths(self, move: Decision) -> list[list[str]]:
        """Return the new parent's path, and its label alone in case it has moved too."""
        if not move.parents or compute_label_key(parent := move.parents[0]) in NO_PARENT_MARKERS:
            return [[]]
        if indices := self._indices_by_row_id.get(parent.casefold()):
            parent = self._decisions[indices[0]].label or parent
        elif id := self._find_existing_id(parent):
            parent = id if PATH_SEPARATOR in id else self.references.concepts[id].label
        return [_normalize_path(parent), _normalize_path(parent)[-1:]]

    def _rejoin_names(self, names: Sequence[str]) -> Sequence[str]:
        """Undo the split of a cell at |, if that character is part of one concept's name."""
        full_name = self._names_with_separator.get(_split_name("|".join(names)))
        return [full_name] if full_name else names

    def _find_existing_id(self, name: str) -> str | None:
        ids = (name, self._document.parse_id(name))
        known = self._document.taxonomy
        return next((id for id in ids if id in known or id in self.outside_ids), None)

    def _is_in_branch(self, id: str) -> bool:
        return self._branch_id in self.find_ancestors(id)

    def _resolve_name(self, decision: Decision, name: str) -> list[str]:
        if indices := self._indices_by_row_id.get(name.casefold()):
            terms = [self._decisions[index] for index in indices]
            terms = [term for term in terms if term.label and term.action != "synonym"]
            # Two concatenated sheets can use one provisional id for different terms.
            if len({compute_label_key(term.label) for term in terms}) > 1:
                rows = " and ".join(str(term.row) for term in terms)
                raise decision.build_error(f"{name} is ambiguous: it is the id of the rows {rows}")
            if ids := [id for index in indices for id in self.result_ids.get(index, ())]:
                return ids
            row = self._decisions[indices[0]].row
            raise decision.build_error(
                f"it names {name}, the term of row {row}, which is not accepted"
            )
        candidate_ids = self.find_candidates(name)
        if len(candidate_ids) > 1:
            # On a repeated run, a term with its parent's label must not make the parent ambiguous.
            namesake_ids = self.references.find_by_label(decision.label)
            concepts = self.references.concepts
            candidate_ids = [
                i
                for i in candidate_ids
                if i not in namesake_ids or set(candidate_ids).isdisjoint(concepts[i].parents)
            ]
        if len(candidate_ids) > 1:
            raise decision.build_error(self.references.describe_ambiguity(name, candidate_ids))
        if candidate_ids or compute_label_key(name) in NO_PARENT_MARKERS:
            return candidate_ids
        parts = [part.strip() for part in re.split("[;,]", name)]
        if parts[1:] and all(
            part in self._indices_by_row_id or self.find_candidates(part) for part in parts
        ):
            return list(self.resolve_names(decision, parts))
        raise decision.build_error(self._describe_unknown_name(name))

    def _is_retired(self, name: str) -> bool:
        return bool(self._retired_references.find_candidates(self._document.parse_id(name) or name))

    @cached_property
    def _retired_references(self) -> ReferenceResolver:
        return ReferenceResolver(self._document.taxonomy.retired.values())

    def _describe_unknown_name(self, name: str) -> str:
        taxonomy = self._document.taxonomy
        if self._is_retired(name):
            return f"{name!r} is retired. Choose a live concept"
        if synonym_owners := taxonomy.named(name):
            return f"{name!r} is unknown as a label. If you mean {synonym_owners[0]}, give that id"
        message = f"{name!r} is unknown: no concept or accepted row has that id, label or path"
        if self._document.is_ontology and (namespaces := self._document.outside_namespaces):
            choices = " or ".join(sorted(namespaces)[:_MAX_LISTED_NAMESPACES])
            message += f". An outside parent needs an id in a known namespace, such as {choices}"
        if self._document.imports and (iris := self._document.imports.missing_iris):
            message += f". It may be in an import that is not on disk, such as {iris[0]}"
        return message

    def _restore_ids(self, decision: Decision) -> Sequence[str]:
        """Return `parents`, with the id that a spreadsheet has rewritten as a number restored."""
        return [self._restore_id(decision, cell) for cell in decision.parents]

    def _restore_id(self, decision: Decision, cell: str) -> str:
        """Return the id that equals `cell` as a number, and matches `path` or `parent label`."""
        equal_ids = set(self.numeric_ids.find_equal_ids(cell))
        if equal_ids <= {cell}:
            return cell
        label_key = compute_label_key(decision.parent_label)
        row_indices = self._indices_by_row_id.get(cell.casefold(), ())
        if any(compute_label_key(self._decisions[i].label) == label_key for i in row_indices):
            return cell
        label_matches = equal_ids.intersection(self.references.find_by_label(decision.parent_label))
        path_matches = equal_ids.intersection(self._find_by_name(decision.suggested_path))
        matches = sorted(label_matches & path_matches or label_matches or path_matches)
        if not matches or not set(matches).isdisjoint(decision.parents):
            return cell
        if matches[1:]:
            raise decision.build_error(self.references.describe_ambiguity(cell, matches))
        is_id = cell in self.references.concepts or cell.casefold() in self._indices_by_row_id
        if is_id and self._has_preserved_ids:
            raise decision.build_error(
                f"'parents' says {cell}, but 'parent label' or 'path' says {matches[0]}, which a "
                f"spreadsheet may have turned into {cell}. Write the parent's path in 'parents'"
            )
        return matches[0]

    def _find_by_name(self, name: str) -> Collection[str]:
        """Return the concepts with this label or path, ignoring ids."""
        return self.references.find_by_label(name) or (
            self.find_candidates(name) if ">" in name else ()
        )

    @cached_property
    def _has_preserved_ids(self) -> bool:
        """Whether any parent cell has a leading zero, so that a missing zero may be deliberate."""
        return any(is_preserved_text(d.parents[0]) for d in self._decisions if len(d.parents) == 1)

    def _reconcile_parent_label(
        self, decision: Decision, parents: tuple[str, ...]
    ) -> tuple[str, ...]:
        """Choose between `parents` and `parent label`, of which a curator may edit only one."""
        label_cell, concepts = compute_label_key(decision.parent_label), self.references.concepts
        labels = [compute_label_key(concepts[id].label) for id in parents] or ["(top level)"]
        listed_labels = {part.strip() for part in label_cell.split("|")}
        if not label_cell or label_cell in labels or listed_labels <= set(labels):
            return parents
        path = compute_label_key(decision.suggested_path) or "(top level)"
        unedited_labels = [
            name for name in (label_cell, *listed_labels) if f" > {path}".endswith(f" > {name}")
        ]
        if unedited_labels:
            return parents
        if any(f" > {path}".endswith(f" > {label}") for label in labels):
            return self.resolve_names(decision, decision.parent_label.split("|"))
        parent_names = " and ".join(repr(concepts[id].label) for id in parents) or "the top level"
        raise decision.build_error(
            f"'parents' says {parent_names}, but 'parent label' says {decision.parent_label!r}. "
            "Make them agree, or empty 'parent label'"
        )


def _normalize_path(path: str) -> list[str]:
    return list(map(compute_label_key, split_path(path)))


def _split_name(text: str) -> tuple[str, ...]:
    return tuple(map(compute_label_key, text.split("|")))

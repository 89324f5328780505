"""Turn a file's concepts into an acyclic graph, and report each edge that is dropped."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from taxograft.taxonomy.concepts import Concept, Problem


class RepairedGraph(NamedTuple):
    live_concepts: dict[str, Concept]
    retired_concepts: dict[str, Concept]
    outside_parents: dict[str, tuple[str, ...]]
    problems: list[Problem]


def repair_graph(concepts: Iterable[Concept]) -> RepairedGraph:
    problems: list[Problem] = []
    outside_parents: dict[str, tuple[str, ...]] = {}

    def report_problem(kind: str, concept: Concept, message: str, target: str = "") -> None:
        message = f"{concept.id} {message}"
        problems.append(Problem(kind, concept.id, message, concept.line, target=target))

    live_concepts: dict[str, Concept] = {}
    duplicates: dict[str, list[Concept]] = {}
    for concept in concepts:
        if concept.id in live_concepts:
            duplicates.setdefault(concept.id, [live_concepts[concept.id]]).append(concept)
        live_concepts[concept.id] = concept
    for id, entries in duplicates.items():
        live_concepts[id] = concept = merge_concepts(entries)
        for entry in entries:
            if entry.label and entry.label != concept.label:
                message = f"is both {concept.label!r} and {entry.label!r}"
                report_problem("duplicate_id", entry, message)
    retired_ids = [concept.id for concept in live_concepts.values() if concept.retired]
    retired_concepts = {id: live_concepts.pop(id) for id in retired_ids}

    for id, concept in live_concepts.items():
        parents = []
        for parent in dict.fromkeys(concept.parents):
            if parent == id:
                report_problem("self_link", concept, "is its own parent")
            elif parent in retired_concepts:
                message = f"has the retired parent {parent}"
                report_problem("retired_parent", concept, message, parent)
            elif parent not in live_concepts:
                message = f"has the parent {parent}, outside the file"
                report_problem("outside_parent", concept, message, parent)
                outside_parents[id] = (*outside_parents.get(id, ()), parent)
            else:
                parents.append(parent)
        if not concept.label:
            report_problem("missing_label", concept, "has no label")
        if len(parents) != len(concept.parents) or not concept.label:
            live_concepts[id] = replace(concept, label=concept.label or id, parents=tuple(parents))

    for id, parent in list(_find_back_edges(live_concepts)):
        concept = live_concepts[id]
        message = f"is above its parent {parent}; that link is ignored"
        report_problem("cycle", concept, message, parent)
        remaining_parents = tuple(p for p in concept.parents if p != parent)
        live_concepts[id] = replace(concept, parents=remaining_parents)
    return RepairedGraph(live_concepts, retired_concepts, outside_parents, problems)


def build_outside_child_problem(parent_id: str, child_id: str, line: int | None = None) -> Problem:
    message = f"{parent_id} has the child {child_id}, outside the file"
    return Problem("outside_child", parent_id, message, line, target=child_id)


def merge_concepts(entries: list[Concept]) -> Concept:
    """Merge the rows or stanzas that share an id, such as one row for each parent."""
    label = next((entry.label for entry in entries if entry.label), "")
    names = dict.fromkeys(name for entry in entries for name in (entry.label, *entry.synonyms))
    exact_names = {entry.label for entry in entries}
    exact_names.update(
        name for entry in entries for name in {*entry.synonyms} - {*entry.inexact_synonyms}
    )
    return replace(
        entries[0],
        label=label,
        parents=tuple(parent for entry in entries for parent in entry.parents),
        synonyms=tuple(name for name in names if name and name != label),
        inexact_synonyms=tuple(name for name in names if name and name not in exact_names),
        definition=next((entry.definition for entry in entries if entry.definition), ""),
        translations=tuple(dict.fromkeys(t for entry in entries for t in entry.translations)),
        retired=any(entry.retired for entry in entries),
    )


def _find_back_edges(concepts: dict[str, Concept]) -> Iterator[tuple[str, str]]:
    """Yield the (child, parent) edges that close a cycle.

    The depth-first search starts at the roots, so it yields back edges only, and every concept
    keeps a path to a root.
    """
    # A leaf is in no cycle, and most concepts are leaves.
    children: dict[str, list[str]] = {p: [] for c in concepts.values() for p in c.parents}
    inner_ids = [id for id in concepts if id in children]
    for id in inner_ids:
        for parent in concepts[id].parents:
            children[parent].append(id)
    is_on_stack: dict[str, bool] = {}
    for start_id in sorted(inner_ids, key=lambda id: bool(concepts[id].parents)):
        if start_id in is_on_stack:
            continue
        is_on_stack[start_id] = True
        stack = [(start_id, iter(children[start_id]))]
        while stack:
            parent, child_iterator = stack[-1]
            child = next(child_iterator, None)
            if child is None:
                is_on_stack[parent] = False
                stack.pop()
            elif child not in is_on_stack:
                is_on_stack[child] = True
                stack.append((child, iter(children[child])))
            elif is_on_stack[child]:
                yield child, parent

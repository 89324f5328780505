"""Decide which of a taxonomy's problems are errors, which are warnings, and which are neither."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from taxograft.checking.vocabularies import VocabularyIndex
from taxograft.formats.document import Document
from taxograft.taxonomy import Problem

Severity: TypeAlias = Literal["error", "warning"]

# An error loses a concept or a link. After a warning, the hierarchy is still as the file states it.
SEVERITY_BY_KIND: dict[str, Severity] = {
    "cycle": "error",
    "self_link": "error",
    "dangling_parent": "error",
    "dangling_child": "error",
    "retired_parent": "error",
    "duplicate_id": "error",
    "unreadable_file": "error",
    "unreadable_import": "error",
    "unverified_parent": "warning",
    "unverified_child": "warning",
    "unlisted_parent": "warning",
    "parent_conflict": "warning",
    "missing_import": "warning",
    "missing_label": "warning",
    "missing_notation": "warning",
    "several_labels": "warning",
    "unused_column": "warning",
    "unused_link": "warning",
    "unused_row": "warning",
}
_MAX_CYCLE_IDS = 10


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A problem with its severity. `id` is its concept, or "" if it concerns none."""

    severity: Severity
    kind: str
    id: str
    message: str
    path: str
    line: int | None = None

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def __str__(self) -> str:
        return f"{self.location}: {self.severity}: {self.message} [{self.kind}]"


def list_diagnostics(document: Document, removed_ids: Collection[str] = ()) -> list[Diagnostic]:
    """Return the errors and then the warnings, each in file order.

    `removed_ids` were concepts in an earlier version, so they are in no other vocabulary.
    """
    classifier, diagnostics = _ProblemClassifier(document, removed_ids), []
    for stated_problem in (*document.taxonomy.problems, *document.iter_integrity_problems()):
        if problem := classifier.refine_problem(stated_problem):
            diagnostic = Diagnostic(
                SEVERITY_BY_KIND[problem.kind],
                problem.kind,
                problem.id,
                problem.message,
                problem.path or document.path,
                problem.line or document.find_line(problem.id),
            )
            diagnostics.append(diagnostic)
    return sorted(dict.fromkeys(diagnostics), key=lambda d: (d.severity, d.path, d.line or 0))


class _ProblemClassifier:
    def __init__(self, document: Document, removed_ids: Collection[str]) -> None:
        self._document, self._taxonomy = document, document.taxonomy
        self._removed_ids, self._vocabularies = removed_ids, VocabularyIndex(document)
        self._unlisted_ids = {p.id for p in self._taxonomy.problems if p.kind == "unlisted_parent"}
        self._has_root_rows = not self._unlisted_ids.issuperset(self._taxonomy.roots)

    def refine_problem(self, problem: Problem) -> Problem | None:
        """Return `problem` with a kind in `SEVERITY_BY_KIND`, or None if it is no defect."""
        match problem.kind:
            case "outside_parent":
                return self._refine_link(problem, "parent")
            case "outside_child":
                return self._refine_link(problem, "child")
            case "parent_conflict" if problem.target:
                return self._refine_link(problem, "parent") or problem
            case "unlisted_parent":
                return self._refine_unlisted_parent(problem)
            case "cycle":
                return replace(problem, message=self._describe_cycle(problem))
        return problem

    def _refine_link(self, problem: Problem, role: str) -> Problem | None:
        document, target = self._document, problem.target
        is_own_id = self._vocabularies.is_own_id(target)
        if document.is_defined_elsewhere(target):
            return None
        if is_own_id and target in self._removed_ids:
            status, reason = "dangling", "has been removed"
        elif is_own_id and (reason := document.explain_missing_concept(target)):
            status = "unverified"
        elif is_own_id:
            has_missing_imports = bool(document.imports and document.imports.missing_iris)
            status = "dangling"
            reason = "is not defined" + " in the file or in an import on disk" * has_missing_imports
        elif self._vocabularies.has_concepts_like(target):
            status, reason = "unverified", "is not among the file's concepts from its vocabulary"
        else:
            return None
        message = f"{problem.id} has the {role} {target}, which {reason}"
        return replace(problem, kind=f"{status}_{role}", message=message)

    def _refine_unlisted_parent(self, problem: Problem) -> Problem | None:
        """In an edge list, no root has a row. If another root has one, this name is mistyped."""
        if not self._has_root_rows:
            return problem if len(self._unlisted_ids) > 1 else None
        child = next(iter(self._taxonomy.children(problem.id)), problem.id)
        return self._refine_link(replace(problem, id=child, target=problem.id), "parent")

    def _describe_cycle(self, problem: Problem) -> str:
        """List the cycle, since the link that the reader drops may not be the wrong one."""
        taxonomy, chain = self._taxonomy, [problem.id, problem.target]
        while len(chain) <= _MAX_CYCLE_IDS and chain[-1] != problem.id:
            parents = taxonomy[chain[-1]].parents if chain[-1] in taxonomy else ()
            chain.append(next((p for p in parents if problem.id in taxonomy.ancestors(p)), "..."))
            if chain[-1] == "...":
                break
        ending = "" if chain[-1] in (problem.id, "...") else " -> ..."
        return f"{problem.id} is its own ancestor: {' -> '.join(chain)}{ending}"

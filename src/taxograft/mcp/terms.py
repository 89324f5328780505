"""The terms that were placed in this session, which later changes may refer to by id."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.provisional_ids import generate_provisional_ids


class TermRegistry:
    """Provisional ids are unique across calls, so that terms of several batches can be combined."""

    def __init__(self) -> None:
        self._lock = Lock()
        self.terms: dict[str, Term] = {}
        self.applied_concepts: dict[str, tuple[str, str]] = {}
        """The id and label of the concept that a written term became, by the term's id."""

    def register_terms(self, terms: Sequence[Term], taxonomy: Taxonomy) -> list[Term]:
        """Return `terms`, each with an id."""
        with self._lock:
            used_ids = {term.id for term in terms}, self.terms, self.applied_concepts
            unused_ids = generate_provisional_ids(*used_ids, taxonomy, taxonomy.retired)
            terms_with_ids = [replace(term, id=term.id or next(unused_ids)) for term in terms]
            for term in terms_with_ids:
                self.terms[term.id] = term
                self.applied_concepts.pop(term.id, None)
        return terms_with_ids

    def find_applied_id(self, term_id: str, taxonomy: Taxonomy) -> str | None:
        """Return the id of the concept that the term became, unless the file no longer has it."""
        id, label = self.applied_concepts.get(term_id, ("", ""))
        return id if id in taxonomy and taxonomy[id].label == label else None

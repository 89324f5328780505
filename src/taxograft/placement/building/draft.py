"""The result of `build`."""

from collections.abc import Mapping, Sequence
from os import PathLike

from taxograft.placement.building.entries import Entry, Origin, build_taxonomy
from taxograft.placement.building.output import save_entries
from taxograft.taxonomy import Term


class TaxonomyDraft:
    """A first taxonomy, as `build` returns it.

    Attributes:
        taxonomy: The concepts, each parent before its children.
        confidences: By id, the probability that the concept's parent, or its place at the top
            level, is right. A concept whose parents were stated has none.
        proposed_ids: The grouping concepts that the LLM proposed.
        notes: By id, what to check about a concept, such as a possible duplicate.
        invalid_terms: The terms that were left out, each with its `error`.
        pending_request_count: The number of exported LLM requests that have no response yet.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        language: str,
        invalid_terms: Sequence[Term],
        pending_request_count: int,
    ) -> None:
        self._entries, self._language = entries, language
        self.taxonomy = build_taxonomy(entries)
        self.confidences: Mapping[str, float] = {
            e.id: e.confidence for e in entries if e.confidence is not None
        }
        self.proposed_ids = tuple(e.id for e in entries if e.origin is Origin.PROPOSED)
        self.notes: Mapping[str, str] = {e.id: "; ".join(e.notes) for e in entries if e.notes}
        self.invalid_terms = tuple(invalid_terms)
        self.pending_request_count = pending_request_count

    def __repr__(self) -> str:
        return repr(self.taxonomy).replace("Taxonomy", "TaxonomyDraft", 1)

    def save(
        self, path: str | PathLike[str], *, overwrite: bool = False, base_iri: str | None = None
    ) -> None:
        """Write the taxonomy atomically, after verifying that it reads back unchanged.

        Args:
            path: A table (.csv, .tsv, .xlsx), a SKOS file (.ttl, .rdf) or an OBO file (.obo).
            overwrite: Whether to replace an existing file.
            base_iri: In SKOS, the prefix that turns an id into an IRI.

        Raises:
            InputError: If the extension is unknown, or the file exists or cannot be written.
        """
        save_entries(self._entries, path, self._language, overwrite, base_iri)

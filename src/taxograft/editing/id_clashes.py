"""Detect that an id which a user gives to a new concept is in use."""

from functools import cached_property

from taxograft.formats.document import Document
from taxograft.taxonomy import Concept

ID_REMEDY = "Give another id, or leave it empty"


class IdClashDetector:
    def __init__(self, document: Document) -> None:
        self._document = document

    def describe_clash(self, id: str, owner: Concept | None) -> str:
        """Return an error message, or "" if `id` is unused. `owner` is its live concept, if any."""
        document, imports = self._document, self._document.imports
        if owner:
            origin = f" in the imported {owner.imported_from}" * bool(owner.imported_from)
            cause = f"clashes with that of {owner.label!r}{origin}"
        elif id in document.taxonomy.retired or id in self._reserved_ids:
            cause = "clashes with a retired or alternative id"
        elif document.is_non_concept_id(id):
            cause = "clashes with that of another entity in the file"
        elif imports and (name := imports.find_reserving_file(document.expand_id(id))):
            cause = f"is in use in the imported {name}"
        else:
            return ""
        return f"the id {id} {cause}. {ID_REMEDY}"

    @cached_property
    def _reserved_ids(self) -> set[str]:
        return set(self._document.get_reserved_ids())

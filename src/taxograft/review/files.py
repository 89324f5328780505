"""The paths of a review: reading the input files, and passing decisions to `apply`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from taxograft.editing import Decision, Revision
from taxograft.editing.revision import build_revision
from taxograft.errors import InputError
from taxograft.formats import read_terms
from taxograft.formats.projects import list_member_paths
from taxograft.formats.tabular.io.table import stringify_cell
from taxograft.review.taxonomy_file import TaxonomyFile, convert_read_options
from taxograft.taxonomy import Taxonomy, Term
from taxograft.taxonomy.provisional_ids import is_provisional_id
from taxograft.utils.files import read_signature


@dataclass(frozen=True)
class ReviewInputs:
    """The contents of the input files at one point in time."""

    input_file: TaxonomyFile
    terms: Sequence[Term]
    signature: object
    """Changes whenever the taxonomy, the term list or the output changes."""

    @property
    def taxonomy(self) -> Taxonomy:
        return self.input_file.taxonomy


@dataclass(frozen=True)
class ReviewFiles:
    taxonomy_path: str
    terms_path: str | None
    """None in a review of the audit's findings."""
    output_path: Path | None = None
    """The file to save to, or None to save in place."""
    read_options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for `load` and `apply`."""
    write_options: dict[str, Any] = field(default_factory=dict)
    """Additional keyword arguments for `apply`."""

    @property
    def target_path(self) -> Path:
        return self.output_path or Path(self.taxonomy_path)

    @property
    def output_key(self) -> str:
        """The value of `ReviewSave.output` for a save to `target_path`."""
        return os.path.realpath(self.output_path) if self.output_path else ""

    @property
    def is_export(self) -> bool:
        return self.export_kind is not None

    @cached_property
    def export_kind(self) -> str | None:
        """The export that the name of `output_path` selects, such as "robot"."""
        if not self.output_path:
            return None
        options = convert_read_options(self.read_options, self.taxonomy_path)
        revision = build_revision(self.taxonomy_path, [], options)
        if kind := revision.infer_export_kind(self.output_path):
            return kind
        if list_member_paths(self.taxonomy_path):
            message = (
                "the taxonomy is several files. Omit --output, or name an export, as in x.csv."
            )
            raise InputError(self.output_path, message)
        return None

    def read_inputs(self) -> ReviewInputs:
        signature = self.compute_signature()
        path = self.terms_path
        terms = read_terms(path) if path and os.path.isfile(path) else self._piped_terms  # noqa: PTH113
        input_file = TaxonomyFile.load(self.taxonomy_path, self.read_options)
        return ReviewInputs(input_file, [*map(_normalize_term, terms)], signature)

    def compute_signature(self) -> object:
        """Return the timestamps and sizes of the files, for detecting changes."""
        paths = [Path(p) for p in (self.taxonomy_path, self.terms_path, self.target_path) if p]
        return {p: read_signature(p) for p in paths + list_member_paths(self.taxonomy_path)}

    def apply_decisions(
        self, file: TaxonomyFile, decisions: Sequence[Decision], reserved_ids: set[str]
    ) -> Revision:
        # The idranges file and the imports are found by the input's path, not the output's.
        options = convert_read_options(self.read_options, self.taxonomy_path)
        keywords = {**self.write_options, "branch": self.read_options.get("branch")}
        return build_revision(file.path, decisions, options, reserved_ids=reserved_ids, **keywords)

    @cached_property
    def _piped_terms(self) -> list[Term]:
        """The term list, cached because a pipe can be read only once."""
        return read_terms(self.terms_path) if self.terms_path else []


def _normalize_term(term: Term) -> Term:
    """Convert the extra values to strings for the store, and drop a provisional id.

    The output of `place` may serve as the term list, but its provisional ids are not entry ids.
    """
    extra = {name: text for name, value in term.extra.items() if (text := stringify_cell(value))}
    return replace(term, extra=extra, id="" if is_provisional_id(term.id) else term.id)

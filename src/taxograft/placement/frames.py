"""Convert placements, findings and taxonomies to data frames."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, Literal

from taxograft.errors import InputError
from taxograft.formats.tabular.io import frames
from taxograft.formats.tabular.io.cells import normalize_value, stringify_cell
from taxograft.placement.audit import Finding
from taxograft.placement.inputs import RowCells
from taxograft.placement.results import Placement
from taxograft.placement.rows import build_finding_rows, build_placement_rows
from taxograft.taxonomy import Taxonomy

_CONCEPT_HEADINGS = ("id", "label", "parents", "synonyms", "definition")
_EXPECTED_TYPES = "placements, findings or a Taxonomy"


def to_frame(
    placements: Iterable[Placement] | Iterable[Finding] | Placement | Taxonomy,
    library: Literal["pandas", "polars"] | None = None,
) -> Any:
    """Return a data frame with one row for each placement, and the columns of the sheet.

    If the terms came from a pandas frame or series, each row has the index label of its term.

    Args:
        placements: Any selection of the results of `Placer.place` or `Placer.stream`. Findings
            and a taxonomy are converted too.
        library: "pandas" or "polars". The default is pandas, unless the terms came from Polars.

    Raises:
        TaxograftError: If the library is not installed, or `placements` has another type.
    """
    if isinstance(placements, Taxonomy):
        concept_rows = [
            (c.id, c.label, list(c.parents), list(c.synonyms), c.definition)
            for c in placements.values()
        ]
        return frames.build_frame(library or "pandas", _CONCEPT_HEADINGS, concept_rows)
    selection = [placements] if isinstance(placements, Placement) else placements
    frames.check_iterable(selection, "placements", _EXPECTED_TYPES)
    results: list[Any] = list(selection)
    if results and all(isinstance(result, Finding) for result in results):
        headings, *rows = build_finding_rows(results)
        return frames.build_frame(library or "pandas", list(map(str, headings)), rows)
    for result in results:
        if not isinstance(result, Placement):
            message = f"expected {_EXPECTED_TYPES}, not {type(result).__name__}."
            raise InputError("placements", message)
    return _build_placement_frame(results, library)


def _build_placement_frame(placements: Sequence[Placement], library: str | None) -> Any:
    extras = [p.term.extra for p in placements if isinstance(p.term.extra, RowCells)]
    libraries = {extra.origin.library for extra in extras}
    library = library or ("polars" if libraries == {"polars"} else "pandas")
    has_index = library == "pandas" and libraries == {"pandas"} and len(extras) == len(placements)
    index = _select_index(extras) if has_index else None
    headings, *rows = build_placement_rows(placements, convert_extra=lambda value: value)
    frame = frames.build_frame(library, list(map(str, headings)), rows, index)
    if index is None:
        return frame
    # pandas cannot sort, group or reset by a name that is both a level and a column.
    repeated_names = [name for name in ("id", "label") if name in index.names]
    return frame.drop(columns=[n for n in repeated_names if _is_same_text(frame, n)])


def _is_same_text(frame: Any, name: str) -> bool:
    if list(frame.index.names).count(name) > 1:
        return False
    labels = map(normalize_value, frame.index.get_level_values(name))
    return list(map(stringify_cell, labels)) == list(frame[name])


def _select_index(extras: Sequence[RowCells]) -> Any:
    """Return the index labels of the rows, which may come from several frames."""
    indexes = {id(extra.origin): extra.origin.frame_index for extra in extras}
    offsets = dict(zip(indexes, accumulate(map(len, indexes.values()), initial=0), strict=False))
    first_index, *other_indexes = indexes.values()
    combined_index = first_index.append(other_indexes) if other_indexes else first_index
    return combined_index.take([offsets[id(extra.origin)] + extra.position for extra in extras])

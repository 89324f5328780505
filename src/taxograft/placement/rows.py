"""Lay out placements and findings as the rows of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from taxograft.formats import reports
from taxograft.formats.document import PATH_SEPARATOR
from taxograft.formats.tabular.io.cells import flatten_value
from taxograft.placement.audit import Finding
from taxograft.placement.results import Candidate, Placement

# Not "parent 2", which in a table means a second parent rather than a second choice.
_RUNNER_UP_HEADINGS = ("id", "label", "confidence", "path", "reason")


def build_placement_rows(
    placements: Sequence[Placement], convert_extra: Callable[[object], object] = flatten_value
) -> list[list[object]]:
    """Return the header and rows: the best candidate, the user's columns, then the runners-up."""
    rank_count = max((len(placement.candidates) for placement in placements), default=1)
    extra_names = list(
        dict.fromkeys(name for placement in placements for name in placement.term.extra)
    )
    extra_headings: dict[str, str] = {}
    for name in extra_names:
        heading = reports.name_input_column(name, extra_headings)
        extra_headings[heading.casefold()] = heading
    headings = *reports.PLACEMENT_HEADINGS, *extra_headings.values()
    rows: list[list[object]] = [[*headings, *build_runner_up_headings(rank_count)]]
    for placement in placements:
        term, candidates = placement.term, _list_shown_candidates(placement)
        related = placement.matches, placement.further_parents, placement.children
        row = [placement.id, term.label, placement.status, "", *_format_candidate(candidates, 0)]
        row += [placement.note, *map(_join_ids, related), "|".join(term.synonyms), term.definition]
        row += map(convert_extra, map(term.extra.get, extra_names))
        rows.append(row + _format_runners_up(candidates, rank_count))
    return rows


def build_finding_rows(findings: Sequence[Finding]) -> list[list[object]]:
    """Return the header and rows. A row whose action is set to "move" is a decision for `apply`."""
    rank_count = max((len(finding.candidates) for finding in findings), default=1)
    has_notes = any(finding.llm_note for finding in findings)
    headings = ["id", "label", "kind", "score", "action", *reports.CANDIDATE_HEADINGS]
    headings += ["now under", "same as", *["note"] * has_notes]
    rows: list[list[object]] = [[*headings, *build_runner_up_headings(rank_count)]]
    for finding in findings:
        best_cells = _format_candidate(finding.candidates, 0)
        current_paths = "|".join(PATH_SEPARATOR.join(parent.path) for parent in finding.parents)
        row = [finding.id, finding.label, finding.kind, finding.score, "", *best_cells]
        row += [current_paths, _join_ids(finding.matches), *[finding.llm_note] * has_notes]
        rows.append(row + _format_runners_up(finding.candidates, rank_count))
    return rows


def build_runner_up_headings(rank_count: int) -> list[str]:
    ranks = range(2, rank_count + 1)
    return [f"rank {rank} {name}" for rank in ranks for name in _RUNNER_UP_HEADINGS]


def _list_shown_candidates(placement: Placement) -> Sequence[Candidate]:
    """Return the candidates. For a duplicate, the first is its match, with the match's parent.

    `parents` then still names a parent, so `add` puts the term beside its match, not under it.
    """
    if (match := placement.best_match) is None or not match.has_known_parent:
        return placement.candidates
    shown_match = replace(
        match,
        id=match.parent_id,
        label=match.path[-2] if match.path[1:] else reports.TOP_LEVEL_LABEL,
        reason=reports.MATCH_PREFIX + match.label,
    )
    others = [c for c in placement.candidates if c.id != match.parent_id]
    # The count stays the same, so that a row does not depend on the width of its table.
    return [shown_match, *others][: len(placement.candidates) or 1]


def _format_candidate(candidates: Sequence[Candidate], rank: int) -> list[object]:
    """Return the cells of `candidates[rank]`, which are empty if there is no such candidate."""
    if rank >= len(candidates):
        return ["", "", None, "", ""]
    candidate = candidates[rank]
    path = PATH_SEPARATOR.join(candidate.path)
    return [candidate.id or "", candidate.label, candidate.confidence, path, candidate.reason]


def _format_runners_up(candidates: Sequence[Candidate], rank_count: int) -> list[object]:
    return [cell for rank in range(1, rank_count) for cell in _format_candidate(candidates, rank)]


def _join_ids(candidates: Sequence[Candidate]) -> str:
    return "|".join(candidate.id or "" for candidate in candidates)

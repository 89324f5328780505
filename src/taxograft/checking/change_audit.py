"""Audit the concepts that were added or changed, with a model of the earlier version."""

from collections.abc import Collection
from dataclasses import replace

from taxograft.errors import ModelError, TaxograftError
from taxograft.placement import Candidate, Finding, Placer, PlacerSettings
from taxograft.taxonomy import Taxonomy, Term

_CANDIDATE_COUNT = 5


def audit_changes(
    old: Taxonomy, new: Taxonomy, ids: Collection[str], settings: PlacerSettings
) -> list[Finding]:
    """Return the findings for `ids`, highest score first.

    A model of `old` has not learned the links under review, and stays in the cache while `new`
    is edited. Only the changed concepts are then encoded and ranked.
    """
    method = settings.get("method")
    if method not in (None, "ranker", "thorough"):
        raise TaxograftError(f"The method {method} cannot audit. Use the default one.")
    is_thorough = "thorough" in (method, settings.get("effort"))
    # The thorough method would audit as the default one does, but takes minutes to fit.
    fast_settings = settings.copy()
    if is_thorough and not settings.get("model"):
        fast_settings.update({"effort": None, "method": None, "options": {}})
    findings = _create_placer(old, new, fast_settings).audit(_CANDIDATE_COUNT, ids=ids)
    if is_thorough and not settings.get("llm"):
        return _rerank_additions(old, new, findings, settings)
    return findings


def _create_placer(old: Taxonomy, new: Taxonomy, settings: PlacerSettings) -> Placer:
    if not old.edge_count:
        return Placer(new, **settings)
    try:
        return Placer(old, **settings).adopting(new)
    except ModelError:
        if not settings.get("model"):
            raise
        return Placer(new, **settings)  # A saved model matches only one version.


def _rerank_additions(
    old: Taxonomy, new: Taxonomy, findings: list[Finding], settings: PlacerSettings
) -> list[Finding]:
    """Place the doubted additions in `old`, and drop those that get their current parent."""
    # A concept that is in `old`, under any id, would be matched with itself.
    ids = [
        finding.id
        for finding in findings
        if not finding.matches and finding.id not in old and not old.named(finding.label)
        if all(parent.id in old for parent in finding.parents)
    ]
    if not ids or not old.edge_count:
        return findings
    terms = [Term.from_concept(new[id]) for id in ids]
    placements = Placer(old, **settings).place(terms, _CANDIDATE_COUNT, nest=False)
    rankings = [placement.candidates for placement in placements]
    rankings_by_id, revised_findings = dict(zip(ids, rankings, strict=True)), []
    for finding in findings:
        descendant_ids = new.descendants([finding.id]) if finding.id in rankings_by_id else set()
        candidates = tuple(
            Candidate.from_taxonomy(new, s.id, s.confidence, s.reason)
            for s in rankings_by_id.get(finding.id, ())
            if s.id is None or (s.id in new and s.id not in descendant_ids)
        )
        if not candidates:
            revised_findings.append(finding)
        elif candidates[0].id not in (new[finding.id].parents or [None]):
            revised_findings.append(replace(finding, candidates=candidates))
    return revised_findings

"""Renders an audit's findings as a self-contained HTML page."""

import shlex
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

from taxograft.placement.audit import (
    MAX_DUPLICATE_SCORE,
    MIN_PARENT_CONFIDENCE,
    Finding,
    FindingKind,
)
from taxograft.placement.results import Candidate, format_confidence
from taxograft.utils import html

if TYPE_CHECKING:
    from taxograft.placement.placer import Placer

MAX_LISTED_CANDIDATES = 3

_KIND_LABELS: dict[FindingKind, str] = {
    "misplaced": "Misplaced",
    "no_parent": "No parent",
    "duplicate": "Duplicate",
}
_KIND_DESCRIPTIONS: dict[FindingKind, str] = {
    "misplaced": "Placed again as if it were new, the concept gets a confidence below "
    f"{MIN_PARENT_CONFIDENCE:.0%} for each of its current parents.",
    "no_parent": "The concept is at the top level, and either seems to belong under another "
    "concept or has no links at all.",
    "duplicate": "The concept seems to mean the same as another one.",
}
_SCORE_DESCRIPTION = (
    "The score, from 0 to 1, sorts the list so that the most doubtful concepts come first. "
    "It is not the probability of a mistake: a concept in an unusual but right place can score "
    "highly too. "
)
_RANKER_SCORE_DESCRIPTION = (
    "The lower the confidence in a concept's current place, the higher its score: about 0.54 for "
    "a confidence of 1%, and 0.90 for one in a million. "
    f"A duplicate scores at most {MAX_DUPLICATE_SCORE:.2f}."
)
_LLM_SCORE_DESCRIPTION = (
    "Where the LLM answered, the score and the confidences include its judgement."
)


def render_audit_report(
    findings: Sequence[Finding],
    taxonomy_path: str | PathLike[str] | None = None,
    placer: "Placer | None" = None,
) -> bytes:
    """Return the page. `taxonomy_path` is the audited file, and `placer` made the findings."""
    taxonomy_name = html.get_file_name(taxonomy_path)
    title = f"Audit of {taxonomy_name}" if taxonomy_name else "Audit"
    children = [html.render_paragraph(_summarize_findings(findings), _describe_inputs(placer))]
    if findings:
        children += [
            _render_instructions(findings, taxonomy_name),
            _render_legend(findings, uses_llm=bool(placer and placer.llm)),
            html.render_section("Findings", *map(_render_finding, findings)),
        ]
    return html.render_page(title, *children)


def _summarize_findings(findings: Sequence[Finding]) -> str:
    if not findings:
        return "No concept seems misplaced, duplicated or in need of a parent."
    subject = "1 concept deserves" if len(findings) == 1 else f"{len(findings):,} concepts deserve"
    return f"{subject} a second look. The audit changes nothing in the taxonomy."


def _describe_inputs(placer: "Placer | None") -> str:
    if placer is None:
        return ""
    concepts = placer.taxonomy.values()
    uses_definitions = not placer.names_only and any(concept.definition for concept in concepts)
    inputs = "with definitions" if uses_definitions else "from names alone"
    llm = f"with the LLM {placer.llm}" if placer.llm else "without an LLM"
    return f" The findings are {inputs} and {llm}. Concepts in the taxonomy: {len(concepts):,}."


def _render_instructions(findings: Sequence[Finding], taxonomy_name: str) -> html.Markup:
    # The prefix keeps a name that starts with a hyphen from being parsed as an option.
    argument = shlex.quote("./" * taxonomy_name.startswith("-") + (taxonomy_name or "TAXONOMY"))
    kinds, children = {finding.kind for finding in findings}, []
    if kinds - {"duplicate"}:
        children += [
            html.render_paragraph(
                "To move concepts, open the findings in the review page, where a move takes one "
                "key and you see the diff before you save. Run this beside the taxonomy, with "
                "the options that you gave the audit:"
            ),
            html.render_element("pre", f"taxograft review {argument} --audit"),
            html.render_paragraph(
                "Or write the findings to a sheet. Type “move” in the action column of each row "
                "that you agree with, correct its parents column if needed, and apply the sheet:"
            ),
            html.render_element("pre", f"taxograft audit {argument} -o findings.xlsx"),
            html.render_element("pre", f"taxograft apply {argument} findings.xlsx --in-place"),
        ]
    if "duplicate" in kinds:
        note = "Taxograft does not merge concepts, so merge duplicates in your own editor."
        children.append(html.render_paragraph(note))
    return html.render_section("How to act", *children)


def _render_legend(findings: Sequence[Finding], uses_llm: bool) -> html.Markup:
    kind_counts = Counter(finding.kind for finding in findings)
    return html.render_section(
        "How to read a finding",
        html.render_description_list(
            (f"{_KIND_LABELS[kind]} ({count:,})", [_KIND_DESCRIPTIONS[kind]])
            for kind, count in kind_counts.most_common()
        ),
        html.render_paragraph(
            _SCORE_DESCRIPTION, _LLM_SCORE_DESCRIPTION if uses_llm else _RANKER_SCORE_DESCRIPTION
        ),
        html.render_paragraph(
            "Each related concept has its confidence, its id and its path from the top level."
        ),
    )


def _render_finding(finding: Finding) -> html.Markup:
    runners_up = finding.candidates[1:MAX_LISTED_CANDIDATES]
    candidates = [
        *finding.candidates[:1],
        *(c for c in runners_up if c.confidence >= MIN_PARENT_CONFIDENCE),
    ]
    entries: list[tuple[str, list[str]]] = [
        ("Now under", [*map(_render_candidate, finding.parents)] or ["The top level"]),
        ("Same as", [*map(_render_candidate, finding.matches)]),
        ("Suggested", [] if finding.kind == "duplicate" else [*map(_render_candidate, candidates)]),
        ("Note", [finding.llm_note] if finding.llm_note else []),
    ]
    return html.render_element(
        "article",
        html.render_element("h3", html.render_label(finding.label, finding.id)),
        html.render_paragraph(f"{_KIND_LABELS[finding.kind]}, score {finding.score:.2f}"),
        html.render_description_list(entries),
    )


def _render_candidate(candidate: Candidate) -> html.Markup:
    return html.join_markup(
        f"{format_confidence(candidate.confidence)} ",
        html.render_concept(
            candidate.label,
            candidate.id,
            candidate.path,
            candidate.reason and f"Reason: {candidate.reason}",
            candidate.imported_from and f"Imported from {candidate.imported_from}",
        ),
    )

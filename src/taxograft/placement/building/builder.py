"""The `build` function, which validates a list of terms, ranks their parents and links them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import Any

from taxograft.encoders import EncoderSource, load_encoder
from taxograft.encoders.device import CPU, check_device
from taxograft.encoders.hub import DEFAULT_ENCODER
from taxograft.encoders.language import detect_language, load_encoder_for_language
from taxograft.errors import TaxograftError
from taxograft.llm.settings import LlmSettings
from taxograft.methods import MethodResources
from taxograft.methods.forest.ranking import rank_list
from taxograft.methods.forest.refinement import refine_rankings
from taxograft.placement.building.draft import TaxonomyDraft
from taxograft.placement.building.entries import Entry, EntryList, Origin, build_taxonomy
from taxograft.placement.building.links import Rankings, link_entries
from taxograft.placement.hierarchy import resolve_hierarchy
from taxograft.placement.inputs import convert_terms
from taxograft.placement.placer import describe_invalid_term
from taxograft.taxonomy import Concept, Taxonomy, Term
from taxograft.utils.cache import Cache
from taxograft.utils.progress import ProgressCallback, ignore_progress

# Every term is compared with every other, so the time per term grows with the list.
MAX_TERMS = 50_000

_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(?:-[A-Za-z0-9]{2,8})*")
# These have no place in a label, and XML cannot hold them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def build(
    terms: Iterable[str | Term] | Any,
    *,
    root: str | None = None,
    names_only: bool = False,
    language: str | None = None,
    encoder: EncoderSource = None,
    llm: str | LlmSettings | None = None,
    propose_groups: bool = True,
    cache: str | PathLike[str] | None = None,
    progress: ProgressCallback = ignore_progress,
    device: str = CPU,
) -> TaxonomyDraft:
    """Build a first taxonomy from a flat list, by giving each term a parent among the others.

    Args:
        terms: As for `Placer.place`. The links that a parent or path column states are kept.
        root: The label of a single root, which is added unless it is one of the terms.
        names_only: Whether to ignore definitions. They are still part of the result.
        language: The terms' language tag. By default, it is detected.
        encoder: As for `Placer`. So are `cache`, `progress` and `device`.
        llm: The name of an LLM, or its `LlmSettings`. It gets the terms, and revises the links.
        propose_groups: Whether the LLM may add missing grouping terms.

    Returns:
        The draft, which has the taxonomy and can save it.

    Raises:
        TaxograftError: If no term is valid, there are too many, or a setting is invalid.
        ModelError: If the encoder cannot be loaded, or the LLM's endpoint rejects the request.
    """
    check_device(device)
    if language is not None and not _LANGUAGE_TAG.fullmatch(language := language.replace("_", "-")):
        raise TaxograftError(f"language must be a tag such as fr or pt-BR, not {language!r}.")
    if root is not None and (error := describe_invalid_term(Term(root))):
        raise TaxograftError(f"The root is invalid: {error}.")
    valid_terms, invalid_terms = _validate_terms(terms)
    disk_cache, consultant = Cache(cache), None
    if llm is not None:
        from taxograft.llm.building import ListConsultant

        # Before the ranking, so that a missing key or an invalid batch file fails at once.
        consultant = ListConsultant(llm, disk_cache, progress)

    sample = Taxonomy(
        Concept(str(i), t.label, (), (), t.definition) for i, t in enumerate(valid_terms)
    )
    language = language or detect_language(sample, disk_cache)
    encoder = encoder or load_encoder_for_language(
        sample, language, disk_cache, device, DEFAULT_ENCODER
    )
    resources = MethodResources(
        load_encoder(encoder, device=device, cache=disk_cache), disk_cache, progress, device
    )

    primary_subtag = language.partition("-")[0].lower()
    entry_list = EntryList(primary_subtag, (term.id for term in valid_terms))
    entry_list.add_hierarchy(resolve_hierarchy(valid_terms, Taxonomy([])), len(valid_terms))
    _check_term_count(len(entry_list.entries))
    entry_list.note_namesakes()
    root_id = None if root is None else _select_root(entry_list, _clean_text(root)).id

    def rank_entries(entries: Sequence[Entry]) -> Rankings:
        visible = [replace(e, definition="") if names_only else e for e in entries]
        rankings = rank_list(
            build_taxonomy(replace(e, parents=()) for e in visible),
            resources,
            primary_subtag,
            {e.id: entry_list.compute_key(e.label) for e in entries},
            {e.id: e.parents or [None] for e in entries if e.parents or e.id == root_id},
        )
        forest = build_taxonomy(link_entries(visible, rankings, root_id))
        return refine_rankings(forest, rankings, resources)

    rankings = rank_entries(entry_list.entries)
    if consultant is None:
        entries = link_entries(entry_list.entries, rankings, root_id)
        return TaxonomyDraft(entries, language, invalid_terms, 0)
    from taxograft.placement.building.revision import LlmRevision

    revision = LlmRevision(consultant, entry_list, rank_entries, root_id, names_only)
    entries = revision.revise_links(rankings, propose_groups)
    consultant.finish_run()
    return TaxonomyDraft(entries, language, invalid_terms, consultant.pending_request_count)


def _validate_terms(terms: Any) -> tuple[list[Term], list[Term]]:
    """Return the valid terms, with their texts on one line, and the invalid ones."""
    batch = list(islice(convert_terms(terms), MAX_TERMS + 1))
    _check_term_count(len(batch))
    valid_terms, invalid_terms = [], []
    for number, term in enumerate(batch, 1):
        if not (error := term.error or describe_invalid_term(term)):
            label, definition, id = map(_clean_text, (term.label, term.definition, str(term.id)))
            synonyms = tuple(filter(None, map(_clean_text, term.synonyms)))
            term = replace(term, label=label, definition=definition, synonyms=synonyms, id=id)
            error = describe_invalid_term(term)
        if error:
            invalid_terms.append(replace(term, error=term.error or f"term {number}: {error}"))
        else:
            valid_terms.append(term)
    if not valid_terms:
        cause = f" ({invalid_terms[0].error})" if invalid_terms else ""
        raise TaxograftError(f"There is no valid term to build a taxonomy from{cause}.")
    return valid_terms, invalid_terms


def _check_term_count(term_count: int) -> None:
    if term_count > MAX_TERMS:
        raise TaxograftError(
            f"build takes at most {MAX_TERMS:,} terms. Build a taxonomy from the broader ones, "
            "and add the others with place."
        )


def _clean_text(text: str) -> str:
    return " ".join(_CONTROL_CHARACTERS.sub(" ", text).split())


def _select_root(entry_list: EntryList, label: str) -> Entry:
    """Return the entry with this label, after adding one if there is none."""
    entries = entry_list.find_entries(label) or [
        entry_list.add_entry(Entry(label, origin=Origin.ROOT))
    ]
    entry_list.assign_ids()
    if (root := next((entry for entry in entries if not entry.parents), None)) is None:
        raise TaxograftError(f"{label!r} cannot be the root, because the terms give it a parent.")
    return root

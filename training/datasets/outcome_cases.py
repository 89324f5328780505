"""Labelled terms for each outcome: new concepts, duplicates and out-of-domain terms."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taxograft import Taxonomy, Term
from taxograft.methods.ranker.network import TrainingExamples
from taxograft.methods.ranker.relation_classifier import RelationShortlist
from taxograft.taxonomy import normalize_label

# The taxonomies of each domain. The others, such as WordNet's nouns, cover every domain.
_NAMES_BY_DOMAIN = {
    "life": """dev-pato dev-so dev-trait completion-mesh cl-edit-old.owl doid efo fbbt fypo
        go_subset hao mondo mp nbo po symp uberon wbphenotype zfa""",
    "chemistry": "chebi chmo electrochemistry rxno",
    "food": "agro foodon food-facts",
    "earth": """bgs_geoscience_thesaurus bgs_rock_names envo gcmd_instruments gcmd_sciencekeywords
        gsq_commodities gsq_feature_types soilvoc sweet""",
    "space": "dev-uat",
    "computing": "aio edam.owl stato swo",
    "society": "bcio esco_occupations fibo folio_legal open_eligibility stw_economics",
    "artefacts": """brick fish_building_materials fish_craft fish_monuments fish_objects osm_presets
        overture_places shopify-categories.txt audioset""",
}
DOMAIN_BY_NAME = {n: domain for domain, names in _NAMES_BY_DOMAIN.items() for n in names.split()}
# These domains share too many concepts to be sources of out-of-domain terms for each other.
_OVERLAPPING_DOMAINS = [
    {"life", "chemistry", "food"},
    {"life", "computing"},
    {"earth", "chemistry"},
    {"earth", "space"},
    {"earth", "food", "artefacts"},
]
LABEL_ONLY_FRACTION = 0.25


class OutcomeCase(NamedTuple):
    term: Term
    parent_ids: tuple[str, ...] = ()
    child_ids: tuple[str, ...] = ()
    duplicate_ids: tuple[str, ...] = ()
    is_out_of_domain: bool = False


class CaseGenerator:
    """Draws out-of-domain terms and paraphrases from `taxonomies`, which are keyed by name."""

    def __init__(self, taxonomies):
        self._taxonomies = taxonomies
        self._definitions = defaultdict(list)
        for name, taxonomy in taxonomies.items():
            # WordNet defines many medical concepts in other words than MeSH does.
            domain = "life" if name == "wn18rr-noun" else DOMAIN_BY_NAME.get(name)
            for concept in taxonomy.sorted_concepts:
                if domain and concept.definition and len(taxonomy.named(concept.label)) == 1:
                    self._definitions[domain, normalize_label(concept.label)].append(
                        concept.definition
                    )

    def generate_cases(self, name, release, is_branch, rng):
        """Return `release` without what would give its duplicates away, and cases for it.

        The first cases are the release's additions, in order.
        """
        old, new = release.old, release.new
        cases = [
            OutcomeCase(
                Term.from_concept(concept),
                concept.parents,
                tuple(id for id in new.children(concept.id) if id in old),
            )
            for concept in release.additions
        ]
        count, other_cases, edited_concepts = 2 + len(cases) // 6, [], {}
        with_synonyms = [c for c in old.sorted_concepts if c.synonyms]
        redefinable = [c for c in old.sorted_concepts if self._list_paraphrases(name, c)]
        for concepts, divisor in ((old.sorted_concepts, 2), (with_synonyms, 2), (redefinable, 3)):
            for index in rng.permutation(len(concepts))[: count // divisor]:
                if (concept := concepts[index]).id not in edited_concepts:
                    term, edited_concepts[concept.id] = self._make_duplicate(
                        name, old, concept, rng
                    )
                    other_cases.append(OutcomeCase(term, concept.parents, (), (concept.id,)))
        for case in cases[:: len(cases) // 4 + 20]:
            if case.term.definition:  # A new sense of an existing label.
                label = _sample_item(old.sorted_concepts, rng).label
                other_cases.append(case._replace(term=Term(label, case.term.definition)))
        if source_names := self._list_unrelated_names(name, is_branch):
            for _ in range(1 + count // 2):
                source = self._taxonomies[_sample_item(source_names, rng)]
                concept = _sample_item(source.sorted_concepts, rng)
                if not old.named(concept.label):
                    other_cases.append(
                        OutcomeCase(Term.from_concept(concept), is_out_of_domain=True)
                    )
        has_definitions = any(concept.definition for concept in release.additions)
        cases += [
            case
            if has_definitions and rng.random() > LABEL_ONLY_FRACTION
            else case._replace(term=Term(case.term.label))
            for case in other_cases
        ]
        edited = Taxonomy(edited_concepts.get(id, concept) for id, concept in old.items())
        return release._replace(old=edited), cases

    def _list_unrelated_names(self, name, is_branch):
        """Return the taxonomies that are outside the domain of `name`, or of its branch."""
        if (domain := DOMAIN_BY_NAME.get(name)) is None and not is_branch:
            return []
        excluded = {None, domain}.union(*(d for d in _OVERLAPPING_DOMAINS if domain in d))
        return [other for other in self._taxonomies if DOMAIN_BY_NAME.get(other) not in excluded]

    def _list_paraphrases(self, name, concept):
        definitions = self._definitions.get(
            (DOMAIN_BY_NAME.get(name), normalize_label(concept.label))
        )
        return [d for d in definitions or () if d[:40] != concept.definition[:40]]

    def _make_duplicate(self, name, taxonomy, concept, rng):
        """Return a term that paraphrases `concept`, and `concept`, usually without that name."""
        words = concept.definition.split()
        parent_label = taxonomy[concept.parents[0]].label if concept.parents else "thing"
        offset = rng.integers(len(words) // 2 + 1)
        definition_variants = [
            words,
            words,
            [word for word in words if rng.random() < 0.7],
            words[offset:] + words[: offset // 2],
            ["A", parent_label, "which is", *words[offset // 2 : len(words) - offset // 2]],
        ]
        definition = " ".join(_sample_item(definition_variants, rng)) if words else ""
        if paraphrases := self._list_paraphrases(name, concept):
            definition = _sample_item(paraphrases, rng)
        elif words and rng.random() < 0.12:  # Only the term has the definition.
            definition, concept = concept.definition, replace(concept, definition="")

        *modifiers, head = label_words = concept.label.split() or [""]
        label_variants = [concept.label, f"{concept.label}s", "-".join(label_words)]
        if modifiers:
            label_variants.append(f"{head}, {' '.join(modifiers)}")
        if definition:  # These would be other concepts, were it not for the definition.
            label_variants.append(f"{concept.label} {parent_label.split()[-1]}")
            label_variants.append(" ".join(label_words[1:] if modifiers[1:] else label_words))
            label_variants.append("".join(w[0] for w in label_words).upper() if modifiers else head)
        uses_synonym = concept.synonyms and rng.random() < 0.8
        label = _sample_item(concept.synonyms if uses_synonym else label_variants, rng)
        other_synonyms = [
            s for s in concept.synonyms if normalize_label(s) != normalize_label(label)
        ]
        if rng.random() < 0.85:
            concept = replace(concept, synonyms=tuple(other_synonyms))
        names = [concept.label, *other_synonyms] if uses_synonym else other_synonyms
        synonyms = tuple(n for n in names if rng.random() < 0.6) if rng.random() < 0.2 else ()
        return Term(label, definition, synonyms), concept


def build_relation_examples(cases, taxonomy, pairs, features, probabilities):
    """Return an example for each shortlisted candidate. `cases` are the terms of `pairs`."""
    concepts = taxonomy.sorted_concepts
    shortlist = RelationShortlist(pairs, features, probabilities, concepts)
    targets = []
    for term_index, node in zip(shortlist.term_indices, shortlist.nodes, strict=True):
        case, id = cases[term_index], concepts[node].id if node < len(concepts) else None
        is_parent = not case.is_out_of_domain and id in (case.parent_ids or [None])
        targets.append(
            [is_parent, id in case.child_ids, id in case.duplicate_ids, case.is_out_of_domain]
        )
    target_mask = np.array(targets) & shortlist.class_mask
    return TrainingExamples(shortlist.features.values, shortlist.class_mask, target_mask)


def _sample_item(items, rng):
    return items[rng.integers(len(items))]

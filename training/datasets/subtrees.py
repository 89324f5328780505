"""Simulate suppliers' category lists and requesters' proposals by cutting up a taxonomy."""

import re
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from taxograft import Taxonomy, Term, load
from taxograft.encoders import EncoderInput, load_encoder
from taxograft.encoders.base import NAME_SPAN
from taxograft.encoders.cached import encode_cached
from taxograft.methods.alignment.problem import Hypothesis
from taxograft.methods.ranker.lexical.tokenization import hash_content_stems
from taxograft.utils.cache import Cache
from training.datasets.corpus import remove_concepts

MIN_SUBTREE_SIZE, MAX_SUBTREE_SIZE, MAX_LIST_SIZE = 3, 150, 25
# The share of a list's concepts that is listed under another parent, or has a homonym.
MOVED_SHARE, HOMONYM_SHARE = 0.07, 0.08
LAYOUTS = {"ids": 0.5, "paths": 0.2, "leaf paths": 0.3}


class Thesaurus:
    """Finds other words for a label among WordNet's synonyms."""

    def __init__(self, data_directory):
        self._wordnet = load(data_directory / "benchmarks/wn18rr-noun/taxonomy.tsv")
        self._encoder = load_encoder()

    def encode_concepts(self, taxonomy):
        texts = [EncoderInput.from_item(concept) for concept in taxonomy.sorted_concepts]
        return encode_cached(self._encoder, texts, Cache())[NAME_SPAN]

    def reword_label(self, label):
        """Replace one word. The most similar result is the likeliest to have the same sense."""
        words, variants = label.split(), []
        for index, word in enumerate(words):
            stem = word.casefold().removesuffix("s")
            variants += (
                " ".join([*words[:index], name + "s" * word.endswith("s"), *words[index + 1 :]])
                for id in self._wordnet.named(stem)[:3]
                for name in self._wordnet[id].names[:3]
                if stem not in name.casefold()
            )
        if not variants:
            return label
        texts = [EncoderInput((text,)) for text in [label, *variants[:8]]]
        original, *vectors = self._encoder.encode(texts)[NAME_SPAN]
        similarities = np.array(vectors) @ original
        return variants[similarities.argmax()] if similarities.max() > 0.5 else label


class Entry(NamedTuple):
    concept_id: str
    """The concept that the entry was made from, or "" if it is from another taxonomy."""
    term: Term
    parent: int | None


class TermList(NamedTuple):
    kind: str
    """"subtree", "foreign" or "proposals"."""
    entries: list[Entry]
    """The entries that are terms, followed by those that only their columns name."""
    terms: list[Term]


class Simulation(NamedTuple):
    original: Taxonomy
    taxonomy: Taxonomy
    """The original without the new concepts, and without the synonyms that replace labels."""
    lists: list[TermList]

    def get_expected(self, entry):
        """Return the correct hypotheses. A foreign entry has none."""
        if entry.concept_id in self.taxonomy:
            return {Hypothesis(entry.concept_id, True)}
        return {Hypothesis(id, False) for id in self._find_anchors(entry.concept_id)}

    def _find_anchors(self, id):
        if id not in self.original:
            return []
        return [
            anchor
            for parent in self.original[id].parents or [None]
            for anchor in (
                [parent]
                if parent is None or parent in self.taxonomy
                else self._find_anchors(parent)
            )
        ]


def simulate_lists(taxonomy, foreign_taxonomy, term_count, thesaurus, rng):
    """Return lists with about `term_count` terms in all, and the taxonomy to graft them onto."""
    simulator = _Simulator(taxonomy, thesaurus, rng)
    lists, size = [], 0
    for root_id in iter_subtree_roots(taxonomy, rng):
        if size >= 0.7 * term_count:
            break
        if simulator.used_ids.isdisjoint(taxonomy.descendants([root_id])):
            lists.append(_format_list("subtree", simulator.cut_subtree(root_id), rng))
            size += len(lists[-1].terms)
    for root_id, _ in zip(iter_subtree_roots(foreign_taxonomy, rng), range(2), strict=False):
        entries = simulator.copy_foreign_subtree(foreign_taxonomy, root_id)
        lists.append(_format_list("foreign", entries[: 2 + term_count // 15], rng))
    for _ in range(3):
        lists.append(simulator.propose_parents(1 + term_count // 12))
    return Simulation(taxonomy, simulator.build_taxonomy(), [t for t in lists if t.terms])


def iter_subtree_roots(taxonomy, rng):
    for index in rng.permutation(len(taxonomy)):
        id = taxonomy.sorted_concepts[index].id
        max_size = min(MAX_SUBTREE_SIZE, len(taxonomy) / 3)
        if (
            taxonomy.children(id)
            and MIN_SUBTREE_SIZE <= len(taxonomy.descendants([id])) <= max_size
        ):
            yield id


class _Simulator:
    def __init__(self, taxonomy, thesaurus, rng):
        self._taxonomy, self._thesaurus, self._rng = taxonomy, thesaurus, rng
        self._homonyms = {}
        vectors = thesaurus.encode_concepts(taxonomy)
        parent_ids = [(*c.parents, c.id)[0] for c in taxonomy.sorted_concepts]
        self._vectors = vectors + vectors[[taxonomy.index_by_id[id] for id in parent_ids]]
        self.used_ids, self._removed_ids, self._removed_synonyms = set(), set(), {}
        self._short_concepts = [c for c in taxonomy.sorted_concepts if " " not in c.label]

    def build_taxonomy(self):
        def edit_concept(concept):
            if label := self._homonyms.get(concept.id):
                return replace(concept, label=label, synonyms=())
            removed_synonym = self._removed_synonyms.get(concept.id)
            return replace(
                concept, synonyms=tuple(s for s in concept.synonyms if s != removed_synonym)
            )

        concepts = map(edit_concept, self._taxonomy.values())
        return remove_concepts(Taxonomy(concepts), self._removed_ids)[0]

    def cut_subtree(self, root_id):
        """Return a list for the subtree. Some of its concepts stay in the taxonomy."""
        taxonomy, rng, entries = self._taxonomy, self._rng, []
        size = len(taxonomy.descendants([root_id]))
        overlap = 0 if size <= 60 and rng.random() < 0.25 else rng.uniform(0.5, 1)
        # The list may have groups of its own, and may skip levels of the taxonomy.
        group_overlap = overlap * rng.choice([1, 1, 0.3])
        listed_share, listed_group_share = min(0.9, MAX_LIST_SIZE / size), rng.choice([0.9, 0.5])
        style = self._choose_style()

        def add_concept(id, parent, is_root=False):
            self.used_ids.add(id)
            is_group = bool(taxonomy.children(id))
            is_listed = is_root or rng.random() < (listed_group_share if is_group else listed_share)
            is_kept = rng.random() < (group_overlap if is_group else overlap)
            if not is_kept and (is_listed or not overlap):
                self._removed_ids.add(id)
            if is_listed:
                if not is_root and rng.random() < MOVED_SHARE:
                    parent = self._choose([e.parent or 0 for e in entries])
                entries.append(self._build_entry(taxonomy[id], entries, parent, style, is_kept))
                parent = len(entries) - 1
            for child_id in sorted(taxonomy.children(id)):
                if child_id not in self.used_ids:
                    add_concept(child_id, parent)

        # Some lists start above the subtree.
        parent = None
        for id in taxonomy.path(root_id)[:-1][-2:][: 2 * (rng.random() < 0.35)]:
            entries.append(self._build_entry(taxonomy[id], entries, parent, style, True))
            parent = len(entries) - 1
            self.used_ids.add(id)
        add_concept(root_id, parent, is_root=True)
        # Another hierarchy groups concepts differently, so it lists related ones from elsewhere.
        for _ in range(rng.poisson(rng.choice([0.05, 0.3]) * overlap * len(entries))):
            parent = self._choose([e.parent or 0 for e in entries])
            vector = self._vectors[taxonomy.index_by_id[entries[parent].concept_id]]
            concepts = (taxonomy.sorted_concepts[i] for i in np.argsort(self._vectors @ -vector))
            if related := list(islice((c for c in concepts if c.id not in self.used_ids), 25)):
                self.used_ids.add((concept := self._choose(related)).id)
                entries.append(self._build_entry(concept, entries, parent, (0, 0.2, 0), True))
        return entries

    def copy_foreign_subtree(self, taxonomy, root_id):
        entries, queue, style = [], [(root_id, None)], self._choose_style()
        for id, parent in queue:
            # A concept that both taxonomies name could be a true duplicate.
            if not self._taxonomy.named(taxonomy[id].label) and len(entries) < MAX_LIST_SIZE:
                entry = self._build_entry(
                    replace(taxonomy[id], id=""), entries, parent, style, False
                )
                entries.append(entry)
                queue += [(child_id, len(entries) - 1) for child_id in taxonomy.children(id)]
        return entries

    def propose_parents(self, term_count):
        """Return unrelated terms, each with a proposed parent that may be wrong."""
        taxonomy, rng = self._taxonomy, self._rng
        accuracy, uses_ids = rng.uniform(0.55, 1), rng.random() < 0.5
        style = (0, 0.2, self._choose_style()[2])
        concepts = [c for c in taxonomy.sorted_concepts if not taxonomy.children(c.id)]
        entries, parent_entries = [], []
        for index in rng.permutation(len(concepts)):
            concept = concepts[index]
            path = taxonomy.path(concept.id)[:-1]
            if len(entries) == term_count:
                break
            if not path or concept.id in self.used_ids or path[-1] in self._removed_ids:
                continue
            self.used_ids.add(concept.id)
            if not (is_kept := rng.random() < 0.12):
                self._removed_ids.add(concept.id)
            nearby_ids = [*taxonomy.children(path[-2:][0]), *taxonomy.children(path[-1])]
            wrong_ids = [path[-2:][0], self._choose(path), self._choose(sorted(nearby_ids))]
            wrong_ids.append(self._choose(taxonomy.sorted_concepts).id)
            id = path[-1] if rng.random() < accuracy else self._choose(wrong_ids)
            id = path[-1] if id in self._removed_ids else id
            self.used_ids.add(id)
            parent = self._build_entry(taxonomy[id], [], None, (0, 0.15, 0), True)
            entry = self._build_entry(concept, [], None, style, is_kept)
            extra = {"proposed parent": id if uses_ids else parent.term.label}
            entries.append(entry._replace(term=replace(entry.term, extra=extra)))
            parent_entries.append(parent)
        return TermList("proposals", entries + parent_entries, [entry.term for entry in entries])

    def _choose_style(self):
        """Return the probabilities of shortening a label, of rewording it and of a definition."""
        rng = self._rng
        return rng.choice([0, 0.5, 0.9]), rng.choice([0.15, 0.4, 0.7]), rng.random() < 0.35

    def _build_entry(self, concept, entries, parent, style, is_kept):
        rng, label = self._rng, concept.label
        shortening_probability, rewording_probability, has_definition = style
        if parent is not None and rng.random() < shortening_probability:
            label = _remove_words(label, " ".join(_get_path(entries, parent)))
        if rng.random() < rewording_probability:
            label = self._reword_label(concept, label)
        if parent is not None and self._short_concepts:
            label = self._add_homonym(concept, label, is_kept)
        # Two authors never write the same definition, so a duplicate has a part of it.
        words = concept.definition.split()
        definition = " ".join(words[: len(words) // 2 + 1] if is_kept else words)
        return Entry(concept.id, Term(label, definition * has_definition), parent)

    def _add_homonym(self, concept, label, is_kept):
        """Sometimes give the entry and an unrelated concept one label. Return the entry's."""
        other, draw = self._choose(self._short_concepts), self._rng.random()
        ancestor_ids = self._taxonomy.ancestors(concept.id) if concept.id else {}
        is_related = not ancestor_ids.keys().isdisjoint(self._taxonomy.path(other.id)[-4:])
        if is_related or other.id in self.used_ids:
            return label
        if draw < HOMONYM_SHARE / 2 and not is_kept:
            return other.label
        # A label of several words is seldom ambiguous.
        if draw > 1 - 3 * HOMONYM_SHARE / len(label.split()) ** 4:
            self.used_ids.add(other.id)
            self._homonyms[other.id] = label
        return label

    def _reword_label(self, concept, label):
        if concept.synonyms and label == concept.label:
            synonym = self._choose(concept.synonyms)
            # The taxonomy lists some of the names that others use.
            if self._rng.random() < 0.8:
                return self._removed_synonyms.setdefault(concept.id, synonym)
            return synonym
        if (part := self._choose(re.split(r" & | and ", label))) != label:
            return part
        if self._rng.random() < 0.15:
            return label[:-1] if label.endswith("s") else f"{label}s"
        return self._thesaurus.reword_label(label)

    def _choose(self, items):
        return items[self._rng.integers(len(items))]


def _remove_words(label, parent_label):
    """Leave out the words that the parent implies: "Bicycle Forks" becomes "Forks"."""
    parent_stems = hash_content_stems(parent_label)
    words = [w for w in label.split() if parent_stems.isdisjoint(hash_content_stems(w))]
    shortened = " ".join(words).strip("&,- ")
    return shortened if hash_content_stems(shortened) and len(shortened) > 3 else label


def _get_path(entries, index):
    return (
        []
        if index is None
        else [*_get_path(entries, entries[index].parent), entries[index].term.label]
    )


def _format_list(kind, entries, rng):
    """Return `entries` as terms with a parent or a path column."""
    layout = rng.choice([*LAYOUTS], p=[*LAYOUTS.values()])
    parents = {entry.parent for entry in entries}
    terms = {}
    for index, entry in enumerate(entries):
        extra = {"path": " > ".join(_get_path(entries, index))}
        if layout == "ids":
            extra = {"parent": "" if entry.parent is None else f"supplier:{entry.parent}"}
        if layout != "leaf paths" or index not in parents:
            terms[index] = replace(entry.term, id=f"supplier:{index}", extra=extra)
    order = sorted(range(len(entries)), key=lambda index: index not in terms)
    positions = {index: position for position, index in enumerate(order)}
    ordered = [entries[i]._replace(parent=positions.get(entries[i].parent)) for i in order]
    return TermList(kind, ordered, [*terms.values()])

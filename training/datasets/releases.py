"""Releases to train on: an old taxonomy and the concepts that were added to it.

They are simulated from the corpus, or are the validation sets' real releases.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from benchmarks.support.datasets import read_concepts
from taxograft import Concept, Taxonomy, load
from training.datasets.corpus import remove_concepts

# Ids in these taxonomies are assigned in order of addition, at least within a curator's range.
# They are used only to split releases, never as a feature.
SEQUENTIAL_ID_TAXONOMIES = {
    *("dev-pato", "dev-so", "dev-trait", "dev-uat", "cl-edit-old.owl", "edam.owl", "agro", "bcio"),
    *("chebi", "chmo", "doid", "efo", "fbbt", "foodon", "fypo", "go_subset", "hao", "mondo", "mp"),
    *("nbo", "po", "rxno", "stato", "stw_economics", "swo", "symp", "tate_subjects", "uberon"),
    *("wbphenotype", "zfa"),
}
MAX_ADDED_CONCEPTS = 300

VALIDATION_RELEASES = ["brick", "envo", "food-facts", "plos"]
# A dev set lists only the additions under old concepts, so its later release is read instead.
LATER_FILE_BY_DEV_SET = {
    "dev-pato": None,
    "dev-so": "so.obo",
    "dev-trait": "plant-trait.obo",
    "dev-uat": "uat-old.rdf",
}
REAL_RELEASES = [*VALIDATION_RELEASES, *LATER_FILE_BY_DEV_SET]


class Release(NamedTuple):
    old: Taxonomy
    additions: list[Concept]
    """Their parents are concepts of `old` or other additions."""
    new: Taxonomy

    def strip_definitions(self, from_old, from_additions):
        old = self.old.strip_definitions() if from_old else self.old
        additions = [replace(c, definition="") if from_additions else c for c in self.additions]
        return Release(old, additions, self.new)


def load_real_release(data_directory, name, is_test_query):
    """Return a validation release, without the concepts for which `is_test_query` is true."""
    directory = (
        data_directory / ("releases" if name in VALIDATION_RELEASES else "benchmarks") / name
    )
    old = Taxonomy(read_concepts(directory / "taxonomy.tsv"))
    additions = read_concepts(directory / "valid.tsv")
    if file_name := LATER_FILE_BY_DEV_SET.get(name):
        later = load(data_directory / "files" / file_name)
        # The later release may import other ontologies, which its curators did not place.
        prefix = re.match(r"\D*", additions[0].id)[0]
        additions = [
            c
            for c in later.sorted_concepts
            if c.id not in old and c.id.startswith(prefix) and not old.named(c.label)
        ]
    new = Taxonomy([*old.values(), *additions])
    new, _ = remove_concepts(new, {c.id for c in new.values() if is_test_query(c)})
    old = Taxonomy(c for c in new.values() if c.id in old)
    # An addition that is not below an old concept has no answer.
    placed_ids = new.descendants(old)
    new = Taxonomy(c for c in new.values() if c.id in placed_ids)
    return Release(old, [c for c in new.sorted_concepts if c.id not in old], new)


def simulate_release(taxonomy, is_sequential, rng):
    """Return a release that is split by id if `is_sequential`, and otherwise at random."""
    added_count = min(round(len(taxonomy) * rng.uniform(0.08, 0.2)) + 2, MAX_ADDED_CONCEPTS)
    if is_sequential:
        sorted_ids = sorted(taxonomy, key=_parse_id_number)
        start = rng.integers(len(taxonomy) // 3, len(taxonomy) - added_count + 1)
        added_ids = sorted_ids[start : start + added_count]
        taxonomy, _ = remove_concepts(taxonomy, set(sorted_ids[start + added_count :]))
    else:
        added_ids = sample_additions(taxonomy, added_count, rng)
    added_ids = [id for id in added_ids if taxonomy[id].parents]
    old, _ = remove_concepts(taxonomy, set(added_ids))
    return Release(old, [taxonomy[id] for id in added_ids], taxonomy)


def _parse_id_number(id):
    return int(re.search(r"(\d{0,9})(?:-\d)?$", id)[1] or 0)


def sample_additions(taxonomy, count, rng):
    """Return about `count` ids, in families as real additions are.

    A family is a branch, a grouping concept with some of its members, some siblings, or a leaf.
    """
    internal_ids = [c.id for c in taxonomy.sorted_concepts if taxonomy.children(c.id) and c.parents]
    leaf_ids = [c.id for c in taxonomy.sorted_concepts if not taxonomy.children(c.id)]
    kind_probabilities = rng.dirichlet([0.8, 0.6, 0.6, 5])

    def sample_members(id):
        fraction = rng.uniform(0.2, 0.9)
        return taxonomy.descendants(c for c in taxonomy.children(id) if rng.random() < fraction)

    added_ids = {}
    for kind in rng.choice(4, 4 * count, p=kind_probabilities):
        if kind == 3 or not internal_ids:
            family_ids = {leaf_ids[rng.integers(len(leaf_ids))]}
        else:
            id = internal_ids[rng.integers(len(internal_ids))]
            family_ids = taxonomy.descendants([id]) if kind == 0 else sample_members(id)
            family_ids |= {id} if kind == 1 else set()
        if len(family_ids) <= max(count // 3, 3):
            added_ids |= dict.fromkeys(sorted(family_ids))
        if len(added_ids) >= count:
            break
    return list(added_ids)

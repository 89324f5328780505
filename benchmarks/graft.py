"""Measure the use of a parent or path column, on lists that are cut out of taxonomies.

    python benchmarks/graft.py DATA [--seeds N] [--definitions] [SET ...]

Each list is placed with its column and without it. `training/datasets/subtrees.py` simulates the
lists. The alignment networks were not trained on the validation releases, which are the default.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.datasets import read_concepts
from benchmarks.support.results import format_percentage, print_table
from taxograft import Placer, Taxonomy, Term
from taxograft.formats.stated_positions import strip_stated_position
from training.datasets.corpus import sample_part
from training.datasets.subtrees import (
    Entry,
    Simulation,
    TermList,
    Thesaurus,
    iter_subtree_roots,
    simulate_lists,
)

SETS = ["brick", "envo", "food-facts", "plos"]
MAX_CONCEPTS, TERM_COUNT = 3000, 400


def iter_outcomes(simulation, term_list, placements):
    """Yield `(measure, is_hit)` for each measure that applies to each term."""
    for entry, placement in zip(term_list.entries, placements, strict=False):
        expected_ids = {hypothesis.id for hypothesis in simulation.get_expected(entry)}
        if entry.concept_id in simulation.taxonomy:
            is_found = any(match.id == entry.concept_id for match in placement.matches[:1])
            is_renamed = entry.concept_id not in simulation.taxonomy.named(entry.term.label)
            yield f"Duplicates found, {'renamed' if is_renamed else 'same name'}", is_found
            continue
        is_namesake = bool(simulation.taxonomy.named(entry.term.label))
        yield (
            f"{'Homonyms' if is_namesake else 'Other new terms'} called `exists`",
            (placement.status == "exists"),
        )
        if term_list.kind == "foreign":
            continue
        measure = "H@1 with a proposed parent" if term_list.kind == "proposals" else "H@1 of roots"
        if term_list.kind == "subtree" and entry.parent is not None:
            measure = "H@1 under an existing parent"
            if term_list.entries[entry.parent].concept_id not in simulation.taxonomy:
                measure = "H@1 under a parent that only a path names"
                if entry.parent < len(placements):
                    measure, expected_ids = "Links kept", {placements[entry.parent].id}
        is_correct = placement.candidates[0].id in expected_ids
        yield measure, is_correct
        yield "`confident`, share of new terms", placement.status == "confident"
        if placement.status == "confident":
            yield "`confident` and right", is_correct


def cut_whole_subtrees(taxonomy, rng):
    """Return a simulation in which whole subtrees are new, and keep their labels and links."""
    lists, removed_ids = [], set()
    for root_id in iter_subtree_roots(taxonomy, rng):
        ids = taxonomy.descendants([root_id])
        if len(removed_ids) + len(ids) > TERM_COUNT / 2 or not removed_ids.isdisjoint(ids):
            continue
        removed_ids |= ids
        positions = {id: position for position, id in enumerate(sorted(ids))}
        entries = []
        for id, position in positions.items():
            parent = next((positions[p] for p in taxonomy[id].parents if p in ids), None)
            extra = {"parent": "" if parent is None else f"s{parent}"}
            term = replace(Term.from_concept(taxonomy[id]), id=f"s{position}", extra=extra)
            entries.append(Entry(id, term, parent))
        lists.append(TermList("subtree", entries, [entry.term for entry in entries]))
    return Simulation(taxonomy, taxonomy.without(removed_ids), lists)


def print_results(title, simulations, names_only):
    outcomes, seconds = defaultdict(lambda: defaultdict(list)), Counter()
    for simulation in simulations:
        placer = Placer(simulation.taxonomy, names_only=names_only)
        for term_list in simulation.lists:
            plain_terms = list(map(strip_stated_position, term_list.terms))
            for variant, terms in [("without", plain_terms), ("with", term_list.terms)]:
                start_time = time.process_time()
                placements = placer.place(terms)
                seconds[variant] += time.process_time() - start_time
                for measure, is_hit in iter_outcomes(simulation, term_list, placements):
                    outcomes[measure][variant].append(is_hit)
    rows = [
        [
            measure,
            len(hits["with"]),
            *(format_percentage(sum(hits[v]), len(hits[v])) for v in ("without", "with")),
        ]
        for measure, hits in sorted(outcomes.items())
    ]
    print_table(title, ["Measure, %", "Terms", "Without the column", "With it"], rows)
    print(f"\nThe column multiplies the CPU time by {seconds['with'] / seconds['without']:.1f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--definitions", action="store_true")
    arguments = parser.parse_intermixed_args()
    taxonomies = {
        name: Taxonomy(read_concepts(arguments.data / "releases" / name / "taxonomy.tsv"))
        for name in {*SETS, *arguments.sets}
    }
    thesaurus, whole_subtrees, edited_lists = Thesaurus(arguments.data), [], []
    for name in arguments.sets:
        for seed in range(arguments.seeds):
            rng = np.random.default_rng(seed)
            part = sample_part(taxonomies[name], MAX_CONCEPTS, rng)
            foreign_taxonomy = taxonomies["plos" if name == "brick" else "brick"]
            edited_lists.append(simulate_lists(part, foreign_taxonomy, TERM_COUNT, thesaurus, rng))
            whole_subtrees.append(cut_whole_subtrees(part, rng))
    print_results("Whole subtrees", whole_subtrees, not arguments.definitions)
    print_results("Edited lists", edited_lists, not arguments.definitions)


if __name__ == "__main__":
    main()

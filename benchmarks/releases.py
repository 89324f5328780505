"""Score whole releases: every addition, placed as one batch. Print Markdown tables.

    python benchmarks/releases.py DATA [--split valid] [--names-only] [--effort thorough] [SET ...]

The ids are replaced and the rows are shuffled, so that neither can affect a result. The shipped
networks were trained on the validation releases: docs/ranker.md says how to hold one out.
"""

import argparse
import random
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.datasets import read_concepts
from benchmarks.support.results import format_percentage, print_table
from taxograft import Placer, Taxonomy, Term
from taxograft.evaluation.metrics import CalibrationMetrics

HEADINGS = [
    *("Set", "Additions", "H@1", "H@5", "Only under additions", "H@1 of those"),
    *("Confident, %", "Of those right, %", "Calibration error", "`no_fit`, %", "`exists`, %"),
]


class Outcome(NamedTuple):
    status: str
    confidence: float
    is_correct: bool
    is_in_top_5: bool
    has_only_new_parents: bool


def load_release(directory, split):
    """Return the old taxonomy and the additions, in random order and with meaningless ids."""
    rng = random.Random(0)
    old, additions = (read_concepts(directory / f"{name}.tsv") for name in ("taxonomy", split))
    ids = [concept.id for concept in old + additions]
    rng.shuffle(ids)
    masked_ids = {id: f"c{number}" for number, id in enumerate(ids)}

    def mask_concepts(concepts):
        return [
            replace(c, id=masked_ids[c.id], parents=tuple(map(masked_ids.get, c.parents)))
            for c in rng.sample(concepts, len(concepts))
        ]

    return Taxonomy(mask_concepts(old)), mask_concepts(additions)


def evaluate_release(directory, split, nest, **settings):
    taxonomy, additions = load_release(directory, split)
    terms = [Term.from_concept(concept) for concept in additions]
    placements = Placer(taxonomy, **settings).place(terms, nest=nest)
    outcomes = []
    for concept, placement in zip(additions, placements, strict=True):
        hits = [candidate.id in concept.parents for candidate in placement.candidates]
        confidence = placement.candidates[0].confidence
        has_only_new_parents = taxonomy.keys().isdisjoint(concept.parents)
        outcomes.append(
            Outcome(placement.status, confidence, hits[0], any(hits), has_only_new_parents)
        )
    return outcomes


def summarize_outcomes(name, outcomes):
    def format_mean(flags):
        return format_percentage(sum(flags), len(flags))

    nested_hits = [o.is_correct for o in outcomes if o.has_only_new_parents]
    calibration = CalibrationMetrics.from_predictions(
        [(o.confidence, o.is_correct) for o in outcomes]
    )
    return [
        name,
        len(outcomes),
        format_mean([o.is_correct for o in outcomes]),
        format_mean([o.is_in_top_5 for o in outcomes]),
        len(nested_hits),
        format_mean(nested_hits),
        format_mean([o.status == "confident" for o in outcomes]),
        format_mean([o.is_correct for o in outcomes if o.status == "confident"]),
        f"{calibration.calibration_error:.3f}",
        *(format_mean([o.status == status for o in outcomes]) for status in ("no_fit", "exists")),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--split", choices=["test", "valid"], default="test")
    parser.add_argument("--names-only", action="store_true")
    parser.add_argument("--no-nest", dest="nest", action="store_false")
    parser.add_argument("--effort")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_intermixed_args())
    data_directory, set_names = options.pop("data"), options.pop("sets")
    paths = data_directory.glob(f"releases/*/{options['split']}.tsv")
    directories = {path.parent.name: path.parent for path in sorted(paths)}
    if unknown_sets := set(set_names) - directories.keys():
        parser.error(f"there is no {options['split']} split of {unknown_sets.pop()}")
    outcomes_by_set = {
        name: evaluate_release(directories[name], **options) for name in set_names or directories
    }
    pooled = [outcome for outcomes in outcomes_by_set.values() for outcome in outcomes]
    rows = [summarize_outcomes(*item) for item in [*outcomes_by_set.items(), ("pooled", pooled)]]
    print_table("Whole releases", HEADINGS, rows)
    set_scores = [fmean(o.is_correct for o in outcomes) for outcomes in outcomes_by_set.values()]
    print(f"\nMean H@1 of the sets: {100 * fmean(set_scores):.1f}")


if __name__ == "__main__":
    main()

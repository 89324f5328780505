"""Measure calibration and the outcomes other than the top parent, and print Markdown tables.

    python benchmarks/outcomes.py DATA [--split valid]

The thresholds were tuned on `--split valid`, which uses older releases of SO, TO and the UAT.
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.results import format_percentage, print_table
from taxograft import Placer, Query, Taxonomy, Term, load, read_terms
from taxograft.evaluation.metrics import CalibrationMetrics
from taxograft.formats.stated_positions import strip_stated_position
from taxograft.taxonomy import normalize_label
from taxograft.taxonomy.splits import find_additions

# The paths of an old and a new release.
RELEASE_PATHS_BY_SPLIT = {
    "valid": [
        ("benchmarks/dev-so/taxonomy.tsv", "files/so.obo"),
        ("benchmarks/dev-trait/taxonomy.tsv", "files/plant-trait.obo"),
        ("benchmarks/dev-uat/taxonomy.tsv", "files/uat-old.rdf"),
    ],
    "test": [
        ("files/psi-ms-old.obo", "files/psi-ms-new.obo"),
        ("files/maxo-old.obo", "files/maxo-new.obo"),
        ("files/uat-old.rdf", "files/uat-new.rdf"),
    ],
}
# Foods are out of domain for all of these releases.
OUT_OF_DOMAIN_SET = "completion-food"
COMPLETION_SETS = ["completion-food", "completion-mesh", "completion-verb"]


class OutcomeMetrics:
    """The observations for three tables, each keyed by the name of its row."""

    def __init__(self):
        self._predictions = defaultdict(list)
        self._flags = defaultdict(list)
        self._link_counts = defaultdict(Counter)

    def record_prediction(self, name, placement, is_correct):
        self._predictions[name].append((placement, is_correct))

    def record_flag(self, name, flag):
        self._flags[name].append(flag)

    def record_links(self, name, predicted_ids, expected_ids):
        self._link_counts[name].update(
            predicted=len(predicted_ids),
            expected=len(expected_ids),
            correct=len(set(predicted_ids) & set(expected_ids)),
        )

    def print_confidence_table(self):
        rows = []
        for name, predictions in self._predictions.items():
            calibration = CalibrationMetrics.from_predictions(
                [(p.candidates[0].confidence, is_correct) for p, is_correct in predictions]
            )
            hits = [is_correct for p, is_correct in predictions if p.status == "confident"]
            coverage = format_percentage(len(hits), len(predictions))
            precision = format_percentage(sum(hits), len(hits))
            error = f"{calibration.calibration_error:.3f}"
            rows.append((name, len(predictions), error, coverage, precision))
        headings = ["Terms", "n", "Calibration error", "Confident, %", "Of those right, %"]
        print_table("Confidence", headings, rows)

    def print_status_table(self):
        rows = [
            (name, len(flags), format_percentage(sum(flags), len(flags)))
            for name, flags in sorted(self._flags.items())
        ]
        print_table("Statuses", ["", "n", "%"], rows)

    def print_link_table(self):
        rows = []
        for name, counts in self._link_counts.items():
            precision = format_percentage(counts["correct"], counts["predicted"])
            recall = format_percentage(counts["correct"], counts["expected"])
            rows.append((name, counts["expected"], counts["predicted"], precision, recall))
        print_table("Other links", ["", "True", "Reported", "Precision", "Recall"], rows)


def get_ids(candidates):
    return [candidate.id for candidate in candidates]


def get_expected_further_parents(parent_ids, placement):
    """Return the parents other than the top candidate, if the term has several."""
    return set(parent_ids) - {placement.candidates[0].id} if len(parent_ids) > 1 else set()


def load_releases(old_path, new_path):
    """Return both releases, the new one without the ontologies that it has started to import."""
    old, new = load(old_path), load(new_path)
    [(id_prefix, _)] = Counter(id.partition(":")[0] for id in old).most_common(1)
    native_ids = {*old, *(id for id in new if id.startswith(id_prefix))}
    return old, Taxonomy(
        c for c in new.values() if c.id in native_ids or not old.keys().isdisjoint(c.parents)
    )


def generate_duplicates(old, new):
    """Yield `(kind, term, concept_id)` for the concepts that the new release rewords."""
    for id in sorted(old.keys() & new.keys()):
        old_concept, new_concept = old[id], new[id]
        definition = new_concept.definition
        new_names = [n for n in (new_concept.label, *new_concept.synonyms) if not old.named(n)]
        if new_names:
            if definition:
                yield "a new name, with the definition", Term(new_names[0], definition), id
            yield "a new name alone", Term(new_names[0]), id
        if (
            old_concept.definition
            and definition
            and normalize_label(old_concept.definition) != normalize_label(definition)
        ):
            term = Term(old_concept.label, definition)
            yield "the same name, with a rewritten definition", term, id


def evaluate_additions(placer, old, new, metrics):
    """Evaluate the additions that have a parent in the old release."""
    queries = [
        Query(query.term, parent_ids)
        for query in find_additions(old, new)
        if (parent_ids := tuple(id for id in query.parents if id in old))
    ]
    placements = placer.place([query.term for query in queries], nest=False)
    for query, placement in zip(queries, placements, strict=True):
        metrics.record_flag("Additions called `exists`", placement.status == "exists")
        metrics.record_flag("Additions called `no_fit`", placement.status == "no_fit")
        is_correct = placement.candidates[0].id in query.parents
        metrics.record_prediction("Additions under old concepts", placement, is_correct)
        metrics.record_links(
            "Further parents, releases",
            get_ids(placement.further_parents),
            get_expected_further_parents(query.parents, placement),
        )
        metrics.record_links(
            "Concepts to move under it, releases",
            get_ids(placement.children),
            [id for id in new.children(query.term.id) if id in old],
        )


def evaluate_nesting(placer, old, new, metrics):
    """Evaluate all additions, including those with no parent in the old release."""
    additions = [
        c for c in new.sorted_concepts if c.id not in old and c.parents and not old.named(c.label)
    ]
    terms, added_ids = [Term.from_concept(c) for c in additions], {c.id for c in additions}
    for concept, unnested_placement, placement in zip(
        additions, placer.place(terms, nest=False), placer.place(terms), strict=True
    ):
        predicted_id = placement.candidates[0].id
        is_correct = predicted_id in concept.parents
        # A term with new parents counts as one expected link, which any correct parent satisfies.
        has_new_parent = not added_ids.isdisjoint(concept.parents)
        expected_ids = [predicted_id if is_correct else None] if has_new_parent else []
        metrics.record_links("New terms under new terms", added_ids & {predicted_id}, expected_ids)
        is_correct_unnested = unnested_placement.candidates[0].id in concept.parents
        metrics.record_flag("H@1 of all additions, each alone", is_correct_unnested)
        metrics.record_flag("H@1 of all additions, together", is_correct)
        metrics.record_prediction("All additions, together", placement, is_correct)


def evaluate_duplicates(placer, old, new, metrics):
    duplicates = list(generate_duplicates(old, new))
    placements = placer.place([term for _, term, _ in duplicates], nest=False)
    for (kind, _, concept_id), placement in zip(duplicates, placements, strict=True):
        metrics.record_flag(f"Duplicates found: {kind}", concept_id in get_ids(placement.matches))


def evaluate_out_of_domain_terms(placer, terms, metrics):
    for variant, inputs in {"defined": terms, "bare": [term.label for term in terms]}.items():
        for placement in placer.place(inputs, nest=False):
            metrics.record_flag(f"Foods called `no_fit`, {variant}", placement.status == "no_fit")


def evaluate_completion_set(set_directory, split, metrics):
    taxonomy = load(set_directory / "taxonomy.tsv")
    terms = read_terms(set_directory / f"{split}.tsv")
    placements = Placer(taxonomy).place(map(strip_stated_position, terms), nest=False)
    for term, placement in zip(terms, placements, strict=True):
        parent_ids, child_ids = (
            set(str(term.extra[column] or "").split("|")) - {""}
            for column in ("parents", "children")
        )
        metrics.record_links(
            "Further parents, completion sets",
            get_ids(placement.further_parents),
            get_expected_further_parents(parent_ids, placement),
        )
        metrics.record_links(
            "Concepts to move under it, completion sets", get_ids(placement.children), child_ids
        )
        if term.definition and taxonomy.named(term.label):
            is_duplicate = placement.status == "exists"
            metrics.record_flag("New senses of old names called `exists`", is_duplicate)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=RELEASE_PATHS_BY_SPLIT, default="test")
    arguments = parser.parse_args()
    sets_directory, split = arguments.data / "benchmarks", arguments.split
    metrics = OutcomeMetrics()
    out_of_domain_path = sets_directory / OUT_OF_DOMAIN_SET / f"{split}.tsv"
    out_of_domain_terms = list(map(strip_stated_position, read_terms(out_of_domain_path)))
    for old_path, new_path in RELEASE_PATHS_BY_SPLIT[split]:
        old, new = load_releases(arguments.data / old_path, arguments.data / new_path)
        placer = Placer(old)
        evaluate_additions(placer, old, new, metrics)
        evaluate_nesting(placer, old, new, metrics)
        evaluate_duplicates(placer, old, new, metrics)
        evaluate_out_of_domain_terms(placer, out_of_domain_terms, metrics)
    for set_name in COMPLETION_SETS:
        evaluate_completion_set(sets_directory / set_name, split, metrics)
    metrics.print_confidence_table()
    metrics.print_status_table()
    metrics.print_link_table()


if __name__ == "__main__":
    main()

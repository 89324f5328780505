"""Score `build` on taxonomies that are reduced to flat lists, and print a Markdown table.

    python -m benchmarks.build DATA [--split valid] [SET ...]
    python -m benchmarks.build DATA --model NAME --batches DIR [SET ...]

A list has each concept's label, synonyms and definition, in random order and with masked ids.
The validation lists are branches of the validation taxonomies. With --batches, each run imports
DIR/SET.responses.jsonl if it exists, and writes the unanswered requests to DIR/SET.requests.jsonl.
Repeat it until those files are empty.
"""

import argparse
import logging
import random
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest import mock

import taxograft
from benchmarks.llm_accuracy import EXPANSION_SETS, RELEASES_BY_SPLIT, build_settings
from benchmarks.support.datasets import read_concepts
from benchmarks.support.results import print_table
from taxograft.evaluation.metrics import CalibrationMetrics

VALIDATION_SETS = ["dev-pato", "dev-so", "dev-trait", "dev-uat", *RELEASES_BY_SPLIT["valid"]]
BRANCH_COUNT, BRANCH_SIZES = 4, range(60, 600)


class Scores(NamedTuple):
    term_count: int
    correct_count: int
    predicted_count: int
    expected_count: int
    seconds: float
    predictions: list[tuple[float, bool]]
    """The confidence of each link, and whether it is right."""


def read_taxonomies(data_directory, name):
    """Return a test set whole, or disjoint branches of a validation set."""
    directory = "releases" if name in RELEASES_BY_SPLIT["valid"] else "benchmarks"
    taxonomy = taxograft.Taxonomy(read_concepts(data_directory / directory / name / "taxonomy.tsv"))
    if name in EXPANSION_SETS:
        return [taxonomy]
    ids = [concept.id for concept in taxonomy.sorted_concepts if taxonomy.children(concept.id)]
    random.Random(0).shuffle(ids)
    branches, used_ids = [], set()
    for id in ids:
        member_ids = taxonomy.descendants([id])
        if len(member_ids) in BRANCH_SIZES and used_ids.isdisjoint(member_ids):
            branches.append(taxonomy.extract_branch(id))
            used_ids |= member_ids
    return branches[:BRANCH_COUNT]


def score_taxonomy(taxonomy, names_only, **settings):
    """Return the `Scores`, or None if LLM requests are pending."""
    concepts = list(taxonomy.sorted_concepts)
    random.Random(0).shuffle(concepts)
    masked_ids = {concept.id: f"t{index}" for index, concept in enumerate(concepts)}
    terms = [
        taxograft.Term(c.label, "" if names_only else c.definition, c.synonyms, masked_ids[c.id])
        for c in concepts
    ]
    start_time = time.process_time()
    draft = taxograft.build(terms, **settings)
    seconds = time.process_time() - start_time
    if draft.pending_request_count:
        return None
    expected = {
        (masked_ids[child], masked_ids[parent]) for child, parent, _ in taxonomy.list_edges()
    }
    predictions = []
    for term in terms:
        # The data set has no proposed concept, so the nearest other ancestor counts as the parent.
        ancestor_ids = [id for id in draft.taxonomy.path(term.id) if id not in draft.proposed_ids]
        for parent_id in ancestor_ids[-2:-1]:
            predictions.append((draft.confidences[term.id], (term.id, parent_id) in expected))
    correct_count = sum(is_right for _, is_right in predictions)
    return Scores(len(terms), correct_count, len(predictions), len(expected), seconds, predictions)


def summarize_scores(results):
    """Return the cells for the pooled `results`."""
    *counts, prediction_lists = zip(*results, strict=True)
    term_count, correct_count, predicted_count, expected_count, seconds = map(sum, counts)
    predictions = [prediction for items in prediction_lists for prediction in items]
    return [
        term_count,
        round(100 * correct_count / predicted_count, 1),
        round(100 * correct_count / expected_count, 1),
        round(200 * correct_count / (predicted_count + expected_count), 1),
        round(CalibrationMetrics.from_predictions(predictions).calibration_error, 3),
        round(seconds, 1),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--split", choices=RELEASES_BY_SPLIT, default="test")
    parser.add_argument("--encoder")
    parser.add_argument("--no-lexicon", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--url")
    parser.add_argument("--batches", type=Path)
    parser.add_argument("--context", type=int)
    arguments = parser.parse_intermixed_args()
    if arguments.batches and (not arguments.model or arguments.split != "test"):
        parser.error("--batches needs --model, and the test split")
    if arguments.no_lexicon:
        mock.patch("taxograft.methods.forest.categories.find_head_word", lambda _: "").start()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("taxograft").setLevel(logging.INFO)
    names = arguments.sets or (EXPANSION_SETS if arguments.split == "test" else VALIDATION_SETS)
    for names_only in (False,) if arguments.model else (False, True):
        rows = []
        for name in names:
            llm = build_settings(arguments, name) if arguments.model else None
            results = [
                score_taxonomy(taxonomy, names_only, encoder=arguments.encoder, llm=llm)
                for taxonomy in read_taxonomies(arguments.data, name)
            ]
            if results and all(results):
                rows.append([name, *summarize_scores(results)])
        if rows:
            title = "From names alone" if names_only else "With definitions"
            headings = ["Set", "Terms", "Precision", "Recall", "F1", "Calibration error", "CPU s"]
            print_table(f"{title}: mean F1 {fmean(row[4] for row in rows):.1f}", headings, rows)


if __name__ == "__main__":
    main()
